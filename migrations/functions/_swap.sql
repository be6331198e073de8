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
    -- Whoever writes to a target locks its row, and then the view.
    PERFORM FROM pgjoin._targets WHERE join_name = _join ORDER BY id FOR UPDATE;
    PERFORM pgjoin._keep_additions(_join, _next);
    PERFORM pgjoin._end_seeding(_next);
    PERFORM pgjoin._inherit(_join);
    PERFORM pgjoin._continue_feed(_join);

    -- Users' views hold on to the old relations. Their text, run again, finds the new ones.
    _repoint := ARRAY(
        SELECT CASE WHEN v.relnamespace = _old THEN format('ALTER VIEW %I.%I SET SCHEMA %I; ', _gone, v.relname, _join) ELSE '' END
               || pgjoin._view_statement(v.oid, pg_get_viewdef(v.oid))
        FROM pgjoin._views_on(ARRAY(SELECT oid FROM pg_class WHERE relnamespace = _old AND relname NOT LIKE '\_%')) reader
        JOIN pg_class v ON v.oid = reader
        WHERE v.relnamespace <> _old OR NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = _new AND relname = v.relname) ORDER BY 1);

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
    PERFORM pgjoin._repoint_views(_join, _repoint);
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
    UPDATE pgjoin._joins
    SET (spec, own_objects) = (SELECT spec, own_objects FROM pgjoin._joins WHERE name = _next), held_until = '-infinity', undoable = false
    WHERE name = _join;
    DELETE FROM pgjoin._joins WHERE name = _next;
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins WHERE name = _join;
    PERFORM pgjoin._follow_targets(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap FROM PUBLIC;
