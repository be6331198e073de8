-- The condition that the key of a row `stored` holds a field's value. For a key of several parts it may also hold where another
-- part has that value. It is null if the key has no such field.
CREATE OR REPLACE FUNCTION pgjoin._key_test(_key jsonb, _field text, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT string_agg(format(CASE jsonb_array_length(_key) WHEN 1 THEN 'stored._key = pgjoin._locator(pgjoin._key(%s), stored._part)'
                                                           ELSE 'position(pgjoin._key(%s) IN substr(stored._key, 2)) > 0' END, constant), ' OR ')
    FROM jsonb_array_elements(_key) part, pgjoin._constant(_value, coalesce(part ->> 'type', 'text')) constant
    WHERE part -> 'names' ? _field AND constant IS NOT NULL
$$;
