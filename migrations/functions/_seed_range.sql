-- Has a successor take in a range of the rows that were put by for it. If that fails, it halves them, and makes dead letters of
-- those to blame.
CREATE OR REPLACE FUNCTION pgjoin._seed_range(_moment pgjoin._moment, _table text, _first bigint, _last bigint) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _moment.join_name;
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _next);
    _index integer := substring(_table FROM '\d+');
    _input jsonb := _spec -> 'inputs' -> _index;
    _events text[];
    _fields jsonb;
BEGIN
    IF NOT _spec ? 'query' THEN
        EXECUTE format('SELECT %I._seed($1, $2, $3, $4, $5)', _next) USING _moment.part, _moment, _table, _first, _last;
        RETURN;
    END IF;
    -- The ledger has counted these already, and the dead letter of one that fails has its fields for a body.
    _events[_index + 1] := format(
        'ARRAY(SELECT ROW(_n - %s + 1, NULL, %L, _deleted, false, _key, _id, ROW(NULL, NULL, convert_to(to_jsonb(_fields)::text, ''UTF8'')), _fields, false)::%I.%I
               FROM %3$I.%5$I WHERE _part = $1 AND _n BETWEEN %1$s AND %6$s ORDER BY _n)',
        _first, _moment.latest, _next, '_' || (_input #>> '{event,name}') || '_event', _table, _last);
    PERFORM pgjoin._call_apply(_next, _moment.part, _events, (_last - _first + 1)::integer);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF _first < _last THEN
        PERFORM pgjoin._seed_range(_moment, _table, _first, (_first + _last) / 2);
        PERFORM pgjoin._seed_range(_moment, _table, (_first + _last) / 2 + 1, _last);
    ELSIF _input IS NULL OR _spec ? 'query' THEN
        RAISE;
    ELSE
        EXECUTE format('SELECT to_jsonb(_fields) FROM %I.%I WHERE _part = $1 AND _n = $2', _next, _table) INTO _fields USING _moment.part, _first;
        PERFORM pgjoin._fail(_moment, _input #>> '{event,name}', (
            SELECT jsonb_object_agg(name, _fields -> name) FROM jsonb_array_elements_text(_input #> ARRAY['routes', right(_table, 1), 'key']) name),
            _fields, SQLERRM);
        UPDATE pgjoin._dead_letters SET reason = 'no_key'
        WHERE SQLSTATE = '22PJ2' AND join_name = _next AND partition = _moment.part AND at = _moment.latest AND reason = 'failed' AND fields = _fields;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._seed_range FROM PUBLIC;
