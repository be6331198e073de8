-- The keys in which one side's changes correct a row again and again, for _merge_corrections. It gives none if a TTL runs out
-- for one of them within the batch, since a result would then freeze with some version in between. A key in which a change is
-- suspected of failing is left out, so that the change is tried with the version that it really meets.
CREATE OR REPLACE FUNCTION pgjoin._busy_keys(
    _moment pgjoin._moment, _end pgjoin._moment, _changes anyarray, _others anyarray, _suspects bigint[] DEFAULT NULL
) RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
BEGIN
    SELECT array_agg(key) INTO _keys
    FROM (SELECT (c).key FROM (SELECT unnest(_changes)) changes (c) WHERE (c).known GROUP BY (c).key, (c).id HAVING count(*) > 2
          EXCEPT
          SELECT (c).key FROM (SELECT unnest(_changes || _others) WHERE _suspects IS NOT NULL) changes (c)
          WHERE ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE) busy;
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
