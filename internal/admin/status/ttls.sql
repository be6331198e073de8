SELECT extract(epoch FROM pending)::float8,
       extract(epoch FROM state)::float8,
       extract(epoch FROM results)::float8,
       extract(epoch FROM changes)::float8,
       extract(epoch FROM dead_letters)::float8
FROM pgjoin.ttls
WHERE join_name = $1
