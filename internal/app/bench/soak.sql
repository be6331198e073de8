-- Rows come from Postgres's statistics, since counting them would disturb what is being measured.
-- The sweeper is behind by the time since the oldest row that it has yet to remove expired.
SELECT (SELECT read FROM pgjoin.ledger),
       sum(n_live_tup)::bigint,
       sum(n_dead_tup)::bigint,
       sum(pg_total_relation_size(relid))::bigint,
       (SELECT greatest(0, max(extract(epoch FROM p.state_horizon - least(
                   (SELECT min(_at) FROM bench._order_rows WHERE _part = p.partition AND _at < 'infinity' AND _at >= p.state_swept),
                   (SELECT min(_at) FROM bench._payment_rows WHERE _part = p.partition AND _at < 'infinity' AND _at >= p.state_swept)))))::float8
        FROM pgjoin._partitions p WHERE isfinite(p.state_horizon))
FROM pg_stat_user_tables
