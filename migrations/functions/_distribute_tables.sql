-- Distributes those of a join's tables that are not yet, if pgjoin's own are, and says whether they are.
CREATE OR REPLACE FUNCTION pgjoin._distribute_tables(_join text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table regclass;
BEGIN
    IF NOT pgjoin._is_distributed('pgjoin._partitions') THEN
        RETURN false;
    END IF;
    IF quote_ident(_join) <> _join THEN
        RAISE EXCEPTION 'joins.%: Citus cannot pass on the grants of a schema whose name needs quotes', _join
            USING ERRCODE = 'feature_not_supported', HINT = 'Give the join a lower-case name that is not a SQL keyword.';
    END IF;
    FOR _table IN
        SELECT oid FROM pg_class
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
          AND NOT pgjoin._is_distributed(oid)
        ORDER BY oid
    LOOP
        IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = '_part' AND atttypid = 'integer'::regtype) THEN
            RAISE EXCEPTION '% cannot be distributed: it has no integer column _part', _table
                USING ERRCODE = 'undefined_column',
                      HINT = 'Add one. A table to look things up in can be a reference table in another schema.';
        END IF;
        -- Citus moves a shard without blocking writes only if logical replication can tell its rows apart.
        IF pg_get_replica_identity_index(_table) IS NULL AND (SELECT relreplident <> 'f' FROM pg_class WHERE oid = _table) THEN
            EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', _table);
        END IF;
        PERFORM create_distributed_table(_table, '_part', colocate_with => 'pgjoin._partitions');
    END LOOP;
    RETURN true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._distribute_tables FROM PUBLIC;
