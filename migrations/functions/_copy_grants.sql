-- Gives a table or a view the grants of another, and each column those of the one with its name.
CREATE OR REPLACE FUNCTION pgjoin._copy_grants(_from regclass, _to regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _grant text;
BEGIN
    FOR _grant IN
        SELECT pgjoin._grant_statements(format('ON %s', _to), relacl, relowner) FROM pg_class WHERE oid = _from
        UNION ALL
        SELECT pgjoin._grant_statements(format('(%I) ON %s', attname, _to), o.attacl, relowner)
        FROM pg_class JOIN pg_attribute o ON o.attrelid = oid JOIN pg_attribute n USING (attname) WHERE oid = _from AND n.attrelid = _to
    LOOP
        EXECUTE _grant;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_grants FROM PUBLIC;
