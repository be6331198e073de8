-- The new generation refuses the batches that workers have yet to send.
CREATE OR REPLACE FUNCTION pgjoin._set_paused(_join text, _paused boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT _paused AND EXISTS (SELECT FROM pgjoin._joins WHERE name = _join AND seeding = 'copied') THEN
        RAISE EXCEPTION '% has yet to take in the stored rows of its join: run `pgjoin rebuild`', _join USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM pgjoin._set_spec(_join, (SELECT spec FROM pgjoin._joins WHERE name = _join));
    UPDATE pgjoin._joins SET paused = _paused WHERE name = _join;
    UPDATE pgjoin._leases SET lag_events = NULL, last_error = NULL, stuck = false WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._set_paused FROM PUBLIC;
