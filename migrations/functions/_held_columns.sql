-- The values in a row `stored` of one of the tables that a join's spec describes, each with its type and the user's names for it.
-- If a field comes twice, the first has its value.
CREATE OR REPLACE FUNCTION pgjoin._held_columns(_join text, _holding jsonb) RETURNS TABLE (value text, type regtype, names text[])
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH columns AS (SELECT * FROM pg_attribute WHERE attrelid = format('%I.%I', _join, _holding ->> 'table')::regclass)
    SELECT format('stored.%I', attname), atttypid, ARRAY(SELECT jsonb_array_elements_text(names.value))
    FROM columns JOIN jsonb_each(_holding -> 'names') names ON key = attname
    UNION ALL
    SELECT format('(stored.%I).%I', record.attname, field.attname), field.atttypid,
           field.attname::text || ARRAY(SELECT jsonb_array_elements_text(_holding -> 'aliases' -> field.attname::text))
    FROM columns record JOIN pg_type t ON t.oid = record.atttypid JOIN pg_attribute field ON field.attrelid = t.typrelid AND NOT field.attisdropped
    WHERE record.attname = _holding ->> 'record'
$$;
