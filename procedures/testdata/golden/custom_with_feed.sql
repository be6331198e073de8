-- custom_with_feed: hand-written join of e.
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "custom_with_feed";

CREATE TYPE "custom_with_feed"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

-- As on_e gets it.
CREATE TYPE "custom_with_feed"."e_event" AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric,
    _deleted boolean, _at timestamptz, _seq bigint,
    _pending_horizon timestamptz, _state_horizon timestamptz, _results_horizon timestamptz
);

SELECT pgjoin._check('events.e.where', 'condition', 'v > 0',
    '(SELECT (NULL::"custom_with_feed"._e_fields).*) "e"');

CREATE TABLE "custom_with_feed"._expiring (_part integer NOT NULL, entry pgjoin._expiring NOT NULL);

CREATE TABLE "custom_with_feed"._changes (
    seq         bigint NOT NULL,
    at          timestamptz NOT NULL,
    stream_time timestamptz NOT NULL, -- on the slowest lane, which a chain may not run ahead of
    _part       integer NOT NULL,
    diff        integer NOT NULL,
    relation    text NOT NULL,
    identity    bytea NOT NULL,       -- the same when a row comes and when it goes
    fields      jsonb NOT NULL,
    PRIMARY KEY (_part, seq)
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "custom_with_feed"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "custom_with_feed"._e_fields
);

CREATE VIEW "custom_with_feed"."changes" AS
SELECT _part AS partition, seq, relation, diff, fields, at FROM "custom_with_feed"._changes;

