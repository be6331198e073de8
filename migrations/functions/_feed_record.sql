-- A row of a feed as a value of the type of `_row`, which is null.
CREATE OR REPLACE FUNCTION pgjoin._feed_record(_row anyelement, _fields jsonb) RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _nulls jsonb := _fields -> '_json_nulls';
BEGIN
    IF _nulls IS NOT NULL THEN
        -- jsonb_populate_record would read them as SQL's null, but leaves alone a column that it is not given.
        _row := (SELECT '(' || string_agg(CASE WHEN _nulls ? attname THEN 'null' ELSE '' END, ',' ORDER BY attnum) || ')'
                 FROM pg_attribute WHERE NOT attisdropped AND attrelid = (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(_row)));
        _fields := _fields - ARRAY(SELECT jsonb_array_elements_text(_nulls));
    END IF;
    RETURN jsonb_populate_record(_row, _fields);
END
$$;
