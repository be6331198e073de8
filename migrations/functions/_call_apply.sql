-- Calls a join's apply where a locked partition stands, and says whether it has more to do. `_events` has a query for each
-- input that has some, and `_further` has named arguments, after a comma, which may use `_texts` as $4.
CREATE OR REPLACE FUNCTION pgjoin._call_apply(
    _join text, _partition integer, _events text[] DEFAULT '{}', _count integer DEFAULT 0, _further text DEFAULT '', _texts text[] DEFAULT NULL
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _j pgjoin._joins := (SELECT j FROM pgjoin._joins j WHERE name = _join);
    _p pgjoin._positions;
    _outcome integer[];
BEGIN
    SELECT * INTO _p FROM pgjoin._positions WHERE join_name = _join AND partition = _partition AND lane = 0;
    EXECUTE format('SELECT %I.apply($1, $2, %s, _wire => %s, _careful => true, _from_element => $3, _to_element => $3%s)', _join,
                   (SELECT string_agg(coalesce(_events[n], 'NULL'), ', ' ORDER BY n) FROM generate_series(1, jsonb_array_length(_j.spec -> 'inputs')) n),
                   pgjoin._version_of(_j.spec, 'wire'), _further)
    INTO _outcome
    USING _partition, ROW(_j.generation, CASE WHEN _j.spec ? 'query' THEN -1 ELSE 0 END, NULL, _p.epoch, _p.seq, _p.epoch, _p.seq, _p.stored_at,
                          nullif(_p.stream_time, '-infinity'), _p.clock_0, _p.clock_1, _p.quiet, _count, 0, 0, false, '{}', '{}')::pgjoin._batch,
          _p.within, _texts;
    RETURN _outcome[2] > 0;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._call_apply FROM PUBLIC;
