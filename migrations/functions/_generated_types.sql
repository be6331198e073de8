-- The types that only a join's generated functions use, and no table or view. Each comes after those that it is made of.
CREATE OR REPLACE FUNCTION pgjoin._generated_types(_join text) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT oid FROM pg_class
    WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'c'
      AND (relname IN ('_change', '_pair', '_outcome') OR relname LIKE '\_%\_event')
    ORDER BY oid
$$;
