-- How many lanes a worker should hold. The odd ones stay with those who hold most, so that few lanes move.
CREATE OR REPLACE FUNCTION pgjoin._share(_worker text, _lanes integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT _lanes / workers + (rank <= _lanes % workers)::integer
        FROM (
            SELECT w.id, count(*) OVER () AS workers,
                   row_number() OVER (
                       ORDER BY (SELECT count(*) FROM pgjoin._leases l WHERE l.owner = w.id) DESC, w.id) AS rank
            FROM pgjoin._workers w
            WHERE w.connected OR NOT EXISTS (SELECT FROM pgjoin._workers WHERE connected)
        ) ranked
        WHERE id = _worker), 0);
END
$$;
