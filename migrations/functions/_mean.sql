-- An average from its sum. That of doubles is zero where a division would underflow, as PostgreSQL's is.
CREATE OR REPLACE FUNCTION pgjoin._mean(total numeric, count bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN total / count;
CREATE OR REPLACE FUNCTION pgjoin._mean(total interval, count bigint) RETURNS interval LANGUAGE sql IMMUTABLE RETURN total / count;
CREATE OR REPLACE FUNCTION pgjoin._mean(total double precision, count bigint) RETURNS double precision
LANGUAGE sql IMMUTABLE RETURN CASE WHEN abs(total) < 5e-324::double precision * count THEN 0 ELSE total / count END;
