-- Leaves out the versions of a row that lie between its first and its last in the batch, and enters them in the ledger's
-- lists. Each would take a round of its own, and leave no trace. `_stale` and `_unfit` hold arrival numbers: of changes whose
-- version is behind, and of those that can leave a trace, whose rows keep all their changes.
CREATE OR REPLACE FUNCTION pgjoin._merge_corrections(
    INOUT _changes anyarray, INOUT _applied integer[], INOUT _duplicate integer[], _keys bytea[],
    _unfit bigint[] DEFAULT NULL, _stale bigint[] DEFAULT NULL,
    -- Fields are compared by their bytes, since their types may lack equality.
    _by_image boolean DEFAULT false
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _left_out bigint[];
BEGIN
    WITH busy AS (
        SELECT c.arrival, c.n, c.key, c.id, c.l, c.r, (c.arrival IN (SELECT unnest(_stale))) IS TRUE AS stale,
               bool_or(c.deleted OR (c.arrival IN (SELECT unnest(_unfit))) IS TRUE) OVER (PARTITION BY c.key, c.id) AS unfit
        FROM unnest(_changes) c
        WHERE (c.key IN (SELECT unnest(_keys))) IS TRUE
    ), compared AS (
        SELECT *, stale OR (CASE WHEN _by_image THEN coalesce(l *= lag(l) OVER versions, r *= lag(r) OVER versions)
                                 ELSE coalesce(l = lag(l) OVER versions, r = lag(r) OVER versions) END) IS TRUE AS repeats
        FROM busy
        WHERE NOT unfit
        WINDOW versions AS (PARTITION BY key, id, stale ORDER BY arrival)
    ), placed AS (
        SELECT arrival, n, repeats, row_number() OVER versions AS place, lead(arrival, 2) OVER versions IS NULL AS among_last_two,
               lead(arrival) OVER versions IS NULL AS is_last,
               CASE WHEN _by_image THEN coalesce(first_value(l) OVER versions *= lead(l) OVER versions,
                                                 first_value(r) OVER versions *= lead(r) OVER versions)
                    ELSE coalesce(first_value(l) OVER versions = lead(l) OVER versions,
                                  first_value(r) OVER versions = lead(r) OVER versions) END AS next_is_as_first
        FROM compared
        WINDOW versions AS (PARTITION BY key, id, repeats ORDER BY arrival)
    )
    SELECT array_agg(arrival), _applied || array_agg(n) FILTER (WHERE NOT repeats), _duplicate || array_agg(n) FILTER (WHERE repeats)
    INTO _left_out, _applied, _duplicate
    FROM placed
    -- Where the last version equals the first, the one before it stays, or the last would pass for a repeat.
    WHERE repeats OR NOT (place = 1 OR is_last OR among_last_two AND next_is_as_first);

    SELECT array_agg(c) INTO _changes FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_left_out))) IS NOT TRUE;
END
$$;
