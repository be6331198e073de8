-- Erases a chunk of what _find_value has found, and what came of it, and lists how many rows that took from other joins.
-- It gives up on a lock well within deadlock_timeout, so that it holds no partition for long, and loses any deadlock.
CREATE OR REPLACE FUNCTION pgjoin._erase(_join text, _chunk text, _field text, _value text, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off
SET lock_timeout = '400ms' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
BEGIN
    RETURN QUERY SELECT * FROM pgjoin._erase_found(_join, _chunk::pgjoin._found[], _field, _value, _stays_in_stream);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase FROM PUBLIC;
