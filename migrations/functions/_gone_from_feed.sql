-- The rows that a stretch of a feed retracts for good.
CREATE OR REPLACE FUNCTION pgjoin._gone_from_feed(_range pgjoin._erased_ranges) RETURNS TABLE (identity bytea, seq bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT identity, max(seq) FROM %I._changes WHERE _part = $1 AND seq > $2 AND seq <= $3
         GROUP BY relation, identity HAVING max(seq) = max(seq) FILTER (WHERE diff < 0)', _range.join_name)
    USING _range.partition, _range.after, _range.until;
END
$$;
