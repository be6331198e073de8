-- The version of a join's 'functions', 'layout' or 'wire' form. A spec that names none is from the first release.
CREATE OR REPLACE FUNCTION pgjoin._version_of(_spec jsonb, _part text) RETURNS integer
LANGUAGE sql IMMUTABLE RETURN coalesce((_spec -> 'versions' ->> _part)::integer, 1);
