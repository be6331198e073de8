-- Row numbers are text, because they exceed what a double holds. Fields are kept from the smallest up, while they come to
-- no more than $3 bytes, and each other text is cut short.
SELECT CASE WHEN isfinite(at) THEN at END, event, left(id, 2000), status,
       concat_ws('; ', left(detail, 4000), CASE WHEN NOT fits THEN format('its fields, of %s bytes, are left out', bytes) END),
       CASE WHEN isfinite(until) THEN until END,
       CASE WHEN fits THEN fields END, side, row_id::text, partners::text[], unit, event_time, window_from, window_to
FROM (
    SELECT *, sum(bytes) OVER (ORDER BY bytes NULLS FIRST, ordinality) <= $3::integer AS fits
    FROM (SELECT *, octet_length(fields::text) AS bytes
          FROM pgjoin.explain($1::text, VARIADIC coalesce($2::text[], '{}')) WITH ORDINALITY OFFSET 0) sized
) e
ORDER BY ordinality
