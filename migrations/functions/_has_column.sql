CREATE OR REPLACE FUNCTION pgjoin._has_column(_table regclass, _name text) RETURNS boolean
LANGUAGE sql STABLE RETURN EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = _name);
