-- Has PostgreSQL read a query over stand-ins for its inputs, checks what the planner assumed of its functions, and creates
-- the type _output with its columns. `_inputs` gives the primary key of each input, and `_scalars` names the functions that
-- were taken to give one value for one row.
CREATE OR REPLACE FUNCTION pgjoin._check_query(_join text, _key text, _inputs jsonb, _scalars text[], _query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _input record;
    _function record;
BEGIN
    FOR _input IN SELECT key AS name, ARRAY(SELECT quote_ident(jsonb_array_elements_text(value))) AS id FROM jsonb_each(_inputs) LOOP
        EXECUTE format('CREATE TABLE %1$I.%2$I (LIKE %1$I.%3$I%4$s)', _join, _input.name, '_' || _input.name || '_fields',
                       ', PRIMARY KEY (' || nullif(array_to_string(_input.id, ', '), '') || ')');
    END LOOP;
    PERFORM set_config('search_path', format('%I, pg_catalog, public', _join), true);
    EXECUTE format('CREATE VIEW %I._query AS %s', _join, _query);

    -- Built-in functions have no entries in pg_depend, so the parse tree is the only place that names them.
    SELECT * INTO _function FROM (
        SELECT f.oid::regprocedure AS name, CASE
            WHEN f.provolatile = 'v' OR f.provolatile = 's' AND (f.pronamespace <> 'pg_catalog'::regnamespace
                                                                 OR f.proname ~ '^(pg_(?!typeof)|has_|to_reg|txid_|current_|.*_to_xml)')
            THEN ARRAY['is not immutable, so its results could not be retracted',
                       'If its result depends on its arguments alone, declare it IMMUTABLE. Otherwise call it when you read the results.']
            WHEN f.proname = ANY (_scalars) AND f.prokind = 'a'
            THEN ARRAY['is an aggregate, which was not known', 'Mark it as one: add FILTER (WHERE true) to the call.']
            WHEN f.proname = ANY (_scalars) AND f.proretset
            THEN ARRAY['returns rows, which was not known', 'Call it in FROM, and name its columns.']
        END AS fault
        FROM pg_rewrite r, regexp_matches(r.ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') id
        JOIN pg_proc f ON f.oid = id[1]::oid
        WHERE r.ev_class = format('%I._query', _join)::regclass) called
    WHERE fault IS NOT NULL LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION '%: % %', _key, _function.name, _function.fault[1]
            USING ERRCODE = 'invalid_object_definition', HINT = _function.fault[2];
    END IF;

    -- Planning works out the constants, and one that fails would do so for every row.
    EXECUTE format('EXPLAIN TABLE %I._query', _join);
    PERFORM pgjoin._create_type(_join, '_output', format('TABLE %I._query', _join));
    EXECUTE format('DROP VIEW %I._query', _join);
    FOR _input IN SELECT jsonb_object_keys(_inputs) AS name LOOP
        EXECUTE format('DROP TABLE %I.%I', _join, _input.name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_query FROM PUBLIC;