CREATE FUNCTION "custom_with_feed"._feed(_m pgjoin._moment, _relation text, _rows pgjoin._feed_row[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _last bigint := pgjoin._claim(_m, cardinality(_rows));
BEGIN
    INSERT INTO "custom_with_feed"._changes
    SELECT _last + f.ordinality, _m.latest, _m.now, _p, f.diff, _relation, f.identity, f.fields
    FROM unnest(_rows) WITH ORDINALITY f;
END
$$;

SELECT pgjoin._execute($sql$
CREATE FUNCTION "custom_with_feed"._e_passes("custom_with_feed"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;
$sql$);

-- Adds a JSON array of rows to the feed, as coming (1) or going (-1).
CREATE OR REPLACE FUNCTION "custom_with_feed".emit(part integer, relation text, diff integer, rows jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _generation bigint;
BEGIN
    IF rows <> '[]' THEN
        SELECT generation INTO _generation FROM pgjoin._partitions WHERE join_name = 'custom_with_feed' AND partition = part;
        PERFORM "custom_with_feed"._feed(pgjoin._lock('custom_with_feed', part, _generation, -1), coalesce(relation, 'results'), pgjoin._feed_rows(diff, rows));
    END IF;
END
$$;

-- Puts a table's rows under a TTL, counted from a column of stream time.
CREATE OR REPLACE FUNCTION "custom_with_feed".expire(relation regclass, time_column text, ttl text, event text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _table pgjoin._expiring := pgjoin._prepare_expiry('custom_with_feed', relation, time_column, ttl, event);
BEGIN
    INSERT INTO "custom_with_feed"._expiring SELECT p, _table FROM generate_series(0, 8 - 1) p;
END
$$;

-- The horizons as of the last commit, for views.
CREATE VIEW "custom_with_feed"."horizons" AS
SELECT partition AS _part, pending_horizon AS pending, state_horizon AS state, results_horizon AS results
FROM pgjoin._partitions
WHERE join_name = 'custom_with_feed';

-- Applies a stretch of one lane to one partition, exactly once. Nothing falls due later, so it returns false.
CREATE FUNCTION "custom_with_feed".apply(
    _p integer, _batch pgjoin._batch, _e_events "custom_with_feed"._e_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('custom_with_feed', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _call record;
    _duplicate integer := 0;
    _filtered integer := 0;
BEGIN
    PERFORM pgjoin._check_wire('custom_with_feed', _wire, 2);
    -- An event that fails its `where` may correct a stored row, so one with an id goes as a delete. It has a call
    -- of its own, because it counts as filtered whatever the function returns.
    FOR _call IN
        WITH events AS (
            SELECT e.n, e.key, e.id AS id, 0 AS input, f.filtered,
                   ROW((e.fields).*, e.deleted OR f.filtered, greatest(e.at, _m.now), _m.arrivals + e.n,
                       greatest(_m.pending_horizon, t.now - _m.pending_ttl), greatest(_m.state_horizon, t.now - _m.state_ttl),
                       greatest(_m.results_horizon, t.now - _m.results_ttl))::"custom_with_feed"."e_event" AS event_0
            FROM unnest(_e_events) e,
            LATERAL (SELECT greatest(_m.now, least(e.at, _m.others_time)) AS now) t,
            LATERAL (SELECT CASE WHEN e.deleted THEN false ELSE NOT EXISTS (SELECT FROM "custom_with_feed"._e_passes(e.fields)) END AS filtered OFFSET 0) f
        ), plan AS MATERIALIZED (
            SELECT pgjoin._delivery_rounds(array_agg(ROW(n, key, id, 2 * input + filtered::integer)::pgjoin._delivery), _batch.events) AS rounds
            FROM events
            WHERE NOT filtered OR id IS NOT NULL
        )
        SELECT input, filtered, count(*)::integer AS size,
               array_agg(event_0 ORDER BY n) FILTER (WHERE input = 0) AS events_0
        FROM (SELECT *, (SELECT rounds FROM plan)[n] AS round FROM events) e
        GROUP BY round, input, filtered
        ORDER BY round, input, filtered
    LOOP
        CASE
            WHEN _call.input = 0 AND _call.filtered THEN
                PERFORM "custom_with_feed".on_e(_p, _call.events_0);
                _filtered := _filtered + _call.size;
            WHEN _call.input = 0 THEN
                _duplicate := _duplicate + pgjoin._duplicates(
                    'on_e', "custom_with_feed".on_e(_p, _call.events_0)::text, _call.size);
        END CASE;
    END LOOP;

    _end.arrivals := _end.arrivals + _batch.events;
    PERFORM pgjoin._close(_end, _batch, _batch.events - _duplicate - _filtered, _duplicate, _filtered);
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each table, and returns how many it looked at.
CREATE FUNCTION "custom_with_feed".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('custom_with_feed', _p, _generation, -1);
    _count integer := 0;
    _table pgjoin._expiring;
BEGIN
    FOR _table IN SELECT (entry).* FROM "custom_with_feed"._expiring WHERE _part = _p LOOP
        -- A later migration may have dropped it.
        CONTINUE WHEN to_regclass(_table.relation) IS NULL;
        _count := _count + pgjoin._sweep_table(_m, _table, _limit);
    END LOOP;

    SELECT max(seq), _count + count(*) INTO _read, _count
    FROM (SELECT seq, at FROM "custom_with_feed"._changes WHERE _part = _p AND seq <= _read ORDER BY seq LIMIT _limit) oldest
    WHERE at <= _m.now - (SELECT changes_ttl FROM pgjoin._partitions WHERE join_name = _m.join_name AND partition = _p);
    DELETE FROM "custom_with_feed"._changes WHERE _part = _p AND seq <= _read;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "custom_with_feed"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'custom_with_feed';

CREATE FUNCTION "custom_with_feed"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "custom_with_feed"._e_fields := jsonb_populate_record(NULL::"custom_with_feed"._e_fields,
        jsonb_object(ARRAY['k']::text[], _values));
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k")];
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "custom_with_feed".apply SECURITY DEFINER SET search_path = "custom_with_feed", public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "custom_with_feed".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "custom_with_feed".sweep SECURITY DEFINER SET search_path = "custom_with_feed", public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom_with_feed" FROM PUBLIC;

SELECT pgjoin._register('custom_with_feed', E'{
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
        "name": "e",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "text"
          },
          {
            "name": "k",
            "type": "text"
          },
          {
            "name": "k2",
            "type": "text"
          },
          {
            "name": "version",
            "type": "bigint"
          },
          {
            "name": "at",
            "type": "timestamptz"
          },
          {
            "name": "until",
            "type": "timestamptz"
          },
          {
            "name": "v",
            "type": "numeric"
          }
        ],
        "id": [
          "id"
        ],
        "version": "version",
        "time": "at",
        "where": {
          "sql": "v \\u003e 0",
          "key": "events.e.where"
        }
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
        0
      ]
    }
  ],
  "feed": true
}');
SELECT pgjoin.set_ttl('custom_with_feed', 'state', '30 days');
SELECT pgjoin.set_ttl('custom_with_feed', 'changes', '7 days');
SELECT pgjoin.set_ttl('custom_with_feed', 'dead_letters', '30 days');
SELECT pgjoin._run_file('custom_with_feed', $sql$
CREATE FUNCTION on_e(part integer, events e_event[]) RETURNS void
BEGIN ATOMIC
    SELECT emit(part, 'results', 1, to_jsonb(events));
END;

$sql$);

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom_with_feed" FROM PUBLIC;
SELECT pgjoin._distribute('custom_with_feed');
SELECT pgjoin._check_handler('custom_with_feed', 'e');
