-- Writes the rows of some keys to a target's table, whether or not those were held.
CREATE OR REPLACE FUNCTION pgjoin._refresh_keys(_target pgjoin._targets, _sql pgjoin._target_pieces, _keys jsonb[], _wait timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _nulls boolean;
BEGIN
    IF EXISTS (SELECT FROM pgjoin._held_keys WHERE target = _target.id) THEN
        DELETE FROM pgjoin._held_keys WHERE target = _target.id AND key = ANY (_keys);
    END IF;
    -- Values that are equal may be spelt differently, so the keys are told apart in their own types.
    FOR _nulls, _keys IN EXECUTE format(
        'SELECT _nulls, array_agg(_key) FROM (
             SELECT DISTINCT ON (%1$s) _given._key, num_nulls(%1$s) > 0 AS _nulls FROM unnest($1) _given (_key), jsonb_to_record(_given._key) _k (%2$s)
             ORDER BY %1$s) keys GROUP BY 1', _sql.key, _sql.typed_key) USING _keys
    LOOP
        EXECUTE format('SELECT pgjoin._write_keys($1, $2, $3, $4, $5, NULL::%s[])', _sql.view) USING _target, _sql, _keys, _nulls, _wait;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_keys FROM PUBLIC;
