-- Gives the key with these values as each of a join's inputs spells it in a dead letter, and as each partition would store it.
CREATE OR REPLACE FUNCTION pgjoin._spell_key(_join text, _values text[], OUT spellings jsonb[], OUT keys bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _event text;
    _names text[];
    _spelling jsonb;
    _bytes bytea;
BEGIN
    FOR _event, _names IN
        SELECT input #>> '{event,name}', ARRAY(SELECT jsonb_array_elements_text(nullif(route -> 'key', 'null')))
        FROM jsonb_array_elements(_spec -> 'inputs') input, jsonb_array_elements(input -> 'routes') route
    LOOP
        EXECUTE (SELECT format('SELECT jsonb_build_object(%s), ''''::bytea%s FROM jsonb_populate_record(NULL::%I.%I, $1) _typed',
                               string_agg(format('%L, _typed.%1$I', name), ', '), string_agg(format(' || pgjoin._key(_typed.%I)', name), ''),
                               _join, '_' || _event || '_fields')
                 FROM unnest(_names) name)
        INTO _spelling, _bytes USING jsonb_object(_names, _values);
        spellings := spellings || _spelling;
        keys := coalesce(keys, pgjoin._stored_keys(_bytes, (_spec ->> 'partitions')::integer));
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spell_key FROM PUBLIC;
