-- query_reruns: a query, in 8 partition(s). `pgjoin plan` describes its steps.
--
-- Users read the views at the end. Workers call apply with each batch of events, and sweep to free expired rows.
-- apply takes the batch through the nodes below. Each turns the changes of its inputs into changes of its own, which are
-- rows that come (_diff = 1) or go (-1), with the bytes of a _key and of an _id. A node's type and table bear its name.
--
--   _events_1: take equi_unstored, and apply corrections and deletes
--   _events_2: take d
--   _store_3: store d
--   _rerun_4: run a subquery again for each affected row of equi_unstored
--   _rerun_5: for each k that changes, take the first of the computed rows
--
-- Plans are cached, often while the tables are empty, so each statement leaves the planner one way to a row:
--   * A look-up is a LATERAL subquery, which OFFSET 0 keeps from being merged into a join.
--   * An UPDATE or DELETE, whose table cannot be in a LATERAL, matches with = ANY (ARRAY[...]) to the same end.
--   * An index of rows or groups is not unique and leaves out the partition, whose lock keeps them distinct.
--   * ORDER BY puts a batch's look-ups in the order of the index, so that they share its pages.
--   * (x IN (SELECT ...)) IS TRUE makes the list a hash table that is built once, and never a nested loop.
-- ROW(t.*)::type stands for a bare t, which on Citus would have the type of a shard.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('query_reruns');
CREATE SCHEMA "query_reruns";

SELECT pgjoin._create_type('query_reruns', '_equi_unstored_fields', $sql$
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM (SELECT (NULL::"equi_unstored"._output).*) o
$sql$);

CREATE TYPE "query_reruns"._d_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

SELECT pgjoin._check_feed('joins.query_reruns.query', 'equi_unstored');

-- PostgreSQL reads the query as it was written, so that a mistake is reported in its terms.
SELECT pgjoin._check_query('query_reruns', 'joins.query_reruns.query', '{"d":[],"equi_unstored":[]}',
    ARRAY[]::text[], $sql$
-- joins.query_reruns.query at every_option.yaml:144:7
select distinct on (u.k) u.k, next.t
from equi_unstored u, lateral (select t from d where d.k = u.k and d.t > u.t order by t limit 2) next
order by u.k, next.t
$sql$);

SELECT pgjoin._create_type('query_reruns', '_events_1', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_reruns"._equi_unstored_fields)."k" AS k_2,
       (NULL::"query_reruns"._equi_unstored_fields)."t" AS t_3,
       NULL::"query_reruns"._equi_unstored_fields AS _rest
$sql$);

-- An event that has `sent` a row, with the version that it finds, and the one that was stored `before` the batch if that is another.
CREATE TYPE "query_reruns"._events_1_correction AS (
    counted boolean, deleted boolean, passes boolean, repeats boolean, repeated boolean,
    sent "query_reruns"._events_1, was "query_reruns"._events_1, before "query_reruns"._events_1
);

SELECT pgjoin._create_type('query_reruns', '_events_2', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       (NULL::"query_reruns"._d_fields)."k" AS k_10, (NULL::"query_reruns"._d_fields)."t" AS t_11
$sql$);

SELECT pgjoin._create_type('query_reruns', '_store_3', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       k_10, t_11
FROM (SELECT (NULL::"query_reruns"._events_2).*) _events_2
$sql$);

SELECT pgjoin._create_type('query_reruns', '_rerun_4', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.k_2, typed.t_11
FROM (
    SELECT k_2, t_11
    FROM (SELECT k_2, t_3 FROM (SELECT (NULL::"query_reruns"._events_1).*) _events_1) _1
    JOIN LATERAL (
        SELECT k_10, t_11, id_15
        FROM (
            SELECT k_10, t_11, id_15
            FROM (
                SELECT k_10, t_11, _id AS id_15 FROM (SELECT (NULL::"query_reruns"._store_3).*) _store_3
            ) _2
            WHERE k_10 = k_2
              AND t_11 > t_3
            ORDER BY t_11, id_15
            LIMIT 2
        ) _3
    ) _4 ON true
) typed
$sql$);

SELECT pgjoin._create_type('query_reruns', '_rerun_5', $sql$
SELECT 0 AS _diff, ''::bytea AS _key, ''::bytea AS _id,
       typed.k_2, typed.t_11
FROM (SELECT (NULL::"query_reruns"._rerun_4).*) _unit, LATERAL (
    SELECT k_2, t_11
    FROM (SELECT k_2, t_11, _id FROM (SELECT (NULL::"query_reruns"._rerun_4).*) _rerun_4) _1
    ORDER BY t_11, _id
    LIMIT 1
) typed
$sql$);

