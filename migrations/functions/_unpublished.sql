-- The next rows of each partition, the partitions taking turns. `place` is 1 for the row that follows the cursor.
-- Fields of more than _max_bytes are null.
CREATE OR REPLACE FUNCTION pgjoin._unpublished(_join text, _id uuid, _each integer, _max_bytes integer)
RETURNS TABLE (partition integer, seq bigint, place bigint, relation text, diff integer, at timestamptz, fields text, bytes integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET jit = off SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _pages text;
BEGIN
    -- A query for each partition, so that on Citus each goes to one node.
    SELECT string_agg(format(
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, pgjoin._shown(fields)::text FROM %1$I._changes
          WHERE _part = %2$s AND seq > %3$s ORDER BY seq LIMIT %4$s)', _join, p.partition, p.seq, _each), ' UNION ALL ')
    INTO _pages
    FROM pgjoin._relays r JOIN pgjoin._relay_places p USING (join_name)
    WHERE r.join_name = _join AND r.id = _id AND p.seq < p.feed_seq;
    IF _pages IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT part, seq, place, relation, diff, at, CASE WHEN octet_length(fields) <= $1 THEN fields END, octet_length(fields)
             FROM (%s) f (part, seq, place, relation, diff, at, fields) ORDER BY place, part', _pages)
        USING _max_bytes;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unpublished FROM PUBLIC;
