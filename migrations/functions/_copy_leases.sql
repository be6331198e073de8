-- Tells the lanes of a successor what those of its join know of their streams, so that they take no discarded message for a loss
-- which the join has read. `_lanes` is as for _copy_rows.
CREATE OR REPLACE FUNCTION pgjoin._copy_leases(_join text, _lanes integer[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_leases();
    DELETE FROM pgjoin._leases WHERE join_name = _join || '__next';
    INSERT INTO pgjoin._leases (join_name, lane, lost, last_loss, audit)
    SELECT _join || '__next', n - 1, lost, last_loss, audit FROM pgjoin._leases JOIN unnest(_lanes) WITH ORDINALITY lanes (lane, n) USING (lane)
    WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_leases FROM PUBLIC;
