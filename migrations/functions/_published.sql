-- Cursors only rise, so a second owner of the relay cannot set them back.
CREATE OR REPLACE FUNCTION pgjoin._published(_join text, _id uuid, _seqs bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pgjoin._relays WHERE join_name = _join AND id = _id FOR NO KEY UPDATE;
    IF FOUND THEN
        UPDATE pgjoin._relay_cursors SET seq = _seqs[partition + 1] WHERE join_name = _join AND seq < _seqs[partition + 1];
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._published FROM PUBLIC;
