-- The stored keys and ids of the rows of a join's inputs that have a value in a field.
CREATE OR REPLACE FUNCTION pgjoin._find_ids(_join text, _field text, _value text) RETURNS TABLE (input integer, key bytea, id bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _search text;
BEGIN
    FOR _search IN
        SELECT format('SELECT %s, _key, _id FROM %s stored WHERE %s', coalesce(holding ->> 'input', '0'), relation, test)
        FROM pgjoin._holdings(_join), pgjoin._row_test(_join, holding, _field, _value) test WHERE holding ? 'record' AND test IS NOT NULL
    LOOP
        RETURN QUERY EXECUTE _search;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_ids FROM PUBLIC;
