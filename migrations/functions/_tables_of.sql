CREATE OR REPLACE FUNCTION pgjoin._tables_of(_join text) RETURNS regclass[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(oid::regclass ORDER BY oid) FROM pg_class WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind IN ('r', 'p')
$$;
