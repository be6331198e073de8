-- Counts a join's pending rows at a bounded cost. If its tables hold more than `_exact` rows, Postgres's running
-- estimate of those stands in. A custom join has only its view, so its count stops at `_exact`.
CREATE OR REPLACE FUNCTION pgjoin._count_pending(_join text, _exact integer) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    _view regclass := (SELECT to_regclass(format('%I.pending', name)) FROM pgjoin._joins WHERE name = _join);
    _table regclass;
    _count bigint;
    _held bigint := 0;
BEGIN
    IF _view IS NULL THEN
        RETURN NULL;
    END IF;
    FOR _table IN
        SELECT oid FROM pg_class
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'r' AND relname ~ '^_.*_pending$'
    LOOP
        EXECUTE format('SELECT count(*) FROM (SELECT 1 FROM %s LIMIT $1 + 1) t', _table) INTO _count USING _exact;
        _held := _held + CASE WHEN _count > _exact THEN greatest(_count, pg_stat_get_live_tuples(_table)) ELSE _count END;
    END LOOP;
    IF _held > _exact THEN
        RETURN _held;
    END IF;
    EXECUTE format('SELECT count(*) FROM (SELECT 1 FROM %s LIMIT $1) t', _view) INTO _count USING _exact;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._count_pending FROM PUBLIC;
