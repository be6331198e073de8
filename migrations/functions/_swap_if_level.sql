-- Swaps if every partition of the successor is at least as far as any of its join's, and says whether it did.
-- Giving up on a lock well within deadlock_timeout makes this the loser of any deadlock with a reader.
CREATE OR REPLACE FUNCTION pgjoin._swap_if_level(_join text, _generation bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '400ms' AS $$
DECLARE
    _next text := _join || '__next';
    _leases pgjoin._leases[];
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF NOT EXISTS (SELECT FROM pgjoin._joins WHERE name = _next AND generation = _generation) OR EXISTS (
        SELECT FROM pgjoin.lanes n
        WHERE n.join_name = _next AND CASE
            -- Stream time compares also where the subjects have changed, or the last message read has been discarded.
            WHEN n.upstream IS NULL THEN coalesce(n.stream_time, '-infinity') <=
                (SELECT max(stream_time) FROM pgjoin._all_positions() WHERE join_name = _join)
            ELSE n.position < (
                SELECT max(p.seq) FROM pgjoin._feed_readers r JOIN pgjoin._all_positions() p USING (join_name, lane)
                WHERE r.join_name = _join AND r.upstream = n.upstream AND r.partition = n.upstream_partition)
        END)
    THEN
        RETURN false;
    END IF;

    -- What a lane knows of its stream goes with its positions.
    _leases := ARRAY(SELECT l FROM pgjoin._leases l WHERE join_name = _next);
    PERFORM pgjoin._swap(_join);
    DELETE FROM pgjoin._leases WHERE join_name = _join;
    INSERT INTO pgjoin._leases (join_name, lane, lost, last_loss, audit)
    SELECT _join, lane, lost, last_loss, audit FROM unnest(_leases);
    RETURN true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap_if_level FROM PUBLIC;
