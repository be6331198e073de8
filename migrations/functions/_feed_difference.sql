-- Has a partition's feed go on after `_last` with the rows in which the join differs from those `_before`, which is a query without
-- its first word, or null. With `_by_identity`, a row that has only another identity differs too.
CREATE OR REPLACE FUNCTION pgjoin._feed_difference(
    _join text, _partition integer, _last bigint, _stream_time timestamptz, _before text, _by_identity boolean
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _count bigint;
    _widened bigint;
    _reader record;
BEGIN
    -- The rows that have only gained or lost columns come first.
    EXECUTE format($sql$
        WITH differing AS MATERIALIZED (
            SELECT *, count(*) OVER same = 2 AND sum(diff) OVER same = 0
                      AND (first_value(fields) OVER same <@ last_value(fields) OVER same OR first_value(fields) OVER same @> last_value(fields) OVER same) AS widened
            FROM (
                SELECT *, count(*) OVER (PARTITION BY relation, fields, tie, nth) AS copies
                FROM (SELECT *, row_number() OVER (PARTITION BY relation, fields, tie, diff) AS nth
                      FROM (SELECT 1 AS diff, * FROM %1$I._fed_rows($1) %2$s) every,
                      LATERAL (SELECT CASE WHEN $4 THEN identity END AS tie) t) numbered
            ) compared
            WHERE copies = 1 WINDOW same AS (PARTITION BY relation, identity)
        ), added AS (
            INSERT INTO %1$I._changes
            SELECT $2 + row_number() OVER (ORDER BY NOT widened, diff, relation, identity), greatest($3, now()), $3, $1, diff, relation, identity, fields
            FROM differing)
        SELECT count(*), count(*) FILTER (WHERE widened) FROM differing$sql$, _join, 'UNION ALL SELECT -1, ' || _before)
    INTO _count, _widened USING _partition, _last, _stream_time, _by_identity;
    UPDATE pgjoin._partitions SET feed_seq = _last + _count WHERE join_name = _join AND partition = _partition;

    FOR _reader IN
        SELECT * FROM pgjoin._feed_readers WHERE _join IN (upstream, upstream || '__next') AND partition = _partition AND _widened > 0 ORDER BY join_name
    LOOP
        PERFORM pgjoin._lock_join(_reader.join_name);
        UPDATE pgjoin._positions SET amended = coalesce(amended, '{}') + int8multirange(int8range(_last, _last + _widened, '(]'))
        WHERE join_name = _reader.join_name AND lane = _reader.lane;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._feed_difference FROM PUBLIC;
