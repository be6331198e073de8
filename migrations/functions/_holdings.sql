-- The tables in which a join may have a field, as its spec describes them, each with a label for a person. A hand-written join has
-- all its own.
CREATE OR REPLACE FUNCTION pgjoin._holdings(_join text) RETURNS TABLE (number integer, holding jsonb, relation regclass, label text)
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT n::integer, h, format('%I.%I', _join, h ->> 'table')::regclass,
           coalesce(h ->> 'view', CASE WHEN h ->> 'role' = 'rows' THEN spec #>> ARRAY['inputs', coalesce(h ->> 'input', '0'), 'event', 'name']
                                       ELSE 'other steps' END)
    FROM pgjoin._joins, jsonb_array_elements(spec -> 'tables') WITH ORDINALITY holdings (h, n) WHERE name = _join
    UNION ALL
    SELECT (row_number() OVER (ORDER BY c.oid DESC))::integer,
           jsonb_build_object('table', relname, 'role', 'own', 'names',
                              (SELECT jsonb_object_agg(attname, ARRAY[attname]) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)),
           c.oid, relname
    FROM pgjoin._joins JOIN pg_class c ON relnamespace = quote_ident(name)::regnamespace
    WHERE name = _join AND NOT spec ? 'tables' AND relkind = 'r' AND relname NOT IN ('_changes', '_expiring')
$$;
