-- clock - span, without overflow for a clock that no event has moved.
CREATE OR REPLACE FUNCTION pgjoin._behind(_clock bigint, _span bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN greatest(_clock, -9223372036854775808 + greatest(_span, 0)) - _span;
