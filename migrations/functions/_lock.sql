-- Locks a partition. Call it in a statement of its own: one that waited for a lock keeps its old snapshot.
CREATE OR REPLACE FUNCTION pgjoin._lock(_join text, _part integer, _generation bigint, _lane integer) RETURNS pgjoin._moment
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _calls_in_era CONSTANT integer := 32;
    _era bigint;
    _p pgjoin._partitions;
    _m pgjoin._moment;
BEGIN
    SELECT era INTO _era FROM pgjoin._partitions WHERE join_name = _join AND partition = _part ORDER BY era DESC LIMIT 1;
    -- A write, because Citus would move the shard from under a FOR UPDATE and leave the lock behind. The era may rise while it waits.
    UPDATE pgjoin._partitions SET calls = calls + 1, era = (calls + 1) / _calls_in_era
    WHERE join_name = _join AND partition = _part AND era >= _era RETURNING * INTO _p;
    IF _p.generation IS DISTINCT FROM _generation THEN
        RAISE EXCEPTION 'the definition of % has changed', _join USING ERRCODE = 'PJ002';
    END IF;
    IF _p.calls % _calls_in_era = 0 THEN
        UPDATE pgjoin._positions SET era = _p.era WHERE join_name = _join AND partition = _part AND era = _p.era - 1;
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
           _p.pending_swept, _p.state_swept, _p.results_swept, _p.changes_ttl, _p.dead_letters_ttl, _p.era, _p.late_0, _p.late_1
    INTO _m
    FROM pgjoin._positions
    WHERE join_name = _join AND partition = _part AND era = _p.era;
    RETURN _m;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock FROM PUBLIC;
