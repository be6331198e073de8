-- query_groups: a query, in 8 partition(s). `pgjoin plan` describes its steps.
--
-- Users read the views at the end. Workers call apply with each batch of events, and sweep to free expired rows.
-- apply takes the batch through the nodes below. Each turns the changes of its inputs into changes of its own, which are
-- rows that come (_diff = 1) or go (-1), with the bytes of a _key and of an _id. A node's type and table bear its name.
--
--   _events_1: take e, and apply corrections and deletes
--   _map_2: compute values for e
--   _exchange_3: receive e
--   _store_4: store e
--   _partial_5: total the changes of e by size
--   _group_6: keep avg, max, bool_or for each size
--   _constant_7: give the constant rows
--   _union_8: unite the groups by size and constants
--   _map_9: filter the groups by size and constants
--   _store_10: store the groups by size and constants
--
-- Plans are cached, often while the tables are empty, so each statement leaves the planner one way to a row:
--   * A look-up is a LATERAL subquery, which OFFSET 0 keeps from being merged into a join.
--   * An UPDATE or DELETE, whose table cannot be in a LATERAL, matches with = ANY (ARRAY[...]) to the same end.
--   * An index of rows or groups is not unique and leaves out the partition, whose lock keeps them distinct.
--   * ORDER BY puts a batch's look-ups in the order of the index, so that they share its pages.
--   * (x IN (SELECT ...)) IS TRUE makes the list a hash table that is built once, and never a nested loop.
-- ROW(t.*)::type stands for a bare t, which on Citus would have the type of a shard.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('query_groups');
CREATE SCHEMA "query_groups";

CREATE TYPE "query_groups"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check('events.e.where', 'condition', 'v > 0',
    '(SELECT (NULL::"query_groups"._e_fields).*) "e"');

-- PostgreSQL reads the query as it was written, so that a mistake is reported in its terms.
SELECT pgjoin._check_query('query_groups', 'joins.query_groups.query', '{"e":["id"]}',
    ARRAY['round']::text[], $sql$
-- joins.query_groups.query at every_option.yaml:141:12
select round(v) as size, avg(v), max(at), bool_or(k = k2) from e group by 1 union all select 0, 0, null, null order by 2 limit 3
$sql$);

SELECT pgjoin._create_type('query_groups', '_events_1', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_groups"._e_fields)."k" AS k_2, (NULL::"query_groups"._e_fields)."k2" AS k2_3,
       (NULL::"query_groups"._e_fields)."version" AS version_4, (NULL::"query_groups"._e_fields)."at" AS at_5,
       (NULL::"query_groups"._e_fields)."v" AS v_7, false AS _deleted, NULL::"query_groups"._e_fields AS _rest
$sql$);

-- An event that has `sent` a row, with the version that it finds, and the one that was stored `before` the batch if that is another.
CREATE TYPE "query_groups"._events_1_correction AS (
    counted boolean, deleted boolean, passes boolean, repeats boolean, repeated boolean,
    sent "query_groups"._events_1, was "query_groups"._events_1, before "query_groups"._events_1
);

SELECT pgjoin._create_type('query_groups', '_map_2', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.k_2, typed.k2_3, typed.at_5, typed.v_7, typed.round_12
FROM (
    SELECT k_2, k2_3, at_5, v_7, round(v_7) AS round_12
    FROM (
        SELECT k_2, k2_3, at_5, v_7 FROM (SELECT (NULL::"query_groups"._events_1).*) _events_1
    ) _1
) typed
$sql$);

SELECT pgjoin._create_type('query_groups', '_exchange_3', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_2, k2_3, at_5, v_7, round_12
FROM (SELECT (NULL::"query_groups"._map_2).*) _map_2
$sql$);

SELECT pgjoin._create_type('query_groups', '_exchange_3_hashed', $sql$
SELECT round_12 AS value_1 FROM (SELECT (NULL::"query_groups"._map_2).*) _map_2
$sql$);
SELECT pgjoin._finish_key('joins.query_groups.query', format('%I.%I', 'query_groups', '_exchange_3_hashed')::regtype);

SELECT pgjoin._create_type('query_groups', '_store_4', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_2, k2_3, at_5, v_7, round_12
FROM (SELECT (NULL::"query_groups"._exchange_3).*) _exchange_3
$sql$);

SELECT pgjoin._create_type('query_groups', '_partial_5', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.round_12, typed.rows_19, typed.values_20, typed.total_21, typed.marks_22, typed.avg_9,
       typed.max_10, typed.removed_23, typed.values_24, typed.trues_25
FROM (
    SELECT round_12, sum(_diff) AS rows_19, sum(_diff) FILTER (WHERE v_7 IS DISTINCT FROM NULL) AS values_20,
           sum(CASE WHEN _diff > 0 THEN pgjoin._summand(v_7) ELSE -pgjoin._summand(v_7) END) AS total_21,
           sum(CASE WHEN _diff > 0 THEN pgjoin._mark(v_7) ELSE -pgjoin._mark(v_7) END) AS marks_22,
           avg(v_7) FILTER (WHERE false) AS avg_9, max(at_5) FILTER (WHERE _diff > 0) AS max_10,
           max(at_5) FILTER (WHERE _diff < 0) AS removed_23,
           sum(_diff) FILTER (WHERE (k_2 = k2_3) IS DISTINCT FROM NULL) AS values_24,
           sum(_diff) FILTER (WHERE k_2 = k2_3) AS trues_25
    FROM (
        SELECT k_2, k2_3, at_5, v_7, round_12, _diff, _key FROM (SELECT (NULL::"query_groups"._store_4).*) _store_4
    ) _1
    GROUP BY _key, round_12
) typed
$sql$);

SELECT pgjoin._create_type('query_groups', '_group_6', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       round_12, rows_19::bigint, values_20::bigint, total_21, marks_22, max_10, values_24::bigint,
       trues_25::bigint, avg_9, false AS bool_or_11
FROM (SELECT (NULL::"query_groups"._partial_5).*) _partial_5
$sql$);

SELECT pgjoin._create_type('query_groups', '_constant_7', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id
FROM (SELECT  FROM (SELECT) _1) typed
$sql$);

-- An error in these rows would stop the workers, so it has to show now.
SELECT count(constant) FROM (SELECT  FROM (SELECT) _1) constant;

SELECT pgjoin._create_type('query_groups', '_union_8', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (
           SELECT round_12 FROM (SELECT (NULL::"query_groups"._group_6).*) _group_6
           UNION ALL
           SELECT 0 FROM (SELECT (NULL::"query_groups"._constant_7).*) _constant_7
       ) AS size_15,
       (
           SELECT avg_9 FROM (SELECT (NULL::"query_groups"._group_6).*) _group_6
           UNION ALL
           SELECT 0 FROM (SELECT (NULL::"query_groups"._constant_7).*) _constant_7
       ) AS avg_16, (SELECT max_10 FROM (SELECT (NULL::"query_groups"._group_6).*) _group_6) AS max_17,
       (SELECT bool_or_11 FROM (SELECT (NULL::"query_groups"._group_6).*) _group_6) AS bool_or_18
$sql$);

