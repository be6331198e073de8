-- Fails unless the file has a function for the event that apply can call.
CREATE OR REPLACE FUNCTION pgjoin._check_handler(_join text, _event text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _name text := 'on_' || _event;
    _type text := format('%I.%I[]', _join, _event || '_event');
    _wanted text := format('%I(part integer, events %s) RETURNS integer (or void)', _name, _type);
    _found text;
    _context text;
    _hint text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_proc
                   WHERE oid = to_regprocedure(format('%I.%I(integer, %s)', _join, _name, _type))
                     AND prokind = 'f' AND NOT proretset AND prorettype IN ('integer'::regtype, 'void'::regtype))
    THEN
        SELECT string_agg(format('%I(%s)', proname, pg_get_function_arguments(oid))
                          || coalesce(' RETURNS ' || pg_get_function_result(oid), ', a procedure'), ' and ')
        INTO _found
        FROM pg_proc WHERE pronamespace = quote_ident(_join)::regnamespace AND proname = _name;
        RAISE EXCEPTION 'joins.%.sql: %', _join,
            coalesce('the signature is wrong in ' || _found, format('the function %I is missing', _name))
            USING ERRCODE = 'undefined_function', HINT = 'Write ' || _wanted || '.';
    END IF;

    -- PL/pgSQL looks names up only when it reaches them, so the function is tried on no events, and rolled back.
    PERFORM set_config('search_path', format('%I, public', _join), true);
    BEGIN
        EXECUTE format('SELECT %I.%I(0, ''{}''::%s)', _join, _name, _type);
        RAISE EXCEPTION 'roll back';
    EXCEPTION
        -- These may only mean that it expects events, which it will always get.
        WHEN plpgsql_error OR assert_failure OR data_exception OR integrity_constraint_violation THEN NULL;
        WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS _context = PG_EXCEPTION_CONTEXT, _hint = PG_EXCEPTION_HINT;
            RAISE EXCEPTION 'joins.%.sql: in %: %', _join, _name, SQLERRM
                USING ERRCODE = SQLSTATE, DETAIL = coalesce(substring(_context FROM '(?n)^(?:PL/pgSQL|SQL) function (?!pgjoin\.).*'), ''),
                      HINT = CASE WHEN SQLERRM LIKE '%emit(%' THEN 'emit(part, relation, diff, rows jsonb) needs changes: true.' ELSE _hint END;
    END;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_handler FROM PUBLIC;
