-- `value` is an interval such as '2 hours', or 'forever'. For pending, 'forever' means as long as state.
CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _span interval;
BEGIN
    IF ttl IS NULL OR ttl NOT IN ('pending', 'state', 'results', 'changes', 'dead_letters') THEN
        RAISE EXCEPTION 'there is no TTL named %', quote_nullable(ttl)
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'The TTLs are pending, state, results, changes and dead_letters.';
    END IF;
    IF value IS DISTINCT FROM 'forever' THEN
        -- Days and months vary in length; seconds do not.
        _span := make_interval(secs => extract(epoch FROM value::interval));
        IF _span IS NULL OR _span <= '0' OR _span > '1000 years' THEN
            RAISE EXCEPTION 'the % TTL of % cannot be %', ttl, join_name, quote_nullable(value)
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'Give a positive interval, such as ''2 hours'', or ''forever''.';
        END IF;
    END IF;

    PERFORM pgjoin._lock_join(join_name);
    EXECUTE format('UPDATE pgjoin._partitions SET %I = $1 WHERE join_name = $2', ttl || '_ttl') USING _span, join_name;
    PERFORM pgjoin._index_dates(join_name);
END
$$;

CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value interval) RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$ SELECT pgjoin.set_ttl(join_name, ttl, value::text) $$;
REVOKE ALL ON FUNCTION pgjoin.set_ttl(text, text, text), pgjoin.set_ttl(text, text, interval) FROM PUBLIC;
