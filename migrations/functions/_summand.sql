-- A query's sums are kept in a type in which taking a value out undoes putting it in. What is not finite is left to _mark.
CREATE OR REPLACE FUNCTION pgjoin._summand(x smallint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x integer) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x money) RETURNS numeric LANGUAGE sql STABLE RETURN x::numeric;
CREATE OR REPLACE FUNCTION pgjoin._summand(x interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN CASE WHEN scale(x) >= 0 THEN x END;
-- A cast would round; the text keeps all digits.
CREATE OR REPLACE FUNCTION pgjoin._summand(x real) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x = 0 THEN x::text::numeric END;
CREATE OR REPLACE FUNCTION pgjoin._summand(x double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x = 0 THEN x::text::numeric END;
