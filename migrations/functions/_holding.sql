-- The description of a join's table of one role, which for 'rows' has those of an input on a route.
CREATE OR REPLACE FUNCTION pgjoin._holding(_spec jsonb, _role text, _input integer DEFAULT 0, _route integer DEFAULT 0) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN (SELECT h FROM jsonb_array_elements(_spec -> 'tables') h
        WHERE h ->> 'role' = _role AND coalesce((h ->> 'input')::integer, 0) = _input AND coalesce((h ->> 'route')::integer, 0) = _route LIMIT 1);
