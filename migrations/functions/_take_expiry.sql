-- Takes the oldest entries that a horizon has passed, until they list `_limit` rows.
CREATE OR REPLACE FUNCTION pgjoin._take_expiry(_m pgjoin._moment, _subject text, _horizon timestamptz, _limit integer)
RETURNS SETOF pgjoin._expiry
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _entry pgjoin._expiry;
BEGIN
    FOR _entry IN
        SELECT * FROM pgjoin._expiry
        WHERE join_name = _m.join_name AND partition = _part AND subject = _subject AND at <= _horizon
        ORDER BY at, id
    LOOP
        DELETE FROM pgjoin._expiry
        WHERE join_name = _m.join_name AND partition = _part AND subject = _subject AND at = _entry.at AND id = _entry.id;
        RETURN NEXT _entry;
        _limit := _limit - coalesce(cardinality(_entry.keys), cardinality(_entry.rows));
        EXIT WHEN _limit <= 0;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_expiry FROM PUBLIC;
