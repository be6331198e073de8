-- Counts the rows in which a join has a text under another name than the field's, and those of the user's tables that have it in the field.
CREATE OR REPLACE FUNCTION pgjoin._find_elsewhere(_join text, _field text, _value text) RETURNS TABLE (label text, field text, rows bigint, is_source boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
#variable_conflict use_column
DECLARE
    _search record;
    _counts bigint[];
BEGIN
    FOR _search IN
        SELECT label, relation::text, array_agg(names[1] ORDER BY value) AS names, array_agg(test ORDER BY value) AS tests, false AS is_source
        FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding), pgjoin._value_test(value, type, _value) test
        WHERE _field <> ALL (names) AND test IS NOT NULL AND type = ANY ('{text,varchar,uuid,text[],jsonb}'::regtype[]) GROUP BY label, relation
        UNION ALL
        SELECT m.relation, 'pgjoin._mirror_' || m.id, ARRAY[_field], ARRAY[format('fields::json ->> %L = %L', _field, _value)], true
        FROM pgjoin._mirrors m, pgjoin._joins j
        WHERE j.name = _join AND j.spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('mirror', m.name))
          AND m.columns @> jsonb_build_array(jsonb_build_object('field', _field))
    LOOP
        EXECUTE format('SELECT ARRAY[count(*) FILTER (WHERE %s)] FROM %s stored', array_to_string(_search.tests, '), count(*) FILTER (WHERE '), _search.relation)
        INTO _counts;
        RETURN QUERY SELECT _search.label, name, count, _search.is_source FROM unnest(_search.names, _counts) found (name, count) WHERE count > 0;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_elsewhere FROM PUBLIC;
