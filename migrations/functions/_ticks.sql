-- Event time as a bigint: Unix microseconds, or the number itself. An infinite time, which a chain can bring, is none.
CREATE OR REPLACE FUNCTION pgjoin._ticks(t bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN t;
CREATE OR REPLACE FUNCTION pgjoin._ticks(t date) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN CASE WHEN isfinite(t) THEN (t - date '1970-01-01') * 86400000000 END;
CREATE OR REPLACE FUNCTION pgjoin._ticks(t timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN CASE WHEN isfinite(t) THEN extract(epoch FROM t - timestamptz '1970-01-01 00:00+00') * 1000000 END;
