-- The member that _shown takes out again, given the names of the columns that hold JSON's null, among nulls.
CREATE OR REPLACE FUNCTION pgjoin._json_nulls(_columns text[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN coalesce(jsonb_set('{}', '{_json_nulls}', to_jsonb(nullif(array_remove(_columns, NULL), '{}'))), '{}');
