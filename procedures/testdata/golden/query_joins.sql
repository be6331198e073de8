-- query_joins: a query, in 8 partition(s). `pgjoin plan` describes its steps.
--
-- Users read the views at the end. Workers call apply with each batch of events, and sweep to free expired rows.
-- apply takes the batch through the nodes below. Each turns the changes of its inputs into changes of its own, which are
-- rows that come (_diff = 1) or go (-1), with the bytes of a _key and of an _id. A node's type and table bear its name.
--
--   _events_1: take a, and apply corrections and deletes
--   _events_2: take c
--   _events_3: take b, and apply corrections and deletes
--   _map_4: compute values for a
--   _clock_5: watch to_timestamp(t) > (now() - '1 day'::interval)
--   _map_6: filter a
--   _store_7: store a
--   _store_8: store c
--   _join_9: left join a with c on id
--   _store_10: store the joined rows
--   _exchange_11: receive b
--   _store_12: store b
--   _join_13: test the joined rows for a partner in b on id
--   _map_14: compute values for the joined rows
--   _store_15: store the joined rows
--
-- Plans are cached, often while the tables are empty, so each statement leaves the planner one way to a row:
--   * A look-up is a LATERAL subquery, which OFFSET 0 keeps from being merged into a join.
--   * An UPDATE or DELETE, whose table cannot be in a LATERAL, matches with = ANY (ARRAY[...]) to the same end.
--   * An index of rows or groups is not unique and leaves out the partition, whose lock keeps them distinct.
--   * ORDER BY puts a batch's look-ups in the order of the index, so that they share its pages.
--   * (x IN (SELECT ...)) IS TRUE makes the list a hash table that is built once, and never a nested loop.
-- ROW(t.*)::type stands for a bare t, which on Citus would have the type of a shard.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('query_joins');
CREATE SCHEMA "query_joins";

CREATE TYPE "query_joins"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "query_joins"._c_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "query_joins"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- PostgreSQL reads the query as it was written, so that a mistake is reported in its terms.
SELECT pgjoin._check_query('query_joins', 'joins.query_joins.query', '{"a":["id"],"b":["id"],"c":[]}',
    ARRAY['to_timestamp']::text[], $sql$
-- joins.query_joins.query at every_option.yaml:136:7
select a.k, c.v, exists (select from b where b.k = a.id and b.v > a.v) as beaten
from a left join c on c.k = a.id and c.t > a.t
where to_timestamp(a.t) > now() - interval '1 day'
$sql$);

SELECT pgjoin._create_type('query_joins', '_events_1', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_joins"._a_fields)."id" AS id_1, (NULL::"query_joins"._a_fields)."k" AS k_2,
       (NULL::"query_joins"._a_fields)."t" AS t_3, (NULL::"query_joins"._a_fields)."v" AS v_4,
       NULL::"query_joins"._a_fields AS _rest
$sql$);

-- An event that has `sent` a row, with the version that it finds, and the one that was stored `before` the batch if that is another.
CREATE TYPE "query_joins"._events_1_correction AS (
    counted boolean, deleted boolean, passes boolean, repeats boolean, repeated boolean,
    sent "query_joins"._events_1, was "query_joins"._events_1, before "query_joins"._events_1
);

SELECT pgjoin._create_type('query_joins', '_events_2', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_joins"._c_fields)."k" AS k_6, (NULL::"query_joins"._c_fields)."t" AS t_7,
       (NULL::"query_joins"._c_fields)."v" AS v_8
$sql$);

SELECT pgjoin._create_type('query_joins', '_events_3', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_joins"._b_fields)."k" AS k_11, (NULL::"query_joins"._b_fields)."v" AS v_13,
       NULL::"query_joins"._b_fields AS _rest
$sql$);

-- An event that has `sent` a row, with the version that it finds, and the one that was stored `before` the batch if that is another.
CREATE TYPE "query_joins"._events_3_correction AS (
    counted boolean, deleted boolean, passes boolean, repeats boolean, repeated boolean,
    sent "query_joins"._events_3, was "query_joins"._events_3, before "query_joins"._events_3
);

SELECT pgjoin._create_type('query_joins', '_map_4', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.id_1, typed.k_2, typed.t_3, typed.v_4, typed.to_timestamp_17
FROM (
    SELECT id_1, k_2, t_3, v_4, to_timestamp(t_3) AS to_timestamp_17
    FROM (
        SELECT id_1, k_2, t_3, v_4 FROM (SELECT (NULL::"query_joins"._events_1).*) _events_1
    ) _1
) typed
$sql$);

SELECT pgjoin._create_type('query_joins', '_clock_5', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       id_1, k_2, t_3, v_4, to_timestamp_17, false AS due_18
FROM (SELECT (NULL::"query_joins"._map_4).*) _map_4
$sql$);

SELECT pgjoin._create_type('query_joins', '_map_6', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.id_1, typed.k_2, typed.t_3, typed.v_4
FROM (
    SELECT id_1, k_2, t_3, v_4
    FROM (
        SELECT id_1, k_2, t_3, v_4, due_18 FROM (SELECT (NULL::"query_joins"._clock_5).*) _clock_5
    ) _1
    WHERE due_18
) typed
$sql$);

SELECT pgjoin._create_type('query_joins', '_store_7', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       id_1, k_2, t_3, v_4
FROM (SELECT (NULL::"query_joins"._map_6).*) _map_6
$sql$);

SELECT pgjoin._create_type('query_joins', '_store_8', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_6, t_7, v_8
FROM (SELECT (NULL::"query_joins"._events_2).*) _events_2
$sql$);

SELECT pgjoin._create_type('query_joins', '_join_9', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       id_1, k_2, v_4, v_8
FROM (SELECT (NULL::"query_joins"._store_7).*) _store_7, (SELECT (NULL::"query_joins"._store_8).*) _store_8
$sql$);

SELECT pgjoin._create_type('query_joins', '_store_10', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       id_1, k_2, v_4, v_8
FROM (SELECT (NULL::"query_joins"._join_9).*) _join_9
$sql$);

SELECT pgjoin._create_type('query_joins', '_exchange_11', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_11, v_13
FROM (SELECT (NULL::"query_joins"._events_3).*) _events_3
$sql$);

SELECT pgjoin._create_type('query_joins', '_store_12', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_11, v_13
FROM (SELECT (NULL::"query_joins"._exchange_11).*) _exchange_11
$sql$);

SELECT pgjoin._create_type('query_joins', '_join_13', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_2, v_8, false AS found_16
FROM (SELECT (NULL::"query_joins"._store_10).*) _store_10, (SELECT (NULL::"query_joins"._store_12).*) _store_12
$sql$);

SELECT pgjoin._create_type('query_joins', '_map_14', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.k_2, typed.v_8, typed.value_15
FROM (
    SELECT k_2, v_8, found_16 AS value_15
    FROM (
        SELECT k_2, v_8, found_16 FROM (SELECT (NULL::"query_joins"._join_13).*) _join_13
    ) _1
) typed
$sql$);

SELECT pgjoin._create_type('query_joins', '_store_15', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_2, v_8, value_15
FROM (SELECT (NULL::"query_joins"._map_14).*) _map_14
$sql$);

CREATE TABLE "query_joins"._events_1_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, id_1, k_2, t_3, v_4, _rest
FROM (SELECT (NULL::"query_joins"._events_1).*) _events_1 WITH NO DATA;
CREATE INDEX ON "query_joins"._events_1_rows (_key) WITH (deduplicate_items = off);

CREATE TABLE "query_joins"._events_3_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_11, v_13, _rest
FROM (SELECT (NULL::"query_joins"._events_3).*) _events_3 WITH NO DATA;
CREATE INDEX ON "query_joins"._events_3_rows (_key) WITH (deduplicate_items = off);

CREATE TABLE "query_joins"._clock_5_waiting AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, due_18
FROM (SELECT (NULL::"query_joins"._clock_5).*) _clock_5 WITH NO DATA;
CREATE INDEX ON "query_joins"._clock_5_waiting (_key) WITH (deduplicate_items = off);
CREATE INDEX ON "query_joins"._clock_5_waiting (_part, to_timestamp_17) WHERE to_timestamp_17 IS NOT NULL;

CREATE TABLE "query_joins"._store_7_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, id_1, k_2, t_3, v_4
FROM (SELECT (NULL::"query_joins"._store_7).*) _store_7 WITH NO DATA;
CREATE INDEX ON "query_joins"._store_7_kept (_key) WITH (deduplicate_items = off);

