-- Splits a batch's changes into rounds, within which their order does not matter. A new round starts at a repeated id, at a
-- correction or delete among the other side's changes of its key, and at a deadline, when a TTL runs out for one of its keys.
-- The keys that have none of these, which are most, make the first round.
CREATE OR REPLACE FUNCTION pgjoin._split_batch(
    _moment pgjoin._moment, _end pgjoin._moment, _lefts anyarray, _rights anyarray, _deadlines pgjoin._deadline[],
    -- Each change, or each correction and delete, keeps its exact place among the changes of its key.
    _serial boolean DEFAULT false, _serial_revisions boolean DEFAULT false,
    -- A change can matter to rows of any key.
    _one_key boolean DEFAULT false,
    -- Right rows are merely picked. Those then go first, and only they keep their place for the sake of the results.
    _picked boolean DEFAULT false,
    -- The arrival numbers of changes that may fail, which keep their exact place.
    _suspects bigint[] DEFAULT NULL
) RETURNS TABLE (
    moment pgjoin._moment, lefts anyarray, rights anyarray,
    -- One of its ids may be stored, and one of its changes keeps its exact place.
    revisits boolean, alone boolean,
    -- It may come upon an expired row or group to which earlier rounds did something.
    follows_expiry boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _times timestamptz[];
    _revisits boolean;
    _ordered_keys bytea[];
BEGIN
    SELECT array_agg((c).key), count(*) FILTER (WHERE (c).known) > 0 INTO _ordered_keys, _revisits
    FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c)
    WHERE (c).known OR _suspects IS NOT NULL AND ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE;
    moment := _moment;
    IF _ordered_keys IS NULL AND _deadlines = '{}' AND NOT _serial THEN
        lefts := _lefts;
        rights := _rights;
        RETURN NEXT;
        RETURN;
    END IF;

    _times := ARRAY(SELECT DISTINCT at FROM unnest(_deadlines) ORDER BY at);
    IF NOT (_serial OR _one_key) THEN
        _ordered_keys := _ordered_keys || ARRAY(SELECT DISTINCT key FROM unnest(_deadlines));
        SELECT array_agg(c) FILTER (WHERE NOT ordered AND (c).is_left), array_agg(c) FILTER (WHERE NOT ordered AND NOT (c).is_left),
               array_agg(c) FILTER (WHERE ordered AND (c).is_left), array_agg(c) FILTER (WHERE ordered AND NOT (c).is_left)
        INTO lefts, rights, _lefts, _rights
        FROM (SELECT c, ((c).key IN (SELECT unnest(_ordered_keys))) IS TRUE AS ordered
              FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c) OFFSET 0) sorted;
        IF lefts IS NOT NULL OR rights IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END IF;

    RETURN QUERY
    WITH placed AS (
        SELECT array_agg(c.whole) AS changes,
               array_agg(ROW(c.scope, c.scoped_id, c.slice, c.is_left <> _picked, c.known, c.revises, c.apart)::pgjoin._turn) AS places
        FROM (
            SELECT c AS whole, c.is_left, c.known, p.*,
                   _serial OR (c.arrival IN (SELECT unnest(_suspects))) IS TRUE OR NOT (_picked AND c.is_left) AND (
                       _serial_revisions AND p.revises
                       OR _picked AND p.slice > 0 AND (p.scope IN (
                           SELECT CASE WHEN _one_key THEN '' ELSE r.key END FROM unnest(_rights) r WHERE r.known)) IS TRUE) AS apart
            FROM unnest(_lefts || _rights) c,
            LATERAL (SELECT CASE WHEN _one_key THEN '' ELSE c.key END AS scope,
                            CASE WHEN _one_key THEN c.key || c.id ELSE c.id END AS scoped_id,
                            width_bucket(c.at, _times) AS slice, c.known AND NOT c.releases AS revises) p
            ORDER BY c.arrival, c.is_left DESC
        ) c
    )
    SELECT pgjoin._advance(_moment, _times[(place).slice]),
           array_agg(change) FILTER (WHERE (change).is_left), array_agg(change) FILTER (WHERE NOT (change).is_left),
           bool_or((place).known), bool_or((place).alone),
           (place).slice > 0 AND (round = 1 AND _revisits OR isfinite(_end.results_horizon))
    FROM (SELECT unnest(changes), unnest(places), unnest(pgjoin._rounds(places)) FROM placed) numbered (change, place, round)
    GROUP BY (place).slice, round
    ORDER BY (place).slice, round;
END
$$;
