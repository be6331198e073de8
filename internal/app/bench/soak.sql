-- Rows come from Postgres's statistics, since counting them would disturb what is being measured.
-- The sweeper is behind by the time since the oldest row that it has yet to remove expired.
SELECT (SELECT read FROM pgjoin.ledger),
       sum(n_live_tup)::bigint,
       sum(n_dead_tup)::bigint,
       sum(pg_total_relation_size(relid))::bigint,
       (SELECT greatest(0, max(extract(epoch FROM h.horizon - e.at)))::float8
        FROM pgjoin._expiry e
        JOIN pgjoin._partitions p USING (join_name, partition),
        LATERAL (SELECT CASE WHEN e.subject IN ('left', 'right') THEN p.state_horizon ELSE p.results_horizon END) h (horizon)
        WHERE e.at <= h.horizon)
FROM pg_stat_user_tables
