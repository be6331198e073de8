-- Fails, naming the definition's key, unless `_sql` can be put to `_use` over the rows of `_scope`.
CREATE OR REPLACE FUNCTION pgjoin._check(_key text, _use text, _sql text, _scope text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _value text := E'(\n' || _sql || E'\n)';
    _hint text;
BEGIN
    -- A WHERE clause admits neither aggregates nor set-returning functions.
    EXECUTE format('SELECT FROM %s WHERE %s LIMIT 0', _scope, _value || CASE _use WHEN 'condition' THEN '' ELSE ' IS NULL' END);
    IF _use = 'group' THEN
        EXECUTE format('SELECT hash_record_extended(ROW(v), 0) FROM (SELECT (SELECT %s FROM %s LIMIT 0)) s (v) ORDER BY v',
                       _value, _scope);
    ELSIF _use IN ('sum', 'avg', 'min', 'max') THEN
        EXECUTE format('SELECT %s(v) FROM (SELECT %s FROM %s) s (v) LIMIT 0', _use, _value, _scope);
    END IF;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS _hint = PG_EXCEPTION_HINT;
    -- The user wrote no WHERE.
    RAISE EXCEPTION '%: %', _key, replace(replace(SQLERRM, 'argument of WHERE', 'the condition'), 'not allowed in WHERE', 'not allowed here')
        USING ERRCODE = SQLSTATE, DETAIL = 'The expression is: ' || _sql, HINT = _hint;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check FROM PUBLIC;
