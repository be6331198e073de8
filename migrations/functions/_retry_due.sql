-- A row that failed to become an unmatched result is still stored. Makes it due again and returns 'retried', or returns
-- 'stale' if it has found a partner since, or null if there is no such row.
CREATE OR REPLACE FUNCTION pgjoin._retry_due(_join text, _event text, _keys bytea[], _fields jsonb) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET timezone = 'UTC' SET extra_float_digits = 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _t record;
    _row bigint;
    _failed boolean;
    _outcome text;
BEGIN
    FOR _t IN
        SELECT * FROM pgjoin._row_tables(_join, _event) t
        WHERE EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(t.pending) AND attname = '_shown')
    LOOP
        EXECUTE format(
            'SELECT s._row, EXISTS (SELECT FROM %s w WHERE w._part = s._part AND w._row = s._row AND w._shown IS NULL)
             FROM %s s WHERE s._key = ANY ($1) AND to_jsonb(s._fields) = $2 ORDER BY 2 DESC LIMIT 1', _t.pending, _t.rows)
        INTO _row, _failed USING _keys, _fields;
        IF _failed THEN
            EXECUTE format('UPDATE %s SET _shown = false WHERE _row = $1', _t.pending) USING _row;
            RETURN 'retried';
        ELSIF _row IS NOT NULL THEN
            _outcome := 'stale';
        END IF;
    END LOOP;
    RETURN _outcome;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._retry_due FROM PUBLIC;
