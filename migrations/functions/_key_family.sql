-- The same for two types if a key keeps its meaning when it goes from one to the other.
CREATE OR REPLACE FUNCTION pgjoin._key_family(_type regtype) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN _type = ANY ('{smallint,integer,bigint}'::regtype[]) THEN 'integer' WHEN _type = 'varchar'::regtype THEN 'text' ELSE _type::text END;