CREATE TABLE "query_joins"._store_8_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_6, t_7, v_8
FROM (SELECT (NULL::"query_joins"._store_8).*) _store_8 WITH NO DATA;
CREATE INDEX ON "query_joins"._store_8_rows ((_key || '\x01'::bytea), t_7);

CREATE TABLE "query_joins"._store_10_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, id_1, k_2, v_4, v_8
FROM (SELECT (NULL::"query_joins"._store_10).*) _store_10 WITH NO DATA;
CREATE INDEX ON "query_joins"._store_10_kept (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_joins"._store_10_kept ((_key || '\x01'::bytea), v_4);

CREATE TABLE "query_joins"._store_12_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_11, v_13
FROM (SELECT (NULL::"query_joins"._store_12).*) _store_12 WITH NO DATA;
CREATE INDEX ON "query_joins"._store_12_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_joins"._store_12_rows ((_key || '\x01'::bytea), v_13);

CREATE TABLE "query_joins"._store_15_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, v_8, value_15
FROM (SELECT (NULL::"query_joins"._store_15).*) _store_15 WITH NO DATA;
CREATE INDEX ON "query_joins"._store_15_kept (_key, _id) WITH (deduplicate_items = off);

-- The parcels that a partition has sent. It deletes each once every partition has read that far.
CREATE TABLE "query_joins"._outbox (
    seq bigint NOT NULL, _part integer NOT NULL, receiver integer NOT NULL, size integer NOT NULL,
    _exchange_11_sent "query_joins"._exchange_11[]
);
-- A parcel is read once, so compressing it would not pay.
ALTER TABLE "query_joins"._outbox ALTER _exchange_11_sent SET STORAGE EXTERNAL, ALTER _exchange_11_sent SET STATISTICS 0;
CREATE INDEX ON "query_joins"._outbox (_part, seq, receiver);

-- The keys, and of an input the ids, whose rows have expired from the table of a node.
CREATE TABLE "query_joins"._forgotten (_at timestamptz NOT NULL, _part integer NOT NULL, node integer NOT NULL, _key bytea NOT NULL, _id bytea);
CREATE INDEX ON "query_joins"._forgotten (_key, node, _id) WITH (deduplicate_items = off);

CREATE TABLE "query_joins"._changes (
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

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('query_joins');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "query_joins"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_joins"._a_fields, repeats boolean
);

CREATE TYPE "query_joins"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_joins"._c_fields, repeats boolean
);

CREATE TYPE "query_joins"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_joins"._b_fields, repeats boolean
);

-- The fields of a that have no column of their own.
CREATE FUNCTION "query_joins"._events_1_rest("query_joins"._a_fields) RETURNS "query_joins"._a_fields
LANGUAGE sql IMMUTABLE RETURN NULL::"query_joins"._a_fields;

-- The fields of b that have no column of their own.
CREATE FUNCTION "query_joins"._events_3_rest("query_joins"._b_fields) RETURNS "query_joins"._b_fields
LANGUAGE sql IMMUTABLE RETURN ROW(($1)."id", NULL, ($1)."t", NULL)::"query_joins"._b_fields;

