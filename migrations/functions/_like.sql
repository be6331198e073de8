-- An exact sum or average as the type that SQL gives it for values like `sample`.
CREATE OR REPLACE FUNCTION pgjoin._like(x numeric, sample smallint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._like(x numeric, sample integer) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._like(x numeric, sample bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._like(x numeric, sample numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._like(x interval, sample interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._like(x numeric, sample double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE RETURN CASE WHEN abs(x) > 1.7976931348623157e308 THEN sign(x) * 'Infinity' WHEN abs(x) < 5e-324 THEN 0 ELSE x END;
