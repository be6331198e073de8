-- A chain equals the join of its upstream's rows only if it reads the feed from the start.
CREATE OR REPLACE FUNCTION pgjoin._check_feed(_key text, _upstream text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_upstream);
    IF NOT pgjoin._has_whole_feed(_upstream) THEN
        RAISE EXCEPTION '%: the start of the feed of % has expired, so a new chain would miss rows', _key, _upstream
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Create the upstream join again along with the chain.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_feed FROM PUBLIC;