-- Works out _map_4. If that fails, it halves the rows until those to blame are alone, and leaves them out.
-- A row fails again when it is retracted, so nothing is retracted that was never added.
CREATE FUNCTION "query_joins"._run_map_4(
    _partition integer, _moment pgjoin._moment, _rows "query_joins"._events_1[], OUT _made "query_joins"._map_4[], OUT _failures pgjoin._failure[]
) LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_rows) / 2;
BEGIN
    SELECT ARRAY(
        SELECT ROW(mapped._diff, mapped._key, mapped._id, id_1, k_2, t_3, v_4, to_timestamp_17)::"query_joins"._map_4
        FROM (
            SELECT _diff, _key, _id, id_1, k_2, t_3, v_4, to_timestamp(t_3) AS to_timestamp_17
            FROM (SELECT id_1, k_2, t_3, v_4, _diff, _key, _id FROM unnest(_rows)) _1
        ) mapped
    ) INTO _made;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error
    OR syntax_error OR feature_not_supported OR undefined_object OR sql_routine_exception OR external_routine_exception THEN
    IF cardinality(_rows) = 0 THEN
        RAISE;
    ELSIF _half = 0 THEN
        -- No row is to blame for an error that needs none.
        PERFORM "query_joins"._run_map_4(_partition, _moment, '{}');
        SELECT array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.id_1 AS "id") _shown),
                             (SELECT to_jsonb(_shown) FROM (SELECT change.id_1 AS "id", change.k_2 AS "k", change.t_3 AS "t", change.v_4 AS "v") _shown), SQLERRM)::pgjoin._failure)
        INTO _failures FROM unnest(_rows) change WHERE change._diff > 0;
    ELSE
        SELECT first._made || second._made, first._failures || second._failures INTO _made, _failures
        FROM "query_joins"._run_map_4(_partition, _moment, _rows[:_half]) first, "query_joins"._run_map_4(_partition, _moment, _rows[_half + 1:]) second;
    END IF;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "query_joins"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    IF _moment.state_ttl IS NOT NULL THEN
        SELECT min(oldest) FILTER (WHERE is_state), min(oldest + _moment.state_ttl) FILTER (WHERE NOT is_state) INTO _state, _results
        FROM (VALUES ('_events_1_rows', true), ('_events_3_rows', true), ('_store_7_kept', false), ('_store_8_rows', true), ('_store_10_kept', false), ('_store_12_rows', true), ('_store_15_kept', false), ('_forgotten', false)) tables (name, is_state),
        pgjoin._oldest_rows(_moment, name, CASE WHEN is_state THEN _moment.state_swept ELSE _moment.results_swept END,
                            CASE WHEN is_state OR _moment.results_ttl IS NOT NULL THEN 'infinity'::timestamptz END, 1) oldest;
    END IF;

    -- Only the time can be put into the comparison, so the first row's moment is searched for, in steps that grow and then halve.
    DECLARE
        _first record;
        _not_yet bigint := -1;
        _step bigint := 1;
        _is_bounded boolean := false;
    BEGIN
        FOR _first IN SELECT to_timestamp_17 FROM "query_joins"._clock_5_waiting
                      WHERE _part = _partition AND to_timestamp_17 IS NOT NULL ORDER BY to_timestamp_17 LIMIT 1 LOOP
            WHILE _step BETWEEN 1 AND 2 ^ 33 LOOP
                IF (SELECT NOT (to_timestamp_17 > (nullif(_moment.now + (_not_yet + _step) * interval '1 millisecond', '-infinity') - '1 day'::interval))
                    FROM (SELECT _first.to_timestamp_17) first) THEN
                    _is_bounded := true;
                ELSE
                    _not_yet := _not_yet + _step;
                END IF;
                _step := CASE WHEN _is_bounded THEN _step / 2 ELSE _step * 8 END;
            END LOOP;
            _timer := least(_timer, _moment.now + (_not_yet + 1) * interval '1 millisecond');
        END LOOP;
    END;
    SELECT at INTO _changes FROM "query_joins"._changes WHERE _part = _partition ORDER BY seq LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "query_joins".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "query_joins"._a_event[], _c_events "query_joins"._c_event[],
    _b_events "query_joins"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL, -- for a batch that starts or ends within a message
    _erased_node integer DEFAULT NULL, _erased text[] DEFAULT NULL -- rows that `pgjoin erase` has taken from a node's table
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_query('query_joins', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment;
    _dated timestamptz;
    _applied integer := 0;
    _duplicate integer := 0;
    _filtered integer := 0;
    _failed integer := 0;
    _more boolean := false;
    _progress pgjoin._progress;
    _parcel record;
    _received integer := 0;
    _receivers integer[];
    _events_1 "query_joins"._events_1[];
    _late pgjoin._reject[];
    _events_1_corrections "query_joins"._events_1_correction[];
    _repeats integer[];
    _i integer;
    _events_1_last "query_joins"._events_1_correction;
    _events_1_gone "query_joins"._events_1[];
    _events_1_changed "query_joins"._events_1[];
    _events_1_added "query_joins"._events_1[];
    _events_2 "query_joins"._events_2[];
    _events_3 "query_joins"._events_3[];
    _events_3_corrections "query_joins"._events_3_correction[];
    _events_3_last "query_joins"._events_3_correction;
    _events_3_gone "query_joins"._events_3[];
    _events_3_changed "query_joins"._events_3[];
    _events_3_added "query_joins"._events_3[];
    _map_4 "query_joins"._map_4[];
    _failures pgjoin._failure[];
    _clock_5 "query_joins"._clock_5[];
    _clock_5_gone "query_joins"._clock_5[];
    _clock_5_added "query_joins"._clock_5[];
    _due integer;
    _map_6 "query_joins"._map_6[];
    _store_7 "query_joins"._store_7[];
    _store_7_gone "query_joins"._store_7[];
    _store_7_changed "query_joins"._store_7[];
    _store_7_added "query_joins"._store_7[];
    _store_8 "query_joins"._store_8[];
    _join_9 "query_joins"._join_9[];
    _store_10 "query_joins"._store_10[];
    _store_10_gone "query_joins"._store_10[];
    _store_10_changed "query_joins"._store_10[];
    _store_10_added "query_joins"._store_10[];
    _exchange_11 "query_joins"._exchange_11[];
    _store_12 "query_joins"._store_12[];
    _store_12_gone "query_joins"._store_12[];
    _store_12_changed "query_joins"._store_12[];
    _store_12_added "query_joins"._store_12[];
    _join_13 "query_joins"._join_13[];
    _join_13_paired bytea[];
    _map_14 "query_joins"._map_14[];
    _store_15 "query_joins"._store_15[];
    _store_15_gone "query_joins"._store_15[];
    _store_15_changed "query_joins"._store_15[];
    _store_15_added "query_joins"._store_15[];
    _events_1_failures pgjoin._failure[];
BEGIN
    _progress := pgjoin._read_progress(_moment, 8, _hops => 1);
    -- Time waits for the events that are between two steps.
    _moment.others_time := least(_moment.others_time, _progress.settled);
    _end := pgjoin._advance(_moment, _moment.others_time);
    _end.arrivals := _moment.arrivals + _batch.events;
    _dated := pgjoin._dated(_moment.latest);

    -- Takes what the earlier steps of all partitions have sent. A call's parcels have one number, and are taken together.
    <<senders>>
    FOR _turn IN 0 .. 8 - 1 LOOP
        DECLARE
            -- The first to be served changes, so that none waits for ever.
            _sender CONSTANT integer := (_turn + _moment.era) % 8;
            _after CONSTANT bigint := _progress.taken[_sender];
            _last CONSTANT bigint := _progress.sent[_sender];
        BEGIN
            CONTINUE WHEN _after = _last;
            FOR _parcel IN
                SELECT * FROM "query_joins"._outbox WHERE _part = _sender AND seq > _after AND seq <= _last AND receiver = _partition ORDER BY seq
            LOOP
                _more := _received >= 20000 AND _parcel.seq > _progress.taken[_sender];
                EXIT senders WHEN _more;
                IF _parcel._exchange_11_sent IS NOT NULL THEN
                    _exchange_11 := _exchange_11 || _parcel._exchange_11_sent;
                END IF;
                _received := _received + _parcel.size;
                _progress.taken[_sender] := _parcel.seq;
            END LOOP;
            _progress.taken[_sender] := _last;
        END;
    END LOOP;
    IF _progress.delivered > _progress.freed THEN
        DELETE FROM "query_joins"._outbox WHERE _part = _partition AND seq > _progress.freed AND seq <= _progress.delivered;
    END IF;

    -- _events_1: take a, and apply corrections and deletes
    IF cardinality(_a_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_joins"._a_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'a', 'late', NULL, jsonb_build_object('id', (event.fields)."id"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _a_events, _late
            FROM unnest(_a_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = event.key AND node IN (8, 12) OFFSET 0) OR
                EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = event.key AND node = 1 AND _id = event.id OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(event.counted, event.deleted, NOT event.deleted, event.repeats, false,
                             ROW(1, event.key, event.id, (event.fields)."id", (event.fields)."k", (event.fields)."t", (event.fields)."v",
                                 "query_joins"._events_1_rest(event.fields))::"query_joins"._events_1, stored.was, NULL)::"query_joins"._events_1_correction),
               array_agg(event.ordinality) FILTER (WHERE event.repeats)
        INTO _events_1_corrections, _repeats
        FROM unnest(_a_events) WITH ORDINALITY event
        LEFT JOIN LATERAL (
            SELECT ROW(-1, _key, _id, id_1, k_2, t_3, v_4, _rest)::"query_joins"._events_1 AS was FROM "query_joins"._events_1_rows
            WHERE NOT event.repeats AND _part = _partition AND _key = event.key AND _id = event.id OFFSET 0
        ) stored ON true;
        IF _repeats IS NOT NULL THEN
            -- An event finds its row as the one before it left that.
            FOREACH _i IN ARRAY _repeats LOOP
                _events_1_corrections[_i - 1].repeated := true;
                _events_1_last := _events_1_corrections[_i - 1];
                SELECT NULL, NULL, NULL, NULL, NULL, NULL, will, CASE WHEN repeats THEN before ELSE was END INTO _events_1_last
                FROM (SELECT (_events_1_last).*) correction,
                LATERAL (SELECT CASE
                    WHEN deleted THEN CASE WHEN (was)._id IS NOT NULL THEN 'applied' ELSE 'duplicate' END
                    WHEN (was)._id IS NULL OR record_image_ne(ROW((was).id_1, (was).k_2, (was).t_3, (was).v_4, (was)._rest), ROW((sent).id_1, (sent).k_2, (sent).t_3, (sent).v_4, (sent)._rest)) THEN 'applied'
                    ELSE 'duplicate' END AS verdict OFFSET 0) compared,
                LATERAL (SELECT CASE WHEN passes THEN sent END AS will) effect;
                _events_1_corrections[_i].was := _events_1_last.was;
                _events_1_corrections[_i].before := _events_1_last.before;
            END LOOP;
        END IF;
        SELECT array_agg(original) FILTER (WHERE writes AND (will)._id IS NULL),
               array_agg(will) FILTER (WHERE writes AND (will)._id IS NOT NULL AND (original)._id IS NOT NULL),
               array_agg(will) FILTER (WHERE writes AND (original)._id IS NULL),
               array_agg(original) FILTER (WHERE writes AND (original)._id IS NOT NULL) || array_agg(will) FILTER (WHERE writes AND (will)._id IS NOT NULL),
               _applied + count(*) FILTER (WHERE counted AND verdict = 'applied'),
               _duplicate + count(*) FILTER (WHERE counted AND verdict = 'duplicate'),
               _filtered + count(*) FILTER (WHERE counted AND verdict = 'filtered')
        INTO _events_1_gone, _events_1_changed, _events_1_added, _events_1, _applied, _duplicate, _filtered
        FROM unnest(_events_1_corrections) correction,
        LATERAL (SELECT CASE
            WHEN deleted THEN CASE WHEN (was)._id IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN (was)._id IS NULL OR record_image_ne(ROW((was).id_1, (was).k_2, (was).t_3, (was).v_4, (was)._rest), ROW((sent).id_1, (sent).k_2, (sent).t_3, (sent).v_4, (sent)._rest)) THEN 'applied'
            ELSE 'duplicate' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT CASE WHEN passes THEN sent END AS will) effect,
        LATERAL (SELECT CASE WHEN repeats THEN before ELSE was END AS original) first,
        LATERAL (SELECT CASE WHEN repeated THEN false
                             WHEN (original)._id IS NULL THEN (will)._id IS NOT NULL
                             ELSE (will)._id IS NULL OR record_image_ne(ROW((original).id_1, (original).k_2, (original).t_3, (original).v_4, (original)._rest), ROW((will).id_1, (will).k_2, (will).t_3, (will).v_4, (will)._rest)) END AS writes OFFSET 0) net;
        IF cardinality(_events_1_gone) > 0 THEN
            DELETE FROM "query_joins"._events_1_rows stored USING unnest(_events_1_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_changed) > 0 THEN
            UPDATE "query_joins"._events_1_rows stored
            SET id_1 = change.id_1, k_2 = change.k_2, t_3 = change.t_3, v_4 = change.v_4, _rest = change._rest,
                _at = _dated
            FROM unnest(_events_1_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_added) > 0 THEN
            INSERT INTO "query_joins"._events_1_rows
            SELECT _dated, _partition, _key, _id, id_1, k_2, t_3, v_4, _rest FROM unnest(_events_1_added);
        END IF;
    END IF;

    -- _events_2: take c
    IF cardinality(_c_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_joins"._c_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'c', 'late', NULL, jsonb_build_object('k', (event.fields)."k"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _c_events, _late
            FROM unnest(_c_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = event.key AND node IN (7, 8, 12) OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(1, event.key, int8send(_moment.arrivals + event.n), (event.fields)."k", (event.fields)."t",
                   (event.fields)."v")::"query_joins"._events_2), _applied + count(*) FILTER (WHERE event.counted)
        INTO _events_2, _applied
        FROM unnest(_c_events) event;
    END IF;

    -- _events_3: take b, and apply corrections and deletes
    IF cardinality(_b_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_joins"._b_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'b', 'late', NULL, jsonb_build_object('id', (event.fields)."id"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _b_events, _late
            FROM unnest(_b_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = event.key AND node = 3 AND _id = event.id OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(event.counted, event.deleted, NOT event.deleted, event.repeats, false,
                             ROW(1, event.key, event.id, (event.fields)."k", (event.fields)."v",
                                 "query_joins"._events_3_rest(event.fields))::"query_joins"._events_3, stored.was, NULL)::"query_joins"._events_3_correction),
               array_agg(event.ordinality) FILTER (WHERE event.repeats)
        INTO _events_3_corrections, _repeats
        FROM unnest(_b_events) WITH ORDINALITY event
        LEFT JOIN LATERAL (
            SELECT ROW(-1, _key, _id, k_11, v_13, _rest)::"query_joins"._events_3 AS was FROM "query_joins"._events_3_rows
            WHERE NOT event.repeats AND _part = _partition AND _key = event.key AND _id = event.id OFFSET 0
        ) stored ON true;
        IF _repeats IS NOT NULL THEN
            -- An event finds its row as the one before it left that.
            FOREACH _i IN ARRAY _repeats LOOP
                _events_3_corrections[_i - 1].repeated := true;
                _events_3_last := _events_3_corrections[_i - 1];
                SELECT NULL, NULL, NULL, NULL, NULL, NULL, will, CASE WHEN repeats THEN before ELSE was END INTO _events_3_last
                FROM (SELECT (_events_3_last).*) correction,
                LATERAL (SELECT CASE
                    WHEN deleted THEN CASE WHEN (was)._id IS NOT NULL THEN 'applied' ELSE 'duplicate' END
                    WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_11, (was).v_13, (was)._rest), ROW((sent).k_11, (sent).v_13, (sent)._rest)) THEN 'applied'
                    ELSE 'duplicate' END AS verdict OFFSET 0) compared,
                LATERAL (SELECT CASE WHEN passes THEN sent END AS will) effect;
                _events_3_corrections[_i].was := _events_3_last.was;
                _events_3_corrections[_i].before := _events_3_last.before;
            END LOOP;
        END IF;
        SELECT array_agg(original) FILTER (WHERE writes AND (will)._id IS NULL),
               array_agg(will) FILTER (WHERE writes AND (will)._id IS NOT NULL AND (original)._id IS NOT NULL),
               array_agg(will) FILTER (WHERE writes AND (original)._id IS NULL),
               array_agg(original) FILTER (WHERE writes AND (original)._id IS NOT NULL) || array_agg(will) FILTER (WHERE writes AND (will)._id IS NOT NULL),
               _applied + count(*) FILTER (WHERE counted AND verdict = 'applied'),
               _duplicate + count(*) FILTER (WHERE counted AND verdict = 'duplicate'),
               _filtered + count(*) FILTER (WHERE counted AND verdict = 'filtered')
        INTO _events_3_gone, _events_3_changed, _events_3_added, _events_3, _applied, _duplicate, _filtered
        FROM unnest(_events_3_corrections) correction,
        LATERAL (SELECT CASE
            WHEN deleted THEN CASE WHEN (was)._id IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_11, (was).v_13, (was)._rest), ROW((sent).k_11, (sent).v_13, (sent)._rest)) THEN 'applied'
            ELSE 'duplicate' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT CASE WHEN passes THEN sent END AS will) effect,
        LATERAL (SELECT CASE WHEN repeats THEN before ELSE was END AS original) first,
        LATERAL (SELECT CASE WHEN repeated THEN false
                             WHEN (original)._id IS NULL THEN (will)._id IS NOT NULL
                             ELSE (will)._id IS NULL OR record_image_ne(ROW((original).k_11, (original).v_13, (original)._rest), ROW((will).k_11, (will).v_13, (will)._rest)) END AS writes OFFSET 0) net;
        IF cardinality(_events_3_gone) > 0 THEN
            DELETE FROM "query_joins"._events_3_rows stored USING unnest(_events_3_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_3_changed) > 0 THEN
            UPDATE "query_joins"._events_3_rows stored
            SET k_11 = change.k_11, v_13 = change.v_13, _rest = change._rest, _at = _dated
            FROM unnest(_events_3_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_3_added) > 0 THEN
            INSERT INTO "query_joins"._events_3_rows
            SELECT _dated, _partition, _key, _id, k_11, v_13, _rest FROM unnest(_events_3_added);
        END IF;
    END IF;

    -- _map_4: compute values for a
    IF cardinality(_events_1) > 0 THEN
        SELECT * INTO _map_4, _failures FROM "query_joins"._run_map_4(_partition, _moment, _events_1);
        _events_1_failures := _events_1_failures || _failures;
    END IF;

    -- _clock_5: watch to_timestamp(t) > (now() - '1 day'::interval)
    IF cardinality(_map_4) > 0 THEN
        SELECT array_agg(whole), array_agg(whole) FILTER (WHERE waits AND _diff < 0), array_agg(whole) FILTER (WHERE waits AND _diff > 0)
        INTO _clock_5, _clock_5_gone, _clock_5_added
        FROM unnest(_map_4) change,
        LATERAL (SELECT CASE
            WHEN to_timestamp_17 IS NULL THEN NULL
            WHEN _diff > 0 THEN (NOT (to_timestamp_17 > (nullif(_end.now, '-infinity') - '1 day'::interval))) IS NOT TRUE
            ELSE EXISTS (SELECT FROM "query_joins"._clock_5_waiting WHERE _part = _partition AND _key = change._key AND _id = change._id OFFSET 0)
            END AS waits OFFSET 0) timed,
        LATERAL (SELECT ROW(_diff, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, waits)::"query_joins"._clock_5 AS whole) flagged;
        IF cardinality(_clock_5_gone) > 0 THEN
            DELETE FROM "query_joins"._clock_5_waiting stored USING unnest(_clock_5_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_clock_5_added) > 0 THEN
            INSERT INTO "query_joins"._clock_5_waiting
            SELECT _dated, _partition, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, due_18 FROM unnest(_clock_5_added);
        END IF;
    END IF;

    -- The scan ends at the first row whose time has not come, whatever the types that are compared.
    SELECT CASE WHEN due THEN place ELSE place - 1 END INTO _due
    FROM (SELECT row_number() OVER () AS place, lead(false) OVER () IS NULL AS last, (NOT (to_timestamp_17 > (nullif(_end.now, '-infinity') - '1 day'::interval))) IS TRUE AS due
          FROM (SELECT to_timestamp_17 FROM "query_joins"._clock_5_waiting
                WHERE _part = _partition AND to_timestamp_17 IS NOT NULL ORDER BY to_timestamp_17 LIMIT 20000) waiting) numbered
    WHERE last OR NOT due LIMIT 1;
    IF _due > 0 THEN
        SELECT array_agg(ROW(-1, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, true)::"query_joins"._clock_5),
               _clock_5 || array_agg(ROW(-1, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, true)::"query_joins"._clock_5)
               || array_agg(ROW(1, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, false)::"query_joins"._clock_5)
        INTO _clock_5_gone, _clock_5
        FROM (SELECT * FROM "query_joins"._clock_5_waiting
              WHERE _part = _partition AND to_timestamp_17 IS NOT NULL ORDER BY to_timestamp_17 LIMIT _due) due;
        _more := _more OR _due = 20000;
        DELETE FROM "query_joins"._clock_5_waiting stored USING unnest(_clock_5_gone) change
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
    END IF;
    IF isfinite(_moment.state_swept) AND cardinality(_clock_5) > 0 THEN
        SELECT array_agg(ROW(change._diff, change._key, change._id, change.id_1, change.k_2, change.t_3, change.v_4,
                   change.to_timestamp_17, change.due_18)::"query_joins"._clock_5) FILTER (WHERE NOT late),
               array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.id_1 AS "id") _shown),
                             (SELECT to_jsonb(_shown) FROM (SELECT change.id_1 AS "id", change.k_2 AS "k", change.t_3 AS "t", change.v_4 AS "v",
                                 change.to_timestamp_17 AS "to_timestamp(t)",
                                 change.due_18 AS "to_timestamp(t) > (now() - '1 day'::interval)") _shown),
                             CASE WHEN change._diff > 0 THEN 'this change' ELSE 'the retraction of this row' END
                             || ' needs rows that have expired')::pgjoin._failure) FILTER (WHERE late)
        INTO _clock_5, _failures
        FROM unnest(_clock_5) change, LATERAL (SELECT EXISTS (
            SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (8, 12) OFFSET 0) AS late OFFSET 0) tested;
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'a', 'late', _failures);
        END IF;
    END IF;
    IF _erased_node = 5 THEN
        -- A retraction that would need expired rows is left out.
        _clock_5 := _clock_5 || ARRAY(
            SELECT change FROM unnest(_erased::"query_joins"._clock_5[]) change
            WHERE NOT EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (8, 12) OFFSET 0));
    END IF;

    -- _map_6: filter a
    IF cardinality(_clock_5) > 0 THEN
        _map_6 := ARRAY(
            SELECT ROW(mapped._diff, mapped._key, mapped._id, id_1, k_2, t_3, v_4)::"query_joins"._map_6
            FROM (
                SELECT _diff, _key, _id, id_1, k_2, t_3, v_4
                FROM (SELECT id_1, k_2, t_3, v_4, due_18, _diff, _key, _id FROM unnest(_clock_5)) _1
                WHERE due_18
            ) mapped);
    END IF;

    -- _store_7: store a
    IF cardinality(_map_6) > 0 THEN
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _store_7_gone, _store_7_changed, _store_7_added, _store_7
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.id_1, retracted.k_2, retracted.t_3, retracted.v_4)::"query_joins"._store_7 AS was,
                   ROW(1, added._key, added._id, added.id_1, added.k_2, added.t_3, added.v_4)::"query_joins"._store_7 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_map_6) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_map_6) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.id_1, retracted.k_2, retracted.t_3, retracted.v_4), ROW(added.id_1, added.k_2, added.t_3, added.v_4))
        ) net;
        IF isfinite(_moment.results_swept) THEN
            -- A row that changes may have expired, and then has to be added again.
            _store_7_gone := _store_7_gone || _store_7_changed;
            _store_7_added := _store_7_added || _store_7_changed;
            _store_7_changed := NULL;
        END IF;
        IF cardinality(_store_7_gone) > 0 THEN
            DELETE FROM "query_joins"._store_7_kept stored USING unnest(_store_7_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_7_changed) > 0 THEN
            UPDATE "query_joins"._store_7_kept stored
            SET id_1 = change.id_1, k_2 = change.k_2, t_3 = change.t_3, v_4 = change.v_4, _at = _dated
            FROM unnest(_store_7_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_7_added) > 0 THEN
            INSERT INTO "query_joins"._store_7_kept
            SELECT _dated, _partition, _key, _id, id_1, k_2, t_3, v_4 FROM unnest(_store_7_added);
        END IF;
    END IF;
    IF _erased_node = 7 THEN
        -- A retraction that would need expired rows is left out.
        _store_7 := _store_7 || ARRAY(
            SELECT change FROM unnest(_erased::"query_joins"._store_7[]) change
            WHERE NOT EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (8, 12) OFFSET 0));
    END IF;

    -- _store_8: store c
    IF cardinality(_events_2) > 0 THEN
        INSERT INTO "query_joins"._store_8_rows
        SELECT _dated, _partition, _key, _id, k_6, t_7, v_8 FROM unnest(_events_2);
        _store_8 := ARRAY(SELECT ROW(_diff, _key, _id, k_6, t_7, v_8)::"query_joins"._store_8 FROM unnest(_events_2));
    END IF;

    -- _join_9: left join a with c on id
    IF cardinality(_store_7) > 0 OR cardinality(_store_8) > 0 THEN
        IF cardinality(_store_7) > 0 THEN
            SELECT _join_9 || array_agg(ROW(l._diff, l._key, coalesce('\x01'::bytea || r._id, '\x00'::bytea || l._id), l.id_1, l.k_2, l.v_4, r.v_8)::"query_joins"._join_9) INTO _join_9
            FROM unnest(_store_7) l
            LEFT JOIN LATERAL (
                SELECT * FROM (
                    SELECT _key, _id, k_6, t_7, v_8
                    FROM "query_joins"._store_8_rows
                    WHERE _part = _partition AND _key || '\x01'::bytea = l._key || '\x01'::bytea
                ) partner
                WHERE id_1 IS DISTINCT FROM NULL
                  AND t_3 < t_7
                  AND (l._diff > 0 OR (partner._id IN (SELECT _id FROM unnest(_store_8) WHERE _diff > 0)) IS NOT TRUE) OFFSET 0
            ) r ON true;
        END IF;
        IF cardinality(_store_8) > 0 THEN
            WITH pairs AS MATERIALIZED (
                SELECT r._diff, r._key, l._id AS _left, r._id AS _right, l.id_1, l.k_2, l.t_3, l.v_4, r.k_6, r.t_7, r.v_8
                FROM unnest(_store_8) r, LATERAL (
                    SELECT * FROM (
                        SELECT _key, _id, id_1, k_2, t_3, v_4
                        FROM "query_joins"._store_7_kept
                        WHERE _part = _partition AND _key = r._key
                    ) partner
                    WHERE k_6 IS DISTINCT FROM NULL
                      AND t_3 < t_7
                      AND (partner._id IN (SELECT _id FROM unnest(_store_7) WHERE _diff > 0)) IS NOT TRUE OFFSET 0) l
            ), turned AS (
                -- The left rows that gain their first partner, or lose their last.
                SELECT * FROM (
                    SELECT DISTINCT ON (_left) _diff, _key, _left, id_1, k_2, t_3, v_4 FROM pairs OFFSET 0) l
                WHERE NOT EXISTS (
                    SELECT * FROM (
                        SELECT _key, _id, k_6, t_7, v_8
                        FROM "query_joins"._store_8_rows
                        WHERE _part = _partition AND _key || '\x01'::bytea = l._key || '\x01'::bytea
                    ) partner
                    WHERE id_1 IS DISTINCT FROM NULL
                      AND t_3 < t_7
                      AND (partner._id IN (SELECT _id FROM unnest(_store_8) WHERE _diff > 0)) IS NOT TRUE OFFSET 0)
            )
            SELECT _join_9 || ARRAY(
                SELECT ROW(_diff, _key, coalesce('\x01'::bytea || _right, '\x00'::bytea || _left), id_1, k_2, v_4, v_8)::"query_joins"._join_9 FROM pairs
                UNION ALL
                SELECT ROW(-_diff, _key, coalesce('\x01'::bytea || NULL::bytea, '\x00'::bytea || _left), id_1, k_2, v_4, NULL)::"query_joins"._join_9 FROM turned
            ) INTO _join_9;
        END IF;
    END IF;

    -- _store_10: store the joined rows
    IF cardinality(_join_9) > 0 THEN
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _store_10_gone, _store_10_changed, _store_10_added, _store_10
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.id_1, retracted.k_2, retracted.v_4, retracted.v_8)::"query_joins"._store_10 AS was,
                   ROW(1, added._key, added._id, added.id_1, added.k_2, added.v_4, added.v_8)::"query_joins"._store_10 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_join_9) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_join_9) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.id_1, retracted.k_2, retracted.v_4, retracted.v_8), ROW(added.id_1, added.k_2, added.v_4, added.v_8))
        ) net;
        IF isfinite(_moment.results_swept) THEN
            -- A row that changes may have expired, and then has to be added again.
            _store_10_gone := _store_10_gone || _store_10_changed;
            _store_10_added := _store_10_added || _store_10_changed;
            _store_10_changed := NULL;
        END IF;
        IF cardinality(_store_10_gone) > 0 THEN
            DELETE FROM "query_joins"._store_10_kept stored USING unnest(_store_10_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_10_changed) > 0 THEN
            UPDATE "query_joins"._store_10_kept stored
            SET id_1 = change.id_1, k_2 = change.k_2, v_4 = change.v_4, v_8 = change.v_8, _at = _dated
            FROM unnest(_store_10_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_10_added) > 0 THEN
            INSERT INTO "query_joins"._store_10_kept
            SELECT _dated, _partition, _key, _id, id_1, k_2, v_4, v_8 FROM unnest(_store_10_added);
        END IF;
    END IF;
    IF _erased_node = 10 THEN
        -- A retraction that would need expired rows is left out.
        _store_10 := _store_10 || ARRAY(
            SELECT change FROM unnest(_erased::"query_joins"._store_10[]) change
            WHERE NOT EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (12) OFFSET 0));
    END IF;

    -- _exchange_11: receive b
    IF cardinality(_events_3) > 0 THEN
        WITH parcels AS (
            INSERT INTO "query_joins"._outbox (seq, _part, receiver, size, _exchange_11_sent)
            SELECT _progress.sent[_partition] + 1, _partition, _receiver, count(*),
                   array_agg(ROW(_diff, pgjoin._locator(_bytes, _receiver), change._id, k_11, v_13)::"query_joins"._exchange_11)
            FROM (SELECT *, pgjoin._partition_of(_bytes, 8) AS _receiver
                  FROM (SELECT *, pgjoin._key(k_11) AS _bytes FROM unnest(_events_3) OFFSET 0) keyed ORDER BY _receiver, _diff OFFSET 0) change
            GROUP BY _receiver
            RETURNING receiver)
        SELECT _receivers || array_agg(receiver) INTO _receivers FROM parcels;
    END IF;
    IF cardinality(_exchange_11) > 0 THEN
        -- Of the versions of a row that several parcels bring, only the first can be stored here, and only the last is live.
        SELECT array_agg(ROW(_diff, _key, _id, k_11, v_13)::"query_joins"._exchange_11) INTO _exchange_11
        FROM (SELECT *, lag(_diff) OVER versions AS _before, lead(_diff) OVER versions AS _after
              FROM unnest(_exchange_11) WITH ORDINALITY WINDOW versions AS (PARTITION BY _key, _id ORDER BY ordinality)) change
        WHERE CASE WHEN _diff < 0 THEN _before ELSE _after END IS NULL;
    END IF;
    IF isfinite(_moment.state_swept) AND cardinality(_exchange_11) > 0 THEN
        SELECT array_agg(ROW(change._diff, change._key, change._id, change.k_11, change.v_13)::"query_joins"._exchange_11) FILTER (WHERE NOT late),
               array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.k_11 AS "k") _shown),
                             (SELECT to_jsonb(_shown) FROM (SELECT change.k_11 AS "k", change.v_13 AS "v") _shown),
                             CASE WHEN change._diff > 0 THEN 'this change' ELSE 'the retraction of this row' END
                             || ' needs rows that have expired')::pgjoin._failure) FILTER (WHERE late)
        INTO _exchange_11, _failures
        FROM unnest(_exchange_11) change, LATERAL (SELECT EXISTS (
            SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (10, 12) OFFSET 0) AS late OFFSET 0) tested;
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'b', 'late', _failures);
        END IF;
    END IF;

    -- _store_12: store b
    IF cardinality(_exchange_11) > 0 THEN
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _store_12_gone, _store_12_changed, _store_12_added, _store_12
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.k_11, retracted.v_13)::"query_joins"._store_12 AS was,
                   ROW(1, added._key, added._id, added.k_11, added.v_13)::"query_joins"._store_12 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_exchange_11) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_exchange_11) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.k_11, retracted.v_13), ROW(added.k_11, added.v_13))
        ) net;
        IF cardinality(_store_12_gone) > 0 THEN
            DELETE FROM "query_joins"._store_12_rows stored USING unnest(_store_12_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_12_changed) > 0 THEN
            UPDATE "query_joins"._store_12_rows stored
            SET k_11 = change.k_11, v_13 = change.v_13, _at = _dated
            FROM unnest(_store_12_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_12_added) > 0 THEN
            INSERT INTO "query_joins"._store_12_rows
            SELECT _dated, _partition, _key, _id, k_11, v_13 FROM unnest(_store_12_added);
        END IF;
    END IF;
    IF _erased_node = 12 THEN
        -- A retraction that would need expired rows is left out.
        _store_12 := _store_12 || ARRAY(
            SELECT change FROM unnest(_erased::"query_joins"._store_12[]) change
            WHERE NOT EXISTS (SELECT FROM "query_joins"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (10, 12) OFFSET 0));
    END IF;

    -- _join_13: test the joined rows for a partner in b on id
    IF cardinality(_store_10) > 0 OR cardinality(_store_12) > 0 THEN
        IF cardinality(_store_10) > 0 AND cardinality(_store_12) > 0 THEN
            -- Rows that go together can no longer find each other in the tables.
            SELECT array_agg(_left)
            INTO _join_13_paired
            FROM (
                SELECT l._key, l._id AS _left, r._id AS _right, l.id_1, l.k_2, l.v_4, l.v_8, r.k_11, r.v_13
                FROM (SELECT * FROM unnest(_store_10) WHERE _diff < 0 AND id_1 IS DISTINCT FROM NULL) l
                FULL JOIN (SELECT * FROM unnest(_store_12) WHERE _diff < 0 AND k_11 IS DISTINCT FROM NULL) r ON r._key = l._key OFFSET 0
            ) pairs
            WHERE _left IS NOT NULL AND _right IS NOT NULL AND v_4 < v_13;
        END IF;
        IF cardinality(_store_10) > 0 THEN
            SELECT _join_13 || array_agg(ROW(l._diff, l._key, l._id, l.k_2, l.v_8,
                       r._id IS NOT NULL OR l._diff < 0 AND (l._id IN (SELECT unnest(_join_13_paired))) IS TRUE)::"query_joins"._join_13) INTO _join_13
            FROM unnest(_store_10) l
            LEFT JOIN LATERAL (
                SELECT * FROM (
                    SELECT _key, _id, k_11, v_13
                    FROM "query_joins"._store_12_rows
                    WHERE _part = _partition AND _key || '\x01'::bytea = l._key || '\x01'::bytea
                ) partner
                WHERE id_1 IS DISTINCT FROM NULL
                  AND v_4 < v_13
                  AND (l._diff > 0 OR (partner._id IN (SELECT _id FROM unnest(_store_12) WHERE _diff > 0)) IS NOT TRUE) LIMIT 1
            ) r ON true;
        END IF;
        IF cardinality(_store_12) > 0 THEN
            WITH pairs AS MATERIALIZED (
                SELECT r._diff, r._key, l._id AS _left, r._id AS _right, l.id_1, l.k_2, l.v_4, l.v_8, r.k_11, r.v_13
                FROM unnest(_store_12) r, LATERAL (
                    SELECT * FROM (
                        SELECT _key, _id, id_1, k_2, v_4, v_8
                        FROM "query_joins"._store_10_kept
                        WHERE _part = _partition AND _key || '\x01'::bytea = r._key || '\x01'::bytea
                    ) partner
                    WHERE k_11 IS DISTINCT FROM NULL
                      AND v_4 < v_13
                      AND (partner._id IN (SELECT _id FROM unnest(_store_10) WHERE _diff > 0)) IS NOT TRUE OFFSET 0) l
            ), turned AS (
                -- The left rows that gain their first partner, or lose their last.
                SELECT * FROM (
                    SELECT DISTINCT ON (_left) _diff, _key, _left, id_1, k_2, v_4, v_8 FROM pairs
                    WHERE ((_left, -_diff) IN (SELECT _left, _diff FROM pairs)) IS NOT TRUE OFFSET 0) l
                WHERE NOT EXISTS (
                    SELECT * FROM (
                        SELECT _key, _id, k_11, v_13
                        FROM "query_joins"._store_12_rows
                        WHERE _part = _partition AND _key || '\x01'::bytea = l._key || '\x01'::bytea
                    ) partner
                    WHERE id_1 IS DISTINCT FROM NULL
                      AND v_4 < v_13
                      AND (partner._id IN (SELECT _id FROM unnest(_store_12) WHERE _diff > 0)) IS NOT TRUE OFFSET 0)
            )
            SELECT _join_13 || ARRAY(
                SELECT ROW(_diff, _key, _left, k_2, v_8, true)::"query_joins"._join_13 FROM turned
                UNION ALL
                SELECT ROW(-_diff, _key, _left, k_2, v_8, false)::"query_joins"._join_13 FROM turned
            ) INTO _join_13;
        END IF;
    END IF;

    -- _map_14: compute values for the joined rows
    IF cardinality(_join_13) > 0 THEN
        _map_14 := ARRAY(
            SELECT ROW(mapped._diff, mapped._key, mapped._id, k_2, v_8, value_15)::"query_joins"._map_14
            FROM (
                SELECT _diff, _key, _id, k_2, v_8, found_16 AS value_15
                FROM (SELECT k_2, v_8, found_16, _diff, _key, _id FROM unnest(_join_13)) _1
            ) mapped);
    END IF;

    -- _store_15: store the joined rows
    IF cardinality(_map_14) > 0 THEN
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _store_15_gone, _store_15_changed, _store_15_added, _store_15
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.k_2, retracted.v_8, retracted.value_15)::"query_joins"._store_15 AS was,
                   ROW(1, added._key, added._id, added.k_2, added.v_8, added.value_15)::"query_joins"._store_15 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_map_14) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_map_14) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.k_2, retracted.v_8, retracted.value_15), ROW(added.k_2, added.v_8, added.value_15))
        ) net;
        IF isfinite(_moment.results_swept) THEN
            -- A row that changes may have expired, and then has to be added again.
            _store_15_gone := _store_15_gone || _store_15_changed;
            _store_15_added := _store_15_added || _store_15_changed;
            _store_15_changed := NULL;
        END IF;
        IF cardinality(_store_15_gone) > 0 THEN
            DELETE FROM "query_joins"._store_15_kept stored USING unnest(_store_15_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_15_changed) > 0 THEN
            UPDATE "query_joins"._store_15_kept stored
            SET k_2 = change.k_2, v_8 = change.v_8, value_15 = change.value_15, _at = _dated
            FROM unnest(_store_15_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_15_added) > 0 THEN
            INSERT INTO "query_joins"._store_15_kept
            SELECT _dated, _partition, _key, _id, k_2, v_8, value_15 FROM unnest(_store_15_added);
        END IF;
    END IF;
    IF _erased_node = 15 THEN
        _store_15 := _store_15 || _erased::"query_joins"._store_15[];
    END IF;

    -- A row may go from one partition and come in another, so its identity in the feed has the partition.
    PERFORM pgjoin._append_feed(_end, 'results', ARRAY(
        SELECT ROW(change._diff, int2send(_partition::smallint) || change._id, to_jsonb(_shown))::pgjoin._feed_row
        FROM unnest(_store_15) change, LATERAL (SELECT change.k_2 AS "k", change.v_8 AS "v", change.value_15 AS "beaten") _shown
        ORDER BY change._diff, change._id));
    IF _events_1_failures IS NOT NULL THEN
        -- The dead letter of an event has its message, which a worker sends only once one has failed.
        IF NOT _careful THEN
            RAISE EXCEPTION '%', (_events_1_failures[1]).cause USING ERRCODE = 'data_exception';
        END IF;
        SELECT _batch.rejects || array_agg(reject ORDER BY n), _applied - count(*), _failed + count(*) INTO _batch.rejects, _applied, _failed
        FROM (
            SELECT DISTINCT ON (failure.id) failure.id, event.n,
                   ROW(event.seq, event.at, 'a', 'failed', NULL, jsonb_build_object('id', (event.fields)."id"),
                       left(failure.cause, 1000), event.message)::pgjoin._reject AS reject
            FROM unnest(_events_1_failures) failure FULL JOIN unnest(_a_events) event ON failure.id = event.id
            ORDER BY failure.id, event.deleted, event.n DESC OFFSET 0) failed
        WHERE id IS NOT NULL;
    END IF;

    -- Enters the batch in the ledger.
    PERFORM pgjoin._save_progress(_moment, _progress, _sent => _receivers IS NOT NULL);
    PERFORM pgjoin._close(_end, _batch, _applied + _counted[1], _duplicate + _counted[2], _filtered + _counted[3]);
    RETURN ARRAY[_failed, _more::integer, CASE WHEN _forecast THEN "query_joins"._forecast(_partition, _end, _batch) ELSE 0 END]
           || ARRAY(SELECT DISTINCT unnest(_receivers));
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "query_joins".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('query_joins', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _results_horizon timestamptz;
BEGIN
    _results_horizon := coalesce(_moment.now - _moment.state_ttl - _moment.results_ttl, '-infinity');
    _until := pgjoin._oldest_rows(_moment, '_events_1_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_events_1_rows', 1, 'id', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_events_3_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_events_3_rows', 3, 'id', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_7_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_7_kept', 7, 'key', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_8_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_8_rows', 8, 'key', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_10_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_10_kept', 10, 'key', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_12_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_12_rows', 12, 'key', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_15_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_15_kept', 15, 'nothing', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_forgotten', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_forgotten', 0, 'nothing', _moment.results_swept, _until);
    PERFORM pgjoin._end_query_sweep(_moment, _results_horizon, _is_complete => _count < _limit);
    RETURN _count + pgjoin._sweep_feed(_moment, _read, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "query_joins"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT * INTO _spellings, _rows FROM pgjoin._explain_steps('query_joins', _values, ARRAY[
        '{"table":"_events_3_rows","event":"b","status":"stored","detail":"step 1, take b, and apply corrections and deletes","ttl":"state","key":[{"label":"id","type":"bigint","names":["id_10"]}],"columns":{"k_11":"k","v_13":"v"}}',
        '{"table":"_events_1_rows","event":"a","status":"stored","detail":"step 2, take a, and apply corrections and deletes","ttl":"state","key":[{"label":"id","type":"bigint","names":["id_1","k_6","k_11"]}],"columns":{"id_1":"id","k_2":"k","t_3":"t","v_4":"v"}}',
        E'{"table":"_clock_5_waiting","event":"a","status":"waiting","detail":"step 2, watch to_timestamp(t) \\u003e (now() - ''1 day''::interval)","key":[{"label":"id","type":"bigint","names":["id_1","k_6","k_11"]}],"columns":{"due_18":"to_timestamp(t) \\u003e (now() - ''1 day''::interval)","id_1":"id","k_2":"k","t_3":"t","to_timestamp_17":"to_timestamp(t)","v_4":"v"}}',
        '{"table":"_store_7_kept","event":"a","status":"stored","detail":"step 2, store a","ttl":"results","key":[{"label":"id","type":"bigint","names":["id_1","k_6","k_11"]}],"columns":{"id_1":"id","k_2":"k","t_3":"t","v_4":"v"}}',
        E'{"table":"_store_8_rows","event":"c","status":"stored","detail":"step 2, store c","ttl":"state","suffix":"\\\\x01","key":[{"label":"k","type":"bigint","names":["k_6","id_1","k_11"]}],"columns":{"k_6":"k","t_7":"t","v_8":"v"}}',
        '{"table":"_store_10_kept","event":"a, c","status":"stored","detail":"step 2, store the joined rows","ttl":"results","key":[{"label":"id","type":"bigint","names":["id_1","k_6","k_11"]}],"columns":{"id_1":"id","k_2":"k","v_4":"v","v_8":"v_8"}}',
        '{"table":"_store_12_rows","event":"b","status":"stored","detail":"step 2, store b","ttl":"state","key":[{"label":"k","type":"bigint","names":["k_11","id_1","k_6"]}],"columns":{"k_11":"k","v_13":"v"}}',
        '{"table":"_store_15_kept","event":"a, c, b","status":"result","detail":"step 2, store the joined rows","ttl":"results","key":[{"label":"id","type":"bigint","names":["id_1","k_6","k_11"]}],"columns":{"k_2":"k","v_8":"v","value_15":"beaten"}}'
    ]::jsonb[]);
END
$$;

-- Compares each table with what its node makes of all the live rows before it. No row may be between two steps.
CREATE FUNCTION "query_joins"._verify() RETURNS SETOF pgjoin._verdict
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp SET jit = off AS $$
DECLARE
    _moment pgjoin._moment := jsonb_populate_record(NULL::pgjoin._moment, '{}');
    _differences jsonb[];
BEGIN
    IF EXISTS (SELECT 1 FROM "query_joins"._forgotten WHERE _key = '' AND node IN (7, 1)) THEN
        RETURN NEXT pgjoin._checked('step 2, store a', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_events_1 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, id_1, k_2, t_3, v_4 FROM "query_joins"._events_1_rows
        ), live_map_4 AS MATERIALIZED (
            SELECT _part, made.*
            FROM (SELECT _part, array_agg(ROW(1, _key, _id, id_1, k_2, t_3, v_4, NULL)::"query_joins"._events_1) AS chunk
                  FROM (SELECT *, row_number() OVER () AS _n FROM live_events_1) numbered GROUP BY _part, _n / 20000) chunks,
            unnest(("query_joins"._run_map_4(_part, _moment, chunk))._made) made
        ), live_clock_5 AS MATERIALIZED (
            SELECT _diff, _part, _key, _id, id_1, k_2, t_3, v_4, to_timestamp_17, (CASE WHEN to_timestamp_17 IS NOT NULL THEN (NOT (to_timestamp_17 > (nullif(reached.stream_time, '-infinity') - '1 day'::interval))) IS NOT TRUE END) AS due_18
            FROM live_map_4 JOIN pgjoin._all_partitions() reached ON reached.join_name = 'query_joins' AND reached.partition = _part
        ), live_map_6 AS MATERIALIZED (
            SELECT _diff, _part, _key, _id, id_1, k_2, t_3, v_4
            FROM (TABLE live_clock_5) _1
            WHERE due_18
        ), stored AS MATERIALIZED (SELECT * FROM "query_joins"._store_7_kept)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.id_1 AS "id", expected.k_2 AS "k", expected.t_3 AS "t", expected.v_4 AS "v") _shown) AS fields FROM (TABLE live_map_6) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.id_1 AS "id", stored.k_2 AS "k", stored.t_3 AS "t", stored.v_4 AS "v") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store a', _differences);
    END IF;
    RETURN NEXT pgjoin._checked('step 2, store c', _skipped => 'the rows of c are not stored');
    IF EXISTS (SELECT 1 FROM "query_joins"._forgotten WHERE _key = '' AND node IN (10, 7, 8)) THEN
        RETURN NEXT pgjoin._checked('step 2, store the joined rows', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_store_7 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, id_1, k_2, t_3, v_4 FROM "query_joins"._store_7_kept
        ), live_store_8 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, k_6, t_7, v_8 FROM "query_joins"._store_8_rows
        ), live_join_9 AS MATERIALIZED (
            SELECT 1 AS _diff, l._part, l._key, l._id, l.id_1, l.k_2, l.v_4, r.v_8
            FROM live_store_7 l
            LEFT JOIN live_store_8 r ON r._part = l._part AND r._key = l._key AND id_1 IS DISTINCT FROM NULL AND t_3 < t_7
        ), stored AS MATERIALIZED (SELECT * FROM "query_joins"._store_10_kept)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.id_1 AS "id", expected.k_2 AS "k", expected.v_4 AS "v", expected.v_8 AS "v_8") _shown) AS fields FROM (TABLE live_join_9) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.id_1 AS "id", stored.k_2 AS "k", stored.v_4 AS "v", stored.v_8 AS "v_8") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store the joined rows', _differences);
    END IF;
    IF EXISTS (SELECT 1 FROM "query_joins"._forgotten WHERE _key = '' AND node IN (12, 3)) THEN
        RETURN NEXT pgjoin._checked('step 2, store b', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_events_3 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, k_11, v_13 FROM "query_joins"._events_3_rows
        ), live_exchange_11 AS MATERIALIZED (
            SELECT _diff, pgjoin._partition_of(_bytes, 8) AS _part, _key, _id, k_11, v_13
            FROM (SELECT *, pgjoin._key(k_11) AS _bytes FROM live_events_3) keyed
        ), stored AS MATERIALIZED (SELECT * FROM "query_joins"._store_12_rows)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.k_11 AS "k", expected.v_13 AS "v") _shown) AS fields FROM (TABLE live_exchange_11) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.k_11 AS "k", stored.v_13 AS "v") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store b', _differences);
    END IF;
    IF EXISTS (SELECT 1 FROM "query_joins"._forgotten WHERE _key = '' AND node IN (15, 10, 12)) THEN
        RETURN NEXT pgjoin._checked('step 2, store the joined rows', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_store_10 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, id_1, k_2, v_4, v_8 FROM "query_joins"._store_10_kept
        ), live_store_12 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, k_11, v_13 FROM "query_joins"._store_12_rows
        ), live_join_13 AS MATERIALIZED (
            SELECT DISTINCT ON (l._n) 1 AS _diff, l._part, l._key, l._id, l.k_2, l.v_8, r._id IS NOT NULL AS found_16
            FROM (SELECT *, row_number() OVER () AS _n FROM live_store_10) l
            LEFT JOIN live_store_12 r ON r._part = l._part AND r._key = l._key AND id_1 IS DISTINCT FROM NULL AND v_4 < v_13
        ), live_map_14 AS MATERIALIZED (
            SELECT _diff, _part, _key, _id, k_2, v_8, found_16 AS value_15
            FROM (TABLE live_join_13) _1
        ), stored AS MATERIALIZED (SELECT * FROM "query_joins"._store_15_kept)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.k_2 AS "k", expected.v_8 AS "v", expected.value_15 AS "beaten") _shown) AS fields FROM (TABLE live_map_14) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.k_2 AS "k", stored.v_8 AS "v", stored.value_15 AS "beaten") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store the joined rows', _differences);
    END IF;
