-- A handler's result as a count of duplicates. It comes as text, which void casts to as well.
CREATE OR REPLACE FUNCTION pgjoin._duplicates(_function text, _result text, _events integer) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _count integer := coalesce(nullif(_result, '')::integer, 0);
BEGIN
    IF _count NOT BETWEEN 0 AND _events THEN
        -- Not a data error: the fault is the function's, and no dead letter would fix it.
        RAISE EXCEPTION '% counted % duplicates among % events', _function, _count, _events
            USING ERRCODE = 'invalid_function_definition';
    END IF;
    RETURN _count;
END
$$;
