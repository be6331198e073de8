-- A query's part of pgjoin.explain. It looks in each of the `_tables` under the given key, and under the keys that the rows found
-- so far have there. Each part of a table's key has the names of the columns that hold it.
CREATE OR REPLACE FUNCTION pgjoin._explain_steps(_join text, _values text[], _tables jsonb[], OUT spellings jsonb[], OUT rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _most CONSTANT integer := 50;
    _partitions CONSTANT integer := (SELECT (spec ->> 'partitions')::integer FROM pgjoin._joins WHERE name = _join);
    _ttls record;
    _table jsonb;
    _keys bytea[];
    _row record;
    _found jsonb[] := '{}';
BEGIN
    SELECT state_ttl AS state, state_ttl + results_ttl AS results INTO _ttls FROM pgjoin._all_partitions() WHERE join_name = _join LIMIT 1;
    FOREACH _table IN ARRAY _tables LOOP
        SELECT spellings || array_agg(DISTINCT spelling), array_agg(stored || coalesce((_table ->> 'suffix')::bytea, '')) INTO spellings, _keys
        FROM (
            SELECT DISTINCT * FROM (
                SELECT _values
                UNION ALL
                SELECT ARRAY(SELECT (SELECT fields ->> name FROM jsonb_array_elements_text(part -> 'names') name WHERE fields ? name LIMIT 1)
                             FROM jsonb_array_elements(_table -> 'key') part
                             WHERE fields ?| ARRAY(SELECT jsonb_array_elements_text(part -> 'names')))
                FROM unnest(_found) fields) candidates (key)
            WHERE cardinality(key) = jsonb_array_length(_table -> 'key') LIMIT _most) keys,
        pgjoin._spell_step_key(_join, _table, key), unnest(pgjoin._stored_keys(bytes, _partitions)) stored
        WHERE bytes IS NOT NULL;
        CONTINUE WHEN _keys IS NULL;

        FOR _row IN EXECUTE format(
            'SELECT _at, to_jsonb(stored) AS fields FROM (SELECT * FROM %I.%I WHERE _key%s = ANY ($1) LIMIT $2) stored ORDER BY _at, _id',
            _join, _table ->> 'table', ' || ' || quote_literal(_table ->> 'suffix') || '::bytea') USING _keys, _most
        LOOP
            _found := _found || _row.fields;
            rows := rows || ROW(
                _row._at, _table ->> 'event', NULL, CASE WHEN _row.fields -> '_deleted' = 'true' THEN 'deleted' ELSE _table ->> 'status' END,
                _table ->> 'detail', _row._at + CASE _table ->> 'ttl' WHEN 'state' THEN _ttls.state WHEN 'results' THEN _ttls.results END,
                (SELECT jsonb_object_agg(label, _row.fields -> name) FROM jsonb_each_text(_table -> 'columns') columns (name, label)),
                NULL, cardinality(_found), NULL, NULL, NULL, NULL, NULL)::pgjoin.explanation;
        END LOOP;

        FOR _row IN EXECUTE format('SELECT max(_at) AS _at FROM %I._forgotten WHERE _key = ANY ($1) AND node = $2 HAVING count(*) > 0', _join)
            USING ARRAY(SELECT substr(key, 1, length(key) - (_table ? 'suffix')::integer) FROM unnest(_keys) key), substring(_table ->> 'table' FROM '\d+')::integer
        LOOP
            rows := rows || ROW(
                _row._at, _table ->> 'event', NULL, 'expired', (_table ->> 'detail') || ': rows of this key have expired, so what came of them is frozen',
                NULL, NULL, NULL, cardinality(_found), NULL, NULL, NULL, NULL, NULL)::pgjoin.explanation;
        END LOOP;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._explain_steps FROM PUBLIC;
