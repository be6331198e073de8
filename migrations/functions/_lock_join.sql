-- Waits for the batches under way and holds back new ones. Ascending order rules out a deadlock.
-- It locks by writing, as pgjoin._lock does.
CREATE OR REPLACE FUNCTION pgjoin._lock_join(_join text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _count integer := (SELECT (spec ->> 'partitions')::integer FROM pgjoin._joins WHERE name = _join);
BEGIN
    IF _count IS NULL THEN
        RAISE EXCEPTION 'there is no join named %', quote_literal(_join)
            USING ERRCODE = 'undefined_object', HINT = 'SELECT join_name FROM pgjoin.ledger lists the joins.';
    END IF;
    -- Citus can mix DDL with work on many shards in one transaction only over one connection to each node.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    FOR _part IN 0 .. _count - 1 LOOP
        UPDATE pgjoin._partitions SET generation = generation WHERE join_name = _join AND partition = _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_join FROM PUBLIC;
