-- Brings a locked target a step nearer to its view, and says whether there is more to do at once. `_reached` is the stream time
-- up to which every row has come to rest.
CREATE OR REPLACE FUNCTION pgjoin._refresh_target(_target pgjoin._targets, _reached timestamptz, _retries boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 5000;
    _sql pgjoin._target_pieces := pgjoin._target_sql(_target);
    _keys jsonb[];
    _count bigint;
    _began timestamptz := now();
BEGIN
    -- The user's triggers find their own tables by these, and a deferred constraint has to fail where its row can be found.
    PERFORM set_config('search_path', format('pg_catalog, %s, public, pg_temp', relnamespace::regnamespace), true)
    FROM pg_class WHERE oid = _target.table_name::regclass;
    SET CONSTRAINTS ALL IMMEDIATE;

    IF _target.scanning IS NOT NULL AND (SELECT coalesce(sum(size), 0) < _limit FROM pgjoin._stale_keys WHERE target = _target.id) THEN
        PERFORM pgjoin._scan_target(_target, _sql, _limit);
    END IF;
    WITH taken AS (
        DELETE FROM pgjoin._stale_keys WHERE target = _target.id AND id = ANY (ARRAY(
            SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM pgjoin._stale_keys WHERE target = _target.id LIMIT _limit) oldest
            WHERE before < _limit))
        RETURNING keys)
    SELECT array_agg(key) INTO _keys FROM taken, jsonb_array_elements(keys::jsonb) key;
    IF _keys IS NOT NULL THEN
        PERFORM pgjoin._refresh_keys(_target, _sql, _keys, CASE WHEN _target.moves THEN 'infinity'::timestamptz END);
        -- The time is read after the view, so that it is not before that of any change which was under way there.
        UPDATE pgjoin._held_keys SET at = (SELECT max(greatest(stream_time, stored_at)) FROM pgjoin._positions WHERE join_name = _target.join_name)
        WHERE target = _target.id AND (cause IS NULL) = true AND at = 'infinity';
    END IF;
    IF cardinality(_keys) >= _limit OR _target.scanning IS NOT NULL THEN
        RETURN true;
    END IF;

    -- The tests of the cause are spelt as the index has them.
    _keys := ARRAY(SELECT key FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = true AND at < _reached LIMIT _limit);
    PERFORM pgjoin._refresh_keys(_target, _sql, _keys, NULL);
    IF cardinality(_keys) = _limit OR NOT _retries THEN
        RETURN cardinality(_keys) = _limit;
    END IF;

    -- Finding the keys to blame is slow, so few are tried, and more only if some of those have passed.
    _keys := ARRAY(SELECT key FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = false AND at < _began ORDER BY at LIMIT _limit / 10);
    PERFORM pgjoin._refresh_keys(_target, _sql, _keys, NULL);
    SELECT count(*) INTO _count FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = false AND at = _began;
    UPDATE pgjoin._targets SET retry_at = CASE WHEN _count < cardinality(_keys) THEN now() ELSE clock_timestamp() + '3 seconds' END
    WHERE id = _target.id AND _keys <> '{}';
    RETURN _count < cardinality(_keys);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_target FROM PUBLIC;
