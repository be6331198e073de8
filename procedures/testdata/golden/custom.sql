-- custom: hand-written join of a, c, in 8 partition(s).
--
-- Workers call apply with each batch of events, which passes them to the join's own on_ functions, and sweep to free the
-- rows of the tables that were given to expire.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('custom');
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

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "custom"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "custom"._a_fields, repeats boolean
);

CREATE TYPE "custom"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "custom"._c_fields, repeats boolean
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

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "custom"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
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
    FOR _table IN SELECT (entry).* FROM "custom"._expiring WHERE _part = _partition LOOP
        _oldest := pgjoin._oldest_in_table(_partition, _table);
        CASE _table.ttl
            WHEN 'pending' THEN _pending := least(_pending, _oldest);
            WHEN 'state' THEN _state := least(_state, _oldest);
            ELSE _results := least(_results, _oldest);
        END CASE;
    END LOOP;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "custom".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "custom"._a_event[], _c_events "custom"._c_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = "custom", public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('custom', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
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
                       greatest(_moment.results_horizon, reached.now - _moment.results_ttl))::"custom"."a_event" AS event_0,
                   NULL::"custom"."c_event" AS event_1
            FROM unnest(_a_events) event,
            LATERAL (SELECT greatest(_moment.now, least(event.at, _moment.others_time)) AS now) reached,
            (SELECT false AS filtered) tested
            UNION ALL
            SELECT event.n, event.key, NULL::bytea AS id, 1 AS input, filtered,
                   NULL::"custom"."a_event" AS event_0,
                   ROW((event.fields).*, event.deleted OR filtered, greatest(event.at, _moment.now), _moment.arrivals + event.n,
                       greatest(_moment.pending_horizon, reached.now - _moment.pending_ttl),
                       greatest(_moment.state_horizon, reached.now - _moment.state_ttl),
                       greatest(_moment.results_horizon, reached.now - _moment.results_ttl))::"custom"."c_event" AS event_1
            FROM unnest(_c_events) event,
            LATERAL (SELECT greatest(_moment.now, least(event.at, _moment.others_time)) AS now) reached,
            (SELECT false AS filtered) tested
        ), plan AS MATERIALIZED (
            SELECT pgjoin._delivery_rounds(array_agg(ROW(n, key, id, 2 * input + filtered::integer)::pgjoin._delivery), _batch.events) AS rounds
            FROM events
            WHERE NOT filtered OR id IS NOT NULL
        )
        SELECT input, filtered, count(*)::integer AS size,
               array_agg(event_0 ORDER BY n) FILTER (WHERE input = 0) AS event_0,
               array_agg(event_1 ORDER BY n) FILTER (WHERE input = 1) AS event_1
        FROM (SELECT *, (SELECT rounds FROM plan)[n] AS round FROM events) numbered
        GROUP BY round, input, filtered
        ORDER BY round, input, filtered
    LOOP
        IF _call.input = 0 AND NOT _call.filtered THEN
            _duplicate := _duplicate + pgjoin._duplicates(
                'on_a', "custom".on_a(_partition, _call.event_0)::text, _call.size);
        END IF;
        IF _call.input = 1 AND NOT _call.filtered THEN
            _duplicate := _duplicate + pgjoin._duplicates(
                'on_c', "custom".on_c(_partition, _call.event_1)::text, _call.size);
        END IF;
    END LOOP;
    PERFORM pgjoin._close(_end, _batch, _batch.events - _duplicate - _filtered, _duplicate, _filtered);
    RETURN ARRAY[0, 0, CASE WHEN _forecast THEN "custom"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "custom".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = "custom", public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('custom', _partition, _generation, _lane => -1);
    _count integer := 0;
    _table pgjoin._expiring;
BEGIN
    FOR _table IN SELECT (entry).* FROM "custom"._expiring WHERE _part = _partition LOOP
        -- A later migration may have dropped it.
        CONTINUE WHEN to_regclass(_table.relation) IS NULL;
        _count := _count + pgjoin._sweep_table(_moment, _table, _limit);
    END LOOP;
    RETURN _count + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "custom"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('custom', _values);
END
$$;

CREATE VIEW "custom"."horizons" AS
SELECT partition AS _part, pending_horizon AS pending, state_horizon AS state, results_horizon AS results
FROM pgjoin._partitions WHERE join_name = 'custom';

CREATE VIEW "custom"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'custom';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('custom');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "custom" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('custom', $sql$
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
      "routes": [{"key": ["k"]}]
    },
    {
      "event": {
        "name": "c",
        "source": "default",
        "fields": [{"name": "k", "type": "bigint"}, {"name": "t", "type": "bigint"}, {"name": "v", "type": "bigint"}],
        "time": "t"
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0, 1]}]
}
$sql$);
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
