-- Writes the batch's dead letters and counts, and keeps the moment reached.
CREATE OR REPLACE FUNCTION pgjoin._close(
    _m pgjoin._moment, _batch pgjoin._batch, _applied integer, _duplicate integer, _filtered integer
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _rejected integer := coalesce(cardinality(_batch.rejects), 0);
BEGIN
    IF _rejected > 0 THEN
        INSERT INTO pgjoin._dead_letters
            (join_name, partition, at, event, reason, field, key, detail, lane, stream, epoch, seq, subject, headers, body)
        SELECT _m.join_name, _part, r.at, r.event, r.reason, r.field, r.key, r.detail,
               _batch.lane, _batch.stream, _batch.epoch, r.seq, (r.message).subject, (r.message).headers, (r.message).body
        FROM unnest(_batch.rejects) r;
        -- One that is late by a cutoff names its time field.
        PERFORM pgjoin._note_late(_m, array_agg(r.key)) FROM unnest(_batch.rejects) r WHERE r.reason = 'late' AND r.field IS NULL;
    END IF;

    UPDATE pgjoin._partitions
    SET arrivals = _m.arrivals,
        read = read + coalesce(_batch.read, 0),
        applied = applied + coalesce(_applied, 0),
        duplicate = duplicate + coalesce(_duplicate, 0),
        filtered = filtered + coalesce(_filtered, 0),
        ignored = ignored + coalesce(_batch.ignored, 0),
        rejected = rejected + _rejected,
        stream_time = _m.now,
        pending_horizon = _m.pending_horizon,
        state_horizon = _m.state_horizon,
        results_horizon = _m.results_horizon
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._close FROM PUBLIC;
