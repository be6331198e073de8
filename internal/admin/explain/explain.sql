-- Row numbers are text, because they exceed what a double holds.
SELECT CASE WHEN isfinite(at) THEN at END, event, id, status, coalesce(detail, ''), CASE WHEN isfinite(until) THEN until END,
       fields, side, row_id::text, partners::text[], unit, event_time, window_from, window_to
FROM pgjoin.explain($1::text, VARIADIC coalesce($2::text[], '{}'))
