CREATE OR REPLACE FUNCTION pgjoin._unit(sample anyelement) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT CASE WHEN pg_typeof(sample) = 'bigint'::regtype THEN 'number' ELSE 'microseconds' END $$;
