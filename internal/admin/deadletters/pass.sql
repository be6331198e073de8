-- The next dead letters to replay, in the order in which their messages came.
SELECT partition, at, id, coalesce(seq, 0), coalesce(octet_length(body), octet_length(fields::text), 0)
FROM pgjoin._dead_letters
WHERE join_name = $1 AND $2 IN ('', event) AND $3 IN ('', reason) AND at >= $4 AND id <= $5 AND (id > $10 OR $10 = 0)
  AND (at, coalesce(seq, 0), id) > ($6::timestamptz, $7::bigint, $8::bigint)
ORDER BY at, coalesce(seq, 0), id
LIMIT $9
