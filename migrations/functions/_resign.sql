CREATE OR REPLACE FUNCTION pgjoin._resign(_worker text, _reports jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET lock_timeout = '1s' SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pgjoin._lock_leases();
    PERFORM pgjoin._report(_worker, _reports);
    DELETE FROM pgjoin._workers WHERE id = _worker;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._resign FROM PUBLIC;
