-- Splits a batch's changes into rounds, within which their order does not matter. A new round starts at a repeated id, at a
-- correction or delete among the other side's changes of its key, and at a deadline, when a TTL runs out for one of its keys.
-- Most batches are one round.
CREATE OR REPLACE FUNCTION pgjoin._split_batch(
    _moment pgjoin._moment, _end pgjoin._moment, _lefts anyarray, _rights anyarray,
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
    _start timestamptz;
    _keys bytea[];
    _dates timestamptz[];
    _deadlines timestamptz[];
BEGIN
    SELECT min((c).at), bool_or((c).known), array_agg((c).key) INTO _start, revisits, _keys
    FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c);
    IF _start IS NULL THEN
        RETURN;
    END IF;
    _moment := pgjoin._advance(_moment, _start);
    -- Only in a batch that spans a TTL can its own rows expire.
    IF _moment.now <= _end.now - least(_moment.pending_ttl, _moment.results_ttl) THEN
        _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _moment.now)) FROM unnest(_lefts || _rights) c);
    END IF;
    _deadlines := pgjoin._deadlines(_moment, _end, CASE WHEN NOT _one_key THEN _keys END, _dates);

    IF NOT revisits AND NOT _serial AND _deadlines = '{}' AND _suspects IS NULL THEN
        moment := _moment;
        lefts := _lefts;
        rights := _rights;
        RETURN NEXT;
        RETURN;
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
                            width_bucket(c.at, _deadlines) AS slice, c.known AND NOT c.releases AS revises) p
            ORDER BY c.arrival, c.is_left DESC
        ) c
    )
    SELECT pgjoin._advance(_moment, _deadlines[(place).slice]),
           array_agg(change) FILTER (WHERE (change).is_left), array_agg(change) FILTER (WHERE NOT (change).is_left),
           bool_or((place).known), bool_or((place).alone),
           (place).slice > 0 AND (round = 1 AND revisits OR isfinite(_end.results_horizon))
    FROM (SELECT unnest(changes), unnest(places), unnest(pgjoin._rounds(places)) FROM placed) numbered (change, place, round)
    GROUP BY (place).slice, round
    ORDER BY (place).slice, round;
END
$$;
