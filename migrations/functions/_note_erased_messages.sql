CREATE OR REPLACE FUNCTION pgjoin._note_erased_messages(_stream text, _seqs bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgjoin._erased_messages SELECT _stream, unnest(_seqs) ON CONFLICT DO NOTHING
$$;
REVOKE ALL ON FUNCTION pgjoin._note_erased_messages FROM PUBLIC;
