CREATE FUNCTION on_a(part integer, events a_event[]) RETURNS integer RETURN 0;
CREATE FUNCTION on_c(part integer, events c_event[]) RETURNS integer RETURN 0;
