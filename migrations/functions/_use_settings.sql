-- Puts a join's settings in force for the rest of a migration, where _tune_functions finds them. A new join gets the standard
-- ones. One that exists, and its successor, keep those under which its stored results were worked out.
CREATE OR REPLACE FUNCTION pgjoin._use_settings(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _live text := regexp_replace(_join, '__next$', '');
    _schema oid := to_regnamespace(quote_ident(_live));
    _exists boolean := EXISTS (SELECT FROM pg_proc WHERE pronamespace = _schema AND proname = 'apply');
    -- A dump restores only where the locales that it names are installed, so none is kept without need.
    _uses_locale boolean := EXISTS (
        SELECT FROM pg_proc WHERE pronamespace = _schema
           AND CASE WHEN prokind = 'f' THEN pg_get_functiondef(oid) END ~* 'to_char|to_number|to_date|money');
BEGIN
    PERFORM set_config(s.name, coalesce(
        pgjoin._pinned(_live, s.name),
        CASE WHEN _exists AND s.loose AND (_uses_locale OR NOT starts_with(s.name, 'lc_')) THEN defaults.reset_val END,
        s.standard), true)
    FROM pgjoin._settings() s JOIN pg_settings defaults USING (name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._use_settings FROM PUBLIC;
