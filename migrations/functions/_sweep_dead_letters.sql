-- Returns how many went.
CREATE OR REPLACE FUNCTION pgjoin._sweep_dead_letters(_m pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _horizon timestamptz := _m.now - _m.dead_letters_ttl;
    _at timestamptz;
    _id bigint;
    _count integer;
BEGIN
    SELECT at, id INTO _at, _id
    FROM (SELECT at, id FROM pgjoin._dead_letters
          WHERE join_name = _m.join_name AND partition = _part AND at <= _horizon
          ORDER BY at, id LIMIT _limit) oldest
    ORDER BY at DESC, id DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    DELETE FROM pgjoin._dead_letters
    WHERE join_name = _m.join_name AND partition = _part AND at <= _at AND (at, id) <= (_at, _id);
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_dead_letters FROM PUBLIC;
