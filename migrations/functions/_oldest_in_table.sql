-- The earliest date in a table that expires.
CREATE OR REPLACE FUNCTION pgjoin._oldest_in_table(_partition integer, _t pgjoin._expiring, OUT _oldest timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    -- A later migration may have dropped it.
    IF to_regclass(_t.relation) IS NOT NULL THEN
        EXECUTE format('SELECT %2$I FROM %1$s WHERE _part = $1 AND isfinite(%2$I) ORDER BY %2$I LIMIT 1', _t.relation, _t.time_column)
        INTO _oldest USING _partition;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._oldest_in_table FROM PUBLIC;
