-- Creates a composite type with the columns of a query.
CREATE OR REPLACE FUNCTION pgjoin._create_type(_schema text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _columns text;
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _schema, _query);
    SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                             ' COLLATE ' || nullif(attcollation, typcollation)::regcollation), ', ' ORDER BY attnum)
    INTO _columns
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = format('%I._probe', _schema)::regclass;
    EXECUTE format('DROP VIEW %I._probe', _schema);
    EXECUTE format('CREATE TYPE %I.%I AS (%s)', _schema, _name, _columns);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._create_type FROM PUBLIC;