SELECT pgjoin._create_type('query_groups', '_map_9', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.size_15, typed.avg_16, typed.max_17, typed.bool_or_18
FROM (
    SELECT size_15, avg_16, max_17, bool_or_18
    FROM (
        SELECT size_15, avg_16, max_17, bool_or_18 FROM (SELECT (NULL::"query_groups"._union_8).*) _union_8
    ) _1
    WHERE pgjoin._fits(avg_16::text, 2000)
) typed
$sql$);

SELECT pgjoin._create_type('query_groups', '_store_10', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       size_15, avg_16, max_17, bool_or_18
FROM (SELECT (NULL::"query_groups"._map_9).*) _map_9
$sql$);

CREATE TABLE "query_groups"._events_1_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, k2_3, version_4, at_5, v_7, _deleted, _rest
FROM (SELECT (NULL::"query_groups"._events_1).*) _events_1 WITH NO DATA;
CREATE INDEX ON "query_groups"._events_1_rows (_key) WITH (deduplicate_items = off);

CREATE TABLE "query_groups"._store_4_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, k2_3, at_5, v_7, round_12
FROM (SELECT (NULL::"query_groups"._store_4).*) _store_4 WITH NO DATA;
CREATE INDEX ON "query_groups"._store_4_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_groups"._store_4_rows ((_key || '\x01'::bytea), at_5);

CREATE TABLE "query_groups"._group_6_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, round_12, rows_19, values_20, total_21, marks_22, max_10, values_24, trues_25, avg_9,
       bool_or_11
FROM (SELECT (NULL::"query_groups"._group_6).*) _group_6 WITH NO DATA;
CREATE INDEX ON "query_groups"._group_6_kept (_key, _id) WITH (deduplicate_items = off);

CREATE TABLE "query_groups"._store_10_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, size_15, avg_16, max_17, bool_or_18
FROM (SELECT (NULL::"query_groups"._store_10).*) _store_10 WITH NO DATA;
CREATE INDEX ON "query_groups"._store_10_kept (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_groups"._store_10_kept (avg_16, _id) WITH (deduplicate_items = off);

-- The parcels that a partition has sent. It deletes each once every partition has read that far.
CREATE TABLE "query_groups"._outbox (
    seq bigint NOT NULL, _part integer NOT NULL, receiver integer NOT NULL, size integer NOT NULL,
    _exchange_3_sent "query_groups"._exchange_3[]
);
-- A parcel is read once, so compressing it would not pay.
ALTER TABLE "query_groups"._outbox ALTER _exchange_3_sent SET STORAGE EXTERNAL, ALTER _exchange_3_sent SET STATISTICS 0;
CREATE INDEX ON "query_groups"._outbox (_part, seq, receiver);

-- The keys, and of an input the ids, whose rows have expired from the table of a node.
CREATE TABLE "query_groups"._forgotten (_at timestamptz NOT NULL, _part integer NOT NULL, node integer NOT NULL, _key bytea NOT NULL, _id bytea);
CREATE INDEX ON "query_groups"._forgotten (_key, node, _id) WITH (deduplicate_items = off);

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('query_groups');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "query_groups"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_groups"._e_fields, repeats boolean
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "query_groups"._e_passes("query_groups"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;
$sql$);

-- The fields of e that have no column of their own.
CREATE FUNCTION "query_groups"._events_1_rest("query_groups"._e_fields) RETURNS "query_groups"._e_fields
LANGUAGE sql IMMUTABLE RETURN ROW(($1)."id", NULL, NULL, NULL, NULL, ($1)."until", NULL)::"query_groups"._e_fields;

-- Works out _map_2. If that fails, it halves the rows until those to blame are alone, and leaves them out.
-- A row fails again when it is retracted, so nothing is retracted that was never added.
CREATE FUNCTION "query_groups"._run_map_2(
    _partition integer, _moment pgjoin._moment, _rows "query_groups"._events_1[], OUT _made "query_groups"._map_2[], OUT _failures pgjoin._failure[]
) LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_rows) / 2;
BEGIN
    SELECT ARRAY(
        SELECT ROW(mapped._diff, mapped._key, mapped._id, k_2, k2_3, at_5, v_7, round_12)::"query_groups"._map_2
        FROM (
            SELECT _diff, _key, _id, k_2, k2_3, at_5, v_7, round(v_7) AS round_12
            FROM (SELECT k_2, k2_3, at_5, v_7, _diff, _key, _id FROM unnest(_rows)) _1
        ) mapped
    ) INTO _made;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error
    OR syntax_error OR feature_not_supported OR undefined_object OR sql_routine_exception OR external_routine_exception THEN
    IF cardinality(_rows) = 0 THEN
        RAISE;
    ELSIF _half = 0 THEN
        -- No row is to blame for an error that needs none.
        PERFORM "query_groups"._run_map_2(_partition, _moment, '{}');
        SELECT array_agg(ROW(change._id, NULL,
                             (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k", change.k2_3 AS "k2", change.version_4 AS "version", change.at_5 AS "at",
            change.v_7 AS "v") _shown), SQLERRM)::pgjoin._failure)
        INTO _failures FROM unnest(_rows) change WHERE change._diff > 0;
    ELSE
        SELECT first._made || second._made, first._failures || second._failures INTO _made, _failures
        FROM "query_groups"._run_map_2(_partition, _moment, _rows[:_half]) first, "query_groups"._run_map_2(_partition, _moment, _rows[_half + 1:]) second;
    END IF;
END
$$;

