-- Rows are dated in steps of 100 ms, rounded up, so that even a hot key has at most ten deadlines a second.
CREATE OR REPLACE FUNCTION pgjoin._dated(_at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN date_bin('100 ms', _at + '99999 us', '1970-01-01 00:00+00');
