-- The GRANT statements for the kind of role $1, to the role named $2, on the joins $3. An operator has all that a reader has.
WITH joins AS (
    SELECT oid, nspname FROM pg_namespace WHERE nspname = ANY ($3::text[])
), own (name, kinds) AS (
    VALUES
        ('_own_migrations', '{worker,reader,operator}'::text[]),
        ('ledger', '{worker,reader,operator}'),
        ('lanes', '{worker,reader,operator}'),
        ('warnings', '{worker,reader,operator}'),
        ('tables', '{worker,reader,operator}'),
        ('feeds', '{worker,reader,operator}'),
        ('into_tables', '{worker,reader,operator}'),
        ('refused_rows', '{reader,operator}'),
        ('after_expiry', '{worker,reader,operator}'),
        ('ttls', '{reader,operator}'),
        ('_joins', '{worker,reader,operator}'),
        ('_positions', '{worker,operator}'),
        ('_partitions', '{worker,reader,operator}'),
        ('_leases', '{worker}'),
        ('_workers', '{worker}'),
        ('_relay_states', '{worker}'),
        ('_dead_letters', '{operator}'),
        ('_erased_messages', '{worker,operator}'),

        ('_heartbeat', '{worker}'),
        ('_resign', '{worker}'),
        ('_feed_read', '{worker}'),
        ('_unpublished', '{worker}'),
        ('_published', '{worker}'),
        ('_skip_backlog', '{worker}'),
        ('_count_pending', '{worker}'),
        ('_capture', '{worker,operator}'),
        ('_read_mirror', '{worker,operator}'),
        ('_write_target', '{worker,operator}'),
        ('_resync', '{operator}'),
        ('_resync_target', '{operator}'),
        ('_verify_mirror', '{operator}'),
        ('explain', '{reader,operator}'),
        ('similar_keys', '{reader,operator}'),
        ('set_ttl', '{operator}'),
        ('_set_paused', '{operator}'),
        -- Erasing.
        ('_field_names', '{operator}'),
        ('_spellings', '{operator}'),
        ('_find_ids', '{operator}'),
        ('_find_value', '{operator}'),
        ('_find_elsewhere', '{operator}'),
        ('_erase', '{operator}'),
        ('_erase_traces', '{operator}'),
        ('_erase_letters', '{operator}'),
        ('_mark_history', '{operator}'),
        ('_blank_history', '{operator}'),
        ('_note_erased_messages', '{operator}'),
        -- Replaying dead letters.
        ('_lock_join', '{operator}'),
        ('_lock', '{operator}'),
        ('_written_since', '{operator}'),
        ('_retry_due', '{operator}'),
        ('_take_late', '{operator}'),
        ('_settle_letters', '{operator}')
), shown AS (
    -- Results, aggregates, pending, changes, dead_letters, and a custom join's own tables and views.
    SELECT c.oid, j.nspname, c.relname
    FROM joins j JOIN pg_class c ON c.relnamespace = j.oid
    WHERE $1 <> 'worker' AND c.relkind IN ('v', 'm', 'r', 'p') AND NOT starts_with(c.relname, '_')
), uses AS (
    SELECT s.oid AS view, d.refclassid, d.refobjid, d.refobjsubid
    FROM shown s
    JOIN pg_rewrite r ON r.ev_class = s.oid
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refobjid <> s.oid
), with_bytes AS (
    SELECT u.view
    FROM uses u
    JOIN pg_class c ON u.refclassid = 'pg_class'::regclass AND c.oid = u.refobjid
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = u.refobjsubid
    WHERE c.relname IN ('_dead_letters', 'dead_letters') AND a.attname IN ('body', 'headers')
), privileges (schema, rank, privilege) AS (
    SELECT nspname, 1, format('USAGE ON SCHEMA %I', nspname) FROM (SELECT nspname FROM joins UNION ALL SELECT 'pgjoin') s
    UNION ALL
    SELECT 'pgjoin', 2, format('SELECT ON %s', c.oid::regclass)
    FROM own JOIN pg_class c ON c.relnamespace = 'pgjoin'::regnamespace AND c.relname = own.name
    WHERE $1 = ANY (kinds)
    UNION ALL
    SELECT 'pgjoin', 2, 'SELECT (join_name, partition, id, reason) ON pgjoin._dead_letters' WHERE $1 = 'worker'
    UNION ALL
    SELECT 'pgjoin', 2, 'SELECT, UPDATE (last_error, skip_until) ON pgjoin._relays' WHERE $1 = 'worker'
    UNION ALL
    SELECT 'pgjoin', 3, format('EXECUTE ON FUNCTION %s', p.oid::regprocedure)
    FROM own JOIN pg_proc p ON p.pronamespace = 'pgjoin'::regnamespace AND p.proname = own.name
    WHERE $1 = ANY (kinds)
    UNION ALL
    SELECT nspname, 2, format('SELECT ON %s', oid::regclass)
    FROM shown WHERE $1 = 'operator' OR oid NOT IN (SELECT view FROM with_bytes)
    UNION ALL
    SELECT s.nspname, 2, format('SELECT (%s) ON %s', string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum), s.oid::regclass)
    FROM shown s JOIN pg_attribute a ON a.attrelid = s.oid AND a.attnum > 0 AND a.attname NOT IN ('body', 'headers')
    WHERE $1 = 'reader' AND s.relname = 'dead_letters'
    GROUP BY s.nspname, s.oid
    UNION ALL
    -- On Citus a view does not lend its owner's rights to the shards behind it.
    SELECT n.nspname, 2, format('SELECT %sON %s', CASE WHEN c.relname = '_dead_letters' THEN
        '(join_name, partition, at, event, reason, field, key, detail, stream, seq, subject, fields) ' END, c.oid::regclass)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE $1 <> 'worker' AND c.relkind = 'r' AND starts_with(c.relname, '_') AND c.relname <> '_expiry'
      AND (n.nspname = 'pgjoin' OR n.oid IN (SELECT oid FROM joins))
      AND EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') AND pgjoin._is_distributed(c.oid)
    UNION ALL
    SELECT j.nspname, 3, format('EXECUTE ON FUNCTION %s', p.oid::regprocedure)
    FROM joins j JOIN pg_proc p ON p.pronamespace = j.oid
    WHERE $1 = 'worker' AND p.proname IN ('apply', 'sweep', '_read_feed', '_locate', '_truncate')
       OR $1 = 'operator' AND p.proname IN ('apply', '_verify', '_locate', '_read_feed')
       -- Postgres checks a view's functions against whoever reads it.
       OR p.oid IN (SELECT refobjid FROM uses WHERE refclassid = 'pg_proc'::regclass)
)
SELECT format('GRANT %s TO %I;', privilege, $2::text)
FROM privileges
ORDER BY schema <> 'pgjoin', schema, rank, privilege COLLATE "C"
