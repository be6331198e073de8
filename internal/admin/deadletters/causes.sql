WITH letters AS (
    SELECT join_name, partition, at, id, event, reason, field, %s AS cause
    FROM pgjoin._dead_letters
    WHERE $1 IN ('', join_name)
), causes AS (
    SELECT join_name, event, reason, field, cause, count(*) AS count, min(at) AS first, max(at) AS last,
           max(ARRAY[(extract(epoch FROM at) * 1000000)::bigint, id, partition]) AS newest
    FROM letters
    GROUP BY join_name, event, reason, field, cause
)
SELECT c.join_name, coalesce(c.event, ''), c.reason, coalesce(c.field, ''), c.cause, c.count, c.first, c.last,
       d.detail, d.key, coalesce(d.stream, ''), coalesce(d.seq, 0), coalesce(d.subject, ''),
       substring(coalesce(d.body, convert_to(d.fields::text, 'UTF8')) FOR $2::integer)
FROM causes c
JOIN pgjoin._dead_letters d ON d.join_name = c.join_name AND d.partition = c.newest[3] AND d.at = c.last AND d.id = c.newest[2]
ORDER BY c.join_name, c.count DESC, c.first, c.event, c.reason, c.field, c.cause
