-- Brings a mirror a step nearer to its table. If it is `complete`, the versions up to `head` hold all that was committed before
-- `at`. With `_thorough` it also looks for what the trigger cannot see, and removes the versions that every join has passed.
CREATE OR REPLACE FUNCTION pgjoin._capture(_name text, _thorough boolean, OUT head bigint, OUT complete boolean, OUT at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO'
SET intervalstyle = 'postgres' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    _limit CONSTANT integer := 5000;
    _seen record;
    _mirror pgjoin._mirrors;
    _rescans boolean;
    _signature text;
    _passed bigint;
    _ids jsonb[];
BEGIN
    at := clock_timestamp();
    -- One snapshot, so that no id is on its way from the queue to the mirror.
    SELECT m AS mirror, m.scan_until IS NULL AND NOT EXISTS (SELECT FROM pgjoin._written_ids WHERE mirror = m.id) AS idle INTO _seen
    FROM pgjoin._mirrors m WHERE name = _name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the definition has changed, and no longer has the table of %', _name USING ERRCODE = 'PJ002';
    END IF;
    _mirror := _seen.mirror;
    IF _thorough OR _mirror.signature IS NULL THEN
        _signature := pgjoin._check_table(_mirror, _has_trigger => true);
    END IF;
    head := _mirror.head;
    complete := _seen.idle AND coalesce(_signature, _mirror.signature) IS NOT DISTINCT FROM _mirror.signature;
    IF complete AND (NOT _thorough OR pgjoin._mirror_passed(_mirror) <= _mirror.compacted) THEN
        RETURN;
    END IF;

    SELECT * INTO _mirror FROM pgjoin._mirrors WHERE name = _name FOR UPDATE;
    -- To wait for one partition while holding another could make the application's transaction the victim of a deadlock.
    IF NOT pgjoin._lock_briefly(ARRAY[format('LOCK %s IN ACCESS SHARE MODE', _mirror.relation)], '0') THEN
        complete := false;
        RETURN;
    END IF;
    -- An id of an extension's type, such as citext, must be compared as its index does.
    PERFORM set_config('search_path', concat_ws(', ', 'pg_catalog', string_agg(DISTINCT opcnamespace::regnamespace::text, ', '), 'pg_temp'), true)
    FROM pg_index JOIN pg_opclass ON pg_opclass.oid = ANY (indclass) WHERE indrelid = to_regclass(_mirror.relation) AND indisunique;
    WITH taken AS (
        DELETE FROM pgjoin._written_ids WHERE ctid = ANY (ARRAY(SELECT ctid FROM pgjoin._written_ids WHERE mirror = _mirror.id LIMIT _limit))
        RETURNING id)
    SELECT array_agg(id) FILTER (WHERE is_whole), count(*) < _limit, bool_or(NOT is_whole) INTO _ids, complete, _rescans
    FROM taken, LATERAL (SELECT (id = jsonb_strip_nulls(id)) IS TRUE AS is_whole) checked;
    IF _rescans OR _signature <> coalesce(_mirror.signature, '') THEN
        -- The scan reads every row, and so stands for the ids too.
        SELECT _mirror.head, NULL, NULL, 0, coalesce(_signature, _mirror.signature), NULL
        INTO _mirror.scan_until, _mirror.scan_id, _mirror.scan_seq, _mirror.scanned, _mirror.signature, _ids;
    END IF;
    IF _ids IS NOT NULL THEN
        _mirror.head := pgjoin._refresh_mirror(_mirror, _ids);
    END IF;
    IF _mirror.scan_until IS NOT NULL THEN
        _mirror := pgjoin._scan_table(_mirror, _limit);
    END IF;

    IF _thorough OR NOT complete THEN
        _passed := least(pgjoin._mirror_passed(_mirror), _mirror.compacted + 20 * _limit);
    END IF;
    IF _passed > _mirror.compacted THEN
        EXECUTE format('DELETE FROM pgjoin._mirror_%1$s WHERE seq = ANY (ARRAY(
                            SELECT unnest(ARRAY[replaces, CASE WHEN fields IS NULL THEN seq END])
                            FROM pgjoin._mirror_%1$s WHERE seq > $1 AND seq <= $2 AND replaces IS NOT NULL))', _mirror.id)
        USING _mirror.compacted, _passed;
        _mirror.compacted := _passed;
    END IF;

    UPDATE pgjoin._mirrors
    SET head = _mirror.head, compacted = _mirror.compacted, signature = _mirror.signature,
        scan_until = _mirror.scan_until, scan_seq = _mirror.scan_seq, scanned = _mirror.scanned,
        scan_id = CASE WHEN _mirror.scan_until IS NOT NULL THEN _mirror.scan_id END -- it is a value of the user's, which may be erased
    WHERE id = _mirror.id;
    head := _mirror.head;
    complete := complete AND _mirror.scan_until IS NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._capture FROM PUBLIC;
