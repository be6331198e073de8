-- Puts a successor in its join's place. Readers wait for the commit and then see the new views under the old names.
CREATE OR REPLACE FUNCTION pgjoin._swap(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET check_function_bodies = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _join || '__next';
    _gone text := _join || '__gone';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _repoint text[];
    _sql text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._inherit(_join);
    PERFORM pgjoin._continue_feed(_join);

    -- Users' views hold on to the old relations. Their text, run again, finds the new ones.
    SELECT array_agg(DISTINCT
        CASE WHEN v.relnamespace = _old THEN format('ALTER VIEW %I.%I SET SCHEMA %I; ', _gone, v.relname, _join) ELSE '' END ||
        format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
               'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)))
    INTO _repoint
    FROM pg_class used
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = used.oid AND d.classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite r ON r.oid = d.objid
    JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v' AND v.oid <> used.oid
    WHERE used.relnamespace = _old AND used.relname NOT LIKE '\_%'
      AND (v.relnamespace <> _old OR NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = _new AND relname = v.relname));

    EXECUTE format('ALTER SCHEMA %I RENAME TO %I; ALTER SCHEMA %I RENAME TO %1$I', _join, _gone, _next);
    -- Function bodies, and the join's name in views, are text that a rename does not reach.
    FOR _sql IN
        SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = _new AND prokind IN ('f', 'p')
        UNION ALL
        SELECT format('CREATE OR REPLACE VIEW %s AS %s', oid::regclass, pg_get_viewdef(oid))
        FROM pg_class WHERE relnamespace = _new AND relkind = 'v'
    LOOP
        IF strpos(_sql, _next) > 0 THEN
            EXECUTE replace(_sql, _next, _join);
        END IF;
    END LOOP;
    FOREACH _sql IN ARRAY coalesce(_repoint, '{}') LOOP
        BEGIN
            EXECUTE _sql;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            RAISE EXCEPTION 'the view % does not fit the new %: %', substring(_sql FROM 'REPLACE VIEW (\S+)'), _join, SQLERRM
                USING ERRCODE = SQLSTATE, HINT = 'Drop the view first, and create it again afterwards.';
        END;
    END LOOP;
    -- A reader locks a view and then its tables. Taking the views' locks first keeps to that order.
    FOR _sql IN SELECT format('ALTER VIEW %s RESET (security_barrier)', oid::regclass) FROM pg_class WHERE relnamespace = _old AND relkind = 'v' LOOP
        EXECUTE _sql;
    END LOOP;
    PERFORM pgjoin._drop_schema(_gone);

    DELETE FROM pgjoin._expiry WHERE join_name = _join;
    DELETE FROM pgjoin._dead_letters WHERE join_name = _join;
    DELETE FROM pgjoin._positions WHERE join_name = _join;
    DELETE FROM pgjoin._partitions WHERE join_name = _join;
    UPDATE pgjoin._expiry SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._dead_letters SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._positions SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._partitions SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._joins SET spec = (SELECT spec FROM pgjoin._joins WHERE name = _next), held_until = '-infinity', undoable = false
    WHERE name = _join;
    DELETE FROM pgjoin._joins WHERE name = _next;
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins WHERE name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap FROM PUBLIC;
