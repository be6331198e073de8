-- Sums up the check of one of a query's tables. Each difference has how many copies of a row are missing, and the row.
CREATE OR REPLACE FUNCTION pgjoin._checked(_title text, _differences jsonb[] DEFAULT NULL, _skipped text DEFAULT '') RETURNS pgjoin._verdict
LANGUAGE sql STABLE AS $$
    SELECT _title, _skipped, coalesce(sum(greatest(copies, 0)), 0)::bigint, coalesce(sum(greatest(-copies, 0)), 0)::bigint,
           (array_agg(CASE WHEN copies > 0 THEN 'missing:    ' ELSE 'unexpected: ' END || (difference -> 1)::text ORDER BY difference -> 1))[:100]
    FROM unnest(_differences) difference, LATERAL (SELECT (difference -> 0)::bigint AS copies) counted
$$;
