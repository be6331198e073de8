-- The next $3 changes of partition $1, after the sequence $2, and how long each prints. One of more than $4 bytes comes
-- without its fields.
SELECT c.partition, c.seq,
       CASE WHEN octet_length(whole) <= $4::integer THEN whole
            ELSE json_build_object('partition', c.partition, 'seq', c.seq, 'relation', c.relation, 'diff', c.diff,
                                   'at', c.at, 'omitted', octet_length(whole))::text END,
       octet_length(whole)
FROM (SELECT c.partition, c.seq, c.relation, c.diff, c.at, to_json(c)::text AS whole
      FROM (SELECT partition, seq, relation, diff, fields, at FROM %s
            WHERE partition = $1::integer AND seq > $2::bigint
            ORDER BY seq LIMIT $3::bigint) c
      OFFSET 0) c
ORDER BY c.seq
