-- Drops those of a join's functions whose parsed bodies depend on the attributes of its types.
CREATE OR REPLACE FUNCTION pgjoin._drop_expressions(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _functions text := (SELECT string_agg(f::text, ', ') FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f
                        WHERE prosqlbody IS NOT NULL AND pronargs > 0);
BEGIN
    EXECUTE coalesce('DROP FUNCTION ' || _functions, '');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_expressions FROM PUBLIC;
