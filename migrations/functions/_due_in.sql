-- The milliseconds of stream time from a batch's end until something of its partition expires or is emitted, which are negative
-- if that is overdue. It takes the earliest date under each TTL, and the first `_timer`.
CREATE OR REPLACE FUNCTION pgjoin._due_in(
    _m pgjoin._moment, _batch pgjoin._batch, _pending timestamptz, _state timestamptz, _results timestamptz, _changes timestamptz,
    _timer timestamptz
) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _longest CONSTANT interval := '20 days';
    _part integer := _m.part;
    _now timestamptz := greatest(_batch.stream_time, _m.now);
    _letter timestamptz;
    _due timestamptz;
BEGIN
    IF NOT isfinite(_now) THEN
        RETURN 0;
    END IF;
    SELECT (SELECT at FROM pgjoin._dead_letters WHERE join_name = _m.join_name AND partition = _part ORDER BY at LIMIT 1),
           least(_results, (
               SELECT min(first.at) FROM unnest('{left_results,right_results}'::text[]) s,
               LATERAL (SELECT at FROM pgjoin._expiry WHERE join_name = _m.join_name AND partition = _part AND subject = s
                        ORDER BY at LIMIT 1) first
               WHERE isfinite(_m.results_horizon)))
    INTO _letter, _results;
    _due := least(_pending + _m.pending_ttl, _state + _m.state_ttl, _results + _m.results_ttl, _changes + _m.changes_ttl,
                  _letter + _m.dead_letters_ttl, _timer, _now + _longest);
    -- A TTL that has been lengthened revives nothing.
    IF _pending <= _m.pending_horizon OR _state <= _m.state_horizon OR _results <= _m.results_horizon THEN
        _due := least(_due, _now);
    END IF;
    RETURN ceil(extract(epoch FROM greatest(_due, _now - _longest) - _now) * 1000);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._due_in FROM PUBLIC;
