-- How many rows a feed has depends on the templates, so what is counted from them is checked and not compared.
WITH written AS (SELECT join_name, sum(feed_seq) AS rows FROM pgjoin._all_partitions() GROUP BY 1)
SELECT format('%s has read %s of the %s rows of its feeds', l.join_name, l.read, sum(f.rows))
FROM (SELECT DISTINCT join_name, upstream FROM pgjoin.lanes) c
JOIN written f ON f.join_name = c.upstream
JOIN pgjoin.ledger l ON l.join_name = c.join_name
-- A chain that also reads a table has more.
WHERE (SELECT count(DISTINCT upstream IS NULL) FROM pgjoin.lanes WHERE join_name = c.join_name) = 1
GROUP BY l.join_name, l.read HAVING l.read <> sum(f.rows)
UNION ALL
SELECT format('%s has %s of its %s feed rows to publish', join_name, backlog, rows)
FROM pgjoin.feeds JOIN written USING (join_name) WHERE backlog <> rows
