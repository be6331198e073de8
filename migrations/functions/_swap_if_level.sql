-- Swaps if the successor is level with its join, and says whether it did.
-- Giving up on a lock well within deadlock_timeout makes this the loser of any deadlock with a reader.
CREATE OR REPLACE FUNCTION pgjoin._swap_if_level(_join text, _generation bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '400ms' AS $$
DECLARE
    _next text := _join || '__next';
    _leases pgjoin._leases[];
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF NOT pgjoin._is_level(_join, _generation) THEN
        RETURN false;
    END IF;

    -- What a lane knows of its stream goes with its positions.
    _leases := ARRAY(SELECT l FROM pgjoin._leases l WHERE join_name = _next);
    PERFORM pgjoin._swap(_join);
    DELETE FROM pgjoin._leases WHERE join_name = _join;
    INSERT INTO pgjoin._leases (join_name, lane, lost, last_loss, audit)
    SELECT _join, lane, lost, last_loss, audit FROM unnest(_leases);
    RETURN true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap_if_level FROM PUBLIC;
