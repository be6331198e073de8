-- Pairs each change with the nearest change of the other side and the same key, before it and after it. A trial is a change
-- with both sides' fields, or only its own, under the arrival number of the later one: the event that its failure would be
-- blamed on. A stored row takes part as a change that arrived at 0.
CREATE OR REPLACE FUNCTION pgjoin._trials(
    _changes anyarray, OUT trial anyelement,
    -- These are variables, which DECLARE could not give this type.
    _last anyelement DEFAULT NULL, _other anyelement DEFAULT NULL
) RETURNS SETOF anyelement
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _forwards boolean;
BEGIN
    FOREACH _forwards IN ARRAY ARRAY[true, false] LOOP
        _last := NULL;
        FOR trial IN
            SELECT * FROM unnest(_changes) c WHERE c.deleted IS NOT TRUE ORDER BY c.key, CASE WHEN _forwards THEN c.arrival ELSE -c.arrival END
        LOOP
            IF trial.key IS DISTINCT FROM _last.key THEN
                _other := NULL;
            ELSIF trial.is_left <> _last.is_left THEN
                _other := _last;
            END IF;
            _last := trial;
            CONTINUE WHEN CASE WHEN _forwards THEN trial.arrival ELSE coalesce(_other.arrival, 0) END = 0;
            trial.arrival := greatest(trial.arrival, _other.arrival);
            trial.l := coalesce(trial.l, _other.l);
            trial.r := coalesce(trial.r, _other.r);
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
