-- Asks the sweeper to look at a side's rows when the state horizon passes their date, or `_date`. A held row has no date yet.
CREATE OR REPLACE FUNCTION pgjoin._schedule_rows(_moment pgjoin._moment, _side text, _rows anyarray, _date timestamptz DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _moment.join_name, _partition, _side, coalesce(_date, r._at), array_agg(r._key), array_agg(r._id)
    FROM unnest(_rows) r
    WHERE isfinite(r._at)
    GROUP BY 4;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._schedule_rows FROM PUBLIC;
