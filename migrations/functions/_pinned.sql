-- The value of a setting within a join's apply function, or null if that leaves it to the session.
CREATE OR REPLACE FUNCTION pgjoin._pinned(_join text, _setting text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT substr(pin, length(_setting) + 2) FROM pg_proc, unnest(proconfig) pin
    WHERE pronamespace = to_regnamespace(quote_ident(_join)) AND proname = 'apply' AND starts_with(pin, _setting || '=')
$$;
