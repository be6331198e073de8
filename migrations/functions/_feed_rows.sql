-- The argument of a join's emit as rows of its feed.
CREATE OR REPLACE FUNCTION pgjoin._feed_rows(_diff integer, _rows jsonb) RETURNS pgjoin._feed_row[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _diff IS NULL OR _diff NOT IN (1, -1) OR jsonb_typeof(_rows) <> 'array' THEN
        RAISE EXCEPTION 'emit takes a diff of 1 or -1 and a JSON array of rows, not % and a JSON %', _diff, jsonb_typeof(_rows)
            USING ERRCODE = 'invalid_function_definition';
    END IF;
    RETURN ARRAY(SELECT ROW(_diff, sha256(jsonb_send(r)), r)::pgjoin._feed_row FROM jsonb_array_elements(_rows) r);
END
$$;
