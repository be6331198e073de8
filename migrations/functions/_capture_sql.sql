-- The statement that creates a mirror's trigger function. That names no column in a way that Postgres would guard or could fail
-- on, so the table can be altered freely. An id that it cannot read has a null, which asks for a scan.
CREATE OR REPLACE FUNCTION pgjoin._capture_sql(_mirror pgjoin._mirrors) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $outer$
SELECT format(
    'CREATE OR REPLACE FUNCTION pgjoin._capture_%s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp '
    'SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 1 AS %L',
    _mirror.id, format($body$
DECLARE
    _old jsonb;
    _new jsonb;
BEGIN
    BEGIN
        _old := jsonb_build_object(%2$s);
        _new := jsonb_build_object(%3$s);
    EXCEPTION WHEN OTHERS THEN
        BEGIN
            _old := jsonb_build_object(%4$s);
            _new := jsonb_build_object(%5$s);
        EXCEPTION WHEN OTHERS THEN
            _old := NULL;
            _new := NULL;
        END;
    END;
    INSERT INTO pgjoin._written_ids VALUES (%1$s, CASE WHEN TG_OP = 'DELETE' THEN _old ELSE _new END);
    IF TG_OP = 'UPDATE' AND _old <> _new THEN
        INSERT INTO pgjoin._written_ids VALUES (%1$s, _old);
    END IF;
    RETURN NULL;
END
$body$, _mirror.id,
        string_agg(format('%L, OLD.%I', field, "column"), ', '), string_agg(format('%L, NEW.%I', field, "column"), ', '),
        string_agg(format('%L, to_jsonb(OLD) -> %L', field, "column"), ', '), string_agg(format('%L, to_jsonb(NEW) -> %L', field, "column"), ', ')))
FROM jsonb_to_recordset(_mirror.columns) c (field text, "column" text, is_id boolean) WHERE is_id
$outer$;
REVOKE ALL ON FUNCTION pgjoin._capture_sql FROM PUBLIC;
