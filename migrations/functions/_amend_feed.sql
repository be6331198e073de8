-- Adds to a join's feed the rows that differ from those that _save_feed has kept.
CREATE OR REPLACE FUNCTION pgjoin._amend_feed(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._feed_difference(_join, partition, feed_seq, stream_time, 'relation, identity, fields FROM pgjoin._saved_feed WHERE part = $1', true)
    FROM pgjoin._all_partitions() WHERE join_name = _join;
    DROP TABLE pgjoin._saved_feed;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._amend_feed FROM PUBLIC;
