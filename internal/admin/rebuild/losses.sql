-- What the lanes of a join ($1) and its successor ($2) know to be gone from the streams ($3) that the successor reads.
SELECT DISTINCT CASE WHEN epoch > 0 THEN format('stream %s was re-created or rewound', stream)
                     ELSE format('stream %s discarded messages before %s had read them', stream, join_name) END
FROM pgjoin.lanes
WHERE join_name IN ($1, $2) AND (epoch > 0 OR messages_lost > 0)
  AND stream IN (SELECT unnest($3::text[]))
ORDER BY 1
