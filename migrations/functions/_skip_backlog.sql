-- Passes over all that the feed holds, once.
CREATE OR REPLACE FUNCTION pgjoin._skip_backlog(_join text, _id uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgjoin._relays SET skipping = false WHERE join_name = _join AND id = _id AND skipping;
    IF FOUND THEN
        PERFORM pgjoin._published(_join, _id, heads) FROM pgjoin._relay_states WHERE join_name = _join;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._skip_backlog FROM PUBLIC;
