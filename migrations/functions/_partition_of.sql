-- The partition of a key of a query, from its canonical bytes. The worker computes the same, so it must never change.
CREATE OR REPLACE FUNCTION pgjoin._partition_of(b bytea, partitions integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN ('x' || encode(substr(sha256(b), 1, 3), 'hex'))::bit(24)::integer % partitions;
