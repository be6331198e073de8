-- For each column of the table or type `_to`, the SQL that takes its value from the column of that name in `_row`, which
-- is a row of `_from`. The SQL is null if `_from` has no such column. Composite columns are matched by name in turn.
CREATE OR REPLACE FUNCTION pgjoin._columns_by_name(_row text, _from regclass, _to regclass)
RETURNS TABLE (place smallint, column_name name, sql text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.attnum, t.attname, CASE
        WHEN f.attname IS NULL THEN NULL
        WHEN f.atttypid = t.atttypid THEN v.value
        -- IS NULL would also be true of a row whose fields are all null.
        WHEN from_type.typrelid <> 0 AND to_type.typrelid <> 0 THEN format(
            'CASE WHEN num_nulls(%s) = 0 THEN ROW(%s)::%s END', v.value,
            (SELECT string_agg(coalesce(c.sql, 'NULL'), ', ' ORDER BY c.place)
             FROM pgjoin._columns_by_name('(' || v.value || ')', from_type.typrelid, to_type.typrelid) c),
            t.atttypid::regtype)
        ELSE format('%s::text::%s', v.value, t.atttypid::regtype) END
    FROM pg_attribute t
    JOIN pg_type to_type ON to_type.oid = t.atttypid
    LEFT JOIN pg_attribute f ON f.attrelid = _from AND f.attname = t.attname
    LEFT JOIN pg_type from_type ON from_type.oid = f.atttypid,
    LATERAL (SELECT format('%s.%I', _row, t.attname) AS value) v
    WHERE t.attrelid = _to AND t.attnum > 0 AND NOT t.attisdropped;
END
$$;
