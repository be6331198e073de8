-- The statements that grant on an object what another has granted to anyone but its owner.
CREATE OR REPLACE FUNCTION pgjoin._grant_statements(_object text, _acl aclitem[], _owner oid) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT format('GRANT %s %s TO %s%s', privilege_type, _object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM aclexplode(_acl) WHERE grantee <> _owner
$$;
