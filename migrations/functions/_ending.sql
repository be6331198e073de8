-- The ranges of dates of the rows that a TTL ends between two moments. With `_groups`, it adds that of the rows which the
-- sweeper has not reached, and whose keys' groups may go between the two.
CREATE OR REPLACE FUNCTION pgjoin._ending(_first pgjoin._moment, _last pgjoin._moment, _ttl text, _groups boolean DEFAULT false)
RETURNS TABLE (after timestamptz, until timestamptz)
LANGUAGE plpgsql STABLE ROWS 2 AS $$
DECLARE
    _span interval := CASE _ttl WHEN 'pending' THEN _first.pending_ttl ELSE _first.state_ttl END;
    _swept timestamptz := CASE _ttl WHEN 'pending' THEN _first.pending_swept ELSE _first.state_swept END;
BEGIN
    after := CASE _ttl WHEN 'pending' THEN _first.pending_horizon ELSE _first.state_horizon END;
    until := CASE _ttl WHEN 'pending' THEN _last.pending_horizon ELSE _last.state_horizon END;
    RETURN NEXT;
    IF _groups AND _swept <= _last.results_horizon - _span THEN
        until := least(after, _last.results_horizon - _span);
        after := greatest(_swept - interval '1 us', _first.results_horizon - _span);
        RETURN NEXT;
    END IF;
END
$$;
