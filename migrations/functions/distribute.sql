-- Moves every join, with its data, to the nodes of a Citus cluster. Workers wait until the commit.
CREATE OR REPLACE FUNCTION pgjoin.distribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'this database does not have the citus extension'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus, and add the nodes.';
    END IF;
    IF EXISTS (SELECT FROM pgjoin._targets) THEN
        RAISE EXCEPTION 'into needs triggers on a join''s tables, which Citus does not allow'
            USING ERRCODE = 'feature_not_supported', HINT = 'Remove into from the joins that pgjoin.into_tables lists.';
    END IF;
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    IF NOT pgjoin._is_distributed('pgjoin._partitions') THEN
        -- Citus copies a type over a connection of its own, which would not see a schema that a view had brought
        -- along in this transaction. This sends the schemas ahead.
        FOR _name IN SELECT name FROM pgjoin._joins LOOP
            EXECUTE format('CREATE FUNCTION %1$I._probe() RETURNS boolean RETURN true; DROP FUNCTION %1$I._probe', _name);
        END LOOP;
        -- Every batch starts at this table, so none is under way once it is locked.
        LOCK pgjoin._partitions IN EXCLUSIVE MODE;
        PERFORM create_distributed_table('pgjoin._partitions', 'partition', colocate_with => 'none');
        FOREACH _name IN ARRAY '{pgjoin._positions,pgjoin._dead_letters,pgjoin._expiry}'::text[] LOOP
            PERFORM create_distributed_table(_name, 'partition', colocate_with => 'pgjoin._partitions');
        END LOOP;
    END IF;
    PERFORM pgjoin._spread('pgjoin');
    FOR _name IN SELECT name FROM pgjoin._joins ORDER BY name LOOP
        PERFORM pgjoin._distribute(_name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.distribute FROM PUBLIC;
