-- The ways in which a join prints a value of a field, and all the names that the field has there. There is no spelling if no field
-- of that name can have the value, and both are null if the join stores none.
CREATE OR REPLACE FUNCTION pgjoin._spellings(_join text, _field text, _value text, OUT spellings text[], OUT names text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _sql text;
BEGIN
    SELECT array_agg(DISTINCT name), format('SELECT ARRAY[%s]::text[]', string_agg(DISTINCT
               CASE WHEN typcategory IN ('S', 'A') OR typname ~ '^json' THEN quote_literal(_value)
                    ELSE 'to_jsonb(' || pgjoin._constant(_value, type::text) || $sql$) #>> '{}'$sql$ END, ', '))
    INTO names, _sql
    FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) held JOIN pg_type t ON t.oid = type, unnest(held.names) name
    WHERE _field = ANY (held.names);
    IF names IS NOT NULL THEN
        EXECUTE _sql INTO spellings;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spellings FROM PUBLIC;