CREATE TABLE "query_reruns"._events_1_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, t_3, _rest
FROM (SELECT (NULL::"query_reruns"._events_1).*) _events_1 WITH NO DATA;
CREATE INDEX ON "query_reruns"._events_1_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_reruns"._events_1_rows ((_key || '\x01'::bytea), t_3);

CREATE TABLE "query_reruns"._store_3_rows AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_10, t_11
FROM (SELECT (NULL::"query_reruns"._store_3).*) _store_3 WITH NO DATA;
CREATE INDEX ON "query_reruns"._store_3_rows ((_key || '\x01'::bytea), t_11, _id);

CREATE TABLE "query_reruns"._rerun_4_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, t_11
FROM (SELECT (NULL::"query_reruns"._rerun_4).*) _rerun_4 WITH NO DATA;
CREATE INDEX ON "query_reruns"._rerun_4_kept (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "query_reruns"._rerun_4_kept ((_key || '\x01'::bytea), t_11, _id);

CREATE TABLE "query_reruns"._rerun_5_kept AS
SELECT NULL::timestamptz AS _at, 0 AS _part, _key, _id, k_2, t_11
FROM (SELECT (NULL::"query_reruns"._rerun_5).*) _rerun_5 WITH NO DATA;
CREATE INDEX ON "query_reruns"._rerun_5_kept (_key) WITH (deduplicate_items = off);

-- The keys, and of an input the ids, whose rows have expired from the table of a node.
CREATE TABLE "query_reruns"._forgotten (_at timestamptz NOT NULL, _part integer NOT NULL, node integer NOT NULL, _key bytea NOT NULL, _id bytea);
CREATE INDEX ON "query_reruns"._forgotten (_key, node, _id) WITH (deduplicate_items = off);

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('query_reruns');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "query_reruns"._equi_unstored_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_reruns"._equi_unstored_fields, repeats boolean
);

CREATE TYPE "query_reruns"._d_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "query_reruns"._d_fields, repeats boolean
);

-- The fields of equi_unstored that have no column of their own.
CREATE FUNCTION "query_reruns"._events_1_rest("query_reruns"._equi_unstored_fields) RETURNS "query_reruns"._equi_unstored_fields
LANGUAGE sql IMMUTABLE RETURN ROW(($1)."id", NULL, NULL, ($1)."v", ($1)."b_id", ($1)."b_k", ($1)."b_t", ($1)."b_v")::"query_reruns"._equi_unstored_fields;

