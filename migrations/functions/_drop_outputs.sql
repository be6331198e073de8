-- Drops columns of a join's results, unless an index of the user's would go with them.
CREATE OR REPLACE FUNCTION pgjoin._drop_outputs(_join text, _names text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _name text;
BEGIN
    PERFORM pgjoin._keep_additions(_join, _labels => ARRAY(
        SELECT 'index ' || quote_ident(relname)
        FROM pg_attribute JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum) JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
        WHERE attrelid = to_regclass(format('%I._results', _join)) AND attname = ANY (_names)));
    FOREACH _name IN ARRAY _names LOOP
        EXECUTE format('ALTER TABLE IF EXISTS %I._results DROP %I', _join, _name);
        EXECUTE format('ALTER TYPE %I._delta DROP ATTRIBUTE %I', _join, _name);
        EXECUTE format('ALTER TYPE %I._output DROP ATTRIBUTE %I', _join, _name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_outputs FROM PUBLIC;
