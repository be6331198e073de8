-- Gives the key of one of a query's tables that has these values, as a dead letter spells it and in its canonical bytes.
-- Both are null if the values are not of the key's types. Each part of a key has its type, or none if it is hashed.
CREATE OR REPLACE FUNCTION pgjoin._spell_step_key(_join text, _table jsonb, _values text[], OUT spelling jsonb, OUT bytes bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE (
        SELECT format($sql$SELECT jsonb_build_object(%s), ''::bytea%s%s$sql$,
                      string_agg(format('%L, %s', part ->> 'label', value), ', '),
                      string_agg(format(' || pgjoin._key(%s)', value), '') FILTER (WHERE part ? 'type'),
                      ' || int8send(hash_record_extended(ROW(' || string_agg(value, ', ') FILTER (WHERE NOT part ? 'type')
                          || ')::' || quote_ident(_join) || '.' || quote_ident(_table ->> 'hashed') || ', 0))')
        FROM jsonb_array_elements(_table -> 'key') WITH ORDINALITY parts (part, n),
        concat(quote_nullable(_values[n]), '::' || (part ->> 'type')) value)
    INTO spelling, bytes;
EXCEPTION WHEN data_exception THEN
    NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spell_step_key FROM PUBLIC;
