-- Creates a target's table with the columns of its view, or adds those that it lacks.
CREATE OR REPLACE FUNCTION pgjoin._fit_target(_target pgjoin._targets) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_target.table_name);
    _owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'pgjoin._targets'::regclass);
    _missing text[] := ARRAY(
        SELECT format('%I %s', attname, format_type(atttypid, atttypmod)) FROM pg_attribute v
        WHERE attrelid = format('%I.%I', _target.join_name, _target.relation)::regclass AND attnum > 0
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = v.attname)
        ORDER BY attnum);
BEGIN
    IF _table IS NULL THEN
        EXECUTE format('CREATE TABLE %s (%s, PRIMARY KEY (%s)); ALTER TABLE %1$s OWNER TO %4$s', _target.table_name, array_to_string(_missing, ', '),
                       (SELECT string_agg(quote_ident(name), ', ') FROM unnest(_target.key) name), _owner);
    ELSIF _missing <> '{}' THEN
        EXECUTE format('ALTER TABLE %s ADD %s', _table, array_to_string(_missing, ', ADD '));
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fit_target FROM PUBLIC;
