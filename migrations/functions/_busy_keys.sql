-- The keys in which one side's changes correct a row again and again, for _merge_corrections. It gives none if a TTL runs out
-- for one of them within the batch, since a result would then freeze with some version in between.
CREATE OR REPLACE FUNCTION pgjoin._busy_keys(_moment pgjoin._moment, _end pgjoin._moment, _changes anyarray, _others anyarray)
RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
BEGIN
    SELECT array_agg(DISTINCT key) INTO _keys
    FROM (SELECT (c).key FROM (SELECT unnest(_changes)) changes (c) WHERE (c).known GROUP BY (c).key, (c).id HAVING count(*) > 2) busy;
    IF _keys IS NULL THEN
        RETURN NULL;
    END IF;
    _moment := pgjoin._advance(_moment, (SELECT min((c).at) FROM (SELECT unnest(_changes) UNION ALL SELECT unnest(_others)) changes (c)));
    IF _moment.now <= _end.now - least(_moment.pending_ttl, _moment.results_ttl) OR pgjoin._deadlines(_moment, _end, _keys, NULL) <> '{}' THEN
        RETURN NULL;
    END IF;
    RETURN _keys;
END
$$;
