-- Drops a locked join's generated functions, so that a migration can create new ones. Their text is saved for
-- _undo_upgrade, because a later release cannot generate it.
CREATE OR REPLACE FUNCTION pgjoin._begin_upgrade(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _version integer := pgjoin._version_of(_spec, 'functions');
    _statements text[];
BEGIN
    _statements := ARRAY(
        SELECT format('CREATE TYPE %s AS (%s)', t, (
            SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = t))
        FROM pgjoin._generated_types(_join) t
    ) || ARRAY(SELECT pg_get_functiondef(f) FROM pgjoin._generated_functions(_join) f);

    DELETE FROM pgjoin._replaced_functions WHERE join_name = _join AND version >= _version;
    INSERT INTO pgjoin._replaced_functions (join_name, version, spec, statements, grants)
    VALUES (_join, _version, _spec, _statements, pgjoin._drop_functions(_join));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_upgrade FROM PUBLIC;
