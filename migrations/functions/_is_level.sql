-- Says whether every partition of a join's successor, which has this generation, has read at least as far as any of the join's.
CREATE OR REPLACE FUNCTION pgjoin._is_level(_join text, _generation bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _next text := _join || '__next';
BEGIN
    RETURN EXISTS (SELECT FROM pgjoin._joins WHERE name = _next AND generation = _generation) AND NOT EXISTS (
        SELECT FROM pgjoin.lanes n
        WHERE n.join_name = _next AND CASE
            -- Stream time compares also where the subjects have changed, or the last message read has been discarded.
            WHEN n.upstream IS NULL THEN coalesce(n.stream_time, '-infinity') <=
                (SELECT max(stream_time) FROM pgjoin._all_positions() WHERE join_name = _join)
            ELSE n.position < (
                SELECT max(p.seq) FROM pgjoin._feed_readers r JOIN pgjoin._all_positions() p USING (join_name, lane)
                WHERE r.join_name = _join AND r.upstream = n.upstream AND r.partition = n.upstream_partition)
        END);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._is_level FROM PUBLIC;
