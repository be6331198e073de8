-- The keys in which one side's changes correct a row again and again, for _merge_corrections. It leaves out a key that has a
-- deadline, since a result would then freeze with some version in between, and one in which a change is suspected of failing,
-- so that the change is tried with the version that it really meets.
CREATE OR REPLACE FUNCTION pgjoin._busy_keys(
    _changes anyarray, _others anyarray, _deadlines pgjoin._deadline[], _suspects bigint[] DEFAULT NULL
) RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT array_agg(key)
        FROM (SELECT (c).key FROM (SELECT unnest(_changes)) changes (c) WHERE (c).known GROUP BY (c).key, (c).id HAVING count(*) > 2
              EXCEPT
              SELECT key FROM unnest(_deadlines)
              EXCEPT
              SELECT (c).key FROM (SELECT unnest(_changes || _others) WHERE _suspects IS NOT NULL) changes (c)
              WHERE ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE) busy);
END
$$;
