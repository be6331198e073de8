-- The views that read any of some relations.
CREATE OR REPLACE FUNCTION pgjoin._views_on(_relations regclass[]) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT v.oid::regclass
    FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (_relations) AND v.relkind = 'v' AND v.oid <> d.refobjid
$$;
