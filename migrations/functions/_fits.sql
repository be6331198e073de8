-- Fails if a value is too long for an index, which would otherwise refuse the whole batch.
CREATE OR REPLACE FUNCTION pgjoin._fits(value text, bytes integer) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF octet_length(value) > bytes THEN
        RAISE EXCEPTION 'a value that the query sorts by has % bytes; the limit is %', octet_length(value), bytes
            USING ERRCODE = 'program_limit_exceeded';
    END IF;
    RETURN true;
END
$$;
