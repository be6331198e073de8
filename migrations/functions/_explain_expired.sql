-- What pgjoin.explain can say of a key's rows that have expired: that there were some, and which results they have left.
-- `_listed` has the numbers of the rows that it has found alive.
CREATE OR REPLACE FUNCTION pgjoin._explain_expired(_join text, _values text[], _listed bigint[]) RETURNS SETOF pgjoin.explanation
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _keys bytea[] := (pgjoin._spell_key(_join, _values)).keys;
    _results jsonb := pgjoin._holding(_spec, 'results');
    _lookup text;
    _row pgjoin.explanation;
    _note record;
BEGIN
    IF NOT _spec ? 'tables' THEN
        RETURN;
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL THEN
        FOR _note IN EXECUTE format('SELECT * FROM %I._departures WHERE _key = ANY ($1) AND (_expired > 0 OR _returns > 0)', _join) USING _keys LOOP
            _row.at := _note._at;
            _row.status := 'expired';
            SELECT string_agg(DISTINCT _spec #>> ARRAY['inputs', least(side, jsonb_array_length(_spec -> 'inputs') - 1)::text, 'event', 'name'], ' and ')
            INTO _row.event FROM generate_series(0, 1) side WHERE _note._expired & (side + 1) > 0;
            _row.detail := concat('rows of this key have expired', CASE WHEN _note._returns > 0 THEN
                format('; %s event(s) came afterwards, too late to meet them', _note._returns) END);
            RETURN NEXT _row;
        END LOOP;
    END IF;

    -- Only a column that shows the key has an index to lead to the results.
    SELECT string_agg(test, ' AND ') INTO _lookup
    FROM jsonb_array_elements_text(nullif(_spec #> '{inputs,0,routes,0,key}', 'null')) WITH ORDINALITY parts (field, n), LATERAL (
        SELECT pgjoin._value_test(value, type, _values[n]) FROM pgjoin._held_columns(_join, _results) WHERE field = ANY (names) LIMIT 1) shown (test)
    WHERE _results IS NOT NULL;
    IF _lookup IS NOT NULL AND cardinality(_listed) < 500 THEN
        _row := NULL;
        _row.event := 'result';
        _row.status := 'frozen';
        _row.detail := 'a row of this result has expired, so no later event changes it';
        FOR _row.fields IN EXECUTE format(
            $sql$SELECT (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(stored)) WHERE key NOT LIKE '\_%%') FROM %I._results stored
                 WHERE %s AND _key = ANY ($1) AND NOT ARRAY[_l, _r] <@ (0::bigint || $2) ORDER BY _l, _r LIMIT 50$sql$, _join, _lookup) USING _keys, _listed
        LOOP
            RETURN NEXT _row;
        END LOOP;
    END IF;
END
$$;
