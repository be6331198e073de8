-- Deletes about `_limit` of a table's expired rows, and returns how many.
CREATE OR REPLACE FUNCTION pgjoin._sweep_table(_m pgjoin._moment, _t pgjoin._expiring, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _horizon timestamptz := CASE _t.ttl
        WHEN 'pending' THEN _m.pending_horizon WHEN 'state' THEN _m.state_horizon ELSE _m.results_horizon END;
    _expired text := format('FROM %1$s _gone WHERE _part = $1 AND isfinite(%2$I) AND %2$I <= $2', _t.relation, _t.time_column);
    _last timestamptz;
    _rows jsonb[];
    _count integer;
BEGIN
    EXECUTE format('SELECT %1$I %2$s ORDER BY %1$I OFFSET $3 - 1 LIMIT 1', _t.time_column, _expired)
    INTO _last USING _m.part, _horizon, _limit;
    _last := coalesce(_last, _horizon);
    IF _t.ttl = 'pending' THEN
        EXECUTE 'SELECT array_agg(to_jsonb(_gone) - ''_part'') ' || _expired INTO _rows USING _m.part, _last;
        INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
        SELECT _m.join_name, _m.part, _m.latest, _t.event, 'expired',
               (SELECT jsonb_object_agg(k, fields -> k) FROM unnest(_t.key) k WHERE fields ? k),
               format('it stayed in %s for longer than the pending TTL', _t.relation), fields
        FROM unnest(_rows) fields;
    END IF;
    EXECUTE 'DELETE ' || _expired USING _m.part, _last;
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_table FROM PUBLIC;
