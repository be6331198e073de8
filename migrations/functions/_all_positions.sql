CREATE OR REPLACE FUNCTION pgjoin._all_positions()
RETURNS TABLE (join_name text, lane integer, epoch integer, seq bigint, stored_at timestamptz, stream_time timestamptz,
               clock_0 bigint, clock_1 bigint)
LANGUAGE plpgsql STABLE ROWS 50 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT join_name, lane, epoch, seq, stored_at, stream_time, clock_0, clock_1 FROM pgjoin._positions;
END
$$;
-- Postgres checks a view's functions against whoever reads it. This one shows only counts and positions.
GRANT EXECUTE ON FUNCTION pgjoin._all_positions TO PUBLIC;
