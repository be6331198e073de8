-- Removes a value from what a join notes about keys and faults: the keys whose rows have gone, the last late key, and its lanes' errors.
CREATE OR REPLACE FUNCTION pgjoin._erase_traces(_join text, _field text, _value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _notes regclass := to_regclass(format('%I.%s', _join, CASE WHEN _spec ? 'query' THEN '_forgotten' ELSE '_departures' END));
    _test text;
BEGIN
    SELECT string_agg(concat('(', test, ')', ' AND node = ' || (holding ->> 'node')), ' OR ') INTO _test
    FROM pgjoin._holdings(_join), LATERAL (
        SELECT pgjoin._key_test(holding -> 'key', _field, _value)
        UNION ALL
        SELECT 'position(pgjoin._key(' || pgjoin._constant(_value, type::text) || ') IN _id) > 0'
        FROM pgjoin._held_columns(_join, holding)
        WHERE _spec ? 'query' AND holding ? 'record' AND _field = ANY (names)
          AND _spec #> ARRAY['inputs', coalesce(holding ->> 'input', '0'), 'event', 'id'] ? names[1]) tests (test)
    WHERE test IS NOT NULL;
    IF _notes IS NOT NULL AND _test IS NOT NULL THEN
        EXECUTE format('DELETE FROM %s stored WHERE %s', _notes, _test);
    END IF;
    UPDATE pgjoin._partitions SET after_expiry_key = NULL
    WHERE join_name = _join AND (after_expiry_key ->> _field = _value OR pgjoin._mentions(after_expiry_key::text, btrim(to_json(_value)::text, '"')));
    UPDATE pgjoin._leases SET last_error = replace(last_error, _value, '(erased)') WHERE join_name = _join AND pgjoin._mentions(last_error, _value);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_traces FROM PUBLIC;
