-- Finds a join's rows that have a value in a field, and takes no lock. It gives them in chunks for _erase, with the label of each row.
-- Only the lowest `stage` should be erased before the next search, since a query's later rows mostly go with its inputs. A row that
-- has no stage cannot be erased: it is worked out from stored rows, and goes only with those.
CREATE OR REPLACE FUNCTION pgjoin._find_value(_join text, _field text, _value text) RETURNS TABLE (stage integer, labels text[], chunk text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _limit CONSTANT integer := 200;
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _is_whole boolean := _spec ? 'query' AND NOT pgjoin._has_lost_rows(_join)
        AND jsonb_array_length(jsonb_path_query_array(_spec, '$.tables[*].record')) = jsonb_array_length(_spec -> 'inputs');
    -- A kind that stores no results cannot tell which rows have made a group, unless those have the field.
    _is_blind boolean := _spec ? 'tables' AND NOT _spec ? 'query' AND pgjoin._holding(_spec, 'results') IS NULL
        AND NOT EXISTS (SELECT FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) WHERE holding ? 'record' AND _field = ANY (names));
    _searches text;
BEGIN
    SELECT string_agg(format('SELECT %L::integer, %s, %L::text, %s, %s, ctid FROM %s stored WHERE %s',
               CASE WHEN _is_blind THEN NULL WHEN NOT _spec ? 'query' OR holding ? 'record' THEN 0 WHEN NOT _is_whole THEN number END, number, label,
               CASE WHEN holding ->> 'role' = 'own' THEN '0' ELSE '_part' END,
               CASE WHEN holding ->> 'role' <> 'own' AND pgjoin._has_column(relation, '_key') THEN '_key' ELSE 'NULL::bytea' END, relation, test),
           ' UNION ALL ')
    INTO _searches FROM pgjoin._holdings(_join), pgjoin._row_test(_join, holding, _field, _value) test WHERE test IS NOT NULL;
    IF _searches IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT stage, array_agg(label), array_agg(ROW(holding, part, place)::pgjoin._found)::text
             FROM (SELECT *, (row_number() OVER (PARTITION BY stage, part ORDER BY key, holding) - 1) / $1 AS chunk
                   FROM (%s) found (stage, holding, label, part, key, place)) numbered
             GROUP BY stage, part, chunk ORDER BY stage, chunk, part', _searches) USING _limit;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_value FROM PUBLIC;
