-- Fails unless a query's results have the columns that PostgreSQL gives the query itself.
CREATE OR REPLACE FUNCTION pgjoin._check_results(_join text, _place text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _planned text;
    _wanted text;
BEGIN
    SELECT string_agg(typed, ', ' ORDER BY attnum) FILTER (WHERE relname = 'results'),
           string_agg(typed, ', ' ORDER BY attnum) FILTER (WHERE relname = '_output')
    INTO _planned, _wanted
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, format('%I %s', attname, atttypid::regtype) typed
    WHERE relnamespace = quote_ident(_join)::regnamespace AND relname IN ('results', '_output');
    IF _planned <> _wanted THEN
        RAISE EXCEPTION '%: the query has the columns (%), but was planned with (%)', _place, _wanted, _planned
            USING ERRCODE = 'invalid_object_definition',
                  HINT = 'Name each column with AS, and name the columns of any function of your own in FROM.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_results FROM PUBLIC;
