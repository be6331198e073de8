-- Has a partition's feed go on after `_last` with the rows in which the join differs from those `_before`, which is a query without
-- its first word, or null. With `_by_identity`, a row that has only another identity differs too.
CREATE OR REPLACE FUNCTION pgjoin._feed_difference(
    _join text, _partition integer, _last bigint, _stream_time timestamptz, _before text, _by_identity boolean
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _count bigint;
BEGIN
    EXECUTE format($sql$
        INSERT INTO %1$I._changes
        SELECT $2 + row_number() OVER (ORDER BY diff, relation, identity), greatest($3, now()), $3, $1, diff, relation, identity, fields
        FROM (
            SELECT *, count(*) OVER (PARTITION BY relation, fields, tie, nth) AS copies
            FROM (SELECT *, row_number() OVER (PARTITION BY relation, fields, tie, diff) AS nth
                  FROM (SELECT 1 AS diff, * FROM %1$I._fed_rows($1) %2$s) every,
                  LATERAL (SELECT CASE WHEN $4 THEN identity END AS tie) t) numbered
        ) compared
        WHERE copies = 1$sql$, _join, 'UNION ALL SELECT -1, ' || _before)
    USING _partition, _last, _stream_time, _by_identity;
    GET DIAGNOSTICS _count = ROW_COUNT;
    UPDATE pgjoin._partitions SET feed_seq = _last + _count WHERE join_name = _join AND partition = _partition;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._feed_difference FROM PUBLIC;
