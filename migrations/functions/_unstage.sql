-- Removes a join's successor, if it has one, and says whether it had.
CREATE OR REPLACE FUNCTION pgjoin._unstage(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pgjoin._joins WHERE name = _join || '__next') THEN
        RETURN false;
    END IF;
    PERFORM pgjoin._unregister(_join || '__next');
    PERFORM pgjoin._drop_schema(_join || '__next');
    RETURN true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unstage FROM PUBLIC;
