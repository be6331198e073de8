-- Runs when pgjoin's schema gets a new version. New generations refuse every batch that a worker has yet to commit, and
-- each worker must be admitted again before it learns of them.
CREATE OR REPLACE FUNCTION pgjoin._fence_workers() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _join record;
BEGIN
    FOR _join IN SELECT name, spec FROM pgjoin._joins ORDER BY name LOOP
        PERFORM pgjoin._set_spec(_join.name, _join.spec);
    END LOOP;
    PERFORM pgjoin._lock_leases();
    DELETE FROM pgjoin._workers;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fence_workers FROM PUBLIC;
