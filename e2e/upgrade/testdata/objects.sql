-- Every function, view, column, index and trigger of pgjoin and of the joins, and each join's spec.
WITH schemas AS (
    SELECT oid FROM pg_namespace WHERE nspname = 'pgjoin' OR nspname IN (SELECT name FROM pgjoin._joins)
), relations AS (
    -- Only pgjoin's own runner makes this table.
    SELECT * FROM pg_class WHERE relnamespace IN (TABLE schemas) AND relname NOT LIKE '\_user\_migrations%'
)
SELECT oid::regprocedure::text AS name, pg_get_functiondef(oid) || has_function_privilege('public', oid, 'EXECUTE') AS definition
FROM pg_proc WHERE pronamespace IN (TABLE schemas)
UNION ALL
-- Restoring a dump changes the spelling of a view's query, so its columns stand for it.
SELECT oid::regclass::text, concat_ws(' ', relkind, relreplident, reloptions, (
    SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped))
FROM relations r WHERE relkind <> 'i'
UNION ALL
SELECT oid::regclass::text, pg_get_indexdef(oid) FROM relations WHERE relkind = 'i'
UNION ALL
SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM relations) AND NOT tgisinternal
UNION ALL
SELECT name, spec::text FROM pgjoin._joins
