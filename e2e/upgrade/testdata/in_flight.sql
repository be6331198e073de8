-- What a dump of joins.yaml should hold and does not.
WITH statuses AS (
    SELECT e.status FROM (SELECT DISTINCT key ->> 'symbol' AS symbol FROM prompt.pending
                          UNION SELECT key ->> 'symbol' FROM prompt.dead_letters WHERE key ? 'symbol') k,
                         pgjoin.explain('filled', k.symbol) e
)
SELECT what FROM (VALUES
    ('pending rows', EXISTS (SELECT FROM paid.pending) AND EXISTS (SELECT FROM by_hand.pending)),
    ('held rows', 'held' IN (TABLE statuses)),
    ('versions of deleted rows', 'deleted' IN (TABLE statuses)),
    ('expired letters', EXISTS (SELECT FROM paid.dead_letters WHERE reason = 'expired')),
    ('late letters', EXISTS (SELECT FROM prompt.dead_letters WHERE reason = 'late')),
    ('invalid letters', EXISTS (SELECT FROM pairs.dead_letters WHERE reason = 'invalid')),
    ('keys that an into table lacks', (SELECT backlog > 0 FROM pgjoin.into_tables) AND EXISTS (SELECT FROM public.spending)),
    ('unread changes of a table', EXISTS (SELECT FROM pgjoin._written_ids) AND (SELECT count(*) > 2 FROM by_tier.results)),
    ('rows of each query', EXISTS (SELECT FROM best.results) AND EXISTS (SELECT FROM unanswered.results) AND EXISTS (SELECT FROM recent.results)),
    ('unpublished feed rows', (SELECT backlog > 0 FROM pgjoin.feeds)),
    ('a feed that is partly read', (SELECT read BETWEEN 1 AND (SELECT count(*) - 1 FROM paid.changes)
                                    FROM pgjoin.ledger WHERE join_name = 'shares'))
) wanted (what, found)
WHERE found IS NOT TRUE
