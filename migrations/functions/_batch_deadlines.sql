-- The stream times between a batch's first and last change at which something of one of its keys may expire. Between two of
-- them, one set of horizons serves every change. `_ends` are those of the keys' stored rows, to which it adds the batch's own.
-- With `_groups`, a key's groups may go one results TTL after each end.
CREATE OR REPLACE FUNCTION pgjoin._batch_deadlines(
    _first pgjoin._moment, _last pgjoin._moment, _lefts anyarray, _rights anyarray, _ends pgjoin._deadline[], _groups boolean DEFAULT false
) RETURNS pgjoin._deadline[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _results_ttl interval := CASE WHEN _groups THEN _first.results_ttl END;
    _outlasts_rows boolean := _first.now + _first.pending_ttl <= _last.now;
BEGIN
    IF _outlasts_rows OR _first.now + _results_ttl <= _last.now THEN
        _ends := _ends || ARRAY(
            SELECT ROW(own.key, own.at + ttl)::pgjoin._deadline
            FROM (SELECT DISTINCT (c).key, pgjoin._dated(greatest((c).at, _first.now)), (c).known
                  FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c)
                  WHERE _outlasts_rows OR (c).known) own (key, at, known),
            -- A change to a stored row may end it at once.
            LATERAL (VALUES (_first.pending_ttl), (_first.state_ttl), (CASE WHEN known AND _groups THEN interval '0' END)) ttls (ttl)
            WHERE ttl > '0' OR own.at + ttl + _results_ttl <= _last.now);
    END IF;
    RETURN ARRAY(
        SELECT DISTINCT ROW(ended.key, deadline)::pgjoin._deadline
        FROM unnest(_ends) ended, LATERAL (VALUES (ended.at), (ended.at + _results_ttl)) deadlines (deadline)
        WHERE deadline > _first.now AND deadline <= _last.now);
END
$$;
