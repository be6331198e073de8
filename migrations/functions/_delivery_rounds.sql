-- Gives each of a batch's `_count` events its round, so that a key's events keep their order and no call has an id twice.
CREATE OR REPLACE FUNCTION pgjoin._delivery_rounds(_deliveries pgjoin._delivery[], _count integer) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _rounds integer[] := array_fill(1, ARRAY[_count]);
    _d record;
    _round integer;
    _start integer;
BEGIN
    PERFORM pgjoin._limit_versions(max(changes))
    FROM (SELECT count(*) FROM unnest(_deliveries) WHERE id IS NOT NULL GROUP BY key, call, id) counts (changes);
    FOR _d IN
        SELECT d.n, d.call,
               lag(d.call) OVER (PARTITION BY d.key ORDER BY d.n) AS last_call,
               CASE WHEN d.id IS NOT NULL THEN lag(d.n) OVER (PARTITION BY d.key, d.call, d.id ORDER BY d.n) END AS same_id
        FROM unnest(_deliveries) d
        ORDER BY d.key, d.n
    LOOP
        IF _d.last_call IS NULL OR _d.call < _d.last_call OR _d.same_id >= _start THEN
            _round := CASE WHEN _d.last_call IS NULL THEN 1 ELSE _round + 1 END;
            _start := _d.n;
        END IF;
        _rounds[_d.n] := _round;
    END LOOP;
    RETURN _rounds;
END
$$;
