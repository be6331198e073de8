-- Fails, naming the definition's key, unless some columns, whose types only Postgres knows, have one of the allowed
-- types, and all the same one but for those that count as `_alike`.
CREATE OR REPLACE FUNCTION pgjoin._check_types(_key text, _types regtype[], _allowed regtype[], _alike regtype[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (_types <@ _allowed AND (_types[1] = ALL (_types) OR _types <@ _alike)) THEN
        RAISE EXCEPTION '%: the columns are of type %, but must all be the same one of %',
            _key, array_to_string(_types, ' and '), array_to_string(_allowed, ', ')
            USING ERRCODE = 'datatype_mismatch', HINT = 'Cast the column in the upstream join''s select.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_types FROM PUBLIC;
