-- Removes the results of about `_limit` rows of each side that expired a results TTL ago, and returns how many rows those were.
CREATE OR REPLACE FUNCTION pgjoin._sweep_results(_moment pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _side text;
    _rows bigint[];
    _count integer := 0;
BEGIN
    FOREACH _side IN ARRAY '{left,right}'::text[] LOOP
        SELECT array_agg(n) INTO _rows
        FROM pgjoin._take_expiry(_moment, _side || '_results', _moment.results_horizon, _limit) entry, unnest(entry.rows) n;
        CONTINUE WHEN _rows IS NULL;
        EXECUTE format('DELETE FROM %I._results WHERE _part = $1 AND %I = ANY ($2) AND %2$I > 0', _moment.join_name, '_' || left(_side, 1))
        USING _moment.part, _rows;
        PERFORM pgjoin._note_forgetting(_moment);
        _count := _count + cardinality(_rows);
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_results FROM PUBLIC;
