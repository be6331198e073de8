-- Blanks the marked rows of the feeds whose readers have had them, and lists the joins in which others still wait. A blank row keeps
-- its place, since a reader would take a gap for a loss.
CREATE OR REPLACE FUNCTION pgjoin._blank_history() RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    _mark record;
BEGIN
    FOR _mark IN SELECT ctid AS place, * FROM pgjoin._erased_changes WHERE due <= now() FOR UPDATE SKIP LOCKED LOOP
        CONTINUE WHEN _mark.last > pgjoin._feed_read(_mark.join_name, _mark.partition);
        BEGIN
            IF to_regclass(format('%I._changes', _mark.join_name)) IS NOT NULL THEN
                EXECUTE format($sql$UPDATE %I._changes SET diff = 0, relation = '_erased', identity = '', fields = '{}'
                                    WHERE _part = $1 AND seq = ANY ($2)$sql$, _mark.join_name) USING _mark.partition, _mark.seqs;
            END IF;
            DELETE FROM pgjoin._erased_changes WHERE ctid = _mark.place;
        EXCEPTION WHEN lock_not_available THEN
            -- A migration or a sweep has the rows, and a later call will do.
            EXIT;
        END;
    END LOOP;
    RETURN QUERY SELECT DISTINCT join_name FROM pgjoin._erased_changes ORDER BY 1;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._blank_history FROM PUBLIC;
