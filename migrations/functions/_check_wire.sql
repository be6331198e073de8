-- Refuses a batch in another wire form than the join's functions read.
CREATE OR REPLACE FUNCTION pgjoin._check_wire(_join text, _sent integer, _read integer) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _sent IS DISTINCT FROM _read THEN
        RAISE EXCEPTION '% reads version % of the wire form, and this program sent version %: upgrade pgjoin', _join, _read, _sent
            USING ERRCODE = 'PJ003';
    END IF;
END
$$;
