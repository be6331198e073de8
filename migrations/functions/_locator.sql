-- A key's canonical bytes as a partition stores them: its low byte, then the key, or a long one's start and digest.
CREATE OR REPLACE FUNCTION pgjoin._locator(b bytea, partition integer) RETURNS bytea
LANGUAGE sql IMMUTABLE
RETURN set_byte('\x00', 0, partition) || CASE WHEN length(b) <= 20 THEN b ELSE '\x02'::bytea || substr(b, 1, 7) || substr(sha256(b), 1, 12) END;
