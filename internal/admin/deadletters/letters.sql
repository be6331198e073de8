-- `id > 0` admits the index on ids.
SELECT partition, at, id, coalesce(event, ''), reason, coalesce(lane, -1), coalesce(epoch, 0), coalesce(seq, 0),
       coalesce(subject, ''), headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = $1 AND partition = ANY ($2::integer[]) AND id = ANY ($3::bigint[]) AND id > 0
ORDER BY array_position($3::bigint[], id)
