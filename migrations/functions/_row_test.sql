-- The condition that a row `stored` of one of a join's tables has a value in a field. It is null if none can.
CREATE OR REPLACE FUNCTION pgjoin._row_test(_join text, _holding jsonb, _field text, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT coalesce(
        string_agg(test, ' OR '),
        -- A query may keep a field only in the key.
        CASE WHEN jsonb_array_length(_holding -> 'key') = 1 THEN pgjoin._key_test(_holding -> 'key', _field, _value) END)
    FROM (
        SELECT pgjoin._value_test(value, type, _value) FROM pgjoin._held_columns(_join, _holding) WHERE _field = ANY (names)
        UNION ALL
        -- A row also has the columns of its results that are worked out from it alone.
        SELECT format('EXISTS (SELECT 1 FROM %I._results result WHERE result.%2$I = stored._row AND result.%2$I > 0 AND result._part = stored._part AND %s)',
                      _join, _holding ->> 'number', test)
        FROM jsonb_each(_holding -> 'derived') derived JOIN pg_attribute ON attrelid = to_regclass(format('%I._results', _join)) AND attname = key,
        pgjoin._value_test(format('result.%I', key), atttypid, _value) test
        WHERE value ? _field AND test IS NOT NULL) tests (test)
$$;
