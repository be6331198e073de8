-- Looks at what every partition of a query has sent and taken. `_hops` is the greatest number of exchanges that a row passes.
CREATE OR REPLACE FUNCTION pgjoin._read_progress(_moment pgjoin._moment, _partitions integer, _hops integer) RETURNS pgjoin._progress
LANGUAGE plpgsql AS $$
DECLARE
    _own CONSTANT integer := _moment.part;
    _never CONSTANT timestamptz := '-infinity';
    _other record;
    _p pgjoin._progress;
BEGIN
    _p.new_times := array_fill('infinity'::timestamptz, ARRAY[_hops + 1]);
    FOR _partition IN 0 .. _partitions - 1 LOOP
        SELECT sent, freed, taken, hop_times INTO _other FROM pgjoin._partitions
        WHERE join_name = _moment.join_name AND partition = _partition ORDER BY era DESC LIMIT 1;
        _p.sent[_partition] := _other.sent;
        _p.delivered := least(_p.delivered, coalesce(_other.taken[_own], 0));
        FOR _hop IN 1 .. _hops LOOP
            _p.new_times[_hop + 1] := least(_p.new_times[_hop + 1], coalesce(_other.hop_times[_hop], _never));
        END LOOP;
        _p.settled := least(_p.settled, coalesce(_other.hop_times[_hops + 1], _never));
        IF _partition = _own THEN
            _p.starts := _own = 0 AND _other.taken IS NULL;
            _p.taken := coalesce(_other.taken, array_fill(0::bigint, ARRAY[_partitions], '{0}'));
            _p.freed := _other.freed;
            _p.old_times := _other.hop_times;
        END IF;
    END LOOP;
    _p.new_times[1] := _moment.others_time;
    RETURN _p;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_progress FROM PUBLIC;
