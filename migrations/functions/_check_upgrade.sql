-- Locks a join, and fails unless an upgrade from `_from_layout` to these versions fits it.
CREATE OR REPLACE FUNCTION pgjoin._check_upgrade(_join text, _from_layout integer, _layout integer, _functions integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._require_rebuilt(_join);
    SELECT spec INTO _spec FROM pgjoin._joins WHERE name = _join;
    IF pgjoin._version_of(_spec, 'layout') NOT IN (_from_layout, _layout) OR pgjoin._version_of(_spec, 'functions') > _functions THEN
        RAISE EXCEPTION '% has functions % and layout %, and this migration upgrades layout % to functions % and layout %',
            _join, pgjoin._version_of(_spec, 'functions'), pgjoin._version_of(_spec, 'layout'), _from_layout, _functions, _layout
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Run `pgjoin migrate status` to see whether this directory is the one that made the join.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_upgrade FROM PUBLIC;