-- Works out _rerun_4. If that fails, it halves the rows until those to blame are alone, and leaves them out.
-- A row fails again when it is retracted, so nothing is retracted that was never added.
CREATE FUNCTION "query_reruns"._run_rerun_4(
    _partition integer, _moment pgjoin._moment, _rows "query_reruns"._events_1[], OUT _made "query_reruns"._rerun_4[], OUT _failures pgjoin._failure[]
) LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_rows) / 2;
BEGIN
    SELECT ARRAY(
        SELECT ROW(1, _unit._key, made._id || int4send(coalesce(ordinal_16, 0)::integer), made.k_2, made.t_11)::"query_reruns"._rerun_4
        FROM unnest(_rows) _unit, LATERAL (
            SELECT * FROM (
                SELECT k_2, t_11, _id, ordinal_16
                FROM (SELECT _unit.k_2, _unit.t_3, _unit._id) _1
                JOIN LATERAL (
                    SELECT k_10, t_11, id_15, row_number() OVER () AS ordinal_16
                    FROM (
                        SELECT k_10, t_11, id_15
                        FROM (
                            SELECT k_10, t_11, _id AS id_15
                            FROM "query_reruns"._store_3_rows
                            WHERE _part = _partition AND _key || '\x01'::bytea = _unit._key || '\x01'::bytea
                        ) _2
                        WHERE k_10 = k_2
                          AND t_11 > t_3
                        ORDER BY t_11, id_15
                        LIMIT 2
                    ) _3
                ) _4 ON true
            ) body OFFSET 0
        ) made
        WHERE _unit._diff > 0
    ) INTO _made;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error
    OR syntax_error OR feature_not_supported OR undefined_object OR sql_routine_exception OR external_routine_exception THEN
    IF cardinality(_rows) = 0 THEN
        RAISE;
    ELSIF _half = 0 THEN
        -- No row is to blame for an error that needs none.
        PERFORM "query_reruns"._run_rerun_4(_partition, _moment, '{}');
        SELECT array_agg(ROW(change._id, NULL,
                             (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k", change.t_3 AS "t") _shown), SQLERRM)::pgjoin._failure)
        INTO _failures FROM unnest(_rows) change WHERE change._diff > 0;
    ELSE
        SELECT first._made || second._made, first._failures || second._failures INTO _made, _failures
        FROM "query_reruns"._run_rerun_4(_partition, _moment, _rows[:_half]) first, "query_reruns"._run_rerun_4(_partition, _moment, _rows[_half + 1:]) second;
    END IF;
END
$$;

-- Works out _rerun_5. If that fails, it halves the rows until those to blame are alone, and leaves them out.
-- A row fails again when it is retracted, so nothing is retracted that was never added.
CREATE FUNCTION "query_reruns"._run_rerun_5(
    _partition integer, _moment pgjoin._moment, _rows "query_reruns"._rerun_4[], OUT _made "query_reruns"._rerun_5[], OUT _failures pgjoin._failure[]
) LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_rows) / 2;
BEGIN
    SELECT ARRAY(
        SELECT ROW(1, _unit._key, made._id, made.k_2, made.t_11)::"query_reruns"._rerun_5
        FROM unnest(_rows) _unit, LATERAL (
            SELECT * FROM (
                SELECT k_2, t_11, _id
                FROM (
                    SELECT k_2, t_11, _id
                    FROM "query_reruns"._rerun_4_kept
                    WHERE _part = _partition AND _key || '\x01'::bytea = _unit._key || '\x01'::bytea
                ) _1
                ORDER BY t_11, _id
                LIMIT 1
            ) body OFFSET 0
        ) made
        WHERE _unit._diff > 0
    ) INTO _made;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error
    OR syntax_error OR feature_not_supported OR undefined_object OR sql_routine_exception OR external_routine_exception THEN
    IF cardinality(_rows) = 0 THEN
        RAISE;
    ELSIF _half = 0 THEN
        -- No row is to blame for an error that needs none.
        PERFORM "query_reruns"._run_rerun_5(_partition, _moment, '{}');
        SELECT array_agg(ROW(change._id, (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k") _shown),
                             (SELECT to_jsonb(_shown) FROM (SELECT change.k_2 AS "k") _shown), SQLERRM)::pgjoin._failure)
        INTO _failures FROM unnest(_rows) change WHERE change._diff > 0;
    ELSE
        SELECT first._made || second._made, first._failures || second._failures INTO _made, _failures
        FROM "query_reruns"._run_rerun_5(_partition, _moment, _rows[:_half]) first, "query_reruns"._run_rerun_5(_partition, _moment, _rows[_half + 1:]) second;
    END IF;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "query_reruns"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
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
        FROM (VALUES ('_events_1_rows', true), ('_store_3_rows', true), ('_rerun_4_kept', false), ('_rerun_5_kept', false), ('_forgotten', false)) tables (name, is_state),
        pgjoin._oldest_rows(_moment, name, CASE WHEN is_state THEN _moment.state_swept ELSE _moment.results_swept END,
                            CASE WHEN is_state OR _moment.results_ttl IS NOT NULL THEN 'infinity'::timestamptz END, 1) oldest;
    END IF;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "query_reruns".apply(
    _partition integer, _batch pgjoin._batch,
    _equi_unstored_events "query_reruns"._equi_unstored_event[], _d_events "query_reruns"._d_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL, -- for a batch that starts or ends within a message
    _erased_node integer DEFAULT NULL, _erased text[] DEFAULT NULL -- rows that `pgjoin erase` has taken from a node's table
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_query('query_reruns', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment;
    _dated timestamptz;
    _applied integer := 0;
    _duplicate integer := 0;
    _filtered integer := 0;
    _failed integer := 0;
    _more boolean := false;
    _events_1 "query_reruns"._events_1[];
    _late pgjoin._reject[];
    _events_1_corrections "query_reruns"._events_1_correction[];
    _repeats integer[];
    _i integer;
    _events_1_last "query_reruns"._events_1_correction;
    _events_1_gone "query_reruns"._events_1[];
    _events_1_changed "query_reruns"._events_1[];
    _events_1_added "query_reruns"._events_1[];
    _events_2 "query_reruns"._events_2[];
    _store_3 "query_reruns"._store_3[];
    _rerun_4 "query_reruns"._rerun_4[];
    _rerun_4_units "query_reruns"._events_1[];
    _failures pgjoin._failure[];
    _rerun_4_gone "query_reruns"._rerun_4[];
    _rerun_4_changed "query_reruns"._rerun_4[];
    _rerun_4_added "query_reruns"._rerun_4[];
    _rerun_5 "query_reruns"._rerun_5[];
    _rerun_5_units "query_reruns"._rerun_4[];
    _rerun_5_gone "query_reruns"._rerun_5[];
    _rerun_5_changed "query_reruns"._rerun_5[];
    _rerun_5_added "query_reruns"._rerun_5[];
BEGIN
    _end := pgjoin._advance(_moment, _moment.others_time);
    _end.arrivals := _moment.arrivals + _batch.events;
    _dated := pgjoin._dated(_moment.latest);

    -- _events_1: take equi_unstored, and apply corrections and deletes
    IF cardinality(_equi_unstored_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_reruns"._equi_unstored_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'equi_unstored', 'late', NULL, jsonb_build_object('k', (event.fields)."k"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _equi_unstored_events, _late
            FROM unnest(_equi_unstored_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_reruns"._forgotten WHERE _part = _partition AND _key = event.key AND node IN (1, 3, 4, 5) OFFSET 0) OR
                EXISTS (SELECT FROM "query_reruns"._forgotten WHERE _part = _partition AND _key = event.key AND node = 1 AND _id = event.id OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(event.counted, event.deleted, NOT event.deleted, event.repeats, false,
                             ROW(1, event.key, event.id, (event.fields)."k", (event.fields)."t",
                                 "query_reruns"._events_1_rest(event.fields))::"query_reruns"._events_1, stored.was, NULL)::"query_reruns"._events_1_correction),
               array_agg(event.ordinality) FILTER (WHERE event.repeats)
        INTO _events_1_corrections, _repeats
        FROM unnest(_equi_unstored_events) WITH ORDINALITY event
        LEFT JOIN LATERAL (
            SELECT ROW(-1, _key, _id, k_2, t_3, _rest)::"query_reruns"._events_1 AS was FROM "query_reruns"._events_1_rows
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
                    WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_2, (was).t_3, (was)._rest), ROW((sent).k_2, (sent).t_3, (sent)._rest)) THEN 'applied'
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
            WHEN (was)._id IS NULL OR record_image_ne(ROW((was).k_2, (was).t_3, (was)._rest), ROW((sent).k_2, (sent).t_3, (sent)._rest)) THEN 'applied'
            ELSE 'duplicate' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT CASE WHEN passes THEN sent END AS will) effect,
        LATERAL (SELECT CASE WHEN repeats THEN before ELSE was END AS original) first,
        LATERAL (SELECT CASE WHEN repeated THEN false
                             WHEN (original)._id IS NULL THEN (will)._id IS NOT NULL
                             ELSE (will)._id IS NULL OR record_image_ne(ROW((original).k_2, (original).t_3, (original)._rest), ROW((will).k_2, (will).t_3, (will)._rest)) END AS writes OFFSET 0) net;
        IF cardinality(_events_1_gone) > 0 THEN
            DELETE FROM "query_reruns"._events_1_rows stored USING unnest(_events_1_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_changed) > 0 THEN
            UPDATE "query_reruns"._events_1_rows stored
            SET k_2 = change.k_2, t_3 = change.t_3, _rest = change._rest, _at = _dated
            FROM unnest(_events_1_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_events_1_added) > 0 THEN
            INSERT INTO "query_reruns"._events_1_rows
            SELECT _dated, _partition, _key, _id, k_2, t_3, _rest FROM unnest(_events_1_added);
        END IF;
    END IF;

    -- _events_2: take d
    IF cardinality(_d_events) > 0 THEN
        IF isfinite(_moment.state_swept) THEN
            SELECT array_agg(ROW(event.*)::"query_reruns"._d_event) FILTER (WHERE NOT late),
                   array_agg(ROW(event.seq, event.at, 'd', 'late', NULL, jsonb_build_object('k', (event.fields)."k"),
                                 'it needs rows that have expired', event.message)::pgjoin._reject) FILTER (WHERE late AND event.counted)
            INTO _d_events, _late
            FROM unnest(_d_events) event, LATERAL (SELECT
                EXISTS (SELECT FROM "query_reruns"._forgotten WHERE _part = _partition AND _key = event.key AND node IN (1, 3, 4, 5) OFFSET 0) AS late OFFSET 0) tested;
            IF _late IS NOT NULL AND NOT _careful THEN
                -- A worker sends the messages, which dead letters need, only once an event has been refused.
                RAISE EXCEPTION '%', (_late[1]).detail USING ERRCODE = '22PJ1';
            END IF;
            _batch.rejects := _batch.rejects || _late;
            _failed := _failed + coalesce(cardinality(_late), 0);
        END IF;
        SELECT array_agg(ROW(1, event.key, int8send(_moment.arrivals + event.n), (event.fields)."k", (event.fields)."t")::"query_reruns"._events_2), _applied + count(*) FILTER (WHERE event.counted)
        INTO _events_2, _applied
        FROM unnest(_d_events) event;
    END IF;

    -- _store_3: store d
    IF cardinality(_events_2) > 0 THEN
        INSERT INTO "query_reruns"._store_3_rows
        SELECT _dated, _partition, _key, _id, k_10, t_11 FROM unnest(_events_2);
        _store_3 := ARRAY(SELECT ROW(_diff, _key, _id, k_10, t_11)::"query_reruns"._store_3 FROM unnest(_events_2));
    END IF;

    -- _rerun_4: run a subquery again for each affected row of equi_unstored
    IF cardinality(_events_1) > 0 OR cardinality(_store_3) > 0 THEN
        SELECT ARRAY(
            SELECT DISTINCT ON ((unit)._key, (unit)._id) unit FROM (
                SELECT ROW(_diff, _key, _id, k_2, t_3, _rest)::"query_reruns"._events_1 AS unit FROM unnest(_events_1)
                UNION ALL
                SELECT ROW(1, touched._key, touched._id, touched.k_2, touched.t_3, NULL)::"query_reruns"._events_1
                FROM unnest(_store_3) change, LATERAL (
                    SELECT * FROM (
                        SELECT _key, _id, k_2, t_3
                        FROM "query_reruns"._events_1_rows
                        WHERE _part = _partition AND _key || '\x01'::bytea = change._key || '\x01'::bytea
                    ) outer_row
                    WHERE k_10 = k_2
                      AND t_11 > t_3 OFFSET 0) touched
            ) units
            ORDER BY (unit)._key, (unit)._id, (unit)._diff DESC
        ) INTO _rerun_4_units;
        SELECT * INTO _rerun_4, _failures FROM "query_reruns"._run_rerun_4(_partition, _moment, _rerun_4_units);
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'equi_unstored, d', 'failed', _failures);
        END IF;
        SELECT _rerun_4 || array_agg(ROW(-1, stored._key, stored._id, stored.k_2, stored.t_11)::"query_reruns"._rerun_4) INTO _rerun_4
        FROM unnest(_rerun_4_units) _unit, LATERAL (
            SELECT * FROM "query_reruns"._rerun_4_kept WHERE _part = _partition AND _key = _unit._key AND _id BETWEEN _unit._id AND _unit._id || '\xff'::bytea OFFSET 0) stored;
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes),
               array_agg(was) FILTER (WHERE NOT comes) || array_agg(will) FILTER (WHERE NOT goes)
        INTO _rerun_4_gone, _rerun_4_changed, _rerun_4_added, _rerun_4
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.k_2, retracted.t_11)::"query_reruns"._rerun_4 AS was,
                   ROW(1, added._key, added._id, added.k_2, added.t_11)::"query_reruns"._rerun_4 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_rerun_4) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_rerun_4) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.k_2, retracted.t_11), ROW(added.k_2, added.t_11))
        ) net;
        IF cardinality(_rerun_4_gone) > 0 THEN
            DELETE FROM "query_reruns"._rerun_4_kept stored USING unnest(_rerun_4_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_rerun_4_changed) > 0 THEN
            UPDATE "query_reruns"._rerun_4_kept stored
            SET k_2 = change.k_2, t_11 = change.t_11, _at = _dated
            FROM unnest(_rerun_4_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_rerun_4_added) > 0 THEN
            INSERT INTO "query_reruns"._rerun_4_kept
            SELECT _dated, _partition, _key, _id, k_2, t_11 FROM unnest(_rerun_4_added);
        END IF;
    END IF;
    IF _erased_node = 4 THEN
        -- A retraction that would need expired rows is left out.
        _rerun_4 := _rerun_4 || ARRAY(
            SELECT change FROM unnest(_erased::"query_reruns"._rerun_4[]) change
            WHERE NOT EXISTS (SELECT FROM "query_reruns"._forgotten WHERE _part = _partition AND _key = change._key AND node IN (4, 5) OFFSET 0));
    END IF;

    -- _rerun_5: for each k that changes, take the first of the computed rows
    IF cardinality(_rerun_4) > 0 THEN
        _rerun_5_units := ARRAY(
            SELECT DISTINCT ON (_key) ROW(1, _key, _id, k_2, t_11)::"query_reruns"._rerun_4
            FROM unnest(_rerun_4) ORDER BY _key);
        SELECT * INTO _rerun_5, _failures FROM "query_reruns"._run_rerun_5(_partition, _moment, _rerun_5_units);
        IF _failures IS NOT NULL THEN
            PERFORM pgjoin._report_rows(_moment, 'equi_unstored, d', 'failed', _failures);
        END IF;
        SELECT _rerun_5 || array_agg(ROW(-1, stored._key, stored._id, stored.k_2, stored.t_11)::"query_reruns"._rerun_5) INTO _rerun_5
        FROM unnest(_rerun_5_units) _unit, LATERAL (
            SELECT * FROM "query_reruns"._rerun_5_kept WHERE _part = _partition AND _key = _unit._key OFFSET 0) stored;
        SELECT array_agg(was) FILTER (WHERE goes), array_agg(will) FILTER (WHERE NOT goes AND NOT comes), array_agg(will) FILTER (WHERE comes)
        INTO _rerun_5_gone, _rerun_5_changed, _rerun_5_added
        FROM (
            SELECT ROW(-1, retracted._key, retracted._id, retracted.k_2, retracted.t_11)::"query_reruns"._rerun_5 AS was,
                   ROW(1, added._key, added._id, added.k_2, added.t_11)::"query_reruns"._rerun_5 AS will,
                   added._id IS NULL AS goes, retracted._id IS NULL AS comes
            FROM (SELECT * FROM unnest(_rerun_5) WHERE _diff < 0) retracted
            FULL JOIN (SELECT * FROM unnest(_rerun_5) WHERE _diff > 0) added ON added._key = retracted._key AND added._id = retracted._id
            WHERE retracted._id IS NULL OR added._id IS NULL
               OR record_image_ne(ROW(retracted.k_2, retracted.t_11), ROW(added.k_2, added.t_11))
        ) net;
        IF cardinality(_rerun_5_gone) > 0 THEN
            DELETE FROM "query_reruns"._rerun_5_kept stored USING unnest(_rerun_5_gone) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_rerun_5_changed) > 0 THEN
            UPDATE "query_reruns"._rerun_5_kept stored
            SET k_2 = change.k_2, t_11 = change.t_11, _at = _dated
            FROM unnest(_rerun_5_changed) change
            WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = ANY (ARRAY[change._id]);
        END IF;
        IF cardinality(_rerun_5_added) > 0 THEN
            INSERT INTO "query_reruns"._rerun_5_kept
            SELECT _dated, _partition, _key, _id, k_2, t_11 FROM unnest(_rerun_5_added);
        END IF;
    END IF;

    -- Enters the batch in the ledger.
    PERFORM pgjoin._close(_end, _batch, _applied + _counted[1], _duplicate + _counted[2], _filtered + _counted[3]);
    RETURN ARRAY[_failed, _more::integer, CASE WHEN _forecast THEN "query_reruns"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "query_reruns".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('query_reruns', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _results_horizon timestamptz;
BEGIN
    _results_horizon := coalesce(_moment.now - _moment.state_ttl - _moment.results_ttl, '-infinity');
    _until := pgjoin._oldest_rows(_moment, '_events_1_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_events_1_rows', 1, 'id', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_store_3_rows', _moment.state_swept, _moment.state_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_store_3_rows', 3, 'key', _moment.state_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_rerun_4_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_rerun_4_kept', 4, 'key', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_rerun_5_kept', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_rerun_5_kept', 5, 'key', _moment.results_swept, _until);
    _until := pgjoin._oldest_rows(_moment, '_forgotten', _moment.results_swept, _results_horizon, _limit);
    _count := _count + pgjoin._free_rows(_moment, '_forgotten', 0, 'nothing', _moment.results_swept, _until);
    PERFORM pgjoin._end_query_sweep(_moment, _results_horizon, _is_complete => _count < _limit);
    RETURN _count + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "query_reruns"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT * INTO _spellings, _rows FROM pgjoin._explain_steps('query_reruns', _values, ARRAY[
        '{"table":"_events_1_rows","event":"equi_unstored","status":"stored","detail":"step 1, take equi_unstored, and apply corrections and deletes","ttl":"state","key":[{"label":"k","type":"bigint","names":["k_2","k_10"]}],"columns":{"k_2":"k","t_3":"t"}}',
        E'{"table":"_store_3_rows","event":"d","status":"stored","detail":"step 1, store d","ttl":"state","suffix":"\\\\x01","key":[{"label":"k","type":"bigint","names":["k_10","k_2"]}],"columns":{"k_10":"k","t_11":"t"}}',
        '{"table":"_rerun_4_kept","event":"equi_unstored, d","status":"stored","detail":"step 1, run a subquery again for each affected row of equi_unstored","ttl":"results","key":[{"label":"k","type":"bigint","names":["k_2","k_10"]}],"columns":{"k_2":"k","t_11":"t"}}',
        '{"table":"_rerun_5_kept","event":"equi_unstored, d","status":"result","detail":"step 1, for each k that changes, take the first of the computed rows","ttl":"results","key":[{"label":"k","type":"bigint","names":["k_2","k_10"]}],"columns":{"k_2":"k","t_11":"t"}}'
    ]::jsonb[]);
END
$$;

-- Compares each table with what its node makes of all the live rows before it. No row may be between two steps.
CREATE FUNCTION "query_reruns"._verify() RETURNS SETOF pgjoin._verdict
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp SET jit = off AS $$
DECLARE
    _moment pgjoin._moment := jsonb_populate_record(NULL::pgjoin._moment, '{}');
    _differences jsonb[];
    _rerun_4_units "query_reruns"._events_1[];
    _rerun_4 "query_reruns"._rerun_4[];
    _rerun_5_units "query_reruns"._rerun_4[];
    _rerun_5 "query_reruns"._rerun_5[];
BEGIN
    RETURN NEXT pgjoin._checked('step 1, store d', _skipped => 'the rows of d are not stored');
    IF EXISTS (SELECT 1 FROM "query_reruns"._forgotten WHERE _key = '' AND node IN (4, 1, 3)) THEN
        RETURN NEXT pgjoin._checked('step 1, run a subquery again for each affected row of equi_unstored', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        _differences := NULL;
        FOR _partition IN 0 .. 8 - 1 LOOP
            SELECT array_agg(ROW(1, _key, _id, k_2, t_3, NULL)::"query_reruns"._events_1) INTO _rerun_4_units
            FROM (SELECT * FROM (
                SELECT _key, _id, k_2, t_3
                FROM "query_reruns"._events_1_rows
                WHERE _part = _partition
            ) live) units;
            SELECT _made INTO _rerun_4 FROM "query_reruns"._run_rerun_4(_partition, _moment, _rerun_4_units);
            SELECT _differences || array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
                SELECT fields, sum(diff) AS copies FROM (
                    SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.k_2 AS "k", expected.t_11 AS "t") _shown) AS fields FROM unnest(_rerun_4) expected
                    UNION ALL
                    SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.k_2 AS "k", stored.t_11 AS "t") _shown) FROM "query_reruns"._rerun_4_kept stored WHERE _part = _partition
                ) both_ways GROUP BY fields) compared
            WHERE copies <> 0;
        END LOOP;
        RETURN NEXT pgjoin._checked('step 1, run a subquery again for each affected row of equi_unstored', _differences);
    END IF;
    IF EXISTS (SELECT 1 FROM "query_reruns"._forgotten WHERE _key = '' AND node IN (5, 4)) THEN
        RETURN NEXT pgjoin._checked('step 1, for each k that changes, take the first of the computed rows', _skipped => 'some of the rows have expired, or were erased without their events');
    ELSE
        _differences := NULL;
        FOR _partition IN 0 .. 8 - 1 LOOP
            SELECT array_agg(ROW(1, _key, _id, k_2, t_11)::"query_reruns"._rerun_4) INTO _rerun_5_units
            FROM (SELECT DISTINCT ON (_key) * FROM (
                SELECT _key, _id, k_2, t_11
                FROM "query_reruns"._rerun_4_kept
                WHERE _part = _partition
            ) live) units;
            SELECT _made INTO _rerun_5 FROM "query_reruns"._run_rerun_5(_partition, _moment, _rerun_5_units);
            SELECT _differences || array_agg(jsonb_build_array(copies, fields)) INTO _differences FROM (
                SELECT fields, sum(diff) AS copies FROM (
                    SELECT 1 AS diff, (SELECT to_jsonb(_shown) FROM (SELECT expected.k_2 AS "k", expected.t_11 AS "t") _shown) AS fields FROM unnest(_rerun_5) expected
                    UNION ALL
                    SELECT -1, (SELECT to_jsonb(_shown) FROM (SELECT stored.k_2 AS "k", stored.t_11 AS "t") _shown) FROM "query_reruns"._rerun_5_kept stored WHERE _part = _partition
                ) both_ways GROUP BY fields) compared
            WHERE copies <> 0;
        END LOOP;
        RETURN NEXT pgjoin._checked('step 1, for each k that changes, take the first of the computed rows', _differences);
    END IF;
