-- Gives a built-in join's new tables what all such tables need, and on Citus distributes them. That comes before the types
-- and functions that name the tables, which then go to the nodes as they are created.
CREATE OR REPLACE FUNCTION pgjoin._finish_tables(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table regclass;
BEGIN
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    -- Rows are only ever looked up, so ANALYZE can make do with a small sample.
    FOR _table IN SELECT oid FROM pg_class WHERE oid = ANY (pgjoin._tables_of(_join)) AND relname ~ '^_.*_rows$' LOOP
        EXECUTE (SELECT format('ALTER TABLE %s %s', _table, string_agg(format('ALTER %I SET STATISTICS 5', attname), ', '))
                 FROM pg_attribute WHERE attrelid = _table AND attnum > 0);
    END LOOP;
    PERFORM pgjoin._distribute_tables(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_tables FROM PUBLIC;
