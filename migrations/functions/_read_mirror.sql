-- The versions after one and up to another, each with the one that it replaces. A row that has gone has a null.
CREATE OR REPLACE FUNCTION pgjoin._read_mirror(_name text, _after bigint, _until bigint, _limit integer)
RETURNS TABLE (seq bigint, before text, after text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT seq, (SELECT fields FROM pgjoin._mirror_%1$s WHERE seq = version.replaces), fields
         FROM pgjoin._mirror_%1$s version WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3', (SELECT id FROM pgjoin._mirrors WHERE name = _name))
    USING _after, _until, _limit;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_mirror FROM PUBLIC;
