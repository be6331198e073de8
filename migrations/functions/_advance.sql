-- Moves a moment on to a lane's stream time, as far as the other lanes allow.
CREATE OR REPLACE FUNCTION pgjoin._advance(_m pgjoin._moment, _at timestamptz) RETURNS pgjoin._moment
LANGUAGE plpgsql STABLE AS $$
BEGIN
    _m.now := greatest(_m.now, least(coalesce(_at, _m.now), _m.others_time));
    _m.pending_horizon := greatest(_m.pending_horizon, _m.now - _m.pending_ttl);
    _m.state_horizon := greatest(_m.state_horizon, _m.now - _m.state_ttl);
    _m.results_horizon := greatest(_m.results_horizon, _m.now - _m.results_ttl);
    RETURN _m;
END
$$;
