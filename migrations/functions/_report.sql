CREATE OR REPLACE FUNCTION pgjoin._report(_worker text, _reports jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pgjoin._leases l
    SET lag_events = coalesce(r.lag_events, l.lag_events),
        looked_at = coalesce(r.looked_at, l.looked_at),
        lost = greatest(r.lost, l.lost),
        last_loss = coalesce(r.last_loss, l.last_loss),
        last_error = r.last_error,
        stuck = r.stuck,
        audit = r.audit
    FROM jsonb_to_recordset(_reports) r (
        join_name text, generation bigint, lane integer, lag_events bigint, looked_at timestamptz,
        lost bigint, last_loss text, last_error text, stuck boolean, audit jsonb)
    JOIN pgjoin._joins j ON j.name = r.join_name AND j.generation = r.generation
    WHERE l.join_name = r.join_name AND l.lane = r.lane AND l.owner = _worker;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._report FROM PUBLIC;
