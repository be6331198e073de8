-- Makes room for a new successor.
CREATE OR REPLACE FUNCTION pgjoin._before_stage(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _had boolean;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    _had := pgjoin._unstage(_join);
    UPDATE pgjoin._joins SET undoable = NOT _had WHERE name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._before_stage FROM PUBLIC;
