-- The stream times within a batch at which something of one of its keys may expire. Between two of them, one set of
-- horizons serves every event. `_dates` are those of the batch's own rows. Null `_keys` stands for every key.
CREATE OR REPLACE FUNCTION pgjoin._deadlines(_first pgjoin._moment, _last pgjoin._moment, _keys bytea[], _dates timestamptz[])
RETURNS timestamptz[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _part integer := _first.part;
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT d.at + w.ttl
        FROM (VALUES ('{left,right}'::text[], nullif(_first.pending_ttl, _first.state_ttl)),
                     ('{left,right}', _first.state_ttl),
                     -- A key's groups go some time after its last row, which the sweeper may not have reached yet.
                     ('{left,right}', _first.pending_ttl + _first.results_ttl),
                     ('{left,right}', _first.state_ttl + _first.results_ttl),
                     ('{groups}', _first.results_ttl)) w (subjects, ttl),
        LATERAL (
            SELECT e.at
            FROM unnest(w.subjects) s,
            -- With `subject = ANY`, the index would be read from end to end.
            LATERAL (SELECT at, keys FROM pgjoin._expiry
                     WHERE join_name = _first.join_name AND partition = _part AND subject = s
                       AND at > _first.now - w.ttl AND at <= _last.now - w.ttl OFFSET 0) e
            -- IS TRUE makes the batch's keys a hash table, built once.
            WHERE _keys IS NULL OR EXISTS (SELECT FROM unnest(e.keys) k WHERE (k IN (SELECT unnest(_keys))) IS TRUE OFFSET 0)
            UNION ALL
            SELECT at FROM unnest(_dates) at WHERE _first.now <= _last.now - w.ttl AND at <= _last.now - w.ttl
            OFFSET 0
        ) d
        WHERE w.ttl IS NOT NULL
        ORDER BY 1);
END
$$;
