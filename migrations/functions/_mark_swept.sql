-- Notes how far a sweep got, and returns what it has to report. `_until` is the last date of the stored rows that it
-- reached, and `_count` is how much it freed. It may have left something if that is `_limit` or more.
CREATE OR REPLACE FUNCTION pgjoin._mark_swept(_m pgjoin._moment, _until timestamptz, _count integer, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _complete boolean := _count < _limit;
    _state timestamptz := CASE WHEN _complete THEN _until + '1 us' ELSE _until END;
BEGIN
    UPDATE pgjoin._partitions
    SET state_swept = greatest(state_swept, _state),
        pending_swept = CASE WHEN _complete THEN _m.pending_horizon ELSE pending_swept END,
        results_swept = CASE WHEN _complete THEN _m.results_horizon ELSE results_swept END
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    -- The rows that it passed may all have been their keys' newest, which stay.
    RETURN CASE WHEN _until < _m.state_horizon THEN greatest(_count, _limit) ELSE _count END;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mark_swept FROM PUBLIC;