END
$$;

-- What the feed adds up to. When a successor takes this join's place, the feed gets the difference.
CREATE FUNCTION "query_joins"._fed_rows(_partition integer) RETURNS TABLE (relation text, identity bytea, fields jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'results', int2send(_partition::smallint) || stored._id, to_jsonb(_shown)
    FROM (
        SELECT _key, _id, k_2, v_8, value_15
        FROM "query_joins"._store_15_kept
        WHERE _part = _partition
    ) stored, LATERAL (SELECT stored.k_2 AS "k", stored.v_8 AS "v", stored.value_15 AS "beaten") _shown;
END
$$;

CREATE VIEW "query_joins"."results" AS
SELECT k_2 AS "k", v_8 AS "v", value_15 AS "beaten"
FROM (SELECT k_2, v_8, value_15 FROM "query_joins"._store_15_kept) _1;

CREATE VIEW "query_joins"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "query_joins"."changes" AS
SELECT _part AS partition, seq, relation, diff, pgjoin._shown(fields) AS fields, at FROM "query_joins"._changes;

CREATE VIEW "query_joins"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'query_joins';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('query_joins');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "query_joins" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('query_joins', $sql$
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
      "routes": [{"key": ["id"], "outer": true}],
      "primary_key": true,
      "rows": "c03660074f21",
      "uses": ["id", "k", "t", "v"]
    },
    {
      "event": {
        "name": "c",
        "source": "default",
        "fields": [{"name": "k", "type": "bigint"}, {"name": "t", "type": "bigint"}, {"name": "v", "type": "bigint"}],
        "time": "t"
      },
      "routes": [{"key": ["k"], "outer": true}],
      "rows": "b1f3f9116cef",
      "uses": ["k", "t", "v"]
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
      "routes": [{"key": ["id"], "outer": true}],
      "primary_key": true,
      "rows": "c03660074f21",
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0, 1, 2]}],
  "feed": true,
  "timers": true,
  "query": {"hops": 1, "key": ["id"]},
  "tables": [
    {
      "table": "_events_1_rows",
      "role": "rows",
      "names": {"id_1": ["id"], "k_2": ["k"], "t_3": ["t"], "v_4": ["v"]},
      "record": "_rest",
      "key": [{"type": "bigint", "names": ["id", "k"]}],
      "node": 1
    },
    {
      "table": "_events_3_rows",
      "role": "rows",
      "input": 2,
      "names": {"k_11": ["k"], "v_13": ["v"]},
      "record": "_rest",
      "key": [{"type": "bigint", "names": ["id"]}],
      "node": 3
    },
    {
      "table": "_clock_5_waiting",
      "role": "steps",
      "names": {
        "due_18": ["to_timestamp(t) > (now() - '1 day'::interval)"],
        "id_1": ["id"],
        "k_2": ["k"],
        "t_3": ["t"],
        "to_timestamp_17": ["to_timestamp(t)"],
        "v_4": ["v"]
      },
      "key": [{"type": "bigint", "names": ["id", "k"]}],
      "node": 5,
      "retracts": true
    },
    {
      "table": "_store_7_kept",
      "role": "steps",
      "names": {"id_1": ["id"], "k_2": ["k"], "t_3": ["t"], "v_4": ["v"]},
      "key": [{"type": "bigint", "names": ["id", "k"]}],
      "node": 7,
      "retracts": true
    },
    {
      "table": "_store_8_rows",
      "role": "rows",
      "input": 1,
      "names": {"k_6": ["k"], "t_7": ["t"], "v_8": ["v"]},
      "key": [{"type": "bigint", "names": ["k", "id"]}],
      "node": 8
    },
    {
      "table": "_store_10_kept",
      "role": "steps",
      "names": {"id_1": ["id"], "k_2": ["k"], "v_4": ["v"], "v_8": ["v"]},
      "key": [{"type": "bigint", "names": ["id", "k"]}],
      "node": 10,
      "retracts": true
    },
    {
      "table": "_store_12_rows",
      "role": "steps",
      "names": {"k_11": ["k"], "v_13": ["v"]},
      "key": [{"type": "bigint", "names": ["k", "id"]}],
      "node": 12,
      "retracts": true
    },
    {
      "table": "_store_15_kept",
      "role": "steps",
      "view": "results",
      "names": {"k_2": ["k"], "v_8": ["v"], "value_15": ["found", "beaten"]},
      "key": [{"type": "bigint", "names": ["id", "k"]}],
      "node": 15,
      "retracts": true
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('query_joins', 'changes', '7 days');
SELECT pgjoin.set_ttl('query_joins', 'dead_letters', '30 days');
SELECT pgjoin._check_results('query_joins', 'joins.query_joins.query');
SELECT pgjoin._distribute('query_joins');
