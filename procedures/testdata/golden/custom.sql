-- custom: hand-written join of a, c.
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "custom";

CREATE TYPE "custom"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "custom"._c_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- As on_a gets it.
CREATE TYPE "custom"."a_event" AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint,
    _deleted boolean, _at timestamptz, _seq bigint,
    _pending_horizon timestamptz, _state_horizon timestamptz, _results_horizon timestamptz
);

-- As on_c gets it.
CREATE TYPE "custom"."c_event" AS (
    "k" bigint,
    "t" bigint,
    "v" bigint,
    _deleted boolean, _at timestamptz, _seq bigint,
    _pending_horizon timestamptz, _state_horizon timestamptz, _results_horizon timestamptz
);

CREATE TABLE "custom"._expiring (_part integer NOT NULL, entry pgjoin._expiring NOT NULL);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "custom"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "custom"._a_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "custom"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "custom"._c_fields
);

-- Puts a table's rows under a TTL, counted from a column of stream time.
CREATE OR REPLACE FUNCTION "custom".expire(relation regclass, time_column text, ttl text, event text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _table pgjoin._expiring := pgjoin._prepare_expiry('custom', relation, time_column, ttl, event);
BEGIN
    INSERT INTO "custom"._expiring SELECT p, _table FROM generate_series(0, 8 - 1) p;
END
$$;

-- The horizons as of the last commit, for views.
CREATE VIEW "custom"."horizons" AS
SELECT partition AS _part, pending_horizon AS pending, state_horizon AS state, results_horizon AS results
FROM pgjoin._partitions
WHERE join_name = 'custom';

-- Applies a stretch of one lane to one partition, exactly once. Nothing falls due later, so it returns false.
CREATE FUNCTION "custom".apply(
    _p integer, _batch pgjoin._batch, _a_events "custom"._a_event[], _c_events "custom"._c_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('custom', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _call record;
    _duplicate integer := 0;
    _filtered integer := 0;
BEGIN
    PERFORM pgjoin._check_wire('custom', _wire, 2);
    -- An event that fails its `where` may correct a stored row, so one with an id goes as a delete. It has a call
    -- of its own, because it counts as filtered whatever the function returns.
    FOR _call IN
        WITH events AS (
            SELECT e.n, e.key, e.id AS id, 0 AS input, f.filtered,
                   ROW((e.fields).*, e.deleted OR f.filtered, greatest(e.at, _m.now), _m.arrivals + e.n,
                       greatest(_m.pending_horizon, t.now - _m.pending_ttl), greatest(_m.state_horizon, t.now - _m.state_ttl),
                       greatest(_m.results_horizon, t.now - _m.results_ttl))::"custom"."a_event" AS event_0,
                   NULL::"custom"."c_event" AS event_1
            FROM unnest(_a_events) e,
            LATERAL (SELECT greatest(_m.now, least(e.at, _m.others_time)) AS now) t,
            (SELECT false AS filtered) f
            UNION ALL
            SELECT e.n, e.key, NULL::bytea AS id, 1 AS input, f.filtered,
                   NULL::"custom"."a_event" AS event_0,
                   ROW((e.fields).*, e.deleted OR f.filtered, greatest(e.at, _m.now), _m.arrivals + e.n,
                       greatest(_m.pending_horizon, t.now - _m.pending_ttl), greatest(_m.state_horizon, t.now - _m.state_ttl),
                       greatest(_m.results_horizon, t.now - _m.results_ttl))::"custom"."c_event" AS event_1
            FROM unnest(_c_events) e,
            LATERAL (SELECT greatest(_m.now, least(e.at, _m.others_time)) AS now) t,
            (SELECT false AS filtered) f
        ), plan AS MATERIALIZED (
            SELECT pgjoin._delivery_rounds(array_agg(ROW(n, key, id, 2 * input + filtered::integer)::pgjoin._delivery), _batch.events) AS rounds
            FROM events
            WHERE NOT filtered OR id IS NOT NULL
        )
        SELECT input, filtered, count(*)::integer AS size,
               array_agg(event_0 ORDER BY n) FILTER (WHERE input = 0) AS events_0,
               array_agg(event_1 ORDER BY n) FILTER (WHERE input = 1) AS events_1
        FROM (SELECT *, (SELECT rounds FROM plan)[n] AS round FROM events) e
        GROUP BY round, input, filtered
        ORDER BY round, input, filtered
    LOOP
        CASE
            WHEN _call.input = 0 THEN
                _duplicate := _duplicate + pgjoin._duplicates(
                    'on_a', "custom".on_a(_p, _call.events_0)::text, _call.size);
            WHEN _call.input = 1 THEN
                _duplicate := _duplicate + pgjoin._duplicates(
                    'on_c', "custom".on_c(_p, _call.events_1)::text, _call.size);
        END CASE;
    END LOOP;

    _end.arrivals := _end.arrivals + _batch.events;
    PERFORM pgjoin._close(_end, _batch, _batch.events - _duplicate - _filtered, _duplicate, _filtered);
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each table, and returns how many it looked at.
CREATE FUNCTION "custom".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('custom', _p, _generation, -1);
    _count integer := 0;
    _table pgjoin._expiring;
BEGIN
    FOR _table IN SELECT (entry).* FROM "custom"._expiring WHERE _part = _p LOOP
        -- A later migration may have dropped it.
        CONTINUE WHEN to_regclass(_table.relation) IS NULL;
        _count := _count + pgjoin._sweep_table(_m, _table, _limit);
    END LOOP;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "custom"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'custom';

CREATE FUNCTION "custom"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "custom"._a_fields := jsonb_populate_record(NULL::"custom"._a_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "custom"._c_fields := jsonb_populate_record(NULL::"custom"._c_fields,
        jsonb_object(ARRAY['k']::text[], _values));
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "custom".apply SECURITY DEFINER SET search_path = "custom", public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "custom".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "custom".sweep SECURITY DEFINER SET search_path = "custom", public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom" FROM PUBLIC;

SELECT pgjoin._register('custom', E'{
  "version": 1,
  "versions": {
    "functions": 2,
    "layout": 1,
    "wire": 2
  },
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "a",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "bigint"
          },
          {
            "name": "k",
            "type": "bigint"
          },
          {
            "name": "t",
            "type": "bigint"
          },
          {
            "name": "v",
            "type": "bigint"
          }
        ],
        "id": [
          "id"
        ],
        "time": "t"
      },
      "routes": [
        {
          "key": [
            "k"
          ]
        }
      ]
    },
    {
      "event": {
        "name": "c",
        "source": "default",
        "fields": [
          {
            "name": "k",
            "type": "bigint"
          },
          {
            "name": "t",
            "type": "bigint"
          },
          {
            "name": "v",
            "type": "bigint"
          }
        ],
        "time": "t"
      },
      "routes": [
        {
          "key": [
            "k"
          ]
        }
      ]
    }
  ],
  "sources": [
    {
      "name": "default",
      "stream": "PGJOIN",
      "subjects": [
        "events.\\u003e"
      ],
      "lanes": [
        [
          "events.\\u003e"
        ]
      ],
      "implicit": true,
      "envelope": "plain",
      "events": [
        "a",
        "b",
        "c",
        "d",
        "e",
        "f",
        "day"
      ]
    }
  ],
  "lanes": [
    {
      "source": "default",
      "subjects": [
        "events.\\u003e"
      ],
      "inputs": [
        0,
        1
      ]
    }
  ]
}');
SELECT pgjoin.set_ttl('custom', 'state', '30 days');
SELECT pgjoin.set_ttl('custom', 'changes', '7 days');
SELECT pgjoin.set_ttl('custom', 'dead_letters', '30 days');
SELECT pgjoin._run_file('custom', $sql$
CREATE FUNCTION on_a(part integer, events a_event[]) RETURNS integer RETURN 0;
CREATE FUNCTION on_c(part integer, events c_event[]) RETURNS integer RETURN 0;

$sql$);

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom" FROM PUBLIC;
SELECT pgjoin._distribute('custom');
SELECT pgjoin._check_handler('custom', 'a');
SELECT pgjoin._check_handler('custom', 'c');
