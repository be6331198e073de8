-- Locks the partition and moves the lane's position, or refuses a batch that does not start where the last one ended.
-- This check, not the lease, is what makes delivery exactly once. `_from` and `_to` are the places within a message, if any.
CREATE OR REPLACE FUNCTION pgjoin._open(_join text, _part integer, _batch pgjoin._batch, _from bigint[], _to bigint[]) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock(_join, _part, _batch.generation, _batch.lane);
    _own pgjoin._positions;
BEGIN
    UPDATE pgjoin._positions
    SET epoch = _batch.epoch,
        seq = _batch.seq,
        within = _to,
        stored_at = _batch.stored_at,
        stream_time = greatest(stream_time, _batch.stream_time),
        clock_0 = greatest(clock_0, _batch.clock_0),
        clock_1 = greatest(clock_1, _batch.clock_1),
        quiet = _batch.quiet
    WHERE join_name = _join AND partition = _part AND era = _m.era AND lane = _batch.lane
      AND epoch = _batch.from_epoch AND seq = _batch.from_seq AND within IS NOT DISTINCT FROM _from
    RETURNING * INTO _own;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'partition % of % is not at message % of lane %', _part, _join, _batch.from_seq, _batch.lane
            USING ERRCODE = 'PJ001';
    END IF;

    _m.final := _batch.final;
    -- Events from a feed can be dated later than their lane has got.
    _m.latest := greatest(_m.latest, _own.stream_time, _own.stored_at);
    _m.others_time := least(_m.others_time, _own.stream_time);
    _m.clock_0 := pgjoin._slowest(_m.carries_0, _own.clock_0, _m.others_clock_0);
    _m.clock_1 := pgjoin._slowest(_m.carries_1, _own.clock_1, _m.others_clock_1);
    RETURN _m;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._open(text, integer, pgjoin._batch, bigint[], bigint[]) FROM PUBLIC;
-- The first release's functions call this one.
CREATE OR REPLACE FUNCTION pgjoin._open(_join text, _part integer, _batch pgjoin._batch) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgjoin._open(_join, _part, _batch, NULL, NULL);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._open(text, integer, pgjoin._batch) FROM PUBLIC;
