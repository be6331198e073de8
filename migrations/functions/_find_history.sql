-- Finds, in a partition of a feed, the unmarked rows that have one of a value's `_spellings` in the `_field`. It adds the retractions
-- that have it under one of the `_names` or mention it anywhere, and the earlier versions of what an erasure took in the `_ranges`.
-- Each of those goes with an addition of its row, so that the feed adds up as before.
CREATE OR REPLACE FUNCTION pgjoin._find_history(
    _join text, _part integer, _field text, _names text[], _spellings text[], _ranges pgjoin._erased_ranges[]
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _has CONSTANT text := 'fields ->> %1$L::text = ANY ($2) OR fields -> %1$L::text @> to_jsonb($2[1])';
    _seqs bigint[];
BEGIN
    -- The identity of a kind's result starts with the numbers of its two rows. A group that stays may have lost a text, such as its max.
    EXECUTE format($sql$
        WITH changes AS NOT MATERIALIZED (
            SELECT *, %2$s AS has_value FROM %1$I._changes WHERE _part = $1 AND seq NOT IN (SELECT unnest($3))
        ), lost AS MATERIALIZED (
            SELECT identity, key, value FROM unnest($4) r JOIN %1$I._changes ON _part = $1 AND seq > after AND seq <= until, jsonb_each(fields)
            WHERE jsonb_typeof(value) IN ('string', 'array', 'object') GROUP BY 1, 2, 3 HAVING sum(diff) < 0
        ), suspects AS MATERIALIZED (
            SELECT seq, relation, fields, diff, has_value FROM changes
            WHERE has_value OR %3$s
               OR strpos(fields::text, btrim(to_json($2[1])::text, '"')) > 0 AND EXISTS (SELECT FROM jsonb_each_text(fields) WHERE pgjoin._mentions(value, $2[1]))
               OR seq <= (SELECT max(until) FROM unnest($4)) AND (
                   identity IN (SELECT identity FROM unnest($4) r, pgjoin._gone_from_feed(r))
                   OR identity IN (SELECT identity FROM lost) AND EXISTS (SELECT FROM lost WHERE lost.identity = changes.identity AND fields -> key = value)
                   OR relation = 'results' AND (substr(identity, 1, 8) IN (SELECT int8send(unnest(rows)) FROM unnest($4))
                                                OR substr(identity, 9, 8) IN (SELECT int8send(unnest(rows)) FROM unnest($4))))
        ), retracted AS MATERIALIZED (
            SELECT relation, fields, count(*) AS copies, max(seq) AS last FROM suspects WHERE diff < 0 AND has_value IS NOT TRUE GROUP BY 1, 2
        )
        SELECT array_agg(seq) FROM (
            SELECT seq FROM suspects WHERE diff < 0 OR has_value
            UNION ALL
            SELECT seq FROM (
                SELECT seq, copies, row_number() OVER (PARTITION BY relation, fields ORDER BY seq IN (SELECT seq FROM suspects) DESC, seq) AS nth
                FROM changes JOIN retracted USING (relation, fields) WHERE diff > 0 AND seq < last) added
            WHERE nth <= copies) marked$sql$,
        _join, format(_has, _field), (SELECT string_agg(DISTINCT format(_has, name), ' OR ') FROM unnest(_names) name))
    INTO _seqs USING _part, _spellings, ARRAY(SELECT unnest(seqs) FROM pgjoin._erased_changes WHERE join_name = _join AND partition = _part), _ranges;
    RETURN _seqs;
END
$$;
