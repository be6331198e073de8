-- Creates a composite type with the columns of a query.
CREATE OR REPLACE FUNCTION pgjoin._create_type(_schema text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TYPE %I.%I AS (%s)', _schema, _name, array_to_string(pgjoin._columns_of(_schema, _query), ', '));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._create_type FROM PUBLIC;
