-- Lists a key's stored rows (the newest 500 of each side) and its newest 500 dead letters, oldest first, or a query's step by step.
-- It runs with its owner's rights, so that whoever may call it needs no access to the tables. It shows no message's bytes.
CREATE OR REPLACE FUNCTION pgjoin.explain(join_name text, VARIADIC key text[] DEFAULT '{}') RETURNS SETOF pgjoin.explanation
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET standard_conforming_strings = on SET jit = off
AS $$
DECLARE
    _names jsonb;
    _is_query boolean;
    _spellings jsonb[];
    _rows pgjoin.explanation[];
BEGIN
    SELECT coalesce(nullif(spec #> '{inputs,0,routes,0,key}', 'null'), '[]'), spec ? 'query' INTO _names, _is_query
    FROM pgjoin._joins WHERE name = join_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'there is no join named %', quote_nullable(join_name)
            USING ERRCODE = 'undefined_object', HINT = 'SELECT join_name FROM pgjoin.ledger lists the joins.';
    END IF;
    -- Each step of a query has a key of its own.
    IF NOT _is_query AND cardinality(key) <> jsonb_array_length(_names) THEN
        RAISE EXCEPTION 'the key of % is %, so give % value(s), not %', join_name, _names, jsonb_array_length(_names), cardinality(key)
            USING ERRCODE = 'invalid_parameter_value';
    END IF;

    EXECUTE format('SELECT * FROM %I._explain($1)', join_name) INTO _spellings, _rows USING key;
    IF NOT _is_query THEN
        _rows := _rows || ARRAY(SELECT pgjoin._explain_expired(join_name, key, ARRAY(SELECT row_id FROM unnest(_rows) WHERE status <> 'expired')));
    END IF;
    RETURN QUERY
    SELECT * FROM (
        SELECT * FROM unnest(_rows)
        UNION ALL
        (SELECT d.at, d.event, NULL, d.reason, concat_ws(': ', d.field, d.detail) || coalesce(' (message ' || d.seq || ' of ' || d.stream || ')', ''),
                NULL, d.fields, NULL, NULL, NULL, NULL, NULL, NULL, NULL
         FROM pgjoin._dead_letters d
         WHERE d.join_name = explain.join_name AND d.key = ANY (_spellings)
           AND jsonb_hash(d.key) = ANY (ARRAY(SELECT jsonb_hash(s) FROM unnest(_spellings) s))
         ORDER BY d.at DESC LIMIT 500)
    ) e
    ORDER BY CASE WHEN _is_query THEN e.row_id END, e.at, abs(e.row_id), e.side;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.explain FROM PUBLIC;
