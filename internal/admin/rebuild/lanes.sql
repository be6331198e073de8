-- A successor's lanes. One is close when little is left to read, and it has passed what its stream held at $2.
SELECT l.lane,
       coalesce(l.lag_events, 0),
       coalesce(l.lag_events IS NOT NULL
                AND (l.lag_events <= 1000 OR l.stream_time > s.looked_at - interval '2 seconds')
                AND (l.upstream IS NOT NULL OR l.stream_time > $2), false),
       coalesce(l.last_error, ''),
       coalesce(s.stuck AND l.owner IS NOT NULL, false)
FROM pgjoin.lanes l LEFT JOIN pgjoin._leases s USING (join_name, lane)
WHERE l.join_name = $1
ORDER BY l.lane
