-- The places in a lane's feed at which rows come again only because the feed's columns have changed.
CREATE OR REPLACE FUNCTION pgjoin._amended(_m pgjoin._moment, _lane integer) RETURNS int8multirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _part integer := _m.part;
    _amended int8multirange;
BEGIN
    SELECT amended INTO _amended FROM pgjoin._positions WHERE join_name = _m.join_name AND partition = _part AND lane = _lane AND era >= _m.era;
    RETURN coalesce(_amended, '{}');
END
$$;