END
$$;

-- Reads a partition of an upstream feed as events. A row of a relation that no side reads has no input, and one that
-- could exhaust a worker's memory has no fields.
CREATE FUNCTION "query_reruns"._read_feed(_upstream text, _partition integer, _after bigint, _limit integer)
RETURNS TABLE (seq bigint, at timestamptz, stream_time timestamptz, input integer, deleted boolean,
               key bytea, second_key bytea, id bytea, fields bytea, null_field text, key_json jsonb, body jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
BEGIN
    IF _upstream = 'equi_unstored' THEN
        PERFORM pgjoin._read_as(_upstream);
        RETURN QUERY
        SELECT change.seq, change.at, change.stream_time, event.input, change.diff < 0, event.key, event.second_key, change.identity,
               CASE WHEN fits THEN event.fields END, event.null_field, CASE WHEN event.null_field IS NOT NULL THEN event.key_json END,
               CASE WHEN fits THEN pgjoin._shown(change.fields) END
        FROM (SELECT * FROM "equi_unstored"._changes change
              WHERE change._part = _partition AND change.seq > _after ORDER BY change.seq LIMIT _limit) change
        LEFT JOIN LATERAL (
            SELECT 0, pgjoin._key(_event."k"), NULL::bytea, record_send(_event), NULL::text, NULL::jsonb
            FROM pgjoin._feed_record(NULL::"query_reruns"._equi_unstored_fields, change.fields) _event
            WHERE change.relation = 'results'
        ) event (input, key, second_key, fields, null_field, key_json) ON true,
        LATERAL (SELECT length(event.fields) <= 33554432 AS fits) sized
        ORDER BY change.seq;
    END IF;
END
$$;

CREATE VIEW "query_reruns"."results" AS
SELECT k_2 AS "k", t_11 AS "t"
FROM (SELECT k_2, t_11, _id AS id_17 FROM "query_reruns"._rerun_5_kept) _1
ORDER BY k_2, t_11, id_17;

CREATE VIEW "query_reruns"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "query_reruns"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'query_reruns';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('query_reruns');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "query_reruns" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('query_reruns', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "equi_unstored",
        "source": "",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"},
          {"name": "b_id", "type": "bigint"},
          {"name": "b_k", "type": "bigint"},
          {"name": "b_t", "type": "bigint"},
          {"name": "b_v", "type": "bigint"}
        ]
      },
      "upstream": {"join": "equi_unstored", "partitions": 8},
      "routes": [{"key": ["k"], "outer": true}],
      "rows": "8c61bf5bdcf2",
      "uses": ["k", "t"]
    },
    {
      "event": {
        "name": "d",
        "source": "default",
        "fields": [{"name": "k", "type": "bigint"}, {"name": "t", "type": "bigint"}, {"name": "v", "type": "bigint"}],
        "time": "t"
      },
      "routes": [{"key": ["k"], "outer": true}],
      "unused": ["v"],
      "rows": "b1f3f9116cef",
      "uses": ["k", "t"]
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
  "lanes": [
    {"source": "default", "subjects": ["events.>"], "inputs": [1]},
    {"upstream": "equi_unstored", "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 1, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 2, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 3, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 4, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 5, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 6, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 7, "inputs": [0]}
  ],
  "query": {"hops": 0, "key": ["k"], "ordered": true},
  "tables": [
    {
      "table": "_events_1_rows",
      "role": "rows",
      "names": {"k_2": ["k"], "t_3": ["t"]},
      "record": "_rest",
      "key": [{"type": "bigint", "names": ["k"]}],
      "node": 1
    },
    {
      "table": "_store_3_rows",
      "role": "rows",
      "input": 1,
      "names": {"k_10": ["k"], "t_11": ["t"]},
      "key": [{"type": "bigint", "names": ["k"]}],
      "node": 3
    },
    {
      "table": "_rerun_4_kept",
      "role": "steps",
      "names": {"k_2": ["k"], "t_11": ["t"]},
      "key": [{"type": "bigint", "names": ["k"]}],
      "node": 4,
      "retracts": true
    },
    {
      "table": "_rerun_5_kept",
      "role": "steps",
      "view": "results",
      "names": {"k_2": ["k"], "t_11": ["t"]},
      "key": [{"type": "bigint", "names": ["k"]}],
      "node": 5
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('query_reruns', 'changes', '7 days');
SELECT pgjoin.set_ttl('query_reruns', 'dead_letters', '30 days');
SELECT pgjoin._check_results('query_reruns', 'joins.query_reruns.query');
SELECT pgjoin._distribute('query_reruns');
