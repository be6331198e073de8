-- What a sum cannot undo by subtraction: the scale that a value gives it, and a NaN or an infinity. A sum of marks counts the
-- values of each sort in twelve digits of its own: scale n at 10^(-12n), NaN at 10^12, and the infinities at 10^24 and 10^36.
CREATE OR REPLACE FUNCTION pgjoin._mark(x numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN scale(x) = 0 THEN 1 WHEN scale(x) = 1 THEN 1e-12 WHEN scale(x) = 2 THEN 1e-24
            WHEN scale(x) > 2 THEN ('1e-' || (12 * least(scale(x), 1000))::text)::numeric
            WHEN x = 'NaN' THEN 1e12 WHEN x > 0 THEN 1e24 WHEN x < 0 THEN 1e36 END;
CREATE OR REPLACE FUNCTION pgjoin._mark(x double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x <> 0 THEN pgjoin._mark(x::numeric) END;
CREATE OR REPLACE FUNCTION pgjoin._mark(x interval) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN NULL::numeric;
CREATE OR REPLACE FUNCTION pgjoin._mark(x money) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN NULL::numeric;
