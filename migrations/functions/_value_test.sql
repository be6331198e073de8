-- The condition that an expression has a value, or an element with that value. It is null if the type has no such value.
CREATE OR REPLACE FUNCTION pgjoin._value_test(_expression text, _type regtype, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT CASE WHEN typcategory = 'S' THEN format('%s::text = %L', _expression, _value)
                WHEN typcategory = 'A' THEN format('%L = ANY (%s::text[])', _value, _expression)
                WHEN typname IN ('json', 'jsonb') THEN format($sql$(%1$s #>> '{}' = %2$L OR %1$s::jsonb @> to_jsonb(%2$L::text))$sql$, _expression, _value)
                ELSE _expression || ' = ' || pgjoin._constant(_value, _type::text) END
    FROM pg_type WHERE oid = _type
$$;
