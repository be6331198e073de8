SELECT count(*) AS results,
       coalesce(sum(paid * 100), 0)::bigint AS cents,
       coalesce(sum(due * 100 * paid * 100), 0)::bigint AS checksum
FROM bench.results
