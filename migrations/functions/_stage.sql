-- Leaves a new successor waiting for `pgjoin rebuild`. A join that has read nothing has nothing to rebuild.
CREATE OR REPLACE FUNCTION pgjoin._stage(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF (SELECT read FROM pgjoin.ledger WHERE join_name = _join) = 0 THEN
        PERFORM pgjoin._swap(_join);
        DELETE FROM pgjoin._leases WHERE join_name = _join;
    ELSE
        PERFORM pgjoin._keep_additions(_join, _join || '__next');
        PERFORM pgjoin._inherit(_join);
        PERFORM pgjoin._set_paused(_join || '__next', true);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._stage FROM PUBLIC;
