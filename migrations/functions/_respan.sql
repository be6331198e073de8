-- A list of lifetimes, with some put in and one instance of each of some others taken out.
CREATE OR REPLACE FUNCTION pgjoin._respan(_spans int8range[], _added int8range[], _removed int8range[]) RETURNS int8range[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _removed IS NULL THEN _spans || _added
            ELSE ARRAY(SELECT unnest(_spans || _added) EXCEPT ALL SELECT unnest(_removed)) END;
