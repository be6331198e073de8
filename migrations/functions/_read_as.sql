-- Puts in force the formats in which a join prints the values of its feed, since one from the first release may have its own.
-- The caller's SET clauses end that on the way out.
CREATE OR REPLACE FUNCTION pgjoin._read_as(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- One that is not pinned is null, which stands for the session's default.
    PERFORM set_config(s.name, pgjoin._pinned(_join, s.name), true) FROM pgjoin._settings() s WHERE s.loose;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_as FROM PUBLIC;
