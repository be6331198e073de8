-- The ledger as counters, which must not fall when a message moves from one heading to another. The schema of the previous
-- release lacks the columns for those, hence the JSON.
SELECT join_name, sum(read)::bigint, sum(applied + coalesce((moved -> 'once_applied')::bigint, 0))::bigint,
       sum(duplicate)::bigint, sum(filtered)::bigint, sum(ignored)::bigint,
       sum(rejected + coalesce((moved -> 'once_rejected')::bigint, 0))::bigint
FROM (SELECT *, to_jsonb(p) AS moved FROM pgjoin._partitions p) partitions
GROUP BY 1 ORDER BY 1
