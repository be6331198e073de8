-- Notes up to which time each input's events are late now, so that they stay late if the join's cutoff is raised.
CREATE OR REPLACE FUNCTION pgjoin._keep_cutoff(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _cutoff bigint;
    _m pgjoin._moment;
    _late bigint[];
BEGIN
    IF to_regproc(format('%I._cutoff', _join)) IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT %I._cutoff()', _join) INTO _cutoff;
    FOR _part IN 0 .. (SELECT (spec ->> 'partitions')::integer - 1 FROM pgjoin._joins WHERE name = _join) LOOP
        _m := pgjoin._lock_now(_join, _part);
        _late := ARRAY[greatest(_m.late_0, pgjoin._behind(_m.clock_0, _cutoff)), greatest(_m.late_1, pgjoin._behind(_m.clock_1, _cutoff))];
        UPDATE pgjoin._partitions SET late_0 = _late[1], late_1 = _late[2] WHERE join_name = _join AND partition = _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._keep_cutoff FROM PUBLIC;
