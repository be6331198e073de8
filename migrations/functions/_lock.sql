-- Locks a partition. Call it in a statement of its own: one that waited for a lock keeps its old snapshot.
CREATE OR REPLACE FUNCTION pgjoin._lock(_join text, _part integer, _generation bigint, _lane integer) RETURNS pgjoin._moment
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _p pgjoin._partitions;
    _m pgjoin._moment;
BEGIN
    -- A write, because Citus would move the shard from under a FOR UPDATE and leave the lock behind.
    UPDATE pgjoin._partitions SET arrivals = arrivals WHERE join_name = _join AND partition = _part RETURNING * INTO _p;
    IF _p.generation IS DISTINCT FROM _generation THEN
        RAISE EXCEPTION 'the definition of % has changed', _join USING ERRCODE = 'PJ002';
    END IF;

    SELECT _join, _part, _p.arrivals, false, _p.stream_time, max(greatest(stream_time, stored_at)),
           least(_p.pending_ttl, _p.state_ttl), _p.state_ttl, _p.results_ttl,
           _p.pending_horizon, _p.state_horizon, _p.results_horizon,
           min(stream_time) FILTER (WHERE lane <> _lane),
           min(clock_0) FILTER (WHERE lane <> _lane AND 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE lane <> _lane AND 1 = ANY (inputs)),
           bool_or(lane = _lane AND 0 = ANY (inputs)),
           bool_or(lane = _lane AND 1 = ANY (inputs)),
           min(clock_0) FILTER (WHERE 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE 1 = ANY (inputs)),
           _p.pending_swept, _p.state_swept, _p.results_swept
    INTO _m
    FROM pgjoin._positions
    WHERE join_name = _join AND partition = _part;
    RETURN _m;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock FROM PUBLIC;
