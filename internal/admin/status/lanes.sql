SELECT lane, stream, subjects, upstream, table_name, rows_read, rows_estimate,
       owner, position, lag_events, lag_seconds, messages_lost, last_loss, last_error
FROM pgjoin.lanes LEFT JOIN pgjoin.tables USING (join_name, lane)
WHERE join_name = $1
ORDER BY lane
