-- Puts by a join's frozen results, with the columns of its successor's, and returns how many there are. A column whose expression
-- is new is null.
CREATE OR REPLACE FUNCTION pgjoin._copy_frozen(_join text, _old jsonb, _new jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _seed text := format('%I._seed_results', _join || '__next');
    _results jsonb := pgjoin._holding(_old, 'results');
    _self integer := (jsonb_array_length(_old -> 'inputs') = 1)::integer;
    _count bigint := 0;
BEGIN
    EXECUTE format('CREATE TABLE %s (_n bigint, _part integer, LIKE %I._delta, PRIMARY KEY (_part, _n))', _seed, _join || '__next');
    IF _results IS NULL THEN
        RETURN 0;
    END IF;
    EXECUTE (
        SELECT format('INSERT INTO %s (_n, _part, %s) SELECT row_number() OVER (ORDER BY _part, _l), _part, %s FROM (
                       SELECT DISTINCT ON (_l, _r%7$s) * FROM (
                           SELECT * FROM %4$I._results r WHERE _l > 0 AND NOT EXISTS (SELECT 1 FROM %4$I.%5$I WHERE _part = r._part AND _row = r._l)
                           UNION ALL
                           SELECT * FROM %4$I._results r WHERE _r > 0 AND NOT EXISTS (SELECT 1 FROM %4$I.%6$I WHERE _part = r._part AND _row = r._r)
                       ) either) frozen',
                      _seed, string_agg(quote_ident(name), ', '), string_agg(source, ', '), _join,
                      pgjoin._holding(_old, 'rows') ->> 'table', pgjoin._holding(_old, 'rows', 1 - _self, _self) ->> 'table',
                      CASE WHEN pgjoin._has_column(format('%I._results', _join)::regclass, '_from') THEN ', _from' END)
        -- Without its times, a result is taken to be past any cutoff.
        FROM (SELECT name, CASE WHEN pgjoin._has_column(format('%I._results', _join)::regclass, name) THEN name ELSE '-9223372036854775808' END
              FROM unnest('{_l,_r,_from,_lt,_rt,_key}'::text[]) name WHERE pgjoin._has_column(_seed::regclass, name)
              UNION ALL
              SELECT new.key, quote_ident(min(old.key))
              FROM jsonb_each(pgjoin._holding(_new, 'results') -> 'outputs') new JOIN jsonb_each(_results -> 'outputs') old USING (value)
              GROUP BY new.key) columns (name, source));
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_frozen FROM PUBLIC;
