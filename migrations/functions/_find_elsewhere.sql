-- Counts the rows that still have a value after an erasure, by the `place` in which they are: the join, its 'feed', a 'source' table
-- of the user's or an 'into' table.
CREATE OR REPLACE FUNCTION pgjoin._find_elsewhere(_join text, _field text, _value text) RETURNS TABLE (place text, label text, field text, rows bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
#variable_conflict use_column
DECLARE
    _texts CONSTANT regtype[] := '{text,varchar,uuid,text[],json,jsonb}';
    _known record := pgjoin._spellings(_join, _field, _value);
    _spellings text[] := _known.spellings || _value;
    _search record;
    _counts bigint[];
BEGIN
    FOR _search IN
        SELECT place, label, relation, array_agg(name ORDER BY name, test) AS names, array_agg(test ORDER BY name, test) AS tests FROM (
            SELECT 'join', label, relation::text, names[1], format('%1$s::text = ANY ($1) OR pgjoin._mentions(%1$s::text, $1[1])', value)
            FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) WHERE type = ANY (_texts)
            UNION ALL
            SELECT 'source', m.relation, 'pgjoin._mirror_' || m.id, known, format('fields::json ->> %L = ANY ($1)', known)
            FROM pgjoin._mirrors m, pgjoin._joins j, unnest(_known.names) known
            WHERE j.name = _join AND j.spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('mirror', m.name))
              AND m.columns @> jsonb_build_array(jsonb_build_object('field', known))
            UNION ALL
            SELECT 'into', table_name, table_name, attname, format('%1$I::text = ANY ($1) OR pgjoin._mentions(%1$I::text, $1[1])', attname)
            FROM pgjoin._targets JOIN pg_attribute ON attrelid = to_regclass(table_name) AND attnum > 0 AND NOT attisdropped
            WHERE join_name = _join AND (attname = _field OR atttypid = ANY (_texts))
              AND NOT pgjoin._has_column(format('%I.%I', _join, relation)::regclass, attname)
            UNION ALL
            SELECT 'feed', _join, format('(SELECT * FROM %I._changes WHERE (_part, seq) NOT IN (
                                               SELECT partition, unnest(seqs) FROM pgjoin._erased_changes WHERE join_name = %1$L))', _join),
                   _field, format('fields ->> %L = ANY ($1)', _field)
            WHERE to_regclass(format('%I._changes', _join)) IS NOT NULL AND _known.names IS NULL
        ) searches (place, label, relation, name, test) GROUP BY place, label, relation
    LOOP
        EXECUTE format('SELECT ARRAY[count(*) FILTER (WHERE %s)] FROM %s stored', array_to_string(_search.tests, '), count(*) FILTER (WHERE '), _search.relation)
        INTO _counts USING _spellings;
        RETURN QUERY SELECT _search.place, _search.label, name, count FROM unnest(_search.names, _counts) found (name, count) WHERE count > 0;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_elsewhere FROM PUBLIC;
