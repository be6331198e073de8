-- Written by pgjoin generate. Apply it with pgjoin migrate, which runs it in one transaction.
--
--   drop order_payments

DO $$
BEGIN
    PERFORM pgjoin._begin_migration(_schema => 14);
EXCEPTION WHEN undefined_function OR invalid_schema_name THEN
    RAISE 'this migration needs version 14 of pgjoin''s schema, and the database has an older one or none: '
          'run "pgjoin migrate up", or add the schema to this directory with "pgjoin generate --include-schema"';
END
$$;

SELECT pgjoin._unstage('order_payments');
SELECT pgjoin._unregister('order_payments');
SELECT pgjoin._drop_schema('order_payments');
