-- Gives each change its round within its slice. The changes of one round commute, so one pass a side applies them.
CREATE OR REPLACE FUNCTION pgjoin._rounds(_turns pgjoin._turn[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _rounds integer[] := array_fill(1, ARRAY[cardinality(_turns)]);
    _t record;
    _round integer;
    _start bigint;
    _has_leading boolean;
    _has_trailing boolean;
    _trailing_revises boolean;
    _closed boolean;
BEGIN
    PERFORM pgjoin._limit_versions(max(changes)) FROM (SELECT count(*) FROM unnest(_turns) WHERE known GROUP BY key, leads, id) counts (changes);
    FOR _t IN
        SELECT t.ordinality AS n, t.leads, t.revises, t.alone,
               row_number() OVER (PARTITION BY t.key, t.slice ORDER BY t.ordinality) = 1 AS opens,
               lag(t.ordinality) OVER (PARTITION BY t.key, t.leads, t.id ORDER BY t.ordinality) AS same_id
        FROM unnest(_turns) WITH ORDINALITY t
        WHERE (t.key IN (SELECT key FROM unnest(_turns) WHERE known OR alone)) IS TRUE
        ORDER BY t.key, t.slice, t.ordinality
    LOOP
        IF _t.opens OR _closed OR _t.alone OR _t.same_id >= _start
           OR (_t.revises AND CASE WHEN _t.leads THEN _has_trailing ELSE _has_leading END)
           OR (_t.leads AND _trailing_revises)
        THEN
            _round := CASE WHEN _t.opens THEN 1 ELSE _round + 1 END;
            _start := _t.n;
            _has_leading := false;
            _has_trailing := false;
            _trailing_revises := false;
        END IF;
        _rounds[_t.n] := _round;
        _closed := _t.alone;
        IF _t.leads THEN
            _has_leading := true;
        ELSE
            _has_trailing := true;
            _trailing_revises := _trailing_revises OR _t.revises;
        END IF;
    END LOOP;
    RETURN _rounds;
END
$$;
