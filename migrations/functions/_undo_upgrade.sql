-- Gives a join back the functions of `_version`, as _begin_upgrade saved them, and the tables that they need.
-- The functions get the grants that are in force now.
CREATE OR REPLACE FUNCTION pgjoin._undo_upgrade(_join text, _version integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET check_function_bodies = off AS $$
DECLARE
    _spec jsonb;
    _saved pgjoin._replaced_functions;
    _grants jsonb;
    _sql text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._require_rebuilt(_join);
    SELECT spec INTO _spec FROM pgjoin._joins WHERE name = _join;
    IF pgjoin._version_of(_spec, 'functions') = _version THEN
        RETURN;
    END IF;
    -- The first release takes a message whole or not at all, so it could not go on from there.
    IF _version = 1 AND EXISTS (SELECT FROM pgjoin._positions WHERE join_name = _join AND within IS NOT NULL) THEN
        RAISE EXCEPTION '% has applied only some of the events in a message', _join
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Stop publishing messages that hold several events, and let a worker finish those in the stream.';
    END IF;
    DELETE FROM pgjoin._replaced_functions WHERE join_name = _join AND version = _version RETURNING * INTO _saved;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% has functions % and layout %, and this database holds no functions % for it',
            _join, pgjoin._version_of(_spec, 'functions'), pgjoin._version_of(_spec, 'layout'), _version
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Restore a backup from before the upgrade.';
    END IF;

    _grants := pgjoin._drop_functions(_join);
    FOREACH _sql IN ARRAY _saved.statements LOOP
        EXECUTE _sql;
    END LOOP;
    PERFORM pgjoin._adopt_functions(_join, _saved.spec, _grants);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._undo_upgrade FROM PUBLIC;
