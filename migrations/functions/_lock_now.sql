-- Locks a partition of a join, whatever its generation.
CREATE OR REPLACE FUNCTION pgjoin._lock_now(_join text, _partition integer) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgjoin._lock(_join, _partition, (SELECT generation FROM pgjoin._joins WHERE name = _join), _lane => -1);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_now FROM PUBLIC;
