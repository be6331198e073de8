-- Fails unless a trigger can see all that is written to a mirror's table. It returns what changes when rows come or go without
-- one: by TRUNCATE, a rewrite, a partition, another column under a name, or a trigger that was off for a while.
CREATE OR REPLACE FUNCTION pgjoin._check_table(_mirror pgjoin._mirrors, _has_trigger boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_mirror.relation);
    _signature text;
    _fault text;
    _is_distributed boolean;
BEGIN
    SELECT string_agg(number || ' ' || column_type, ' '), min(format('its id column %I may be null: make it NOT NULL', name)) FILTER (WHERE is_id AND NOT attnotnull)
    INTO _signature, _fault
    FROM pgjoin._mirror_columns(_mirror.relation, _mirror.columns) LEFT JOIN pg_attribute ON attrelid = _table AND attnum = number;

    -- This takes no lock, unlike pg_partition_tree.
    WITH RECURSIVE tree (oid) AS (SELECT _table::oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT _signature || string_agg(format(' %s:%s:%s', c.oid, c.relfilenode, t.xmin), '' ORDER BY c.oid), coalesce(min(CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN format('%s is not an ordinary or a partitioned table', c.oid::regclass)
        WHEN c.relpersistence <> 'p' THEN format('a crash would empty it unseen: ALTER TABLE %s SET LOGGED', c.oid::regclass)
        WHEN c.oid <> _table AND NOT c.relispartition THEN format('%s inherits from it: declare each table by itself', c.oid::regclass)
        WHEN NOT has_table_privilege(_table, 'SELECT') OR NOT _has_trigger AND NOT has_table_privilege(c.oid, 'TRIGGER')
        THEN format('%I lacks a privilege: GRANT SELECT, TRIGGER ON %s TO %1$I', current_user, c.oid::regclass)
        WHEN row_security_active(_table) THEN format('row security would hide rows from %I: give that role BYPASSRLS', current_user)
        WHEN NOT _has_trigger THEN NULL
        WHEN t.oid IS NULL THEN 'its trigger is gone: run `pgjoin resync`'
        WHEN t.tgenabled IN ('D', 'R') OR t.tgenabled = 'O' AND EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (c.oid, _table))
        THEN format('its trigger misses writes: ALTER TABLE %s ENABLE ALWAYS TRIGGER %s', c.oid::regclass, t.tgname)
    END), _fault)
    INTO _signature, _fault
    FROM tree JOIN pg_class c USING (oid) LEFT JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = 'pgjoin_capture_' || _mirror.id;

    IF to_regclass('pg_dist_partition') IS NOT NULL THEN
        EXECUTE 'SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = $1)' INTO _is_distributed USING _table;
    END IF;
    IF _is_distributed THEN
        _fault := 'Citus keeps its rows in shards, which have no triggers: send its changes through NATS';
    END IF;
    IF _fault IS NOT NULL THEN
        RAISE EXCEPTION '% cannot be followed, since %', _mirror.relation, _fault USING ERRCODE = 'invalid_table_definition';
    END IF;
    PERFORM pgjoin._mirror_sql(_mirror);
    RETURN _signature;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_table FROM PUBLIC;
