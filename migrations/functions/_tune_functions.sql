-- Gives the functions by which a join is entered the settings under which their statements run, whoever calls them.
CREATE OR REPLACE FUNCTION pgjoin._tune_functions(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _function regprocedure;
    _name name;
    -- Citus refuses SET ... FROM CURRENT.
    _formats text := (SELECT string_agg(format('SET %I = %L', name, current_setting(name)), ' ') FROM pgjoin._settings());
    -- Plans are cached, often while the tables are empty, so the planner is left no way to a row but its index.
    -- A disabled plan's cost would switch JIT on.
    _plans text := $sql$
        SET jit = off SET work_mem = '32MB' SET enable_indexscan = on SET enable_nestloop = on
        SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
        SET enable_memoize = off$sql$;
BEGIN
    FOR _function, _name IN
        SELECT oid, proname FROM pg_proc
        WHERE pronamespace = quote_ident(_join)::regnamespace AND proname IN ('apply', 'sweep', '_seed', '_erase', '_explain', '_verify', '_read_feed', '_fed_rows')
    LOOP
        EXECUTE format('ALTER FUNCTION %s %s %s', _function, _formats, CASE WHEN _name IN ('_seed', '_erase') THEN _plans END);
    END LOOP;
    -- Planning a small batch's statements afresh takes longer than running them.
    EXECUTE format('ALTER FUNCTION %1$I.apply %2$s; ALTER FUNCTION %1$I.sweep %2$s', _join, _plans || ' SET plan_cache_mode = force_generic_plan');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tune_functions FROM PUBLIC;
