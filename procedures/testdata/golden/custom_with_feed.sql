-- custom_with_feed: hand-written join of e, in 8 partition(s).
--
-- Workers call apply with each batch of events, which passes them to the join's own on_ functions, and sweep to free the
-- rows of the tables that were given to expire.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('custom_with_feed');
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

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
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

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "custom_with_feed"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "custom_with_feed"._e_fields, repeats boolean
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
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
        SELECT generation INTO _generation FROM pgjoin._partitions
        WHERE join_name = 'custom_with_feed' AND partition = part ORDER BY era DESC LIMIT 1;
        PERFORM pgjoin._append_feed(
            pgjoin._lock('custom_with_feed', part, _generation, -1), coalesce(relation, 'results'), pgjoin._feed_rows(diff, rows));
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

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "custom_with_feed"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
    _table pgjoin._expiring;
    _oldest timestamptz;
BEGIN
    FOR _table IN SELECT (entry).* FROM "custom_with_feed"._expiring WHERE _part = _partition LOOP
        _oldest := pgjoin._oldest_in_table(_partition, _table);
        CASE _table.ttl
            WHEN 'pending' THEN _pending := least(_pending, _oldest);
            WHEN 'state' THEN _state := least(_state, _oldest);
            ELSE _results := least(_results, _oldest);
        END CASE;
    END LOOP;
    SELECT at INTO _changes FROM "custom_with_feed"._changes WHERE _part = _partition ORDER BY seq LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "custom_with_feed".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "custom_with_feed"._e_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = "custom_with_feed", public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('custom_with_feed', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _call record;
    _duplicate integer := 0;
    _filtered integer := 0;
BEGIN
    -- An event that fails its `where` may correct a stored row, so one with an id goes as a delete. It has a call
    -- of its own, because it counts as filtered whatever the function returns.
    FOR _call IN
        WITH events AS (
            SELECT event.n, event.key, event.id AS id, 0 AS input, filtered,
                   ROW((event.fields).*, event.deleted OR filtered, greatest(event.at, _moment.now), _moment.arrivals + event.n,
                       greatest(_moment.pending_horizon, reached.now - _moment.pending_ttl),
                       greatest(_moment.state_horizon, reached.now - _moment.state_ttl),
                       greatest(_moment.results_horizon, reached.now - _moment.results_ttl))::"custom_with_feed"."e_event" AS event_0
            FROM unnest(_e_events) event,
            LATERAL (SELECT greatest(_moment.now, least(event.at, _moment.others_time)) AS now) reached,
            LATERAL (SELECT CASE WHEN event.deleted THEN false ELSE NOT EXISTS (SELECT FROM "custom_with_feed"._e_passes(event.fields)) END AS filtered OFFSET 0) tested
        ), plan AS MATERIALIZED (
            SELECT pgjoin._delivery_rounds(array_agg(ROW(n, key, id, 2 * input + filtered::integer)::pgjoin._delivery), _batch.events) AS rounds
            FROM events
            WHERE NOT filtered OR id IS NOT NULL
        )
        SELECT input, filtered, count(*)::integer AS size,
               array_agg(event_0 ORDER BY n) FILTER (WHERE input = 0) AS event_0
        FROM (SELECT *, (SELECT rounds FROM plan)[n] AS round FROM events) numbered
        GROUP BY round, input, filtered
        ORDER BY round, input, filtered
    LOOP
        IF _call.input = 0 AND _call.filtered THEN
            PERFORM "custom_with_feed".on_e(_partition, _call.event_0);
            _filtered := _filtered + _call.size;
        END IF;
        IF _call.input = 0 AND NOT _call.filtered THEN
            _duplicate := _duplicate + pgjoin._duplicates(
                'on_e', "custom_with_feed".on_e(_partition, _call.event_0)::text, _call.size);
        END IF;
    END LOOP;
    PERFORM pgjoin._close(_end, _batch, _batch.events - _duplicate - _filtered, _duplicate, _filtered);
    RETURN ARRAY[0, 0, CASE WHEN _forecast THEN "custom_with_feed"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "custom_with_feed".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = "custom_with_feed", public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('custom_with_feed', _partition, _generation, _lane => -1);
    _count integer := 0;
    _table pgjoin._expiring;
BEGIN
    FOR _table IN SELECT (entry).* FROM "custom_with_feed"._expiring WHERE _part = _partition LOOP
        -- A later migration may have dropped it.
        CONTINUE WHEN to_regclass(_table.relation) IS NULL;
        _count := _count + pgjoin._sweep_table(_moment, _table, _limit);
    END LOOP;
    RETURN _count + pgjoin._sweep_feed(_moment, _read, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "custom_with_feed"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('custom_with_feed', _values);
END
$$;

CREATE VIEW "custom_with_feed"."horizons" AS
SELECT partition AS _part, pending_horizon AS pending, state_horizon AS state, results_horizon AS results
FROM pgjoin._partitions WHERE join_name = 'custom_with_feed';

CREATE VIEW "custom_with_feed"."changes" AS
SELECT _part AS partition, seq, relation, diff, pgjoin._shown(fields) AS fields, at FROM "custom_with_feed"._changes;

CREATE VIEW "custom_with_feed"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'custom_with_feed';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('custom_with_feed');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom_with_feed" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('custom_with_feed', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "e",
        "source": "default",
        "fields": [
          {"name": "id", "type": "text"},
          {"name": "k", "type": "text"},
          {"name": "k2", "type": "text"},
          {"name": "version", "type": "bigint"},
          {"name": "at", "type": "timestamptz"},
          {"name": "until", "type": "timestamptz"},
          {"name": "v", "type": "numeric"}
        ],
        "id": ["id"],
        "version": "version",
        "time": "at",
        "where": {"sql": "v > 0", "key": "events.e.where"}
      },
      "routes": [{"key": ["k"]}]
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0]}],
  "feed": true
}
$sql$);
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
