-- A row of a feed as users see it. to_jsonb spells SQL's null and JSON's alike, so the stored row names its columns that
-- hold JSON's, for the sake of chains.
CREATE OR REPLACE FUNCTION pgjoin._shown(_fields jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _fields -> '_json_nulls' IS NULL THEN _fields ELSE _fields - '_json_nulls' END;
