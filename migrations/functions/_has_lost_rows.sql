-- Says whether a join may have had rows that it no longer stores, other than those that were deleted or erased.
CREATE OR REPLACE FUNCTION pgjoin._has_lost_rows(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _lost boolean := false;
BEGIN
    IF _spec ? 'query' THEN
        EXECUTE format($sql$SELECT EXISTS (SELECT 1 FROM %I._forgotten WHERE _key = '' AND _id IS NULL AND node = ANY ($1))$sql$, _join) INTO _lost
        USING ARRAY(SELECT jsonb_path_query(_spec, '$.tables[*] ? (@.role == "rows").node')::integer);
        RETURN _lost;
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT 1 FROM %I._departures WHERE _expired > 0)', _join) INTO _lost;
    END IF;
    RETURN _lost OR pgjoin._has_lost_totals(_join) OR _spec @? '$.tables[*].forgets'
        OR EXISTS (SELECT 1 FROM pgjoin._expiry WHERE join_name = _join)
        OR EXISTS (SELECT 1 FROM pgjoin._dead_letters WHERE join_name = _join AND reason = 'expired');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_lost_rows FROM PUBLIC;
