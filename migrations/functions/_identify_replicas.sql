-- Without a replica identity, a table that is in a publication would refuse every UPDATE and DELETE.
CREATE OR REPLACE FUNCTION pgjoin._identify_replicas(_tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table regclass;
BEGIN
    FOR _table IN
        SELECT oid FROM pg_class
        WHERE oid = ANY (_tables) AND relkind IN ('r', 'p') AND relreplident = 'd' AND pg_get_replica_identity_index(oid) IS NULL
          AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', _table);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._identify_replicas FROM PUBLIC;
