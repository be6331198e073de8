-- Copies a schema's types and functions to the nodes. Citus does so when they are created, but only if the tables
-- that they mention are distributed by then.
CREATE OR REPLACE FUNCTION pgjoin._spread(_schema text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET client_min_messages = error SET check_function_bodies = off AS $$
DECLARE
    _space oid := quote_ident(_schema)::regnamespace;
    _type regtype;
    _function record;
BEGIN
    -- A type goes along with a function that takes it. Citus does not see one that only a function's body names.
    FOR _type IN
        SELECT t.oid FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
        WHERE t.typnamespace = _space AND (c.relkind = 'c' OR t.typtype IN ('d', 'e'))
          AND NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_type'::regclass AND objid = t.oid)
    LOOP
        EXECUTE format('CREATE FUNCTION %1$I._probe(%2$s) RETURNS boolean RETURN true; DROP FUNCTION %1$I._probe', _schema, _type);
    END LOOP;

    FOR _function IN
        SELECT p.oid, p.proname, strpos(p.prosrc, 'pgjoin._read_progress(') > 0 AS reads_others FROM pg_proc p
        WHERE p.pronamespace = _space
          AND (p.proname IN ('apply', 'sweep')
               OR NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_proc'::regclass AND objid = p.oid))
    LOOP
        IF _function.proname IN ('apply', 'sweep') THEN
            -- Citus must see the partition's value to plan at all.
            EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', _function.oid::regprocedure);
            IF _function.reads_others THEN
                EXECUTE format('ALTER FUNCTION %s SET citus.allow_nested_distributed_execution = on', _function.oid::regprocedure);
            END IF;
            -- Forced, so that a replay's calls, which are in a transaction, are delegated too. That would keep a query from
            -- reading what other partitions have sent.
            PERFORM create_distributed_function(
                _function.oid::regprocedure, '$1', colocate_with => 'pgjoin._partitions', force_delegation => NOT _function.reads_others);
        ELSE
            -- create_distributed_function would have the nodes check the body, which may name a table that they lack.
            EXECUTE pg_get_functiondef(_function.oid);
        END IF;
        -- A delegated call is checked on its node, where a new function starts out open to all.
        IF NOT has_function_privilege('public', _function.oid, 'EXECUTE') THEN
            EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', _function.oid::regprocedure);
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spread FROM PUBLIC;
