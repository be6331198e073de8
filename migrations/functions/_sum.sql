-- A sum as PostgreSQL would give it, in the type of the sample, from the totals of _summand and _mark.
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks IS NULL THEN total
            WHEN marks < 1e12 THEN round(total, greatest((min_scale(marks) + 11) / 12, min_scale(total)))
            WHEN div(marks, 1e12) % 1e12 > 0 OR marks >= 1e36 AND div(marks, 1e24) % 1e12 > 0 THEN 'NaN'
            WHEN marks < 1e36 THEN 'Infinity' ELSE '-Infinity'::numeric END;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN total;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample money) RETURNS money LANGUAGE sql STABLE RETURN total;
CREATE OR REPLACE FUNCTION pgjoin._sum(total interval, marks numeric, sample interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN total;
-- No one row is to blame for a sum that is out of range, so that is an infinity and not an error.
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks >= 1e12 THEN pgjoin._sum(total, marks, total)
            WHEN abs(total) > 1.7976931348623157e308 THEN total * 'Infinity' WHEN abs(total) < 5e-324 THEN 0 ELSE total END;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample real) RETURNS real
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks >= 1e12 THEN pgjoin._sum(total, marks, total)
            WHEN abs(total) > 3.4028235e38 THEN total * 'Infinity' WHEN abs(total) < 1e-45 THEN 0 ELSE total END;
