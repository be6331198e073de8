CREATE OR REPLACE FUNCTION pgjoin._erase_letters(_ids bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM pgjoin._dead_letters WHERE id = ANY (_ids)
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_letters FROM PUBLIC;
