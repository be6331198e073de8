-- A change in place starts from the last definition, which a join does not have until its successor has replaced it.
CREATE OR REPLACE FUNCTION pgjoin._require_rebuilt(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pgjoin._joins WHERE name = _join || '__next') THEN
        RAISE EXCEPTION 'an earlier change to % is still waiting for its rebuild', _join
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = format('Run pgjoin rebuild %s, then migrate again.', _join);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._require_rebuilt FROM PUBLIC;
