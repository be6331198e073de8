-- Of keys that have no rows, forgets and returns those that lost their last a results TTL ago.
CREATE OR REPLACE FUNCTION pgjoin._end_departures(_moment pgjoin._moment, INOUT _keys bytea[])
LANGUAGE plpgsql STRICT AS $$
BEGIN
    EXECUTE format($sql$
        WITH ended AS (DELETE FROM %I._departures WHERE _part = $1 AND _key = ANY ($2) AND _at <= $3 RETURNING _key)
        SELECT array_agg(_key) FROM ended$sql$, _moment.join_name)
    INTO _keys USING _moment.part, _keys, _moment.results_horizon;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_departures FROM PUBLIC;
