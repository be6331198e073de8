-- Gives a successor its join's positions, ledger and dead letters. With other numbers of partitions, all of the join's stand at
-- one place. The `failed` dead letters of the `_retries`, which are names of events, are left out, since their rows are tried again.
CREATE OR REPLACE FUNCTION pgjoin._copy_progress(_join text, _lanes integer[], _from_count integer, _to_count integer, _retries text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _next text := _join || '__next';
    _o record;
    _retried bigint;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, field, key, detail, lane, stream, epoch, seq, subject, headers, body, fields)
    SELECT _next, partition % _to_count, at, event, reason, field, key, detail, array_position(_lanes, lane) - 1, stream, epoch, seq, subject, headers, body, fields
    FROM pgjoin._dead_letters
    WHERE join_name = _join AND (lane IS NULL OR lane = ANY (_lanes)) AND (reason = 'failed' AND (event = ANY (_retries) OR _retries IS NOT NULL AND body IS NULL)) IS NOT TRUE
    ORDER BY id;

    FOR _o IN SELECT * FROM pgjoin._partitions WHERE join_name = _join LOOP
        SELECT count(body) INTO _retried FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND event = ANY (_retries) AND reason = 'failed';
        UPDATE pgjoin._partitions
        SET read = read + _o.read, applied = applied + _o.applied + _retried, duplicate = duplicate + _o.duplicate, filtered = filtered + _o.filtered,
            ignored = ignored + _o.ignored, rejected = rejected + _o.rejected - _retried, once_applied = once_applied + _o.once_applied,
            once_rejected = once_rejected + _o.once_rejected + _retried, after_expiry = after_expiry + _o.after_expiry
        WHERE join_name = _next AND partition = _o.partition % _to_count;
    END LOOP;
    FOR _part IN 0 .. _to_count - 1 LOOP
        SELECT * INTO _o FROM pgjoin._partitions WHERE join_name = _join AND partition = _part % _from_count;
        UPDATE pgjoin._partitions
        SET (arrivals, stream_time, pending_horizon, state_horizon, results_horizon, after_expiry_at, after_expiry_key, late_0, late_1) =
            (CASE WHEN _part < _from_count THEN _o.arrivals ELSE arrivals END, _o.stream_time, _o.pending_horizon, _o.state_horizon,
             _o.results_horizon, _o.after_expiry_at, _o.after_expiry_key, _o.late_0, _o.late_1)
        WHERE join_name = _next AND partition = _part;
        FOR _o IN
            SELECT p.*, n - 1 AS new_lane FROM (SELECT * FROM pgjoin._positions WHERE join_name = _join AND partition = _part % _from_count) p
            JOIN unnest(_lanes) WITH ORDINALITY lanes (lane, n) USING (lane)
        LOOP
            UPDATE pgjoin._positions SET (epoch, seq, within, stored_at, stream_time, clock_0, clock_1, quiet, amended) =
                (_o.epoch, _o.seq, _o.within, _o.stored_at, _o.stream_time, _o.clock_0, _o.clock_1, _o.quiet, _o.amended)
            WHERE join_name = _next AND partition = _part AND lane = _o.new_lane;
        END LOOP;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_progress FROM PUBLIC;
