-- Puts the functions to work that a change in place has replaced.
CREATE OR REPLACE FUNCTION pgjoin._finish_alter(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    PERFORM pgjoin._adopt_functions(_join, _spec, pgjoin._function_grants(_join));
    -- A cached plan does not notice that a type has another attribute. Any write to a schema's entry makes every session plan afresh.
    EXECUTE (SELECT format('GRANT USAGE ON SCHEMA %I TO %s', _join, nspowner::regrole) FROM pg_namespace WHERE nspname = _join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_alter FROM PUBLIC;
