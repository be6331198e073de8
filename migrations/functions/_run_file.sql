-- Runs the user's file with the join's schema first on the search path. The SET clause undoes that on the way out.
CREATE OR REPLACE FUNCTION pgjoin._run_file(_join text, _sql text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _detail text;
    _hint text;
BEGIN
    PERFORM set_config('search_path', format('%I, public', _join), true);
    EXECUTE _sql;
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    PERFORM pgjoin._note_own_objects(_join);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL, _hint = PG_EXCEPTION_HINT;
    RAISE EXCEPTION 'joins.%.sql: %', _join, SQLERRM USING ERRCODE = SQLSTATE, DETAIL = _detail, HINT = _hint;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._run_file FROM PUBLIC;
