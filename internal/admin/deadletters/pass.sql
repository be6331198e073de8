-- The next dead letters to replay, in the order in which their messages, and the elements of those, came.
SELECT partition, at, id, coalesce(seq, 0), element, coalesce(octet_length(body), octet_length(fields::text), 0)
FROM pgjoin._dead_letters, LATERAL (SELECT coalesce(substring(headers -> $11::text ->> 0, '^[0-9]{1,9}$')::integer, 0) AS element) placed
WHERE join_name = $1 AND $2 IN ('', event) AND $3 IN ('', reason) AND at >= $4 AND id <= $5 AND (id > $10 OR $10 = 0)
  AND (at, coalesce(seq, 0), element, id) > ($6::timestamptz, $7::bigint, $12::integer, $8::bigint)
ORDER BY at, coalesce(seq, 0), element, id
LIMIT $9
