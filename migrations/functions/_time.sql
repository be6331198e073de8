-- Ticks as a time of the type of `sample`.
CREATE OR REPLACE FUNCTION pgjoin._time(t bigint, sample bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN t;
CREATE OR REPLACE FUNCTION pgjoin._time(t bigint, sample date) RETURNS date
LANGUAGE sql IMMUTABLE RETURN date '1970-01-01' + (t / 86400000000)::integer;
CREATE OR REPLACE FUNCTION pgjoin._time(t bigint, sample timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN to_timestamp(t / 1000000) + t % 1000000 * interval '1 us';
