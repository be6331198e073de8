-- Gives a successor its join's place in the stream, and the rows of the named tables. Columns are matched by name, and
-- one that is new gets its default.
CREATE OR REPLACE FUNCTION pgjoin._carry_over(_join text, _tables text[]) RETURNS void
LANGUAGE plpgsql SET extra_float_digits = 1 SET datestyle = 'ISO' SET intervalstyle = 'postgres' AS $$
DECLARE
    _next text := _join || '__next';
    _table text;
    _from regclass;
    _to regclass;
BEGIN
    PERFORM pgjoin._keep_additions(_join, _next);
    PERFORM pgjoin._lock_join(_join);
    FOREACH _table IN ARRAY _tables LOOP
        _from := format('%I.%I', _join, _table);
        _to := format('%I.%I', _next, _table);
        EXECUTE (
            SELECT format('INSERT INTO %s (%s) SELECT %s FROM %s _old', _to,
                          string_agg(quote_ident(c.column_name), ', ' ORDER BY c.place), string_agg(c.sql, ', ' ORDER BY c.place), _from)
            FROM pgjoin._columns_by_name('_old', _from, _to) c WHERE c.sql IS NOT NULL);
    END LOOP;
    DELETE FROM pgjoin._positions WHERE join_name = _next;
    UPDATE pgjoin._positions SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._expiry SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._dead_letters SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._partitions n
    SET (arrivals, read, applied, duplicate, filtered, ignored, rejected, once_applied, once_rejected,
         stream_time, pending_horizon, state_horizon, results_horizon, calls, era,
         after_expiry, after_expiry_at, after_expiry_key, late_0, late_1, has_forgotten) =
        (o.arrivals, o.read, o.applied, o.duplicate, o.filtered, o.ignored, o.rejected, o.once_applied, o.once_rejected,
         o.stream_time, o.pending_horizon, o.state_horizon, o.results_horizon, o.calls, o.era,
         o.after_expiry, o.after_expiry_at, o.after_expiry_key, o.late_0, o.late_1, o.has_forgotten)
    FROM pgjoin._partitions o
    WHERE n.join_name = _next AND o.join_name = _join AND o.partition = n.partition;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._carry_over FROM PUBLIC;
