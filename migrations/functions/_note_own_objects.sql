-- Takes all the indexes and triggers of a new join to be its own.
CREATE OR REPLACE FUNCTION pgjoin._note_own_objects(_join text) RETURNS void
LANGUAGE sql AS $$
    UPDATE pgjoin._joins SET own_objects = ARRAY(SELECT label FROM pgjoin._additions(_join)) WHERE name = _join
$$;
REVOKE ALL ON FUNCTION pgjoin._note_own_objects FROM PUBLIC;
