-- A lane's reading of an input's clock, held back to that of the slowest lane that can carry the input.
CREATE OR REPLACE FUNCTION pgjoin._slowest(_carries boolean, _own bigint, _others bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN least(CASE WHEN _carries THEN _own END, _others);
