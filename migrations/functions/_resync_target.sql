-- Has an `into` table compared with its view as a whole.
CREATE OR REPLACE FUNCTION pgjoin._resync_target(_join text, _relation text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pgjoin._targets SET scanning = 'view', scan_after = NULL WHERE join_name = _join AND relation = _relation
$$;
REVOKE ALL ON FUNCTION pgjoin._resync_target FROM PUBLIC;
