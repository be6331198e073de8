-- The last message that each partition of a join ($1) has read from a stream ($2).
SELECT DISTINCT p.seq, p.stored_at
FROM pgjoin._all_positions() p JOIN pgjoin.lanes l USING (join_name, lane)
WHERE join_name = $1 AND l.stream = $2 AND p.seq > 0 AND p.stored_at IS NOT NULL
ORDER BY 1 DESC