-- Works out _map_9. If that fails, it halves the rows until those to blame are alone, and leaves them out.
-- A row fails again when it is retracted, so nothing is retracted that was never added.
CREATE FUNCTION "query_groups"._run_map_9(
    _partition integer, _moment pgjoin._moment, _rows "query_groups"._union_8[], OUT _made "query_groups"._map_9[], OUT _failures pgjoin._failure[]
) LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_rows) / 2;
BEGIN
    SELECT ARRAY(
        SELECT ROW(mapped._diff, mapped._key, mapped._id, size_15, avg_16, max_17, bool_or_18)::"query_groups"._map_9
        FROM (
            SELECT _diff, _key, _id, size_15, avg_16, max_17, bool_or_18
            FROM (SELECT size_15, avg_16, max_17, bool_or_18, _diff, _key, _id FROM unnest(_rows)) _1
            WHERE pgjoin._fits(avg_16::text, 2000)
        ) mapped
    ) INTO _made;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error
    OR syntax_error OR feature_not_supported OR undefined_object OR sql_routine_exception OR external_routine_exception THEN
    IF cardinality(_rows) = 0 THEN
        RAISE;
    ELSIF _half = 0 THEN
        -- No row is to blame for an error that needs none.
        PERFORM "query_groups"._run_map_9(_partition, _moment, '{}');
        SELECT array_agg(ROW(change._id, NULL,
                             (SELECT to_jsonb(_shown) FROM (SELECT change.size_15 AS "size", change.avg_16 AS "avg", change.max_17 AS "max", change.bool_or_18 AS "bool_or") _shown), SQLERRM)::pgjoin._failure)
        INTO _failures FROM unnest(_rows) change WHERE change._diff > 0;
    ELSE
        SELECT first._made || second._made, first._failures || second._failures INTO _made, _failures
        FROM "query_groups"._run_map_9(_partition, _moment, _rows[:_half]) first, "query_groups"._run_map_9(_partition, _moment, _rows[_half + 1:]) second;
    END IF;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "query_groups"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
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
        FROM (VALUES ('_events_1_rows', true), ('_store_4_rows', true), ('_group_6_kept', false), ('_store_10_kept', false), ('_forgotten', false)) tables (name, is_state),
        pgjoin._oldest_rows(_moment, name, CASE WHEN is_state THEN _moment.state_swept ELSE _moment.results_swept END,
                            CASE WHEN is_state OR _moment.results_ttl IS NOT NULL THEN 'infinity'::timestamptz END, 1) oldest;
    END IF;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "query_groups".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "query_groups"._e_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL, -- for a batch that starts or ends within a message
    _erased_node integer DEFAULT NULL, _erased text[] DEFAULT NULL -- rows that `pgjoin erase` has taken from a node's table
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_query('query_groups', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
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
    _events_1 "query_groups"._events_1[];
    _late pgjoin._reject[];
    _events_1_corrections "query_groups"._events_1_correction[];
    _repeats integer[];
    _i integer;
    _events_1_last "query_groups"._events_1_correction;
    _events_1_gone "query_groups"._events_1[];
    _events_1_changed "query_groups"._events_1[];
    _events_1_added "query_groups"._events_1[];
    _map_2 "query_groups"._map_2[];
    _failures pgjoin._failure[];
    _exchange_3 "query_groups"._exchange_3[];
    _store_4 "query_groups"._store_4[];
    _store_4_gone "query_groups"._store_4[];
    _store_4_changed "query_groups"._store_4[];
    _store_4_added "query_groups"._store_4[];
    _partial_5 "query_groups"._partial_5[];
    _group_6 "query_groups"._group_6[];
    _group_6_gone "query_groups"._group_6[];
    _group_6_changed "query_groups"._group_6[];
    _group_6_added "query_groups"._group_6[];
    _constant_7 "query_groups"._constant_7[];
    _union_8 "query_groups"._union_8[];
    _map_9 "query_groups"._map_9[];
    _store_10 "query_groups"._store_10[];
    _store_10_gone "query_groups"._store_10[];
    _store_10_changed "query_groups"._store_10[];
    _store_10_added "query_groups"._store_10[];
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
                SELECT * FROM "query_groups"._outbox WHERE _part = _sender AND seq > _after AND seq <= _last AND receiver = _partition ORDER BY seq
            LOOP
                _more := _received >= 20000 AND _parcel.seq > _progress.taken[_sender];
                EXIT senders WHEN _more;
                IF _parcel._exchange_3_sent IS NOT NULL THEN
                    _exchange_3 := _exchange_3 || _parcel._exchange_3_sent;
                END IF;
                _received := _received + _parcel.size;
                _progress.taken[_sender] := _parcel.seq;
            END LOOP;
            _progress.taken[_sender] := _last;
        END;
    END LOOP;
    IF _progress.delivered > _progress.freed THEN
        DELETE FROM "query_groups"._outbox WHERE _part = _partition AND seq > _progress.freed AND seq <= _progress.delivered;
    END IF;

    -- _events_1: take e, and apply corrections and deletes
    IF cardinality(_e_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_groups"._e_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'e', 'late', NULL, jsonb_build_object('id', (event.fields)."id"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _e_events, _late
            FROM unnest(_e_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_groups"._forgotten WHERE _part = _partition AND _key = event.key AND node = 1 AND _id = event.id OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(event.counted, event.deleted, CASE WHEN event.deleted THEN false ELSE EXISTS (SELECT FROM "query_groups"._e_passes(event.fields)) END, event.repeats, false,
                             ROW(1, event.key, event.id, (event.fields)."k", (event.fields)."k2", (event.fields)."version",
                                 (event.fields)."at", (event.fields)."v", false, "query_groups"._events_1_rest(event.fields))::"query_groups"._events_1, stored.was, NULL)::"query_groups"._events_1_correction),
               array_agg(event.ordinality) FILTER (WHERE event.repeats)
        INTO _events_1_corrections, _repeats
        FROM unnest(_e_events) WITH ORDINALITY event
        LEFT JOIN LATERAL (
            SELECT ROW(-1, _key, _id, k_2, k2_3, version_4, at_5, v_7, _deleted, _rest)::"query_groups"._events_1 AS was FROM "query_groups"._events_1_rows
            WHERE NOT event.repeats AND _part = _partition AND _key = event.key AND _id = event.id OFFSET 0
        ) stored ON true;
        IF _repeats IS NOT NULL THEN
            -- An event finds its row as the one before it left that.
            FOREACH _i IN ARRAY _repeats LOOP
                _events_1_corrections[_i - 1].repeated := true;
                _events_1_last := _events_1_corrections[_i - 1];
                SELECT NULL, NULL, NULL, NULL, NULL, NULL, will, CASE WHEN repeats THEN before ELSE was END INTO _events_1_last
                FROM (SELECT (_events_1_last).*) correction,
                LATERAL (SELECT coalesce((sent).version_4 < (was).version_4 OR (was)._deleted AND (sent).version_4 = (was).version_4,
                                         NOT deleted AND (was).version_4 IS NOT NULL) AS stale) versions,
                LATERAL (SELECT CASE
                    WHEN stale THEN 'duplicate'
                    WHEN deleted THEN CASE WHEN (was)._deleted IS FALSE THEN 'applied' ELSE 'duplicate' END
                    WHEN NOT passes THEN 'filtered'
                    WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_2, (was).k2_3, (was).version_4, (was).at_5, (was).v_7, (was)._deleted, (was)._rest), ROW((sent).k_2, (sent).k2_3, (sent).version_4, (sent).at_5, (sent).v_7, (sent)._deleted, (sent)._rest)) THEN 'applied'
                    ELSE 'duplicate' END AS verdict OFFSET 0) compared,
                LATERAL (SELECT CASE WHEN stale THEN was WHEN passes THEN sent
                                     WHEN coalesce((sent).version_4, (was).version_4) IS NOT NULL THEN ROW(1, (sent)._key, (sent)._id, (sent).k_2, (sent).k2_3, coalesce((sent).version_4, (was).version_4),
                                         (sent).at_5, (sent).v_7, true, (sent)._rest)::"query_groups"._events_1 END AS will OFFSET 0) effect;
                _events_1_corrections[_i].was := _events_1_last.was;
                _events_1_corrections[_i].before := _events_1_last.before;
            END LOOP;
        END IF;
        SELECT array_agg(original) FILTER (WHERE writes AND (will)._id IS NULL),
               array_agg(will) FILTER (WHERE writes AND (will)._id IS NOT NULL AND (original)._id IS NOT NULL),
               array_agg(will) FILTER (WHERE writes AND (original)._id IS NULL),
               array_agg(original) FILTER (WHERE writes AND (original)._deleted IS FALSE) || array_agg(will) FILTER (WHERE writes AND (will)._deleted IS FALSE),
               _applied + count(*) FILTER (WHERE counted AND verdict = 'applied'),
               _duplicate + count(*) FILTER (WHERE counted AND verdict = 'duplicate'),
               _filtered + count(*) FILTER (WHERE counted AND verdict = 'filtered')
        INTO _events_1_gone, _events_1_changed, _events_1_added, _events_1, _applied, _duplicate, _filtered
        FROM unnest(_events_1_corrections) correction,
        LATERAL (SELECT coalesce((sent).version_4 < (was).version_4 OR (was)._deleted AND (sent).version_4 = (was).version_4,
                                 NOT deleted AND (was).version_4 IS NOT NULL) AS stale) versions,
        LATERAL (SELECT CASE
            WHEN stale THEN 'duplicate'
            WHEN deleted THEN CASE WHEN (was)._deleted IS FALSE THEN 'applied' ELSE 'duplicate' END
            WHEN NOT passes THEN 'filtered'
            WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_2, (was).k2_3, (was).version_4, (was).at_5, (was).v_7, (was)._deleted, (was)._rest), ROW((sent).k_2, (sent).k2_3, (sent).version_4, (sent).at_5, (sent).v_7, (sent)._deleted, (sent)._rest)) THEN 'applied'
            ELSE 'duplicate' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT CASE WHEN stale THEN was WHEN passes THEN sent
                             WHEN coalesce((sent).version_4, (was).version_4) IS NOT NULL THEN ROW(1, (sent)._key, (sent)._id, (sent).k_2, (sent).k2_3, coalesce((sent).version_4, (was).version_4),
                                 (sent).at_5, (sent).v_7, true, (sent)._rest)::"query_groups"._events_1 END AS will OFFSET 0) effect,
        LATERAL (SELECT CASE WHEN repeats THEN before ELSE was END AS original) first,
        LATERAL (SELECT CASE WHEN repeated THEN false
                             WHEN (original)._id IS NULL THEN (will)._id IS NOT NULL
                             ELSE (will)._id IS NULL OR record_image_ne(ROW((original).k_2, (original).k2_3, (original).version_4, (original).at_5, (original).v_7, (original)._deleted, (original)._rest), ROW((will).k_2, (will).k2_3, (will).version_4, (will).at_5, (will).v_7, (will)._deleted, (will)._rest)) END AS writes OFFSET 0) net;
        IF cardinality(_events_1_gone) > 0 THEN
            DELETE FROM "query_groups"._events_1_rows stored USING unnest(_events_1_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_changed) > 0 THEN
            UPDATE "query_groups"._events_1_rows stored
            SET k_2 = change.k_2, k2_3 = change.k2_3, version_4 = change.version_4, at_5 = change.at_5, v_7 = change.v_7,
                _deleted = change._deleted, _rest = change._rest, _at = _dated
            FROM unnest(_events_1_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_added) > 0 THEN
            INSERT INTO "query_groups"._events_1_rows
            SELECT _dated, _partition, _key, _id, k_2, k2_3, version_4, at_5, v_7, _deleted, _rest FROM unnest(_events_1_added);
        END IF;
    END IF;

    -- _map_2: compute values for e
    IF cardinality(_events_1) > 0 THEN
        SELECT * INTO _map_2, _failures FROM "query_groups"._run_map_2(_partition, _moment, _events_1);
        _events_1_failures := _events_1_failures || _failures;
    END IF;

    -- _exchange_3: receive e
    IF cardinality(_map_2) > 0 THEN
        WITH parcels AS (
            INSERT INTO "query_groups"._outbox (seq, _part, receiver, size, _exchange_3_sent)
            SELECT _progress.sent[_partition] + 1, _partition, _receiver, count(*),
                   array_agg(ROW(_diff, pgjoin._locator(_bytes, _receiver), change._id, k_2, k2_3, at_5, v_7, round_12)::"query_groups"._exchange_3)
            FROM (SELECT *, pgjoin._partition_of(_bytes, 8) AS _receiver
                  FROM (SELECT *, int8send(hash_record_extended(ROW(round_12)::"query_groups"._exchange_3_hashed, 0)) AS _bytes FROM unnest(_map_2) OFFSET 0) keyed ORDER BY _receiver, _diff OFFSET 0) change
            GROUP BY _receiver
            RETURNING receiver)
        SELECT _receivers || array_agg(receiver) INTO _receivers FROM parcels;
    END IF;
    IF cardinality(_exchange_3) > 0 THEN
        -- Of the versions of a row that several parcels bring, only the first can be stored here, and only the last is live.
        SELECT array_agg(ROW(_diff, _key, _id, k_2, k2_3, at_5, v_7, round_12)::"query_groups"._exchange_3) INTO _exchange_3
        FROM (SELECT *, lag(_diff) OVER versions AS _before, lead(_diff) OVER versions AS _after
              FROM unnest(_exchange_3) WITH ORDINALITY WINDOW versions AS (PARTITION BY _key, _id ORDER BY ordinality)) change
        WHERE CASE WHEN _diff < 0 THEN _before ELSE _after END IS NULL;
    END IF;
    IF isfinite(_moment.state_swept) AND cardinality(_exchange_3) > 0 THEN
        SELECT array_agg(ROW(change._diff, change._key, change._id, change.k_2, change.k2_3, change.at_5, change.v_7, change.round_12)::"query_groups"._exchange_3) FILTER (WHERE NOT late),
               array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.round_12 AS "size") _shown),
                             (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k", change.k2_3 AS "k2", change.at_5 AS "at", change.v_7 AS "v",
                                 change.round_12 AS "size") _shown),
                             CASE WHEN change._diff > 0 THEN 'this change' ELSE 'the retraction of this row' END
                             || ' needs rows that have expired')::pgjoin._failure) FILTER (WHERE late)
        INTO _exchange_3, _failures
        FROM unnest(_exchange_3) change, LATERAL (SELECT EXISTS (
            SELECT FROM "query_groups"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (6) OFFSET 0) AS late OFFSET 0) tested;
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'e', 'late', _failures);
        END IF;
    END IF;

    -- _store_4: store e
    IF cardinality(_exchange_3) > 0 THEN
        _store_4 := ARRAY(SELECT ROW(_diff, _key, _id, k_2, k2_3, at_5, v_7, round_12)::"query_groups"._store_4 FROM unnest(_exchange_3));
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(change._diff, change._key, change._id, change.k_2, change.k2_3, change.at_5, change.v_7, change.round_12)::"query_groups"._store_4) FILTER (WHERE NOT late),
                   array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.round_12 AS "size") _shown),
                                 (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k", change.k2_3 AS "k2", change.at_5 AS "at", change.v_7 AS "v",
                                     change.round_12 AS "size") _shown),
                                 CASE WHEN change._diff > 0 THEN 'this change' ELSE 'the retraction of this row' END
                                 || ' needs rows that have expired')::pgjoin._failure) FILTER (WHERE late)
            INTO _store_4, _failures
            FROM unnest(_store_4) change, LATERAL (SELECT (change._id IN (
                SELECT _id FROM unnest(_store_4) retracted WHERE _diff < 0 AND NOT EXISTS (
                    SELECT FROM "query_groups"._store_4_rows WHERE _part = _partition AND _key = retracted._key AND _id = retracted._id AND _at <> 'infinity' OFFSET 0))) IS TRUE AS late OFFSET 0) tested;
            IF _failures IS NOT NULL THEN
                PERFORM pgjoin._report_rows(_moment, 'e', 'late', _failures);
            END IF;
        END IF;
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _store_4_gone, _store_4_changed, _store_4_added, _store_4
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.k_2, retracted.k2_3, retracted.at_5, retracted.v_7,
                       retracted.round_12)::"query_groups"._store_4 AS was,
                   ROW(1, added._key, added._id, added.k_2, added.k2_3, added.at_5, added.v_7, added.round_12)::"query_groups"._store_4 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_store_4) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_store_4) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.k_2, retracted.k2_3, retracted.at_5, retracted.v_7, retracted.round_12), ROW(added.k_2, added.k2_3, added.at_5, added.v_7, added.round_12))
        ) net;
        IF cardinality(_store_4_gone) > 0 THEN
            DELETE FROM "query_groups"._store_4_rows stored USING unnest(_store_4_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_4_changed) > 0 THEN
            UPDATE "query_groups"._store_4_rows stored
            SET k_2 = change.k_2, k2_3 = change.k2_3, at_5 = change.at_5, v_7 = change.v_7, round_12 = change.round_12,
                _at = _dated
            FROM unnest(_store_4_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_4_added) > 0 THEN
            INSERT INTO "query_groups"._store_4_rows
            SELECT _dated, _partition, _key, _id, k_2, k2_3, at_5, v_7, round_12 FROM unnest(_store_4_added);
        END IF;
    END IF;
    IF _erased_node = 4 THEN
        -- A retraction that would need expired rows is left out.
        _store_4 := _store_4 || ARRAY(
            SELECT change FROM unnest(_erased::"query_groups"._store_4[]) change
            WHERE NOT EXISTS (SELECT FROM "query_groups"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (6) OFFSET 0));
    END IF;

    -- _partial_5: total the changes of e by size
    IF cardinality(_store_4) > 0 THEN
        _partial_5 := ARRAY(
            SELECT ROW(1, _key, NULL, round_12, rows_19, values_20, total_21, marks_22, avg_9, max_10, removed_23, values_24,
                       trues_25)::"query_groups"._partial_5
            FROM (
                SELECT _key, round_12, sum(_diff) AS rows_19,
                       sum(_diff) FILTER (WHERE v_7 IS DISTINCT FROM NULL) AS values_20,
                       sum(CASE WHEN _diff > 0 THEN pgjoin._summand(v_7) ELSE -pgjoin._summand(v_7) END) AS total_21,
                       sum(CASE WHEN _diff > 0 THEN pgjoin._mark(v_7) ELSE -pgjoin._mark(v_7) END) AS marks_22,
                       avg(v_7) FILTER (WHERE false) AS avg_9, max(at_5) FILTER (WHERE _diff > 0) AS max_10,
                       max(at_5) FILTER (WHERE _diff < 0) AS removed_23,
                       sum(_diff) FILTER (WHERE (k_2 = k2_3) IS DISTINCT FROM NULL) AS values_24,
                       sum(_diff) FILTER (WHERE k_2 = k2_3) AS trues_25
                FROM (SELECT * FROM unnest(_store_4)) _1
                GROUP BY _key, round_12
            ) subtotals);
    END IF;

    -- _group_6: keep avg, max, bool_or for each size
    IF cardinality(_partial_5) > 0 THEN
        SELECT array_agg(will) FILTER (WHERE stays AND NOT existed),
               array_agg(was) FILTER (WHERE existed AND NOT stays),
               array_agg(will) FILTER (WHERE existed AND stays AND (
                   record_image_ne(ROW((was).rows_19, (was).values_20, (was).total_21, (was).marks_22, (was).max_10, (was).values_24, (was).trues_25), ROW((will).rows_19, (will).values_20, (will).total_21, (will).marks_22, (will).max_10, (will).values_24, (will).trues_25)) OR _moment.results_ttl IS NOT NULL AND stored._at < _dated)),
               array_agg(was) FILTER (WHERE existed AND shows) || array_agg(will) FILTER (WHERE stays AND shows)
        INTO _group_6_added, _group_6_gone, _group_6_changed, _group_6
        FROM (SELECT * FROM unnest(_partial_5) ORDER BY _key) batch
        LEFT JOIN LATERAL (
            SELECT * FROM "query_groups"._group_6_kept WHERE _part = _partition AND _key = batch._key AND round_12 IS NOT DISTINCT FROM batch.round_12 OFFSET 0
        ) stored ON true,
        LATERAL (SELECT coalesce(stored.rows_19, 0) + coalesce(batch.rows_19, 0) AS rows_19,
                        coalesce(stored.values_20, 0) + coalesce(batch.values_20, 0) AS values_20,
                        coalesce(stored.total_21 + batch.total_21, stored.total_21, batch.total_21) AS total_21,
                        coalesce(stored.marks_22 + batch.marks_22, stored.marks_22, batch.marks_22) AS marks_22,
                        CASE WHEN batch.removed_23 = stored.max_10 THEN (
                            SELECT at_5 FROM (
                                SELECT _key, _id, k_2, k2_3, at_5, v_7, round_12
                                FROM "query_groups"._store_4_rows
                                WHERE _part = _partition AND _key || '\x01'::bytea = batch._key || '\x01'::bytea
                            ) live
                            WHERE at_5 IS NOT NULL AND round_12 IS NOT DISTINCT FROM batch.round_12 ORDER BY at_5 DESC LIMIT 1
                        ) ELSE greatest(stored.max_10, batch.max_10) END AS max_10,
                        coalesce(stored.values_24, 0) + coalesce(batch.values_24, 0) AS values_24,
                        coalesce(stored.trues_25, 0) + coalesce(batch.trues_25, 0) AS trues_25 OFFSET 0) merged,
        LATERAL (SELECT ROW(-1, stored._key, stored._id, stored.round_12, stored.rows_19, stored.values_20, stored.total_21,
                            stored.marks_22, stored.max_10, stored.values_24, stored.trues_25, stored.avg_9, stored.bool_or_11)::"query_groups"._group_6 AS was,
                        ROW(1, batch._key, coalesce(stored._id, substr(sha256(record_send(ROW(batch.round_12))), 1, 12)),
                            coalesce(stored.round_12, batch.round_12), merged.rows_19, merged.values_20, merged.total_21,
                            merged.marks_22, merged.max_10, merged.values_24, merged.trues_25,
                            CASE WHEN merged.values_20 > 0 THEN pgjoin._mean(pgjoin._sum(merged.total_21, merged.marks_22, batch.avg_9), merged.values_20::bigint) END,
                            CASE WHEN merged.values_24 > 0 THEN coalesce(merged.trues_25, 0) > 0 END)::"query_groups"._group_6 AS will,
                        stored._id IS NOT NULL AS existed, merged.rows_19 > 0 AS stays OFFSET 0) versions,
        LATERAL (SELECT existed <> stays OR record_image_ne(ROW((was).avg_9, (was).max_10, (was).bool_or_11), ROW((will).avg_9, (will).max_10, (will).bool_or_11)) AS shows OFFSET 0) compared;
        IF cardinality(_group_6_gone) > 0 THEN
            DELETE FROM "query_groups"._group_6_kept stored USING unnest(_group_6_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_group_6_changed) > 0 THEN
            UPDATE "query_groups"._group_6_kept stored
            SET round_12 = change.round_12, rows_19 = change.rows_19, values_20 = change.values_20,
                total_21 = change.total_21, marks_22 = change.marks_22, max_10 = change.max_10,
                values_24 = change.values_24, trues_25 = change.trues_25, avg_9 = change.avg_9,
                bool_or_11 = change.bool_or_11, _at = _dated
            FROM unnest(_group_6_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_group_6_added) > 0 THEN
            INSERT INTO "query_groups"._group_6_kept
            SELECT _dated, _partition, _key, _id, round_12, rows_19, values_20, total_21, marks_22, max_10, values_24, trues_25, avg_9,
                   bool_or_11 FROM unnest(_group_6_added);
        END IF;
    END IF;
    IF _erased_node = 6 THEN
        _group_6 := _group_6 || _erased::"query_groups"._group_6[];
    END IF;

    -- _constant_7: give the constant rows
    IF _progress.starts THEN
        _constant_7 := ARRAY(
            SELECT ROW(1, '', int8send(row_number() OVER ()))::"query_groups"._constant_7
            FROM (SELECT  FROM (SELECT) _1) constant);
    END IF;

    -- _union_8: unite the groups by size and constants
    IF cardinality(_group_6) > 0 OR cardinality(_constant_7) > 0 THEN
        _union_8 := ARRAY(
            SELECT ROW(change._diff, change._key, '\x00'::bytea || change._id, round_12, avg_9, max_10, bool_or_11)::"query_groups"._union_8
            FROM unnest(_group_6) change
            UNION ALL
            SELECT ROW(change._diff, change._key, '\x01'::bytea || change._id, 0, 0, NULL, NULL)::"query_groups"._union_8
            FROM unnest(_constant_7) change);
    END IF;

    -- _map_9: filter the groups by size and constants
    IF cardinality(_union_8) > 0 THEN
        SELECT * INTO _map_9, _failures FROM "query_groups"._run_map_9(_partition, _moment, _union_8);
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'e', 'failed', _failures);
        END IF;
    END IF;

    -- _store_10: store the groups by size and constants
    IF cardinality(_map_9) > 0 THEN
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes)
        INTO _store_10_gone, _store_10_changed, _store_10_added
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.size_15, retracted.avg_16, retracted.max_17,
                       retracted.bool_or_18)::"query_groups"._store_10 AS was,
                   ROW(1, added._key, added._id, added.size_15, added.avg_16, added.max_17, added.bool_or_18)::"query_groups"._store_10 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_map_9) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_map_9) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.size_15, retracted.avg_16, retracted.max_17, retracted.bool_or_18), ROW(added.size_15, added.avg_16, added.max_17, added.bool_or_18))
        ) net;
        IF isfinite(_moment.results_swept) THEN
            -- A row that changes may have expired, and then has to be added again.
            _store_10_gone := _store_10_gone || _store_10_changed;
            _store_10_added := _store_10_added || _store_10_changed;
            _store_10_changed := NULL;
        END IF;
        IF cardinality(_store_10_gone) > 0 THEN
            DELETE FROM "query_groups"._store_10_kept stored USING unnest(_store_10_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_10_changed) > 0 THEN
            UPDATE "query_groups"._store_10_kept stored
            SET size_15 = change.size_15, avg_16 = change.avg_16, max_17 = change.max_17, bool_or_18 = change.bool_or_18,
                _at = _dated
            FROM unnest(_store_10_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_store_10_added) > 0 THEN
            INSERT INTO "query_groups"._store_10_kept
            SELECT _dated, _partition, _key, _id, size_15, avg_16, max_17, bool_or_18 FROM unnest(_store_10_added);
        END IF;
    END IF;
    IF _events_1_failures IS NOT NULL THEN
        -- The dead letter of an event has its message, which a worker sends only once one has failed.
        IF NOT _careful THEN
            RAISE EXCEPTION '%', (_events_1_failures[1]).cause USING ERRCODE = 'data_exception';
        END IF;
        SELECT _batch.rejects || array_agg(reject ORDER BY n), _applied - count(*), _failed + count(*) INTO _batch.rejects, _applied, _failed
        FROM (
            SELECT DISTINCT ON (failure.id) failure.id, event.n,
                   ROW(event.seq, event.at, 'e', 'failed', NULL, jsonb_build_object('id', (event.fields)."id"),
                       left(failure.cause, 1000), event.message)::pgjoin._reject AS reject
            FROM unnest(_events_1_failures) failure FULL JOIN unnest(_e_events) event ON failure.id = event.id
            ORDER BY failure.id, event.deleted, event.n DESC OFFSET 0) failed
        WHERE id IS NOT NULL;
    END IF;

    -- Enters the batch in the ledger.
    PERFORM pgjoin._save_progress(_moment, _progress, _sent => _receivers IS NOT NULL);
    PERFORM pgjoin._close(_end, _batch, _applied + _counted[1], _duplicate + _counted[2], _filtered + _counted[3]);
    RETURN ARRAY[_failed, _more::integer, CASE WHEN _forecast THEN "query_groups"._forecast(_partition, _end, _batch) ELSE 0 END]
           || ARRAY(SELECT DISTINCT unnest(_receivers));
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "query_groups".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('query_groups', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _results_horizon timestamptz;
    _keys bytea[];
    _ids bytea[];
    _kept integer;
BEGIN
    _results_horizon := coalesce(_moment.now - _moment.state_ttl - _moment.results_ttl, '-infinity');
    _until := pgjoin._oldest_rows(_moment, '_events_1_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_events_1_rows', 1, 'id', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_4_rows', _moment.state_swept, _moment.state_horizon, _limit);
    IF _until IS NOT NULL THEN
        -- An expired row can no longer go, so of a key's expired rows only the best can ever be read. Those are dated for ever.
        SELECT array_agg(DISTINCT _key) INTO _keys FROM "query_groups"._store_4_rows WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.state_swept AND _until;
        SELECT array_agg(best._id), array_agg(DISTINCT key || '\x01'::bytea) INTO _ids, _keys FROM unnest(_keys) key, LATERAL (
            SELECT DISTINCT round_12 FROM "query_groups"._store_4_rows WHERE _part = _partition AND _key || '\x01'::bytea = key || '\x01'::bytea
        ) sharing, LATERAL (
            (SELECT _id FROM "query_groups"._store_4_rows
             WHERE _part = _partition AND _key || '\x01'::bytea = key || '\x01'::bytea AND (_at <= _until OR _at = 'infinity') AND round_12 IS NOT DISTINCT FROM sharing.round_12 AND at_5 IS NOT NULL
             ORDER BY at_5 DESC LIMIT 1)) best;
        UPDATE "query_groups"._store_4_rows SET _at = _until WHERE _part = _partition AND _key || '\x01'::bytea = ANY (_keys) AND _at = 'infinity';
        UPDATE "query_groups"._store_4_rows SET _at = 'infinity' WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.state_swept AND _until AND (_id IN (SELECT unnest(_ids))) IS TRUE;
        GET DIAGNOSTICS _kept = ROW_COUNT;
        _count := _count + _kept;
    END IF;
    _count := _count + pgjoin._free_rows(_moment, '_store_4_rows', 4, 'nothing', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_group_6_kept', _moment.results_swept, _results_horizon, _limit);
    IF _until IS NOT NULL THEN
        -- A key stays while it has rows that have not expired, and otherwise takes its best ones with it.
        UPDATE "query_groups"._group_6_kept expired SET _at = _moment.now
        WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _until AND EXISTS (
            SELECT FROM "query_groups"._store_4_rows WHERE _part = _partition AND _key || '\x01'::bytea = expired._key || '\x01'::bytea
                AND _at <> 'infinity' AND round_12 IS NOT DISTINCT FROM expired.round_12 OFFSET 0);
        GET DIAGNOSTICS _kept = ROW_COUNT;
        _count := _count + _kept;
        SELECT array_agg(_key || '\x01'::bytea) INTO _keys FROM "query_groups"._group_6_kept WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _until;
        DELETE FROM "query_groups"._store_4_rows best WHERE _part = _partition AND _key || '\x01'::bytea = ANY (_keys) AND EXISTS (
            SELECT FROM "query_groups"._group_6_kept WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _until AND _key = best._key AND round_12 IS NOT DISTINCT FROM best.round_12 OFFSET 0);
    END IF;
    _count := _count + pgjoin._free_rows(_moment, '_group_6_kept', 6, 'key', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_10_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_10_kept', 10, 'nothing', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_forgotten', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_forgotten', 0, 'nothing', _moment.results_swept, _until);
    PERFORM pgjoin._end_query_sweep(_moment, _results_horizon, _is_complete => _count < _limit);
    RETURN _count + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "query_groups"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT * INTO _spellings, _rows FROM pgjoin._explain_steps('query_groups', _values, ARRAY[
        '{"table":"_events_1_rows","event":"e","status":"stored","detail":"step 1, take e, and apply corrections and deletes","ttl":"state","key":[{"label":"id","type":"text","names":["id_1"]}],"columns":{"at_5":"at","k2_3":"k2","k_2":"k","v_7":"v","version_4":"version"}}',
        '{"table":"_store_4_rows","event":"e","status":"stored","detail":"step 2, store e","ttl":"state","hashed":"_exchange_3_hashed","key":[{"label":"size","names":["round_12","size_15"]}],"columns":{"at_5":"at","k2_3":"k2","k_2":"k","round_12":"size","v_7":"v"}}',
        '{"table":"_group_6_kept","event":"e","status":"stored","detail":"step 2, keep avg, max, bool_or for each size","ttl":"results","hashed":"_exchange_3_hashed","key":[{"label":"size","names":["round_12","size_15"]}],"columns":{"avg_9":"avg","bool_or_11":"bool_or","max_10":"max","round_12":"size"}}'
    ]::jsonb[]);
END
$$;

-- Compares each table with what its node makes of all the live rows before it. No row may be between two steps.
CREATE FUNCTION "query_groups"._verify() RETURNS SETOF pgjoin._verdict
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp SET jit = off AS $$
DECLARE
    _moment pgjoin._moment := jsonb_populate_record(NULL::pgjoin._moment, '{}');
    _differences jsonb[];
BEGIN
    IF EXISTS (SELECT 1 FROM "query_groups"._forgotten WHERE _key = '' AND node IN (4, 1)) THEN
        RETURN NEXT pgjoin._checked('step 2, store e', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_events_1 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, k_2, k2_3, version_4, at_5, v_7 FROM "query_groups"._events_1_rows WHERE NOT _deleted
        ), live_map_2 AS MATERIALIZED (
            SELECT _part, made.*
            FROM (SELECT _part, array_agg(ROW(1, _key, _id, k_2, k2_3, version_4, at_5, v_7, NULL, NULL)::"query_groups"._events_1) AS chunk
                  FROM (SELECT *, row_number() OVER () AS _n FROM live_events_1) numbered GROUP BY _part, _n / 20000) chunks,
            unnest(("query_groups"._run_map_2(_part, _moment, chunk))._made) made
        ), live_exchange_3 AS MATERIALIZED (
            SELECT _diff, pgjoin._partition_of(_bytes, 8) AS _part, _key, _id, k_2, k2_3, at_5, v_7, round_12
            FROM (SELECT *, int8send(hash_record_extended(ROW(round_12)::"query_groups"._exchange_3_hashed, 0)) AS _bytes FROM live_map_2) keyed
        ), stored AS MATERIALIZED (SELECT * FROM "query_groups"._store_4_rows)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.k_2 AS "k", expected.k2_3 AS "k2", expected.at_5 AS "at", expected.v_7 AS "v",
                    expected.round_12 AS "size") _shown) AS fields FROM (TABLE live_exchange_3) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.k_2 AS "k", stored.k2_3 AS "k2", stored.at_5 AS "at", stored.v_7 AS "v",
                    stored.round_12 AS "size") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store e', _differences);
    END IF;
    IF EXISTS (SELECT 1 FROM "query_groups"._forgotten WHERE _key = '' AND node IN (6, 4)) THEN
        RETURN NEXT pgjoin._checked('step 2, keep avg, max, bool_or for each size', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_store_4 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, k_2, k2_3, at_5, v_7, round_12 FROM "query_groups"._store_4_rows
        ), live_partial_5 AS MATERIALIZED (
            SELECT 1 AS _diff, 0 AS _part, ''::bytea AS _key, ''::bytea AS _id, * FROM (
                SELECT round_12, sum(_diff) AS rows_19, sum(_diff) FILTER (WHERE v_7 IS DISTINCT FROM NULL) AS values_20,
                       sum(CASE WHEN _diff > 0 THEN pgjoin._summand(v_7) ELSE -pgjoin._summand(v_7) END) AS total_21,
                       sum(CASE WHEN _diff > 0 THEN pgjoin._mark(v_7) ELSE -pgjoin._mark(v_7) END) AS marks_22,
                       avg(v_7) FILTER (WHERE false) AS avg_9, max(at_5) FILTER (WHERE _diff > 0) AS max_10,
                       max(at_5) FILTER (WHERE _diff < 0) AS removed_23,
                       sum(_diff) FILTER (WHERE (k_2 = k2_3) IS DISTINCT FROM NULL) AS values_24,
                       sum(_diff) FILTER (WHERE k_2 = k2_3) AS trues_25
                FROM (TABLE live_store_4) _1
                GROUP BY round_12
            ) subtotals
        ), stored AS MATERIALIZED (SELECT * FROM "query_groups"._group_6_kept)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.round_12 AS "size", expected.avg_9 AS "avg", expected.max_10 AS "max",
                    expected.bool_or_11 AS "bool_or") _shown) AS fields FROM (
                    SELECT merged.round_12 AS round_12,
                           CASE WHEN merged.values_20 > 0 THEN pgjoin._mean(pgjoin._sum(merged.total_21, merged.marks_22, merged.avg_9), merged.values_20::bigint) END AS avg_9,
                           merged.max_10 AS max_10,
                           CASE WHEN merged.values_24 > 0 THEN coalesce(merged.trues_25, 0) > 0 END AS bool_or_11 FROM live_partial_5 merged
                ) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.round_12 AS "size", stored.avg_9 AS "avg", stored.max_10 AS "max", stored.bool_or_11 AS "bool_or") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, keep avg, max, bool_or for each size', _differences);
    END IF;
    IF EXISTS (SELECT 1 FROM "query_groups"._forgotten WHERE _key = '' AND node IN (10, 6)) THEN
        RETURN NEXT pgjoin._checked('step 2, store the groups by size and constants', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        WITH live_group_6 AS MATERIALIZED (
            SELECT 1 AS _diff, _part, _key, _id, round_12, avg_9, max_10, bool_or_11 FROM "query_groups"._group_6_kept
        ), live_constant_7 AS MATERIALIZED (
            SELECT 1 AS _diff, 0 AS _part, ''::bytea AS _key, ''::bytea AS _id, * FROM (SELECT  FROM (SELECT) _1) constant
        ), live_union_8 AS MATERIALIZED (
            SELECT _part, (change).* FROM (
                SELECT _part, ROW(1, _key, _id, round_12, avg_9, max_10, bool_or_11)::"query_groups"._union_8 AS change FROM live_group_6
                UNION ALL
                SELECT _part, ROW(1, _key, _id, 0, 0, NULL, NULL)::"query_groups"._union_8 AS change FROM live_constant_7) united
        ), live_map_9 AS MATERIALIZED (
            SELECT _part, made.*
            FROM (SELECT _part, array_agg(ROW(1, _key, _id, size_15, avg_16, max_17, bool_or_18)::"query_groups"._union_8) AS chunk
                  FROM (SELECT *, row_number() OVER () AS _n FROM live_union_8) numbered GROUP BY _part, _n / 20000) chunks,
            unnest(("query_groups"._run_map_9(_part, _moment, chunk))._made) made
        ), stored AS MATERIALIZED (SELECT * FROM "query_groups"._store_10_kept)
        SELECT array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
            SELECT fields, sum(diff) AS copies FROM (
                SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.size_15 AS "size", expected.avg_16 AS "avg", expected.max_17 AS "max",
                    expected.bool_or_18 AS "bool_or") _shown) AS fields FROM (TABLE live_map_9) expected
                UNION ALL
                SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.size_15 AS "size", stored.avg_16 AS "avg", stored.max_17 AS "max", stored.bool_or_18 AS "bool_or") _shown) FROM stored
            ) both_ways GROUP BY fields) compared
        WHERE copies <> 0;
        RETURN NEXT pgjoin._checked('step 2, store the groups by size and constants', _differences);
    END IF;
