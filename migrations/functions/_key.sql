CREATE OR REPLACE FUNCTION pgjoin._key(x text) RETURNS bytea
LANGUAGE sql STABLE RETURN pgjoin._key_bytes(convert_to(x, 'UTF8') || '\x00'::bytea);
CREATE OR REPLACE FUNCTION pgjoin._key(x numeric) RETURNS bytea LANGUAGE sql STABLE RETURN pgjoin._key(trim_scale(x)::text);
CREATE OR REPLACE FUNCTION pgjoin._key(x bigint) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(int8send(x));
CREATE OR REPLACE FUNCTION pgjoin._key(x boolean) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(boolsend(x));
CREATE OR REPLACE FUNCTION pgjoin._key(x date) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(date_send(x));
CREATE OR REPLACE FUNCTION pgjoin._key(x timestamptz) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(timestamptz_send(x));
CREATE OR REPLACE FUNCTION pgjoin._key(x uuid) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(uuid_send(x));
-- Adding zero turns -0 into 0.
CREATE OR REPLACE FUNCTION pgjoin._key(x double precision) RETURNS bytea LANGUAGE sql IMMUTABLE RETURN pgjoin._key_bytes(float8send(x + 0));
