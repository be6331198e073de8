-- Creates a target's table with the columns of its view, or adds those that it lacks. A column's type, and the primary key, follow a
-- change if they are as the view and the key were `_before`.
CREATE OR REPLACE FUNCTION pgjoin._fit_target(_target pgjoin._targets, _before pgjoin._targets) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_target.table_name);
    _owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'pgjoin._targets'::regclass);
    _key text := (SELECT string_agg(quote_ident(name), ', ') FROM unnest(_target.key) name);
    _missing text[];
    _changes text[];
BEGIN
    SELECT array_agg(format('%I %s', v.attname, type) ORDER BY v.attnum) FILTER (WHERE t.attnum IS NULL),
           array_agg(format('ALTER %I TYPE %s USING %1$I::%2$s', v.attname, type))
               FILTER (WHERE format_type(t.atttypid, t.atttypmod) = _before.types ->> v.attname AND type <> _before.types ->> v.attname),
           jsonb_object_agg(v.attname, type)
    INTO _missing, _changes, _target.types
    FROM pg_attribute v LEFT JOIN pg_attribute t ON t.attrelid = _table AND t.attname = v.attname, format_type(v.atttypid, v.atttypmod) type
    WHERE v.attrelid = format('%I.%I', _target.join_name, _target.relation)::regclass AND v.attnum > 0;
    UPDATE pgjoin._targets SET types = _target.types WHERE id = _target.id;

    IF _table IS NULL THEN
        EXECUTE format('CREATE TABLE %s (%s, PRIMARY KEY (%s)); ALTER TABLE %1$s OWNER TO %4$s', _target.table_name, array_to_string(_missing, ', '), _key, _owner);
        RETURN;
    END IF;
    _changes := _changes || ARRAY(SELECT 'ADD ' || unnest(_missing)) || ARRAY(
        SELECT format('DROP CONSTRAINT %I, ADD PRIMARY KEY (%s)', conname, _key) FROM pg_constraint,
        LATERAL (SELECT array_agg(attname::text) FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)) had (key)
        WHERE conrelid = _table AND contype = 'p' AND key @> _before.key AND key <@ _before.key AND NOT (key @> _target.key AND key <@ _target.key));
    IF _changes <> '{}' AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = _table) THEN
        EXECUTE format('ALTER TABLE %s %s', _table, array_to_string(_changes, ', '));
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fit_target FROM PUBLIC;
