-- Gives a successor its join's grants and the TTLs in force.
CREATE OR REPLACE FUNCTION pgjoin._inherit(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _next text := _join || '__next';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _grant text;
    _p pgjoin._partitions;
BEGIN
    FOR _grant IN
        SELECT pgjoin._grant_statements(format('ON SCHEMA %I', _next), nspacl, nspowner) FROM pg_namespace WHERE oid = _old
        UNION ALL
        SELECT pgjoin._grant_statements(format('ON FUNCTION %s', n.oid::regprocedure), o.proacl, o.proowner)
        FROM pg_proc o JOIN pg_proc n ON n.proname = o.proname OR o.proname = 'apply' AND n.proname IN ('_locate', '_truncate')
        WHERE o.pronamespace = _old AND n.pronamespace = _new
    LOOP
        EXECUTE _grant;
    END LOOP;
    PERFORM pgjoin._copy_grants(o.oid, n.oid)
    FROM pg_class o JOIN pg_class n USING (relname) WHERE o.relnamespace = _old AND n.relnamespace = _new;

    SELECT * INTO _p FROM pgjoin._partitions WHERE join_name = _join AND partition = 0;
    PERFORM pgjoin._lock_join(_next);
    UPDATE pgjoin._partitions
    SET pending_ttl = _p.pending_ttl, state_ttl = _p.state_ttl, results_ttl = _p.results_ttl,
        changes_ttl = _p.changes_ttl, dead_letters_ttl = _p.dead_letters_ttl
    WHERE join_name = _next;
    PERFORM pgjoin._index_dates(_next);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._inherit FROM PUBLIC;
