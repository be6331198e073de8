-- The moment that a batch leads to.
CREATE OR REPLACE FUNCTION pgjoin._end_of(_batch pgjoin._batch, _moment pgjoin._moment) RETURNS pgjoin._moment
LANGUAGE plpgsql STABLE AS $$
BEGIN
    _moment.arrivals := _moment.arrivals + _batch.events;
    RETURN pgjoin._advance(_moment, _batch.stream_time);
END
$$;
