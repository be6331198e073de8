-- The newest dead letter of each partition that has one. `id > 0` admits the index on ids.
SELECT p.join_name, p.partition, d.id
FROM pgjoin._partitions p,
LATERAL (SELECT id FROM pgjoin._dead_letters
         WHERE join_name = p.join_name AND partition = p.partition AND id > 0
         ORDER BY id DESC LIMIT 1) d
