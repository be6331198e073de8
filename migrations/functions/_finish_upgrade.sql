-- Ends what _begin_upgrade began, once the new functions exist.
CREATE OR REPLACE FUNCTION pgjoin._finish_upgrade(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _grants jsonb;
BEGIN
    SELECT r.grants INTO STRICT _grants
    FROM pgjoin._joins j JOIN pgjoin._replaced_functions r ON r.join_name = j.name AND r.version = pgjoin._version_of(j.spec, 'functions')
    WHERE j.name = _join;
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    PERFORM pgjoin._adopt_functions(_join, _spec, _grants);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_upgrade FROM PUBLIC;
