-- A swap that continues a feed keeps its table. A feed that starts over has a new one.
SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1 AND c.relname = '_changes'
