-- A view's query, with every name qualified.
CREATE OR REPLACE FUNCTION pgjoin._view_query(_view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog RETURN pg_get_viewdef(_view);
