-- Which of the given rows, counted from 1, were written at or after their time.
CREATE OR REPLACE FUNCTION pgjoin._written_since(_join text, _event text, _keys bytea[], _ids bytea[], _times timestamptz[])
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _rows text;
BEGIN
    FOR _rows IN
        SELECT rows FROM pgjoin._row_tables(_join, _event)
        UNION ALL
        -- A query's inputs are its first nodes.
        SELECT named.rows FROM pgjoin._joins j, jsonb_array_elements(j.spec -> 'inputs') WITH ORDINALITY inputs (input, n),
        format('%I._events_%s_rows', _join, n) named (rows)
        WHERE j.name = _join AND j.spec ? 'query' AND input #>> '{event,name}' = _event AND to_regclass(named.rows) IS NOT NULL
    LOOP
        -- The index is on the two columns or on their concatenation, by the kind of join.
        RETURN QUERY EXECUTE format(
            'SELECT g.n FROM unnest($1, $2, $3) WITH ORDINALITY g (key, id, at, n)
             JOIN %s s ON s._key = g.key AND s._id = g.id AND s._key || s._id = g.key || g.id AND s._at >= g.at', _rows)
        USING _keys, _ids, _times;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._written_since FROM PUBLIC;
