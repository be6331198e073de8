-- Counts, by reason, up to $4 dead letters of a partition beyond the id $3.
SELECT reason, count(*), max(id)
FROM (SELECT id, reason FROM pgjoin._dead_letters
      WHERE join_name = $1 AND partition = $2 AND id > $3 AND id > 0
      ORDER BY id LIMIT $4) d
GROUP BY reason
