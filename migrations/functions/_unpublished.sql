-- The next rows of each partition, the partitions taking turns. `place` is 1 for the row that follows the cursor.
-- Fields of more than _max_bytes are null. Nothing but printing a row tells how large it prints, so the rows are printed
-- one by one, and the page ends once that has come to 16 MiB.
CREATE OR REPLACE FUNCTION pgjoin._unpublished(_join text, _id uuid, _each integer, _max_bytes integer)
RETURNS TABLE (partition integer, seq bigint, place bigint, relation text, diff integer, at timestamptz, fields text, bytes integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET jit = off SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _pages text;
    _fields jsonb;
    _printed bigint := 0;
BEGIN
    -- A query for each partition, so that on Citus each goes to one node.
    SELECT string_agg(format(
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, pgjoin._shown(fields) FROM %1$I._changes
          WHERE _part = %2$s AND seq > %3$s ORDER BY seq LIMIT %4$s)', _join, p.partition, p.seq, _each), ' UNION ALL ')
    INTO _pages
    FROM pgjoin._relays r JOIN pgjoin._relay_places p USING (join_name)
    WHERE r.join_name = _join AND r.id = _id AND p.seq < p.feed_seq;
    IF _pages IS NULL THEN
        RETURN;
    END IF;
    FOR partition, seq, place, relation, diff, at, _fields IN EXECUTE
        format('SELECT * FROM (%s) f (part, seq, place, relation, diff, at, fields) ORDER BY place, part', _pages)
    LOOP
        bytes := NULL;
        fields := _fields::text;
        bytes := octet_length(fields);
        fields := CASE WHEN bytes <= _max_bytes THEN fields END;
        RETURN NEXT;
        _printed := _printed + bytes;
        EXIT WHEN _printed >= 16 << 20;
    END LOOP;
EXCEPTION WHEN program_limit_exceeded THEN
    IF _fields IS NULL OR bytes IS NOT NULL THEN
        RAISE;
    END IF;
    -- The row at hand is longer than any text can be. It must not block the feed.
    fields := NULL;
    bytes := 1 << 30;
    RETURN NEXT;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unpublished FROM PUBLIC;
