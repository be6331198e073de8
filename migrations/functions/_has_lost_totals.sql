-- Says whether a join's aggregates may count results that it no longer stores.
CREATE OR REPLACE FUNCTION pgjoin._has_lost_totals(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT spec @? '$.tables[*] ? (@.role == "groups")' FROM pgjoin._joins WHERE name = _join)
        AND EXISTS (SELECT 1 FROM pgjoin._partitions WHERE join_name = _join AND has_forgotten);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_lost_totals FROM PUBLIC;
