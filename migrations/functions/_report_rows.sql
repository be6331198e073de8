-- Writes a dead letter for each of the rows that a step of a query has left out. Their events have been counted already.
CREATE OR REPLACE FUNCTION pgjoin._report_rows(_moment pgjoin._moment, _step text, _reason text, _rows pgjoin._failure[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
    _at timestamptz := coalesce(nullif(_moment.latest, '-infinity'), now());
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _moment.join_name, _partition, _at, _step, _reason, key, left(cause, 1000), fields FROM unnest(_rows);
    PERFORM pgjoin._note_late(_moment, array_agg(key)) FROM unnest(_rows) WHERE _reason = 'late';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._report_rows FROM PUBLIC;
