-- Postgres parses a whole file before it runs any of it. In a string, a syntax error waits for _check to name it.
CREATE OR REPLACE FUNCTION pgjoin._execute(_sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE _sql;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._execute FROM PUBLIC;
