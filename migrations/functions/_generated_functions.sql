-- The functions in a join's schema that pgjoin wrote, in any release. The others are the user's.
CREATE OR REPLACE FUNCTION pgjoin._generated_functions(_join text) RETURNS SETOF regprocedure
LANGUAGE sql STABLE AS $$
    SELECT oid FROM pg_proc
    WHERE pronamespace = quote_ident(_join)::regnamespace
      AND ('pgjoin._moment'::regtype = ANY (proargtypes)
           OR proname IN ('apply', 'sweep', 'emit', 'expire', '_explain', '_verify', '_fed_rows', '_read_feed', '_locate', '_truncate', '_project', '_match',
                         '_cutoff', '_delay', '_emit_after')
           OR proname ~ '^_.*_(passes|rest)$')
    ORDER BY oid
$$;
