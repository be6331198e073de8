-- Drops a join's schema, unless something outside it would go too.
CREATE OR REPLACE FUNCTION pgjoin._drop_schema(_schema text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET client_min_messages = warning AS $$
DECLARE
    _space oid := quote_ident(_schema)::regnamespace;
    _users text;
BEGIN
    SELECT string_agg(DISTINCT o.type || ' ' || o.identity, ', ') INTO _users
    FROM pg_depend d
    LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid,
    pg_identify_object(CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass END, coalesce(r.ev_class, d.objid), 0) o
    WHERE d.deptype = 'n' AND o.schema IS DISTINCT FROM quote_ident(_schema)
      -- A policy, a trigger or a default has no schema, and belongs with the object that it is part of.
      AND (o.schema IS NOT NULL OR NOT EXISTS (
          SELECT FROM pg_depend part, pg_identify_object(part.refclassid, part.refobjid, 0) whole
          WHERE (part.classid, part.objid) = (d.classid, d.objid) AND part.deptype IN ('a', 'i')
            AND whole.schema = quote_ident(_schema)))
      AND (d.refclassid, d.refobjid) IN (
          SELECT 'pg_class'::regclass, oid FROM pg_class WHERE relnamespace = _space
          UNION ALL SELECT 'pg_type'::regclass, oid FROM pg_type WHERE typnamespace = _space
          UNION ALL SELECT 'pg_proc'::regclass, oid FROM pg_proc WHERE pronamespace = _space);
    IF _users IS NOT NULL THEN
        RAISE EXCEPTION 'these depend on the join and would be dropped with it: %', _users
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop them first, and create them again afterwards.';
    END IF;
    EXECUTE format('DROP SCHEMA %I CASCADE', _schema);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_schema FROM PUBLIC;
