-- The condition that a row `stored` of one of a join's tables has a value in a field. It is null if none can.
CREATE OR REPLACE FUNCTION pgjoin._row_test(_join text, _holding jsonb, _field text, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT coalesce(
        (SELECT string_agg(pgjoin._value_test(value, type, _value), ' OR ') FROM pgjoin._held_columns(_join, _holding) WHERE _field = ANY (names)),
        -- A query may keep a field only in the key.
        CASE WHEN jsonb_array_length(_holding -> 'key') = 1 THEN pgjoin._key_test(_holding -> 'key', _field, _value) END)
$$;
