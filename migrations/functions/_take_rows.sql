-- Takes about `_limit` of the rows that _schedule_rows listed and whose time has come, in the order of their index.
CREATE OR REPLACE FUNCTION pgjoin._take_rows(
    _moment pgjoin._moment, _side text, _limit integer, OUT keys bytea[], OUT ids bytea[], OUT taken integer
)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(key), array_agg(id), coalesce(sum(times), 0) INTO keys, ids, taken
    FROM (SELECT listed.key, listed.id, count(*) AS times
          FROM pgjoin._take_expiry(_moment, _side, _moment.state_horizon, _limit) entry, unnest(entry.keys, entry.ids) listed (key, id)
          GROUP BY 1, 2
          ORDER BY 1, 2) distinct_rows;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_rows FROM PUBLIC;
