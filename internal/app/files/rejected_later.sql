-- The other reasons were reported while publishing, unless the row came from a feed. An expired row was not rejected.
SELECT join_name, coalesce(stream, ''), coalesce(seq, 0), coalesce(key::text, ''),
       reason, coalesce(event, ''), coalesce(field, ''), detail
FROM pgjoin._dead_letters
WHERE reason IN ('late', 'future', 'failed')
   OR (join_name, lane) IN (WITH readers AS MATERIALIZED (SELECT join_name, lane FROM pgjoin._feed_readers) TABLE readers)
ORDER BY stream, seq, join_name, key
