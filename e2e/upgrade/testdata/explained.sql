-- A query for what pgjoin.explain says of each key under which a join stores rows.
SELECT string_agg(format('SELECT %L AS join_name, key, e.* FROM (SELECT DISTINCT ARRAY[%s]::text[] AS key FROM %s) keys, pgjoin.explain(%1$L, VARIADIC key) e',
                         j.name, fields.list, t.rows), ' UNION ALL ')
FROM pgjoin._joins j, jsonb_array_elements(j.spec -> 'inputs') input, pgjoin._row_tables(j.name, input #>> '{event,name}') t,
LATERAL (SELECT string_agg(format('(_fields).%I', field), ', ')
         FROM jsonb_array_elements_text(nullif(input #> '{routes,0,key}', 'null')) field) fields (list)
