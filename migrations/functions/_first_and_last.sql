-- Of each result's deltas, given in the order in which they arose, keeps a first retraction and a last emission. A result is
-- known by its two rows and, where one row can have several unmatched results, by its entry in `_gaps`.
CREATE OR REPLACE FUNCTION pgjoin._first_and_last(_deltas anyarray, _gaps bigint[] DEFAULT NULL) RETURNS anyarray
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT delta
        FROM (SELECT delta, CASE WHEN (delta)._diff < 0 THEN lag(n) OVER result ELSE lead(n) OVER result END AS neighbour
              FROM (SELECT unnest(_deltas), unnest(_gaps), generate_subscripts(_deltas, 1)) numbered (delta, gap, n)
              WINDOW result AS (PARTITION BY (delta)._l, (delta)._r, gap ORDER BY n)) ordered
        WHERE neighbour IS NULL);
END
$$;
