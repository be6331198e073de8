-- Brings the `into` table of one of a join's views a step nearer to that. It says whether there is `more` to do at once, and the
-- first and the last stream time for which anything waits. `_hurry` tries the refused keys now, and with `_at_rest` the caller
-- vouches that no row is on its way. A `fault` is saved, and changes nothing else.
CREATE OR REPLACE FUNCTION pgjoin._write_target(
    _join text, _relation text, _hurry boolean, _at_rest boolean,
    OUT more boolean, OUT first_wait timestamptz, OUT last_wait timestamptz, OUT fault text, OUT code text
) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '5s' SET plan_cache_mode = force_custom_plan SET work_mem = '32MB'
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _target pgjoin._targets := (SELECT t FROM pgjoin._targets t WHERE join_name = _join AND relation = _relation);
    _reached timestamptz := 'infinity';
    _retries boolean := _hurry OR _target.retry_at <= now();
BEGIN
    more := false;
    IF _target.scanning IS NULL AND _target.last_error IS NULL AND NOT EXISTS (SELECT FROM pgjoin._stale_keys WHERE target = _target.id)
       AND NOT EXISTS (SELECT FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = ANY (ARRAY[true, NOT _retries])) THEN
        RETURN;
    END IF;
    SELECT * INTO _target FROM pgjoin._targets WHERE id = _target.id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        -- A migration has made the target anew.
        more := true;
        RETURN;
    END IF;
    IF NOT _at_rest THEN
        SELECT min(stream_time) INTO _reached FROM pgjoin._partitions WHERE join_name = _join;
    END IF;
    IF _target.starts_at >= _reached THEN
        first_wait := _target.starts_at;
        RETURN;
    END IF;

    BEGIN
        more := pgjoin._refresh_target(_target, _reached, _retries);
    EXCEPTION WHEN OTHERS THEN
        fault := left(SQLERRM, 1000);
        code := SQLSTATE;
    END;
    UPDATE pgjoin._targets SET last_error = fault WHERE id = _target.id AND last_error IS DISTINCT FROM fault;
    SELECT min(at), max(at) INTO first_wait, last_wait FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._write_target FROM PUBLIC;
