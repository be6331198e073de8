-- pgjoin's views read through these. On Citus that keeps them plain views, which may be joined to anything local and
-- which lend their owner's rights.
CREATE OR REPLACE FUNCTION pgjoin._all_partitions()
RETURNS TABLE (join_name text, partition integer, feed_seq bigint, stream_time timestamptz,
               read bigint, applied bigint, duplicate bigint, filtered bigint, ignored bigint, rejected bigint,
               pending_ttl interval, state_ttl interval, results_ttl interval, changes_ttl interval, dead_letters_ttl interval)
LANGUAGE plpgsql STABLE ROWS 50 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT join_name, partition, feed_seq, stream_time, read, applied, duplicate, filtered, ignored, rejected,
           pending_ttl, state_ttl, results_ttl, changes_ttl, dead_letters_ttl
    FROM pgjoin._partitions;
END
$$;
-- Postgres checks a view's functions against whoever reads it. This one shows only counts and positions.
GRANT EXECUTE ON FUNCTION pgjoin._all_partitions TO PUBLIC;
