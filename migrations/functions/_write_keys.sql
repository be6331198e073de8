-- Makes a target's table equal to its view under some keys, which all have a null or all have none. If the table refuses, it
-- halves the keys until those to blame are alone, and holds them. A key that has no row or several is held until `_wait`, if that
-- is given. `_added` only brings the type of an array of the view's rows.
CREATE OR REPLACE FUNCTION pgjoin._write_keys(
    _target pgjoin._targets, _sql pgjoin._target_pieces, _keys jsonb[], _nulls boolean, _wait timestamptz, _added anyarray
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _given text := format('unnest($1) _given (_key), jsonb_to_record(_given._key) _k (%s)', _sql.typed_key);
    _half integer := cardinality(_keys) / 2;
    _changed _added%TYPE;
    _gone jsonb[];
    _repeated jsonb[];
    _count bigint;
    _skipped bigint := 0;
BEGIN
    EXECUTE format($sql$
        SELECT array_agg(_found._row) FILTER (WHERE _copies = 1 AND _differs IS NULL), array_agg(_found._row) FILTER (WHERE _copies = 1 AND _differs),
               array_agg(_given._key) FILTER (WHERE _copies IS NULL AND _differs IS NOT NULL), array_agg(_given._key) FILTER (WHERE _copies > 1)
        FROM %s
        LEFT JOIN LATERAL (SELECT _v AS _row, count(*) OVER () AS _copies FROM (SELECT _v FROM %s _v WHERE %s LIMIT 2) _two LIMIT 1) _found ON true
        LEFT JOIN LATERAL (SELECT %s AS _differs FROM %s _t, LATERAL (SELECT (_found._row).*) _v WHERE %s OFFSET 0) _present ON true$sql$,
        _given, _sql.view, pgjoin._same_key(_target.key, '_v', '_k', _nulls),
        format('CASE WHEN _copies = 1 THEN %s ELSE false END', _sql.differs), _target.table_name, pgjoin._same_key(_target.key, '_t', '_k', _nulls))
    INTO _added, _changed, _gone, _repeated USING _keys;

    IF _target.moves AND _wait IS NULL AND _gone IS NOT NULL THEN
        -- A row that has set off again since its key was held has left that key in the queue.
        _gone := ARRAY(SELECT unnest(_gone) EXCEPT SELECT json_array_elements(keys)::jsonb FROM pgjoin._stale_keys WHERE target = _target.id);
    END IF;
    INSERT INTO pgjoin._held_keys
    SELECT _target.id, unnest(_repeated), coalesce(_wait, now()), CASE WHEN _wait IS NULL THEN 'several rows of the results have this key' END
    UNION ALL
    SELECT _target.id, unnest(_gone), _wait, NULL WHERE _wait IS NOT NULL;

    -- No statement runs in vain, since it would fire the table's statement triggers.
    IF _wait IS NULL AND _gone <> '{}' THEN
        EXECUTE format('DELETE FROM %s _t USING %s WHERE %s', _target.table_name, _given, pgjoin._same_key(_target.key, '_t', '_k', _nulls)) USING _gone;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := greatest(cardinality(_gone) - _count, 0);
    END IF;
    IF _changed IS NOT NULL THEN
        EXECUTE format('UPDATE %s _t SET %s FROM unnest($1) _v WHERE %s', _target.table_name, _sql.assignments, pgjoin._same_key(_target.key, '_t', '_v', _nulls))
        USING _changed;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := _skipped + greatest(cardinality(_changed) - _count, 0);
    END IF;
    IF _added IS NOT NULL THEN
        EXECUTE format('INSERT INTO %s (%s) SELECT %s FROM unnest($1) _v', _target.table_name, _sql.columns, _sql.values) USING _added;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := _skipped + greatest(cardinality(_added) - _count, 0);
    END IF;
    IF _skipped > 0 THEN
        RAISE EXCEPTION 'a trigger, a rule or a policy of the table has skipped the row';
    END IF;
EXCEPTION WHEN OTHERS THEN
    -- A trigger may raise any code. These classes are the server's own troubles and mistakes in SQL, but 42501 is also row security.
    IF left(SQLSTATE, 2) IN ('08', '25', '3F', '40', '42', '53', '55', '57', '58', 'XX') AND SQLSTATE <> '42501' THEN
        RAISE;
    ELSIF _half = 0 THEN
        INSERT INTO pgjoin._held_keys VALUES (_target.id, _keys[1], now(), left(SQLERRM, 1000));
    ELSE
        PERFORM pgjoin._write_keys(_target, _sql, _keys[:_half], _nulls, _wait, _added);
        PERFORM pgjoin._write_keys(_target, _sql, _keys[_half + 1:], _nulls, _wait, _added);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._write_keys FROM PUBLIC;
