-- The pieces of the statements that write a target's table, whose row is `_t`, from the view's row `_v`. A key is `_k`.
-- It fails, naming the cause, unless the table suits the view.
CREATE OR REPLACE FUNCTION pgjoin._target_sql(_target pgjoin._targets) RETURNS pgjoin._target_pieces
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_target.table_name);
    _sql pgjoin._target_pieces;
    _fault text;
    _numbers smallint[];
BEGIN
    _sql.view := format('%I.%I', _target.join_name, _target.relation);
    SELECT string_agg(name, ', ' ORDER BY v.attnum), string_agg(value, ', ' ORDER BY v.attnum),
           string_agg(format('%s = %s', name, value), ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL),
           -- As JSON, values of any type can be compared, and 1.0 equals 1.00.
           format('to_jsonb(ROW(%s)) <> to_jsonb(ROW(%s))', string_agg('_t.' || name, ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL),
                  string_agg(value, ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL)),
           string_agg(name, ', ' ORDER BY place) FILTER (WHERE place > 0),
           string_agg(concat(name, ' ', CASE WHEN family = 'integer' THEN 'bigint' ELSE format_type(v.atttypid, -1) END), ', ' ORDER BY place)
               FILTER (WHERE place > 0),
           array_agg(t.attnum) FILTER (WHERE place > 0),
           min(CASE WHEN t.attnum IS NULL THEN format('it has no column %s', name)
                    WHEN place > 0 AND family <> table_family
                    THEN format('its key column %s is of type %s, and that of the results %s', name, t.atttypid::regtype, v.atttypid::regtype) END)
    INTO _sql.columns, _sql.values, _sql.assignments, _sql.differs, _sql.key, _sql.typed_key, _numbers, _fault
    FROM pg_attribute v
    LEFT JOIN pg_attribute t ON t.attrelid = _table AND t.attname = v.attname
    LEFT JOIN pg_type ty ON ty.oid = t.atttypid,
    quote_ident(v.attname) name, array_position(_target.key, v.attname::text) place,
    -- A cast to varchar(n) would cut a text short, where an assignment refuses it.
    format('_v.%s::%s', name, CASE WHEN ty.typcategory = 'S' THEN 'text' ELSE format_type(t.atttypid, t.atttypmod) END) value,
    pgjoin._key_family(v.atttypid) family, pgjoin._key_family(coalesce(nullif(ty.typbasetype, 0), ty.oid)) table_family
    WHERE v.attrelid = _sql.view::regclass AND v.attnum > 0;

    _fault := CASE
        WHEN _table IS NULL THEN 'it does not exist'
        WHEN (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = _table) THEN 'it is not an ordinary or a partitioned table'
        WHEN _fault IS NOT NULL THEN _fault
        WHEN NOT (SELECT bool_and(has_table_privilege(_table, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
        THEN format('%I lacks a privilege: GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %1$I', current_user, _target.table_name)
        -- A row that it cannot see would never be deleted.
        WHEN row_security_active(_table) AND (
            SELECT bool_or(polpermissive AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive) FROM pg_policy
            WHERE polrelid = _table AND polcmd IN ('*', 'r') AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
        ) IS NOT TRUE
        THEN format('row security may hide rows from %I: CREATE POLICY pgjoin ON %s TO %1$I USING (true)', current_user, _target.table_name)
        WHEN NOT EXISTS (SELECT FROM pg_index, LATERAL (SELECT (indkey::smallint[])[0:indnkeyatts - 1] AS numbers) keyed
                         WHERE indrelid = _table AND indisunique AND indisvalid AND indpred IS NULL AND numbers <@ _numbers)
        THEN format('it has no primary key or unique index on (%s)', _sql.key) END;
    IF _fault IS NOT NULL THEN
        RAISE EXCEPTION '% cannot be kept equal to %, since %', _target.table_name, _sql.view, _fault USING ERRCODE = 'invalid_table_definition';
    END IF;
    RETURN _sql;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._target_sql FROM PUBLIC;
