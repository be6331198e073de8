-- Fails as a subquery that stands for a value does, if that has so many rows.
CREATE OR REPLACE FUNCTION pgjoin._one_row(rows bigint) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF rows > 1 THEN
        RAISE EXCEPTION 'more than one row returned by a subquery used as an expression' USING ERRCODE = 'cardinality_violation';
    END IF;
    RETURN true;
END
$$;
