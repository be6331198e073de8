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
        SELECT format('GRANT %s %s TO %s%s', a.privilege_type, o.object,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (
            SELECT format('ON SCHEMA %I', _next), nspacl, nspowner FROM pg_namespace WHERE oid = _old
            UNION ALL
            SELECT format('ON %s', n.oid::regclass), o.relacl, o.relowner
            FROM pg_class o JOIN pg_class n ON n.relname = o.relname WHERE o.relnamespace = _old AND n.relnamespace = _new
            UNION ALL
            SELECT format('(%I) ON %s', oa.attname, n.oid::regclass), oa.attacl, o.relowner
            FROM pg_class o JOIN pg_class n ON n.relname = o.relname
            JOIN pg_attribute oa ON oa.attrelid = o.oid JOIN pg_attribute na ON na.attrelid = n.oid AND na.attname = oa.attname
            WHERE o.relnamespace = _old AND n.relnamespace = _new
            UNION ALL
            SELECT format('ON FUNCTION %s', n.oid::regprocedure), o.proacl, o.proowner
            FROM pg_proc o JOIN pg_proc n ON n.proname = o.proname OR o.proname = 'apply' AND n.proname IN ('_locate', '_truncate')
            WHERE o.pronamespace = _old AND n.pronamespace = _new
        ) o (object, acl, owner), aclexplode(o.acl) a
        WHERE a.grantee <> o.owner
    LOOP
        EXECUTE _grant;
    END LOOP;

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
