-- The statement that gives a view a query, and keeps its options.
CREATE OR REPLACE FUNCTION pgjoin._view_statement(_view regclass, _query text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog
RETURN (SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', _view, 'WITH (' || array_to_string(reloptions, ', ') || ')', _query)
        FROM pg_class WHERE oid = _view);
