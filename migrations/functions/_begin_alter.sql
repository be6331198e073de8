-- Holds back a join's workers for a change in place.
CREATE OR REPLACE FUNCTION pgjoin._begin_alter(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._require_rebuilt(_join);
    PERFORM pgjoin._lock_join(_join);
    -- Whoever writes to a target locks its row, and then the view.
    PERFORM FROM pgjoin._targets WHERE join_name = _join ORDER BY id FOR UPDATE;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_alter FROM PUBLIC;
