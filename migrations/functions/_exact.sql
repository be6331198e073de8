-- Sums are kept in a type in which taking a value out undoes putting it in.
CREATE OR REPLACE FUNCTION pgjoin._exact(x smallint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._exact(x integer) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._exact(x bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._exact(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._exact(x interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN x;
-- A cast would round to 15 digits; the text keeps them all.
CREATE OR REPLACE FUNCTION pgjoin._exact(x double precision) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x::text::numeric;
