-- The columns of a query, as a table or a type would declare them.
CREATE OR REPLACE FUNCTION pgjoin._columns_of(_schema text, _query text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    _columns text[];
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _schema, _query);
    SELECT array_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                            ' COLLATE ' || nullif(attcollation, typcollation)::regcollation) ORDER BY attnum)
    INTO _columns
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = format('%I._probe', _schema)::regclass;
    EXECUTE format('DROP VIEW %I._probe', _schema);
    RETURN _columns;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._columns_of FROM PUBLIC;
