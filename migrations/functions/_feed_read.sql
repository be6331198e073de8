-- How far the chains and the relay have all read a partition's feed.
CREATE OR REPLACE FUNCTION pgjoin._feed_read(_join text, _part integer) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN least(
        (SELECT min(p.seq) FROM pgjoin._feed_readers r JOIN pgjoin._all_positions() p USING (join_name, lane)
         WHERE r.upstream = _join AND r.partition = _part),
        (SELECT seq FROM pgjoin._relay_cursors WHERE join_name = _join AND partition = _part),
        9223372036854775807);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._feed_read FROM PUBLIC;
