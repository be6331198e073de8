-- Gives a query's tables the index by which they are swept, once they have a TTL. Until then it would only slow their writes.
CREATE OR REPLACE FUNCTION pgjoin._index_dates(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _names text;
    _table name;
BEGIN
    SELECT CASE WHEN state_ttl IS NULL THEN NULL WHEN results_ttl IS NULL THEN '_rows$' ELSE '_(rows|kept|forgotten)$' END
    INTO _names FROM pgjoin._partitions WHERE join_name = _join AND partition = 0;
    FOR _table IN
        SELECT relname FROM pg_class
        WHERE relnamespace = to_regnamespace(quote_ident(_join)) AND relkind = 'r' AND starts_with(relname, '_') AND relname ~ _names
          AND to_regclass(format('%I.%I', _join, relname || '_dates')) IS NULL
          AND EXISTS (SELECT FROM pgjoin._joins WHERE name = _join AND spec ? 'query')
    LOOP
        EXECUTE format($sql$CREATE INDEX %I ON %I.%I (_part, _at) WHERE _at < 'infinity'$sql$, _table || '_dates', _join, _table);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._index_dates FROM PUBLIC;
