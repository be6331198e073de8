-- Takes the scan of a target one chunk further, by putting the next keys of its view or its table in the queue.
CREATE OR REPLACE FUNCTION pgjoin._scan_target(_target pgjoin._targets, _sql pgjoin._target_pieces, _limit integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _relation text := CASE _target.scanning WHEN 'view' THEN _sql.view ELSE _target.table_name END;
    _queue text := 'INSERT INTO pgjoin._stale_keys (target, size, keys) SELECT $1, count(*), json_agg(_key ORDER BY n)
                    FROM (SELECT _key, row_number() OVER () - 1 AS n FROM (SELECT %1$s FROM %2$s WHERE %3$s) _key) numbered
                    GROUP BY n / $2 RETURNING keys -> -1';
    _last json;
BEGIN
    IF _target.scan_after IS NULL THEN
        -- A null has no place in the order of the keys.
        EXECUTE format(_queue, _sql.key, _relation, format('NOT ROW(%s) IS NOT NULL', _sql.key)) USING _target.id, _limit;
    END IF;
    EXECUTE format(_queue, _sql.key, _relation, format('ROW(%1$s) IS NOT NULL AND %2$s ORDER BY %1$s LIMIT $2', _sql.key,
                   CASE WHEN _target.scan_after IS NULL THEN 'true' ELSE
                       format('(%s) > (SELECT * FROM json_to_record($3) _k (%s))', _sql.key, _sql.typed_key) END))
    INTO _last USING _target.id, _limit, _target.scan_after;
    UPDATE pgjoin._targets SET scan_after = _last, scanning = CASE WHEN _last IS NOT NULL THEN scanning WHEN scanning = 'view' THEN 'table' END
    WHERE id = _target.id;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._scan_target FROM PUBLIC;
