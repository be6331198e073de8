SELECT lane, stream, subjects, upstream, owner, position, lag_events, lag_seconds, messages_lost, last_loss, last_error
FROM pgjoin.lanes
WHERE join_name = $1
ORDER BY lane
