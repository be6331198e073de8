-- Renews a worker's leases, takes or gives up lanes until it has its share, and lists every lane.
CREATE OR REPLACE FUNCTION pgjoin._heartbeat(_worker text, _lease interval, _connected boolean, _reports jsonb)
RETURNS TABLE (join_name text, generation bigint, lane integer, owned boolean)
LANGUAGE plpgsql SECURITY DEFINER
SET lock_timeout = '1s' SET jit = off SET plan_cache_mode = force_generic_plan SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    _lanes integer;
    _held integer;
    _wanted integer;
BEGIN
    -- A heartbeat that a crash loses is repeated, so it need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
    IF EXISTS (SELECT FROM pgjoin._erased_changes) THEN
        PERFORM pgjoin._blank_history();
    END IF;
    PERFORM pgjoin._lock_leases();

    INSERT INTO pgjoin._workers (id, expires_at, connected) VALUES (_worker, clock_timestamp() + _lease, _connected)
    ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, connected = excluded.connected;
    DELETE FROM pgjoin._workers WHERE expires_at < now();
    IF _reports <> '[]' THEN
        PERFORM pgjoin._report(_worker, _reports);
    END IF;

    DELETE FROM pgjoin._leases l USING pgjoin._joins j
    WHERE j.name = l.join_name AND l.lane >= jsonb_array_length(j.spec -> 'lanes');
    INSERT INTO pgjoin._leases (join_name, lane)
    SELECT j.name, n FROM pgjoin._joins j, generate_series(0, jsonb_array_length(j.spec -> 'lanes') - 1) n
    WHERE NOT EXISTS (SELECT FROM pgjoin._leases l WHERE l.join_name = j.name AND l.lane = n);

    SELECT count(*), count(*) FILTER (WHERE owner = _worker) INTO _lanes, _held FROM pgjoin._leases;
    _wanted := pgjoin._share(_worker, _lanes) - _held;
    IF _wanted > 0 THEN
        UPDATE pgjoin._leases SET owner = _worker, stuck = false
        WHERE (join_name, lane) IN (
            SELECT join_name, lane FROM pgjoin._leases WHERE owner IS NULL ORDER BY join_name, lane LIMIT _wanted);
    ELSIF _wanted < 0 THEN
        UPDATE pgjoin._leases SET owner = NULL
        WHERE (join_name, lane) IN (
            SELECT join_name, lane FROM pgjoin._leases WHERE owner = _worker ORDER BY lane DESC, join_name LIMIT -_wanted);
    END IF;

    RETURN QUERY
    SELECT l.join_name, j.generation, l.lane, l.owner IS NOT DISTINCT FROM _worker
    FROM pgjoin._leases l JOIN pgjoin._joins j ON j.name = l.join_name;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._heartbeat FROM PUBLIC;
