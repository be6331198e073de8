-- Drops a join's generated functions and their types, and returns the grants that the functions had.
CREATE OR REPLACE FUNCTION pgjoin._drop_functions(_join text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _grants jsonb := pgjoin._function_grants(_join);
    _functions text;
BEGIN
    -- A hand-written join's own functions may depend on emit and expire, so those are only ever replaced.
    SELECT string_agg(f::text, ', ') INTO _functions
    FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f
    WHERE p.proname NOT IN ('emit', 'expire');
    EXECUTE 'DROP FUNCTION ' || _functions;
    EXECUTE 'DROP TYPE ' || (SELECT string_agg(t::text, ', ') FROM pgjoin._generated_types(_join) t);
    RETURN _grants;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_functions FROM PUBLIC;
