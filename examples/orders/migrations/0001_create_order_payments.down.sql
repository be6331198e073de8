-- Written by pgjoin generate. Apply it with pgjoin migrate, which runs it in one transaction.
--
--   drop order_payments
--     Locks: its workers and readers wait. Rows: all are deleted.

DO $$
BEGIN
    PERFORM pgjoin._begin_migration(_schema => 14);
EXCEPTION
    WHEN invalid_schema_name THEN
        RAISE 'this database lacks pgjoin''s schema: run "pgjoin migrate up", or "pgjoin generate --include-schema" for another tool';
    WHEN undefined_function THEN
        RAISE 'this migration needs version 14 of pgjoin''s schema, and the database has %: run "pgjoin migrate up"',
            (SELECT max(version) FROM pgjoin._own_migrations);
END
$$;

SELECT pgjoin._unstage('order_payments');
SELECT pgjoin._unregister('order_payments');
SELECT pgjoin._drop_schema('order_payments');
