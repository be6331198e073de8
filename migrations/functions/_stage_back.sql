-- Stages a successor that has the previous definition, unless the join itself still has that.
CREATE OR REPLACE FUNCTION pgjoin._stage_back(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT undoable FROM pgjoin._joins WHERE name = _join) THEN
        PERFORM pgjoin._unstage(_join);
        UPDATE pgjoin._joins SET undoable = false WHERE name = _join;
    ELSE
        PERFORM pgjoin._stage(_join);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._stage_back FROM PUBLIC;
