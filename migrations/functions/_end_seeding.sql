-- Removes what a successor needed in order to start from stored rows.
CREATE OR REPLACE FUNCTION pgjoin._end_seeding(_next text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('DROP FUNCTION IF EXISTS %I._seed', _next);
    EXECUTE coalesce('DROP TABLE ' || (SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
                                       WHERE oid = ANY (pgjoin._tables_of(_next)) AND relname ~ '^_seed_(results|\d+_\d)$'), '');
    UPDATE pgjoin._joins SET seeding = CASE WHEN seeding <> 'wanted' THEN 'done' END WHERE name = _next;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_seeding FROM PUBLIC;
