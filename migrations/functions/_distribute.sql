CREATE OR REPLACE FUNCTION pgjoin._distribute(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _function regprocedure;
    _table regclass;
BEGIN
    IF NOT pgjoin._distribute_tables(_join) THEN
        RETURN;
    END IF;
    -- The definition's expressions that look something up.
    FOR _function, _table IN
        SELECT DISTINCT p.oid, c.oid
        FROM pg_proc p
        JOIN pg_depend d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.refclassid = 'pg_class'::regclass
        JOIN pg_class c ON c.oid = d.refobjid AND c.relkind <> 'c' AND c.relnamespace <> p.pronamespace
        WHERE p.pronamespace = quote_ident(_join)::regnamespace
    LOOP
        IF NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = _table AND repmodel = 't') THEN
            RAISE EXCEPTION 'joins.%: an expression reads %, which the nodes of a Citus cluster do not have', _join, _table
                USING ERRCODE = 'feature_not_supported', HINT = format('Run SELECT create_reference_table(%L) first.', _table);
        END IF;
        -- A setting also keeps the function from being inlined behind Citus's back, where it would find no rows.
        EXECUTE format('ALTER FUNCTION %s SET citus.allow_nested_distributed_execution = on', _function);
    END LOOP;
    PERFORM pgjoin._spread(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._distribute FROM PUBLIC;
