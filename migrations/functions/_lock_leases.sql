-- Lets only one worker at a time change leases, until the transaction ends.
CREATE OR REPLACE FUNCTION pgjoin._lock_leases() RETURNS void
LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock('pgjoin._leases'::regclass::integer, 0) $$;
REVOKE ALL ON FUNCTION pgjoin._lock_leases FROM PUBLIC;
