-- Gives one of a join's views a new query. Postgres can only add columns at the end, so for any other change a new view takes
-- the old one's name, grants and readers.
CREATE OR REPLACE FUNCTION pgjoin._replace_view(_join text, _name text, _query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _old regclass := format('%I.%I', _join, _name);
    _create text := pgjoin._view_statement(_old, _query);
    _readers text[];
BEGIN
    EXECUTE _create;
EXCEPTION WHEN invalid_table_definition THEN
    PERFORM pgjoin._keep_additions(_join, _labels => ARRAY(SELECT label FROM pgjoin._additions(_join) WHERE relation = _name));
    _readers := ARRAY(SELECT pgjoin._view_statement(v, pg_get_viewdef(v)) FROM pgjoin._views_on(ARRAY[_old]) v);
    EXECUTE format('ALTER VIEW %s RENAME TO _replaced', _old);
    EXECUTE _create;
    EXECUTE format('ALTER VIEW %I.%I OWNER TO %s', _join, _name, (SELECT relowner::regrole FROM pg_class WHERE oid = _old));
    PERFORM pgjoin._copy_grants(_old, format('%I.%I', _join, _name)::regclass);
    PERFORM pgjoin._repoint_views(_join, _readers);
    EXECUTE format('DROP VIEW %s', _old);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._replace_view FROM PUBLIC;
