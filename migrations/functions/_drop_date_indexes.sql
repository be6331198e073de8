-- Drops the indexes that layout 2 adds to a join's tables.
CREATE OR REPLACE FUNCTION pgjoin._drop_date_indexes(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET quote_all_identifiers = off AS $$
DECLARE
    _index regclass;
BEGIN
    FOR _index IN
        SELECT indexrelid FROM pg_index
        WHERE indrelid = ANY (pgjoin._tables_of(_join))
          AND (pg_get_expr(indpred, indrelid) LIKE '(_at < _infinity%' OR pg_get_expr(indexprs, indrelid) LIKE 'hash_record_extended(ROW((_fields)%')
    LOOP
        EXECUTE format('DROP INDEX %s', _index);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_date_indexes FROM PUBLIC;
