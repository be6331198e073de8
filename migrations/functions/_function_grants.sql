-- The grants on a join's generated functions, as _adopt_functions takes them.
CREATE OR REPLACE FUNCTION pgjoin._function_grants(_join text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_agg(jsonb_build_object(
        'function', p.proname, 'grantable', a.is_grantable, 'grantee', coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')))
    FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f, aclexplode(p.proacl) a
    WHERE a.grantee <> p.proowner
$$;
