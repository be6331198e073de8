-- Locks the partitions whose feeds erasing some of a join's rows may write to, and returns them. A query that passes rows between
-- partitions is brought to rest, so that what its feed gets next is the erasure's alone.
CREATE OR REPLACE FUNCTION pgjoin._lock_found(_join text, _found pgjoin._found[]) RETURNS integer[]
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _parts integer[] := ARRAY(SELECT DISTINCT part FROM unnest(_found) ORDER BY 1);
BEGIN
    IF _spec @? '$.query.hops ? (@ > 0)' AND _spec ? 'feed' OR NOT _spec ? 'tables' THEN
        _parts := ARRAY(SELECT generate_series(0, (_spec ->> 'partitions')::integer - 1));
    END IF;
    PERFORM pgjoin._lock_now(_join, part) FROM unnest(_parts) part;
    IF _spec ? 'feed' THEN
        PERFORM pgjoin._settle(_join);
    END IF;
    RETURN _parts;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_found FROM PUBLIC;
