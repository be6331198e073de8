-- Notes how far a sweep of a query got. `_results` is the horizon that it went by for those. A date that is finite also tells
-- apply that rows may have gone.
CREATE OR REPLACE FUNCTION pgjoin._end_query_sweep(_m pgjoin._moment, _results timestamptz, _is_complete boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part CONSTANT integer := _m.part;
    _bound CONSTANT timestamptz := CASE WHEN NOT _is_complete THEN '0001-01-01 00:00+00' END;
    _state CONSTANT timestamptz := least(_m.state_horizon, _bound);
BEGIN
    _results := least(_results, _bound);
    IF _state > _m.state_swept OR _results > _m.results_swept THEN
        UPDATE pgjoin._partitions SET state_swept = greatest(state_swept, _state), results_swept = greatest(results_swept, _results)
        WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_query_sweep FROM PUBLIC;
