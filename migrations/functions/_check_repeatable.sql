-- Fails if an expression can give another answer for the same rows. What is not stored is retracted by evaluating it again.
CREATE OR REPLACE FUNCTION pgjoin._check_repeatable(_key text, _sql text, _scope text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _tree text;
BEGIN
    EXECUTE format(E'CREATE VIEW pgjoin._probe AS SELECT FROM %s WHERE (\n%s\n) IS NULL', _scope, _sql);
    -- Built-in functions have no entries in pg_depend, so the parse tree is the only place that names them.
    SELECT ev_action INTO _tree FROM pg_rewrite WHERE ev_class = 'pgjoin._probe'::regclass;
    IF _tree LIKE '%{SQLVALUEFUNCTION%'
       OR EXISTS (SELECT FROM regexp_matches(_tree, ':funcid (\d+)', 'g') id JOIN pg_proc f ON f.oid = id[1]::oid
                  WHERE f.provolatile = 'v' OR f.proname IN ('now', 'transaction_timestamp', 'statement_timestamp'))
       OR EXISTS (SELECT FROM regexp_matches(_tree, ':relid (\d+)', 'g') id WHERE id[1]::oid NOT IN (0, 'pgjoin._probe'::regclass))
    THEN
        RAISE EXCEPTION '%: it reads the clock, a table or a volatile function, so its results could not be retracted', _key
            USING ERRCODE = 'invalid_object_definition', DETAIL = 'The expression is: ' || _sql,
                  HINT = 'Use the events'' fields. Only select, filter and aggregates may do this, and only with stored results.';
    END IF;
    DROP VIEW pgjoin._probe;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_repeatable FROM PUBLIC;
