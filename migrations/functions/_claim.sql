-- Gives out the next `_count` places in a partition's feed, and returns the one before them.
CREATE OR REPLACE FUNCTION pgjoin._claim(_m pgjoin._moment, _count integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _last bigint;
BEGIN
    UPDATE pgjoin._partitions SET feed_seq = feed_seq + _count
    WHERE join_name = _m.join_name AND partition = _part AND era >= coalesce(_m.era, 0)
    RETURNING feed_seq INTO _last;
    RETURN _last - _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._claim FROM PUBLIC;
