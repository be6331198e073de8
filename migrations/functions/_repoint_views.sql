-- Runs the statements that give the user's views their own text again, which then finds a join's new views.
CREATE OR REPLACE FUNCTION pgjoin._repoint_views(_join text, _statements text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _sql text;
BEGIN
    FOREACH _sql IN ARRAY _statements LOOP
        EXECUTE _sql;
    END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RAISE EXCEPTION 'the view % does not fit the new %: %', substring(_sql FROM 'REPLACE VIEW (\S+)'), _join, SQLERRM
        USING ERRCODE = SQLSTATE, HINT = 'Drop the view first, and create it again afterwards.';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._repoint_views FROM PUBLIC;
