-- The indexes, triggers and places in publications that a join's schema holds, but for those that pgjoin adds after the join has
-- been made. Two with one `shape` do the same.
CREATE OR REPLACE FUNCTION pgjoin._additions(_join text) RETURNS TABLE (relation name, label text, shape text)
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH relations AS (SELECT oid, relname FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(_join)))
    SELECT r.relname, 'index ' || quote_ident(c.relname), concat(indisunique, regexp_replace(definition, ' WITH \(.*?\)|__next', '', 'g'))
    FROM relations r JOIN pg_index ON indrelid = r.oid JOIN pg_class c ON c.oid = indexrelid,
    regexp_replace(pg_get_indexdef(indexrelid), '^.*? USING ', '') definition
    WHERE definition !~ '^btree \(+(_part, _at\)|~ _hash|hash_record_extended)' AND definition !~ '^btree \(_part, (.+)\) WHERE isfinite\(\1\)$'
    UNION ALL
    SELECT r.relname, 'trigger ' || quote_ident(tgname), replace(pg_get_triggerdef(t.oid), '__next', '')
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal AND tgfoid <> 'pgjoin._note_keys'::regproc
    UNION ALL
    SELECT r.relname, 'publication ' || quote_ident(pubname), pubname
    FROM relations r JOIN pg_publication_rel ON prrelid = r.oid JOIN pg_publication p ON p.oid = prpubid
    UNION ALL
    -- The catalog of published schemas came with PostgreSQL 15.
    SELECT NULL, 'publication ' || quote_ident(pubname), pubname
    FROM pg_depend ours JOIN pg_depend theirs USING (classid, objid) JOIN pg_publication p ON p.oid = theirs.refobjid
    WHERE ours.refclassid = 'pg_namespace'::regclass AND ours.refobjid = to_regnamespace(quote_ident(_join))
      AND theirs.refclassid = 'pg_publication'::regclass
$$;
