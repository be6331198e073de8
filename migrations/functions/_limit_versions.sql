-- Each change of a row within one transaction has to step over the versions that the earlier ones left. A worker answers this
-- error by halving the batch.
CREATE OR REPLACE FUNCTION pgjoin._limit_versions(_changes bigint) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _changes > 200 THEN
        RAISE EXCEPTION 'a batch changes one row % times, and will be split', _changes USING ERRCODE = '54PJ1';
    END IF;
END
$$;
