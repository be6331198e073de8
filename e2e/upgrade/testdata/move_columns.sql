-- Moves a column to the end of each of the joins' tables that has it.
DO $$
DECLARE
    _table regclass;
    _column name;
BEGIN
    FOR _table, _column IN
        SELECT c.oid, a.attname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relkind = 'r' AND c.relnamespace::regnamespace::text IN (SELECT name FROM pgjoin._joins)
          AND a.attname IN ('_row', '_l', '_rows')
    LOOP
        EXECUTE format('ALTER TABLE %1$s ADD _moved bigint; UPDATE %1$s SET _moved = %2$I;
                        ALTER TABLE %1$s DROP %2$I; ALTER TABLE %1$s RENAME _moved TO %2$I', _table, _column);
    END LOOP;
END
$$
