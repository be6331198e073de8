-- Takes about `_limit` of the keys that _note_departures listed a results TTL ago, and gives those that have lost no row since.
CREATE OR REPLACE FUNCTION pgjoin._take_keys(_moment pgjoin._moment, _limit integer, OUT keys bytea[], OUT taken integer)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(key), count(*) INTO keys, taken
    FROM pgjoin._take_expiry(_moment, 'groups', _moment.results_horizon, _limit) entry, unnest(entry.keys) key;
    IF taken > 0 THEN
        EXECUTE format('SELECT array_agg(_key) FROM %I._departures WHERE _part = $1 AND _key = ANY ($2) AND _at <= $3', _moment.join_name)
        INTO keys USING _moment.part, keys, _moment.results_horizon;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_keys FROM PUBLIC;
