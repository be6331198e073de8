-- Who may do what in the joins' schemas, by name, besides the owner.
SELECT n.nspname, o.name, a.grantee, a.privilege_type, a.is_grantable
FROM (
    SELECT oid, '', nspacl, nspowner FROM pg_namespace
    UNION ALL SELECT relnamespace, relname::text, relacl, relowner FROM pg_class
    UNION ALL SELECT relnamespace, relname || '.' || attname, attacl, relowner FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    UNION ALL SELECT pronamespace, proname::text, coalesce(proacl, acldefault('f', proowner)), proowner FROM pg_proc
) o (schema, name, acl, owner)
JOIN pg_namespace n ON n.oid = o.schema, aclexplode(o.acl) a
WHERE n.nspname IN (SELECT name FROM pgjoin._joins) AND a.grantee <> o.owner
