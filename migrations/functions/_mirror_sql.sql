-- The pieces of the statements that compare a mirror with its table, whose row is `t`. The fields of an id are in `k`.
CREATE OR REPLACE FUNCTION pgjoin._mirror_sql(
    _mirror pgjoin._mirrors,
    OUT id_columns text, OUT id_of_row text, OUT identity_of_id text, OUT identity_of_row text, OUT row_has_id text, OUT fields_of_row text,
    OUT unique_columns text, OUT unique_fields text
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH fields AS (
        SELECT * FROM pgjoin._mirror_columns(_mirror.relation, _mirror.columns) WITH ORDINALITY
    ), key AS (
        SELECT numbers FROM pg_index, LATERAL (SELECT (indkey::smallint[])[0:indnkeyatts - 1] AS numbers) keyed
        WHERE indrelid = _mirror.relation::regclass AND indisunique AND indisvalid AND indpred IS NULL
          AND numbers <@ ARRAY(SELECT number FROM fields WHERE is_id)
        ORDER BY indisprimary DESC, indexrelid LIMIT 1
    )
    SELECT string_agg(format('%I %s', field, column_type), ', ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('%L, t.%I', field, name), ', ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('pgjoin._key(k.%I::%s)', field, key_type), ' || ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('pgjoin._key(t.%I::%s)', name, key_type), ' || ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('t.%I = k.%I', name, field), ' AND ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('%s AS %I', value, field), ', ' ORDER BY ordinality),
           string_agg(format('t.%I', name), ', ' ORDER BY place) FILTER (WHERE is_id AND place IS NOT NULL),
           string_agg(format('k.%I', field), ', ' ORDER BY place) FILTER (WHERE is_id AND place IS NOT NULL)
    INTO id_columns, id_of_row, identity_of_id, identity_of_row, row_has_id, fields_of_row, unique_columns, unique_fields
    FROM fields, array_position((TABLE key), number) place;
    id_of_row := format('jsonb_build_object(%s)', id_of_row);
    fields_of_row := format('(SELECT to_json(_fields)::text FROM (SELECT %s) _fields)', fields_of_row);
    IF unique_columns IS NULL THEN
        RAISE EXCEPTION '% has no primary key or unique index within the event''s id', _mirror.relation
            USING ERRCODE = 'invalid_table_definition', HINT = 'Name its primary key in `id`, or add a unique index on those columns.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_sql FROM PUBLIC;
