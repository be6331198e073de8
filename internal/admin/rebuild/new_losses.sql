-- The streams of which a successor ($2) has lost more than its join ($1).
SELECT format('stream %s discarded messages before %s had read them', stream, $2::text)
FROM pgjoin.lanes
GROUP BY stream
HAVING sum(messages_lost) FILTER (WHERE join_name = $2) > coalesce(sum(messages_lost) FILTER (WHERE join_name = $1), 0)
