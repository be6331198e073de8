-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('served');
-- Workers wait from here until the commit.
SELECT pgjoin._begin_alter('served');

SELECT pgjoin._save_feed('served');

-- The functions that hold the definition's expressions depend on the types, and are created again below.
SELECT pgjoin._drop_expressions('served');

SELECT pgjoin._add_outputs('served', $sql$
    SELECT (r.v) AS "v"
    FROM (SELECT (NULL::"served"._a_fields).*) l, (SELECT (NULL::"served"._b_fields).*) r
$sql$);

SELECT pgjoin._replace_view('served', 'results', $sql$
SELECT "k", "v" FROM "served"._results
$sql$);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "served"._project("served"._a_fields, "served"._b_fields)
RETURNS SETOF "served"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l.k) AS "k",
           (r.v) AS "v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE OR REPLACE FUNCTION "served"._emit_after() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE OR REPLACE FUNCTION "served"._write(_partition integer, _moment pgjoin._moment, _deltas "served"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"served"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."k", _result."v"
                 )::"served"._delta FROM "served"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "served"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "served"._results (_l, _r, _key, "k", "v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."k", _delta."v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM pgjoin._append_feed(_moment, 'results', ARRAY(
        SELECT ROW(_delta._diff, int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown))::pgjoin._feed_row
        FROM unnest(_deltas) _delta, LATERAL (SELECT _delta."k", _delta."v") _shown
        ORDER BY _delta._diff, _delta._l, _delta._r));
END
$$;

-- What the feed adds up to, as far as that is stored. When a successor takes this join's place, the feed gets the difference.
-- A function in SQL would be inlined behind Citus's back, and read the coordinator's empty tables.
CREATE OR REPLACE FUNCTION "served"._fed_rows(_partition integer) RETURNS TABLE (relation text, identity bytea, fields jsonb)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT 'results', int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown)
    FROM "served"._results _delta, LATERAL (SELECT _delta."k", _delta."v") _shown
    WHERE _delta._part = _partition;
END
$$;

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('served');

-- Tells the workers what to read, and how.
SELECT pgjoin._finish_alter('served', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "a",
        "source": "default",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"}
        ],
        "id": ["id"],
        "time": "t"
      },
      "routes": [{"key": ["k"], "outer": true}],
      "rows": "6d16153982df",
      "uses": ["id", "k", "t"]
    },
    {
      "event": {
        "name": "b",
        "source": "default",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"}
        ],
        "id": ["id"],
        "time": "t"
      },
      "routes": [{"key": ["k"]}],
      "rows": "ab18c6df1428",
      "uses": ["id", "k", "t", "v"]
    }
  ],
  "sources": [
    {
      "name": "default",
      "stream": "PGJOIN",
      "subjects": ["events.>"],
      "lanes": [["events.>"]],
      "implicit": true,
      "envelope": "plain",
      "events": ["a", "b", "c", "d", "e", "f", "day", "moving"]
    }
  ],
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0, 1]}],
  "feed": true,
  "timers": true,
  "tables": [
    {
      "table": "_b_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k"]}]
    },
    {
      "table": "_a_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "bigint", "names": ["k"]}]
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {"k": ["k"], "v": ["v"]},
      "outputs": {"k": "7b0c6a52bd89", "v": "24e0fe0f95e7"},
      "all_pairs": true
    }
  ]
}
$sql$);

-- Works the new columns out from the stored rows. They stay null in a result whose rows have expired.
UPDATE "served"._results _stored SET ("v") = ROW(_filled."v")
FROM (
    SELECT _old._part, _old._l, _old._r, _result."v"
    FROM "served"._results _old
    LEFT JOIN "served"._a_rows _left ON _left._part = _old._part AND _left._row = _old._l
    LEFT JOIN "served"._b_rows _right ON _right._part = _old._part AND _right._row = _old._r
    LEFT JOIN LATERAL "served"._project(_left._fields, _right._fields) _result ON true
    WHERE (_old._l = 0 OR _left._row IS NOT NULL) AND (_old._r = 0 OR _right._row IS NOT NULL)
) _filled
WHERE (_stored._part, _stored._l, _stored._r) = (_filled._part, _filled._l, _filled._r) AND num_nonnulls(_filled."v") > 0;

CREATE INDEX _index_ee74eef62c01 ON "served"._results ("v");

-- The feed gets each row that now reads otherwise, as it was and as it is.
SELECT pgjoin._amend_feed('served');

DO $$
DECLARE
    _moment pgjoin._moment;
    _left_rows "served"._a_rows[];
BEGIN
    FOR _partition IN 0 .. 8 - 1 LOOP
        -- Sets the timers of the unmatched a rows anew, and retracts the results whose time has not come after all.
        _moment := pgjoin._lock_now('served', _partition);
        UPDATE "served"._a_pending entry SET _due = pgjoin._ticks(this._since) + "served"._emit_after()
        FROM "served"._a_rows this WHERE entry._part = _partition AND this._part = _partition AND this._key = entry._key AND this._id = entry._id;
        SELECT array_agg(ROW(this.*)::"served"._a_rows) INTO _left_rows
        FROM "served"._a_pending entry JOIN "served"._a_rows this ON this._part = _partition AND this._key = entry._key AND this._id = entry._id
        WHERE entry._part = _partition AND entry._shown
          AND entry._due > coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)
          AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon);
        UPDATE "served"._a_pending entry SET _shown = false FROM unnest(_left_rows) this WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        PERFORM "served"._write(_partition, _moment, ARRAY(
            SELECT ROW(-1, this._row, 0, this._key, (NULL::"served"._output).*)::"served"._delta
            FROM unnest(_left_rows) this));
        -- Releases and emits what is now due.
        PERFORM pgjoin._tick('served', _partition);
    END LOOP;
END
$$;
