-- The tables that store an event's rows: one, two in a self-join, and none in a custom join.
CREATE OR REPLACE FUNCTION pgjoin._row_tables(_join text, _event text) RETURNS TABLE (rows text, pending text)
LANGUAGE sql STABLE AS $$
    SELECT format('%I.%I', _join, c.relname), format('%I.%I', _join, regexp_replace(c.relname, 'rows$', 'pending'))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = '_fields'
    WHERE c.relkind = 'r' AND c.relnamespace = to_regnamespace(quote_ident(_join)) AND c.relname ~ '^_.*_rows$'
      AND a.atttypid = to_regtype(format('%I.%I', _join, '_' || _event || '_fields'))
$$;
