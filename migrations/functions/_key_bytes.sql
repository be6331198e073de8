-- A value in the canonical bytes that the worker gives keys. A chain's keys are encoded here.
CREATE OR REPLACE FUNCTION pgjoin._key_bytes(b bytea) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN coalesce('\x01'::bytea || b, '\x00');
