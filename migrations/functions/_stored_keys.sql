-- A key's canonical bytes as each partition would store them: its low byte, then the key, or a long one's start and digest.
CREATE OR REPLACE FUNCTION pgjoin._stored_keys(b bytea, _partitions integer) RETURNS bytea[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(
    SELECT set_byte('\x00', 0, p) || CASE WHEN length(b) <= 20 THEN b ELSE '\x02'::bytea || substr(b, 1, 7) || substr(sha256(b), 1, 12) END
    FROM generate_series(0, least(_partitions, 256) - 1) p);
