-- Says whether every partition of a join's feed still has its first row.
CREATE OR REPLACE FUNCTION pgjoin._has_whole_feed(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _started bigint;
    _kept bigint;
BEGIN
    SELECT count(*) INTO _started FROM pgjoin._partitions WHERE join_name = _join AND feed_seq > 0;
    EXECUTE format('SELECT count(*) FROM %I._changes WHERE seq = 1', _join) INTO _kept;
    RETURN _kept >= _started;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_whole_feed FROM PUBLIC;
