-- A chain equals the join of its upstream's rows only if it reads the feed from the start.
CREATE OR REPLACE FUNCTION pgjoin._check_feed(_key text, _upstream text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _kept bigint;
    _started bigint;
BEGIN
    PERFORM pgjoin._lock_join(_upstream);
    EXECUTE format('SELECT count(*) FROM %I._changes WHERE seq = 1', _upstream) INTO _kept;
    SELECT count(*) INTO _started FROM pgjoin._partitions WHERE join_name = _upstream AND feed_seq > 0;
    IF _kept < _started THEN
        RAISE EXCEPTION '%: the start of the feed of % has expired, so a new chain would miss rows', _key, _upstream
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Create the upstream join again along with the chain.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_feed FROM PUBLIC;
