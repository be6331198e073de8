-- Gives a join's apply and sweep the settings under which their statements run. Plans are cached, often while the tables are
-- empty, so the planner is left no way to a row but its index. A disabled plan's cost would switch JIT on.
CREATE OR REPLACE FUNCTION pgjoin._tune_functions(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _settings text := $sql$
        SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
        SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
        SET enable_memoize = off$sql$;
BEGIN
    -- Planning a small batch's statements afresh takes longer than running them.
    EXECUTE format('ALTER FUNCTION %I.apply %s SET plan_cache_mode = force_generic_plan', _join, _settings);
    EXECUTE format('ALTER FUNCTION %I.sweep %s', _join, _settings);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tune_functions FROM PUBLIC;
