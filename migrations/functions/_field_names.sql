-- The names of all the fields and columns that a join has.
CREATE OR REPLACE FUNCTION pgjoin._field_names(_join text) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(names) FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding)
    UNION
    SELECT jsonb_path_query(spec, '$.inputs[*].event.fields[*].name') #>> '{}' FROM pgjoin._joins WHERE name = _join
$$;
REVOKE ALL ON FUNCTION pgjoin._field_names FROM PUBLIC;
