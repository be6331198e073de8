-- Puts a join's new functions to work: it gives them the join's owner and the grants that _drop_functions returned, and
-- tells the workers.
CREATE OR REPLACE FUNCTION pgjoin._adopt_functions(_join text, _spec jsonb, _grants jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _sql text;
BEGIN
    -- They run with their owner's rights, which must not become those of a superuser who happens to run the migration.
    FOR _sql IN
        SELECT format('ALTER %s OWNER TO %s', o.object, n.nspowner::regrole)
        FROM (SELECT 'FUNCTION ' || f::text FROM pgjoin._generated_functions(_join) f
              UNION ALL
              SELECT 'TYPE ' || t::text FROM pgjoin._generated_types(_join) t) o (object), pg_namespace n
        WHERE n.nspname = _join AND pg_get_userbyid(n.nspowner) <> current_user
    LOOP
        EXECUTE _sql;
    END LOOP;
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', (SELECT string_agg(f::text, ', ') FROM pgjoin._generated_functions(_join) f));
    PERFORM pgjoin._distribute(_join);
    -- By name, since a function's arguments may have changed. Whoever applies events may need to look rows up.
    FOR _sql IN
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s%s', f, g.grantee, CASE WHEN g.grantable THEN ' WITH GRANT OPTION' END)
        FROM pgjoin._generated_functions(_join) f
        JOIN pg_proc p ON p.oid = f
        JOIN jsonb_to_recordset(_grants) g (function name, grantee text, grantable boolean)
            ON g.function = p.proname OR g.function = 'apply' AND p.proname IN ('_locate', '_truncate')
    LOOP
        EXECUTE _sql;
    END LOOP;

    -- _set_spec keeps the versions that it finds.
    UPDATE pgjoin._joins SET spec = _spec WHERE name = _join;
    PERFORM pgjoin._set_spec(_join, _spec);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._adopt_functions FROM PUBLIC;
