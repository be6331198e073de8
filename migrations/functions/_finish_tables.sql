-- Gives a built-in join's new tables what all such tables need, and on Citus distributes them. That comes before the types
-- and functions that name the tables, which then go to the nodes as they are created.
CREATE OR REPLACE FUNCTION pgjoin._finish_tables(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table record;
BEGIN
    FOR _table IN
        SELECT oid::regclass AS id, relname FROM pg_class
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'r' AND pg_get_replica_identity_index(oid) IS NULL
    LOOP
        -- Without an identity, a table that is in a publication would refuse every UPDATE and DELETE.
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', _table.id);
        -- Rows are only ever looked up, so ANALYZE can make do with a small sample.
        CONTINUE WHEN _table.relname NOT LIKE '\_%\_rows';
        EXECUTE (SELECT format('ALTER TABLE %s %s', _table.id, string_agg(format('ALTER %I SET STATISTICS 5', attname), ', '))
                 FROM pg_attribute WHERE attrelid = _table.id AND attnum > 0);
    END LOOP;
    PERFORM pgjoin._distribute_tables(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_tables FROM PUBLIC;
