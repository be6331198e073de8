-- Forgets about `_limit` keys whose rows expired twelve state TTLs ago, and returns how many. It is for a join in which no groups
-- go by those notes, and they would otherwise pile up for ever.
CREATE OR REPLACE FUNCTION pgjoin._sweep_departures(_moment pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _horizon timestamptz := greatest(_moment.results_horizon, _moment.now - least(12 * _moment.state_ttl, '1000 years'));
    _until timestamptz := pgjoin._oldest_rows(_moment, '_departures', '-infinity', _horizon, _limit);
    _count integer := 0;
BEGIN
    IF _until IS NOT NULL THEN
        EXECUTE format($sql$DELETE FROM %I._departures WHERE _part = $1 AND _at < 'infinity' AND _at <= $2$sql$, _moment.join_name)
        USING _moment.part, _until;
        GET DIAGNOSTICS _count = ROW_COUNT;
        PERFORM pgjoin._note_forgetting(_moment) WHERE to_regclass(format('%I._results', _moment.join_name)) IS NULL;
    END IF;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_departures FROM PUBLIC;
