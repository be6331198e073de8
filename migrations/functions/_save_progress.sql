-- Keeps what a call of a query's apply has taken, and whether it has `_sent` a parcel.
CREATE OR REPLACE FUNCTION pgjoin._save_progress(_moment pgjoin._moment, _p pgjoin._progress, _sent boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _moment.part;
    _times timestamptz[] := CASE WHEN _p.taken = _p.sent THEN _p.new_times ELSE _p.old_times END;
BEGIN
    UPDATE pgjoin._partitions SET sent = sent + _sent::integer, freed = _p.delivered, taken = _p.taken, hop_times = _times
    WHERE join_name = _moment.join_name AND partition = _part AND era >= _moment.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._save_progress FROM PUBLIC;
