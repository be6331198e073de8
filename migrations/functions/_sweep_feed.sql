-- Removes at most `_limit` changes that are older than their TTL and no later than `_read`, which is how far the feed's
-- readers have got. Returns how many went.
CREATE OR REPLACE FUNCTION pgjoin._sweep_feed(_moment pgjoin._moment, _read bigint, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
    _horizon timestamptz := _moment.now - _moment.changes_ttl;
    _count integer;
BEGIN
    EXECUTE format($sql$
        SELECT max(seq), count(*)
        FROM (SELECT seq, at FROM %I._changes WHERE _part = $1 AND seq <= $2 ORDER BY seq LIMIT $3) oldest
        WHERE at <= $4$sql$, _moment.join_name)
    INTO _read, _count USING _partition, _read, _limit, _horizon;
    IF _count > 0 THEN
        EXECUTE format('DELETE FROM %I._changes WHERE _part = $1 AND seq <= $2', _moment.join_name) USING _partition, _read;
    END IF;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_feed FROM PUBLIC;
