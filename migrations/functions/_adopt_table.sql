-- Makes a table that an upgrade has added the join's own, whoever runs the migration.
CREATE OR REPLACE FUNCTION pgjoin._adopt_table(_join text, _name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    EXECUTE format('ALTER TABLE %I.%I OWNER TO %s', _join, _name, (SELECT nspowner::regrole FROM pg_namespace WHERE nspname = _join));
    UPDATE pgjoin._joins SET own_objects = own_objects || ARRAY(SELECT label FROM pgjoin._additions(_join) WHERE relation = _name) WHERE name = _join;
    PERFORM pgjoin._distribute_tables(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._adopt_table FROM PUBLIC;
