-- Takes back the dead letters that apply wrote for replayed events that were late. Each has no stream, and in place of a
-- subject the id of the dead letter that it came from.
CREATE OR REPLACE FUNCTION pgjoin._take_late(_join text, _parts integer[], _times timestamptz[])
RETURNS TABLE (id bigint, event text, field text, key jsonb, detail text)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    _part integer;
    _count bigint;
BEGIN
    FOREACH _part IN ARRAY _parts LOOP
        RETURN QUERY
        WITH taken AS (
            DELETE FROM pgjoin._dead_letters
            WHERE join_name = _join AND partition = _part AND at = ANY (_times) AND reason = 'late' AND stream IS NULL
            RETURNING subject, event, field, key, detail
        )
        SELECT subject::bigint, event, coalesce(field, ''), key, detail FROM taken;
        GET DIAGNOSTICS _count = ROW_COUNT;
        UPDATE pgjoin._partitions SET read = read - _count, rejected = rejected - _count WHERE join_name = _join AND partition = _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_late FROM PUBLIC;