END
$$;

CREATE VIEW "query_groups"."results" AS
SELECT size_15 AS "size", avg_16 AS "avg", max_17 AS "max", bool_or_18 AS "bool_or"
FROM (
    SELECT size_15, avg_16, max_17, bool_or_18, id_26
    FROM (
        SELECT size_15, avg_16, max_17, bool_or_18, _id AS id_26
        FROM "query_groups"._store_10_kept
    ) _1
    ORDER BY avg_16, id_26
    LIMIT 3
) _2
ORDER BY avg_16, id_26;

CREATE VIEW "query_groups"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "query_groups"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'query_groups';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('query_groups');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "query_groups" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('query_groups', $sql$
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
      "routes": [{"key": ["id"], "outer": true}],
      "primary_key": true,
      "rows": "35e3f2dac79e",
      "uses": ["id", "k", "k2", "version", "at", "v"]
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
  "query": {"hops": 1, "key": ["size"], "ordered": true},
  "tables": [
    {
      "table": "_events_1_rows",
      "role": "rows",
      "names": {"at_5": ["at"], "k2_3": ["k2"], "k_2": ["k"], "v_7": ["v"], "version_4": ["version"]},
      "record": "_rest",
      "key": [{"type": "text", "names": ["id"]}],
      "node": 1
    },
    {
      "table": "_store_4_rows",
      "role": "steps",
      "names": {"at_5": ["at"], "k2_3": ["k2"], "k_2": ["k"], "round_12": ["size"], "v_7": ["v"]},
      "node": 4,
      "retracts": true
    },
    {
      "table": "_group_6_kept",
      "role": "steps",
      "names": {"avg_9": ["avg"], "bool_or_11": ["bool_or"], "max_10": ["max"], "round_12": ["size"]},
      "node": 6,
      "retracts": true
    },
    {
      "table": "_store_10_kept",
      "role": "steps",
      "names": {"avg_16": ["avg"], "bool_or_18": ["bool_or"], "max_17": ["max"], "size_15": ["size"]},
      "node": 10
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('query_groups', 'state', '30 days');
SELECT pgjoin.set_ttl('query_groups', 'changes', '7 days');
SELECT pgjoin.set_ttl('query_groups', 'dead_letters', '30 days');
SELECT pgjoin._check_results('query_groups', 'joins.query_groups.query');
SELECT pgjoin._distribute('query_groups');
