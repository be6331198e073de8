-- Puts by, for a successor, what its join has stored, and gives it the join's place in the stream. Call it in one snapshot.
-- `_inputs` and `_lanes` have the number of the join's for each of the successor's, or -1. It returns how many frozen results there are.
CREATE OR REPLACE FUNCTION pgjoin._copy_rows(_join text, _inputs integer[], _lanes integer[], _keeps_frozen boolean) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog SET extra_float_digits = 1 SET datestyle = 'ISO' SET intervalstyle = 'postgres' AS $$
DECLARE
    _next text := _join || '__next';
    _old jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _new jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _next);
    _frozen bigint;
BEGIN
    UPDATE pgjoin._joins SET seeding = 'copied' WHERE name = _next AND seeding = 'wanted' AND paused;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% was resumed, replaced or filled meanwhile', _next USING ERRCODE = 'PJ002';
    END IF;
    IF NOT _new ? 'query' THEN
        _frozen := pgjoin._copy_frozen(_join, _old, _new);
    END IF;
    PERFORM pgjoin._copy_input(_join, _old, _new, source, (input - 1)::integer, route)
    FROM unnest(_inputs) WITH ORDINALITY inputs (source, input),
    generate_series(0, jsonb_array_length(_new #> ARRAY['inputs', (input - 1)::text, 'routes']) - 1) route
    WHERE source >= 0;
    IF _frozen > 0 AND _keeps_frozen THEN
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows) SELECT _next, partition, subject, at, rows FROM pgjoin._expiry WHERE join_name = _join;
    ELSIF _frozen > 0 THEN
        EXECUTE format('TRUNCATE %I._seed_results', _next);
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL AND to_regclass(format('%I._departures', _next)) IS NOT NULL THEN
        EXECUTE format('INSERT INTO %I._departures SELECT * FROM %I._departures', _next, _join);
    END IF;
    -- A query stores a row that fails, unless it fails its `where`.
    PERFORM pgjoin._copy_progress(_join, _lanes, (_old ->> 'partitions')::integer, (_new ->> 'partitions')::integer, CASE WHEN _new ? 'query' THEN ARRAY(
        SELECT jsonb_path_query(_old, '$.inputs[*].event ? (!exists(@.where)).name') #>> '{}') END);
    RETURN coalesce(_frozen, 0);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_rows FROM PUBLIC;
