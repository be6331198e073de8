-- Has a join of one of the kinds erase the rows of each of its tables that meet a condition, and returns their numbers.
CREATE OR REPLACE FUNCTION pgjoin._erase_from_sides(_join text, _part integer, _conditions text[]) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    _found jsonb;
    _numbers bigint[];
BEGIN
    EXECUTE (SELECT format('SELECT jsonb_build_object(%s)', string_agg(
                        format('%L, (SELECT array_agg(ROW(stored.*)::text)::text FROM %s stored WHERE %s)', holding ->> 'table', relation, _conditions[number]), ', '))
             FROM pgjoin._holdings(_join))
    INTO _found;
    EXECUTE format('SELECT %I._erase($1, $2, $3)', _join) INTO _numbers USING _part, pgjoin._lock_now(_join, _part), _found;
    RETURN _numbers;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_from_sides FROM PUBLIC;
