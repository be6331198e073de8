-- A mirror's fields, each with its column's type and the SQL that reads it from the row `t`. It fails, naming the cause, unless
-- the table has them all.
CREATE OR REPLACE FUNCTION pgjoin._mirror_columns(_relation text, _columns jsonb)
RETURNS TABLE (field text, name text, is_id boolean, number smallint, column_type text, value text, key_type text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_relation);
    _type text;
    _base pg_type;
    _suits text[];
BEGIN
    IF _table IS NULL THEN
        RAISE EXCEPTION 'there is no table %', _relation USING ERRCODE = 'undefined_table', HINT = 'Create it, or correct the event''s `table`.';
    END IF;
    FOR field, name, _type, is_id IN SELECT * FROM jsonb_to_recordset(_columns) c (field text, "column" text, type text, is_id boolean) LOOP
        SELECT attnum, format_type(atttypid, atttypmod), atttypid INTO number, column_type, _base.oid
        FROM pg_attribute WHERE attrelid = _table AND attname = name AND attnum > 0 AND NOT attisdropped;
        IF NOT FOUND THEN
            RAISE EXCEPTION '% has no column %', _relation, quote_ident(name)
                USING ERRCODE = 'undefined_column', HINT = format('Give the field %s a `from` that names its column, or remove it.', field);
        END IF;
        LOOP
            SELECT * INTO _base FROM pg_type WHERE oid = coalesce(nullif(_base.typbasetype, 0), _base.oid);
            EXIT WHEN _base.typbasetype = 0;
        END LOOP;
        _suits := CASE
            WHEN _base.typname IN ('int2', 'int4', 'int8') THEN '{bigint,numeric}'
            WHEN _base.typname IN ('float4', 'float8') THEN '{double}'
            WHEN _base.typname IN ('timestamptz', 'timestamp') THEN '{timestamptz}'
            WHEN _base.typname IN ('json', 'jsonb') OR _base.typcategory IN ('A', 'C') THEN '{jsonb}'
            WHEN _base.typname IN ('numeric', 'date') THEN ARRAY[_base.typname::text]
            WHEN _base.typname = 'bool' THEN '{boolean}'
            WHEN _base.typname = 'uuid' THEN '{uuid,text}'
            ELSE '{text}' END;
        IF _type <> ALL (_suits) THEN
            RAISE EXCEPTION '%.% has the type %, but the field % is declared as %', _relation, quote_ident(name), column_type, field, _type
                USING ERRCODE = 'datatype_mismatch', HINT = format('Declare it as %s.', array_to_string(_suits, ' or '));
        END IF;
        -- As a text, JSON's null differs from SQL's.
        value := format(CASE _type WHEN 'text' THEN 't.%I::text' WHEN 'jsonb' THEN 'to_json(t.%I)::text' ELSE 't.%I' END, name);
        key_type := replace(_type, 'double', 'float8');
        RETURN NEXT;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_columns FROM PUBLIC;
