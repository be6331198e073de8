-- Written by pgjoin generate. Apply it with pgjoin migrate, which runs it in one transaction.
--
--   create order_payments
--     Locks: none that workers or readers wait for. Rows: none are rewritten.

DO $$
BEGIN
    PERFORM pgjoin._begin_migration(_schema => 14);
EXCEPTION
    WHEN invalid_schema_name THEN
        RAISE 'this database lacks pgjoin''s schema: run "pgjoin migrate up", or "pgjoin generate --include-schema" for another tool';
    WHEN undefined_function THEN
        RAISE 'this migration needs version 14 of pgjoin''s schema, and the database has %: run "pgjoin migrate up"',
            (SELECT max(version) FROM pgjoin._own_migrations);
END
$$;

-- order_payments: one_to_many left join of order (l) and payment (r), in 8 partition(s).
--
-- Users read the views at the end. Workers call apply with each batch of events, and sweep to free expired rows.
-- apply passes the events to the on_ functions, which store rows and pair them with the other side's. That gives
-- deltas, which are results that come (1) or go (-1), and _write writes their net effect. A _moment is a partition's
-- time in the stream, with a horizon for each TTL: what is dated at or before that has expired.
--
-- Plans are cached, often while the tables are empty, so each statement leaves the planner one way to a row:
--   * A look-up is a LATERAL subquery, which OFFSET 0 keeps from being merged into a join.
--   * An UPDATE or DELETE, whose table cannot be in a LATERAL, matches with = ANY (ARRAY[...]) to the same end.
--   * An index of rows or groups is not unique and leaves out the partition, whose lock keeps them distinct.
--   * ORDER BY puts a batch's look-ups in the order of the index, so that they share its pages.
--   * (x IN (SELECT ...)) IS TRUE makes the list a hash table that is built once, and never a nested loop.
-- ROW(t.*)::type stands for a bare t, which on Citus would have the type of a shard.

-- Fixes the time zone and the formats of values, here and in the join's functions.
SELECT pgjoin._use_settings('order_payments');
CREATE SCHEMA "order_payments";

CREATE TYPE "order_payments"._order_fields AS (
    "order_id" text,
    "customer_id" text,
    "amount" numeric,
    "placed_at" timestamptz
);

CREATE TYPE "order_payments"._payment_fields AS (
    "payment_id" text,
    "order_id" text,
    "amount" numeric,
    "paid_at" timestamptz
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check('events.payment.where', 'condition', 'amount > 0',
    '(SELECT (NULL::"order_payments"._payment_fields).*) "payment"');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('order_payments', '_output', $sql$
    SELECT (l.order_id) AS "order_id",
           (r.payment_id) AS "payment_id",
           (r.amount) AS "paid",
           (l.amount) AS _v4,
           (l.customer_id) AS _v5
    FROM (SELECT (NULL::"order_payments"._order_fields).*) l, (SELECT (NULL::"order_payments"._payment_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('order_payments', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"order_payments"._output).*
$sql$);

CREATE TABLE "order_payments"._order_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners dated before it, expired ones included
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "order_payments"._order_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "order_payments"._order_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._order_rows (_part, _at) WHERE _at < 'infinity';

CREATE TABLE "order_payments"._payment_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "order_payments"._payment_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "order_payments"._payment_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._payment_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the payment rows that have no partner.
CREATE TABLE "order_payments"._payment_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "order_payments"._payment_pending (_row);
CREATE INDEX ON "order_payments"._payment_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "order_payments"._results (LIKE "order_payments"._delta, _part integer NOT NULL);
ALTER TABLE "order_payments"._results DROP _diff;
CREATE INDEX ON "order_payments"._results (_l, _r);
CREATE INDEX ON "order_payments"._results (_r) WHERE _r > 0;
CREATE INDEX ON "order_payments"._results ("order_id");

-- When each key last lost a row, for as long as a results TTL. Its groups go after that, unless it has rows.
CREATE TABLE "order_payments"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "order_payments"._departures (_part, _at) WHERE _at < 'infinity';

-- The groups of order_totals. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "order_payments"._order_totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _delta._key, 0::bigint AS _hash, _delta."order_id", _delta._v4 AS "amount",
       0::bigint AS _rows, pgjoin._exact(_delta."paid") AS _sum_1, 0::bigint AS _count_1,
       0::bigint AS "payments"
FROM unnest(NULL::"order_payments"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "order_payments"._order_totals_groups (_key, _hash) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._order_totals_groups ("order_id");

-- The groups of customer_totals. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "order_payments"._customer_totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, 0::bigint AS _hash, _delta._v5 AS "customer_id", 0::bigint AS _rows,
       pgjoin._exact(_delta."paid") AS _sum_1, 0::bigint AS _count_1, max(_delta."paid") OVER () AS "largest"
FROM unnest(NULL::"order_payments"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "order_payments"._customer_totals_groups (_hash) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._customer_totals_groups ("customer_id");

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "order_payments"._customer_totals_values_1 AS
SELECT 0 AS _part, 0::bigint AS _hash, _delta._v5 AS "customer_id", _delta."paid" AS _value, 0::bigint AS _count
FROM unnest(NULL::"order_payments"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "order_payments"._customer_totals_values_1 (_hash, _value);

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('order_payments');

-- Adds the column _at, by which the sweeper folds values whose results are frozen.
SELECT pgjoin._date_values('order_payments', '_customer_totals_values_1');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "order_payments"._order_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "order_payments"._order_fields, repeats boolean
);

CREATE TYPE "order_payments"._payment_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "order_payments"._payment_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "order_payments"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, key bytea,
    id bytea, l "order_payments"._order_fields, r "order_payments"._payment_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "order_payments"._pair AS (diff integer, l "order_payments"._order_rows, r "order_payments"._payment_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "order_payments"._outcome AS (
    deltas "order_payments"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "order_payments"._payment_passes("order_payments"._payment_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "payment" WHERE (amount > 0);
END;

CREATE FUNCTION "order_payments"._project("order_payments"._order_fields, "order_payments"._payment_fields)
RETURNS SETOF "order_payments"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l.order_id) AS "order_id",
           (r.payment_id) AS "payment_id",
           (r.amount) AS "paid",
           (l.amount) AS _v4,
           (l.customer_id) AS _v5
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Adds deltas to their groups of order_totals.
CREATE FUNCTION "order_payments"._order_totals_write(_partition integer, _moment pgjoin._moment, _deltas "order_payments"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_groups "order_payments"._order_totals_groups[];
    _changed_groups "order_payments"._order_totals_groups[];
    _emptied_groups "order_payments"._order_totals_groups[];
BEGIN
    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0)
    INTO _new_groups, _changed_groups, _emptied_groups
    FROM (
        SELECT _delta._key, hash_record_extended(ROW(_partition, _delta."order_id", _delta._v4), 0) AS _hash,
               _delta."order_id", _delta._v4 AS "amount",
               coalesce(sum(_delta._diff), 0) AS _rows,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta."paid") ELSE -pgjoin._exact(_delta."paid") END) AS _sum_1,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta."paid" IS NOT NULL), 0) AS _count_1,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta."payment_id" IS NOT NULL), 0) AS "payments"
        FROM unnest(_deltas) _delta GROUP BY _delta._key, _delta."order_id", _delta._v4 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"order_payments"._order_totals_groups AS _whole, * FROM "order_payments"._order_totals_groups _group
        WHERE _group._part = _partition AND _group._key = _sums._key AND _group._hash = _sums._hash
          AND (_group."order_id", _group."amount") IS NOT DISTINCT FROM (_sums."order_id", _sums."amount") OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._key, _sums._hash, coalesce(_group."order_id", _sums."order_id"),
        coalesce(_group."amount", _sums."amount"), coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group._sum_1 + _sums._sum_1, _group._sum_1, _sums._sum_1),
        coalesce(_group._count_1, 0) + _sums._count_1, coalesce(_group."payments", 0) + _sums."payments"
    )::"order_payments"._order_totals_groups AS _next OFFSET 0) _merged;
    INSERT INTO "order_payments"._order_totals_groups SELECT * FROM unnest(_new_groups);
    UPDATE "order_payments"._order_totals_groups _group
    SET _rows = _next._rows, _sum_1 = _next._sum_1, _count_1 = _next._count_1, "payments" = _next."payments"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
      AND (_group."order_id", _group."amount") IS NOT DISTINCT FROM (_next."order_id", _next."amount");
    DELETE FROM "order_payments"._order_totals_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
      AND (_group."order_id", _group."amount") IS NOT DISTINCT FROM (_next."order_id", _next."amount");
END
$$;

-- Adds deltas to their groups of customer_totals.
CREATE FUNCTION "order_payments"._customer_totals_write(_partition integer, _moment pgjoin._moment, _deltas "order_payments"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_values_1 "order_payments"._customer_totals_values_1[];
    _changed_values_1 "order_payments"._customer_totals_values_1[];
    _spent_values_1 "order_payments"._customer_totals_values_1[];
    _new_groups "order_payments"._customer_totals_groups[];
    _changed_groups "order_payments"._customer_totals_groups[];
    _emptied_groups "order_payments"._customer_totals_groups[];
BEGIN
    -- Keeps count of each value that a min or max chooses from. One that a frozen value beats may have been dropped.
    SELECT array_agg(_whole) FILTER (WHERE _stored._count IS NULL AND _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count <= 0)
    INTO _new_values_1, _changed_values_1, _spent_values_1
    FROM (
        SELECT _partition AS _part, hash_record_extended(ROW(_partition, _delta._v5), 0) AS _hash, _delta._v5 AS "customer_id",
               _delta."paid" AS _value, sum(_delta._diff) AS _count
        FROM unnest(_deltas) _delta WHERE _delta."paid" IS NOT NULL
        GROUP BY _delta._v5, _delta."paid" HAVING sum(_delta._diff) <> 0
    ) _sums
    LEFT JOIN LATERAL (
        SELECT _stored._count FROM "order_payments"._customer_totals_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _sums._hash
          AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id" AND _stored._value = _sums._value OFFSET 0
    ) _stored ON true,
    LATERAL (SELECT ROW(_sums.*, pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour'))::"order_payments"._customer_totals_values_1 AS _whole) _cast;
    INSERT INTO "order_payments"._customer_totals_values_1 SELECT * FROM unnest(_new_values_1);
    UPDATE "order_payments"._customer_totals_values_1 _stored SET _count = _stored._count + _sums._count FROM unnest(_changed_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id" AND _stored._value = _sums._value;
    DELETE FROM "order_payments"._customer_totals_values_1 _stored USING unnest(_spent_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id" AND _stored._value = _sums._value;

    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0)
    INTO _new_groups, _changed_groups, _emptied_groups
    FROM (
        SELECT hash_record_extended(ROW(_partition, _delta._v5), 0) AS _hash, _delta._v5 AS "customer_id",
               coalesce(sum(_delta._diff), 0) AS _rows,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta."paid") ELSE -pgjoin._exact(_delta."paid") END) AS _sum_1,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta."paid" IS NOT NULL), 0) AS _count_1,
               max(_delta."paid") AS "largest", bool_or(_delta._diff < 0) AS _retracts
        FROM unnest(_deltas) _delta GROUP BY _delta._v5 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"order_payments"._customer_totals_groups AS _whole, * FROM "order_payments"._customer_totals_groups _group
        WHERE _group._part = _partition AND _group._hash = _sums._hash
          AND _group."customer_id" IS NOT DISTINCT FROM _sums."customer_id" OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._hash, coalesce(_group."customer_id", _sums."customer_id"),
        coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group._sum_1 + _sums._sum_1, _group._sum_1, _sums._sum_1),
        coalesce(_group._count_1, 0) + _sums._count_1,
        CASE WHEN NOT _sums._retracts THEN greatest(_group."largest", _sums."largest")
             ELSE (SELECT _stored._value FROM "order_payments"._customer_totals_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                     AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id"
                   ORDER BY _stored._value DESC LIMIT 1) END
    )::"order_payments"._customer_totals_groups AS _next OFFSET 0) _merged;
    INSERT INTO "order_payments"._customer_totals_groups SELECT * FROM unnest(_new_groups);
    UPDATE "order_payments"._customer_totals_groups _group
    SET _rows = _next._rows, _sum_1 = _next._sum_1, _count_1 = _next._count_1, "largest" = _next."largest"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."customer_id" IS NOT DISTINCT FROM _next."customer_id";
    DELETE FROM "order_payments"._customer_totals_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."customer_id" IS NOT DISTINCT FROM _next."customer_id";
END
$$;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "order_payments"._write(_partition integer, _moment pgjoin._moment, _deltas "order_payments"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _now timestamptz;
    _renewed timestamptz;
BEGIN
    -- A result that comes, or comes again unchanged, can be retracted for another state TTL.
    _now := pgjoin._dated(_moment.latest);
    _renewed := pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour');
    UPDATE "order_payments"._customer_totals_values_1 _stored SET _at = _renewed
    FROM (SELECT hash_record_extended(ROW(_partition, _delta._v5), 0) AS _hash, _delta._v5 AS "customer_id", _delta."paid" AS _value
          FROM unnest(_deltas) _delta WHERE _delta._diff > 0 GROUP BY _delta._v5, _delta."paid") _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id"
      AND _stored._value = _sums._value AND (_stored._at < _now) IS TRUE;
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"order_payments"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."order_id", _result."payment_id", _result."paid",
                            _result._v4, _result._v5
                 )::"order_payments"._delta FROM "order_payments"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "order_payments"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "order_payments"._results (_l, _r, _key, "order_id", "payment_id", "paid", _v4, _v5, _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."order_id", _delta."payment_id", _delta."paid", _delta._v4,
           _delta._v5, _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM "order_payments"._order_totals_write(_partition, _moment, _deltas);
    PERFORM "order_payments"._customer_totals_write(_partition, _moment, _deltas);
END
$$;

-- Removes the groups of keys that last lost a row a results TTL ago. One that still has a row, if only an expired one, comes
-- here again when that goes.
CREATE FUNCTION "order_payments"._end_groups(_partition integer, _moment pgjoin._moment, _keys bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    SELECT array_agg(key) INTO _keys FROM (SELECT unnest(_keys) AS key ORDER BY 1) ended
    WHERE NOT EXISTS (SELECT FROM "order_payments"._order_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0)
      AND NOT EXISTS (SELECT FROM "order_payments"._payment_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0);
    DELETE FROM "order_payments"._order_totals_groups WHERE _part = _partition AND _key = ANY (_keys);
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "order_payments"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _ended bytea[];
BEGIN
    INSERT INTO "order_payments"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key HAVING max(at) > _moment.results_horizon ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);

    -- A loss that is a results TTL old already needs no note.
    SELECT array_agg(key) INTO _ended FROM (SELECT DISTINCT key FROM unnest(_keys, _times) lost (key, at) WHERE at <= _moment.results_horizon) old
    WHERE NOT EXISTS (SELECT FROM "order_payments"._departures WHERE _part = _partition AND _key = key AND _at > _moment.results_horizon OFFSET 0);
    PERFORM "order_payments"._end_groups(_partition, _moment, _ended);
END
$$;

-- Removes those of the given order rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "order_payments"._order_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "order_payments"._order_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon)
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "order_payments"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to order rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "order_payments".on_order(
    _partition integer, _moment pgjoin._moment, _changes "order_payments"._change[], INOUT _outcome "order_payments"._outcome,
    _old_rows "order_payments"._order_rows[] DEFAULT NULL, _new_rows "order_payments"._order_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "order_payments"._pair[];
    _matched "order_payments"._payment_rows[];
    _unmatched "order_payments"._payment_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, change.key, change.id, change.l
               )::"order_payments"._order_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"order_payments"._order_rows AS whole, * FROM "order_payments"._order_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"order_payments"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"order_payments"._payment_rows AS whole, * FROM "order_payments"._payment_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._fields)."order_id" IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._part, this._matches + coalesce(gain, 0), this._key, this._id,
                             this._fields)::"order_payments"._order_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   WHERE (r)._at < (l)._at GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the payment rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "order_payments"._payment_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"order_payments"._payment_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "order_payments"._payment_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "order_payments"._payment_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"order_payments"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "order_payments"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"order_payments"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "order_payments"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "order_payments"._order_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "order_payments"._order_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "order_payments"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;

    -- An unmatched order row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"order_payments"._output).*)::"order_payments"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE this._matches = 0 AND NOT EXISTS (
            SELECT FROM "order_payments"._payment_rows other
            WHERE other._part = _partition AND other._key = this._key
              AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
              AND (this._fields)."order_id" IS NOT NULL
            ORDER BY other._id DESC OFFSET 0)) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"order_payments"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT EXISTS (
            SELECT FROM "order_payments"._payment_rows other
            WHERE other._part = _partition AND other._key = this._key
              AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
              AND (this._fields)."order_id" IS NOT NULL
            ORDER BY other._id DESC OFFSET 0)) this,
        "order_payments"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"order_payments"._payment_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('order_id', (this._fields)."order_id")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND (this._fields)."order_id" IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "order_payments"._departures WHERE _part = _partition AND _key = this._key AND _expired & 3 > 0 OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given payment rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "order_payments"._payment_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "order_payments"._payment_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "order_payments"._payment_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"order_payments"._payment_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "order_payments"._payment_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'payment', 'order', ARRAY['order_id']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "order_payments"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to payment rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "order_payments".on_payment(
    _partition integer, _moment pgjoin._moment, _changes "order_payments"._change[], INOUT _outcome "order_payments"._outcome,
    _old_rows "order_payments"._payment_rows[] DEFAULT NULL, _new_rows "order_payments"._payment_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "order_payments"._pair[];
    _matched "order_payments"._order_rows[];
    _deltas "order_payments"._delta[];
    _earlier bytea[];
    _unmatched "order_payments"._order_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   change.key, change.id, change.r
               )::"order_payments"._payment_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"order_payments"._payment_rows AS whole, * FROM "order_payments"._payment_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "order_payments"._payment_passes(change.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' OR (verdict = 'filtered' AND stored._row IS NOT NULL) AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- A payment row has one partner at most. An old row breaks its pair, and a new one makes and counts its own.
    SELECT array_agg(ROW(-1, partner.whole, this)::"order_payments"._pair) INTO _pairs FROM unnest(_old_rows) this,
    LATERAL (SELECT ROW(partner.*)::"order_payments"._order_rows AS whole FROM "order_payments"._order_rows partner
             WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon LIMIT 1) partner;
    IF _pairs IS NOT NULL THEN
        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"order_payments"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "order_payments"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"order_payments"._output).* WHERE pair.diff < 0) result);
    END IF;

    -- The order rows that gain their first partner.
    SELECT array_agg(partner.whole) INTO _matched
    FROM (SELECT DISTINCT _key FROM unnest(_new_rows) this ORDER BY _key) changed,
    LATERAL (SELECT ROW(partner.*)::"order_payments"._order_rows AS whole, * FROM "order_payments"._order_rows partner
             WHERE partner._part = _partition AND partner._key = changed._key AND partner._at > _moment.state_horizon
               AND partner._matches = 0 AND NOT EXISTS (
                 SELECT FROM "order_payments"._payment_rows other
                 WHERE other._part = _partition AND other._key = partner._key
                   AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
                   AND (partner._fields)."order_id" IS NOT NULL
                 ORDER BY other._id DESC OFFSET 0) OFFSET 0) partner;

    -- The partner keeps no count of a later row, so a new pair goes straight to its result.
    SELECT array_agg(partner.delta) FILTER (WHERE (partner.delta)._diff IS NOT NULL),
           array_agg(this._key) FILTER (WHERE this._at < partner._at),
           array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + has::integer - had::integer,
                         this._met OR has, this._key, this._id, this._fields)::"order_payments"._payment_rows)
    INTO _deltas, _earlier, _new_rows FROM unnest(_new_rows) this
    LEFT JOIN LATERAL (
        SELECT (SELECT ROW(1, partner._row, this._row, partner._key, result.*)::"order_payments"._delta
                FROM "order_payments"._project(partner._fields, this._fields) result) AS delta, partner._row, partner._at
        FROM "order_payments"._order_rows partner
        WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon LIMIT 1
    ) partner ON true,
    LATERAL (SELECT partner._row IS NOT NULL AS has, (this._row IN (SELECT (r)._row FROM unnest(_pairs))) IS TRUE AS had) counts;
    _outcome.deltas := _outcome.deltas || _deltas;

    -- Stores the rows.
    DELETE FROM "order_payments"._payment_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "order_payments"._payment_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "order_payments"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;
    DELETE FROM "order_payments"._payment_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "order_payments"._payment_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;
    IF _pairs IS NOT NULL OR _earlier IS NOT NULL THEN
        UPDATE "order_payments"._order_rows stored SET _matches = stored._matches + gain
        FROM (SELECT _key, ''::bytea AS _id, sum(diff) AS gain
              FROM (SELECT (l)._key, diff FROM unnest(_pairs) WHERE (r)._at < (l)._at UNION ALL SELECT unnest(_earlier), 1) earlier
              GROUP BY _key) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id;

        -- Those that lose their last.
        SELECT array_agg(partner.whole) INTO _unmatched
        FROM (SELECT DISTINCT (l)._key FROM unnest(_pairs) ORDER BY 1) changed,
        LATERAL (SELECT ROW(partner.*)::"order_payments"._order_rows AS whole, * FROM "order_payments"._order_rows partner
                 WHERE partner._part = _partition AND partner._key = changed._key AND partner._at > _moment.state_horizon
                   AND partner._matches = 0 AND NOT EXISTS (
                     SELECT FROM "order_payments"._payment_rows other
                     WHERE other._part = _partition AND other._key = partner._key
                       AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
                       AND (partner._fields)."order_id" IS NOT NULL
                     ORDER BY other._id DESC OFFSET 0) OFFSET 0) partner;
    END IF;

    -- An unmatched order row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"order_payments"._output).*)::"order_payments"._delta
        FROM unnest(_matched) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"order_payments"._delta
        FROM unnest(_unmatched) this,
        "order_payments"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"order_payments"._payment_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('order_id', (this._fields)."order_id")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "order_payments"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "order_payments"._order_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- A value that no result has brought for a state TTL is frozen. Of a group's frozen values, only the extreme can ever show.
CREATE FUNCTION "order_payments"._customer_totals_fold_1(_partition integer, _moment pgjoin._moment, _limit integer, OUT _taken integer)
LANGUAGE plpgsql AS $$
DECLARE
    _frozen "order_payments"._customer_totals_values_1[];
BEGIN
    SELECT array_agg(ROW(_oldest.*)::"order_payments"._customer_totals_values_1), count(*) INTO _frozen, _taken
    FROM (SELECT * FROM "order_payments"._customer_totals_values_1
          WHERE _part = _partition AND isfinite(_at) AND _at <= _moment.state_horizon ORDER BY _at LIMIT _limit) _oldest;
    _frozen := _frozen || ARRAY(
        SELECT ROW(_stored.*)::"order_payments"._customer_totals_values_1 FROM (SELECT DISTINCT _hash FROM unnest(_frozen)) _group,
        LATERAL (SELECT * FROM "order_payments"._customer_totals_values_1 _stored
                 WHERE _stored._part = _partition AND NOT isfinite(_stored._at) AND ~_stored._hash = ~_group._hash OFFSET 0) _stored);
    DELETE FROM "order_payments"._customer_totals_values_1 _stored USING unnest(_frozen) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id" AND _stored._value = _sums._value;
    INSERT INTO "order_payments"._customer_totals_values_1
    SELECT _part, _hash, _ranked."customer_id", _value, _count, 'infinity'
    FROM (SELECT *, 1 IN (
              rank() OVER (PARTITION BY _hash, _kept."customer_id" ORDER BY _kept._value DESC)) AS _shows
          FROM unnest(_frozen) _kept) _ranked
    WHERE _shows;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "order_payments"._failing(_moment pgjoin._moment, _trials "order_payments"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN NOT (r IS NULL OR EXISTS (SELECT FROM "order_payments"._payment_passes(r))) THEN false
                     WHEN r IS NULL THEN true
                     WHEN l IS NULL THEN false ELSE true END OFFSET 0) trial,
    "order_payments"._project(trial.l, trial.r) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "order_payments"._failing(_moment, _trials[:_half]) || "order_payments"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- Removes the groups of each given key whose last row went a results TTL ago.
CREATE FUNCTION "order_payments"._expire_groups(_partition integer, _moment pgjoin._moment, _given bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
    _ended bytea[];
BEGIN
    SELECT array_agg(key) INTO _given FROM unnest(_given) key
    WHERE NOT EXISTS (SELECT FROM "order_payments"._order_rows stored
                      WHERE stored._part = _partition AND stored._key = key AND stored._at > _moment.state_horizon OFFSET 0)
      AND NOT EXISTS (SELECT FROM "order_payments"._payment_rows stored
                      WHERE stored._part = _partition AND stored._key = key
                        AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "order_payments"._order_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "order_payments"._order_expire(_partition, _moment, _keys, _ids);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "order_payments"._payment_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "order_payments"._payment_expire(_partition, _moment, _keys, _ids);
    WITH due AS (
        DELETE FROM "order_payments"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "order_payments"._end_groups(_partition, _moment, _ended);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "order_payments"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "order_payments"._order_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "order_payments"._payment_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "order_payments"._payment_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "order_payments"._customer_totals_values_1 WHERE _part = _partition AND isfinite(_at) ORDER BY _at LIMIT 1) oldest;
    SELECT _at INTO _results FROM "order_payments"._departures
    WHERE _part = _partition AND _at < 'infinity' AND _at >= _moment.results_swept ORDER BY _at LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "order_payments".apply(
    _partition integer, _batch pgjoin._batch,
    _order_events "order_payments"._order_event[], _payment_events "order_payments"._payment_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('order_payments', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "order_payments"._change[];
    _start timestamptz;
    _stop timestamptz;
    _known_lefts integer;
    _rights "order_payments"._change[];
    _known_rights integer;
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _busy_keys bytea[];
    _unfit bigint[];
    _round record;
    _outcome "order_payments"._outcome;
    _keys bytea[];
    _causes text[];
BEGIN
    IF cardinality(_order_events) > 0 THEN
        -- Turns order events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"order_payments"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _lefts, _start, _stop, _known_lefts
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, event.key, row_id AS id, event.fields AS l,
                   NULL::"order_payments"._payment_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "order_payments"._order_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = row_id OFFSET 0) AS known
            FROM unnest(_order_events) event,
            LATERAL (SELECT CASE WHEN num_nulls((event.fields)."order_id") = 0 THEN ''
                                 ELSE coalesce(event.id, int8send(_moment.arrivals + event.n)) END) own (row_id) -- a key has one row, so that needs no id
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_payment_events) > 0 THEN
        -- Turns payment events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"order_payments"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _rights, _start, _stop, _known_rights
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, event.key, event.id,
                   NULL::"order_payments"._order_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "order_payments"._payment_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_payment_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "order_payments"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"order_payments"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "order_payments"._order_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"order_payments"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "order_payments"._payment_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "order_payments"._order_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "order_payments"._payment_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending', _groups => true),
                LATERAL (SELECT * FROM "order_payments"._payment_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at FROM "order_payments"._departures
                WHERE _part = _partition AND _at < 'infinity' AND _at > _moment.results_horizon AND _at <= _last.results_horizon
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines, _groups => true);
        END IF;
        IF _known_lefts > 2 THEN
            -- Of many versions of one order row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_lefts, _rights, _deadlines, _suspects);
            IF _busy_keys IS NOT NULL THEN
                SELECT * INTO _lefts, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_lefts, _outcome.applied, _outcome.duplicate, _busy_keys);
            END IF;
        END IF;
        IF _known_rights > 2 THEN
            -- Of many versions of one payment row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_rights, _lefts, _deadlines, _suspects);
            IF _busy_keys IS NOT NULL THEN
                SELECT array_agg(arrival) FILTER (WHERE unfit) INTO _unfit
                FROM (
                    SELECT change.arrival, NOT EXISTS (SELECT FROM "order_payments"._payment_passes(change.r)) AS unfit
                    FROM unnest(_rights) change
                    WHERE (change.key IN (SELECT unnest(_busy_keys))) IS TRUE AND NOT change.deleted
                    WINDOW earlier AS (PARTITION BY change.key, change.id ORDER BY change.arrival)
                ) tested;
                SELECT * INTO _rights, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_rights, _outcome.applied, _outcome.duplicate, _busy_keys, _unfit => _unfit);
            END IF;
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _suspects => _suspects) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "order_payments"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "order_payments"._order_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "order_payments"._payment_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF isfinite(_moment.results_horizon) AND EXISTS (
                    SELECT FROM "order_payments"._departures
                    WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
                    UNION ALL
                    SELECT FROM "order_payments"._order_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "order_payments"._payment_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "order_payments"._payment_pending
                    WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.results_horizon - _moment.pending_ttl) THEN
                -- A key that returns after its groups expired starts them afresh.
                SELECT array_agg(key) INTO _keys FROM (SELECT DISTINCT key FROM unnest(_round.lefts || _round.rights) ORDER BY key) change
                WHERE EXISTS (SELECT FROM "order_payments"._order_totals_groups WHERE _part = _partition AND _key = change.key OFFSET 0);
                PERFORM "order_payments"._expire_groups(_partition, _moment, _keys);
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_order', _suspects);
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_payment', _suspects);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "order_payments".on_order(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "order_payments".on_payment(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "order_payments"._write(_partition, _end, _outcome.deltas);
    IF _causes IS NOT NULL THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'order', 'failed', NULL, jsonb_build_object('order_id', (event.fields)."order_id"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_order_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'payment', 'failed', NULL, jsonb_build_object('order_id', (event.fields)."order_id"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_payment_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), 0,
                 CASE WHEN _forecast THEN "order_payments"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "order_payments".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('order_payments', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _expired_rights "order_payments"._payment_rows[];
    _given bytea[];
    _ended bytea[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "order_payments"._order_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "order_payments"._payment_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "order_payments"._order_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The order rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "order_payments"._order_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "order_payments"._order_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "order_payments"._payment_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The payment rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "order_payments"._payment_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"order_payments"._payment_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "order_payments"._payment_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'payment', 'order', ARRAY['order_id']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "order_payments"._payment_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "order_payments"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The keys that lost a row a results TTL ago.
    SELECT array_agg(_key), _count + count(*) INTO _given, _count
    FROM (SELECT _key FROM "order_payments"._departures
          WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
          ORDER BY _at LIMIT _limit) due;
    WITH due AS (
        DELETE FROM "order_payments"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "order_payments"._end_groups(_partition, _moment, _ended);

    -- The payment rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "order_payments"._payment_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "order_payments"._payment_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + "order_payments"._customer_totals_fold_1(_partition, _moment, _limit) + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "order_payments"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "order_payments"._outcome;
    _right_rows "order_payments"._payment_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "order_payments"._order_rows[];
BEGIN
    _right_rows := (_found ->> '_payment_rows')::"order_payments"._payment_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "order_payments"._payment_expire(_partition, _moment, _keys, _ids);
    PERFORM "order_payments"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);
    _left_rows := (_found ->> '_order_rows')::"order_payments"._order_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "order_payments"._order_expire(_partition, _moment, _keys, _ids);
    PERFORM "order_payments"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);

    -- The payment rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"order_payments"._payment_rows AS whole, * FROM "order_payments"._payment_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "order_payments".on_payment(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The order rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"order_payments"._order_rows AS whole, * FROM "order_payments"._order_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "order_payments".on_order(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "order_payments"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"order_payments"._output).*)::"order_payments"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"order_payments"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "order_payments"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "order_payments"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;

    -- One of those may have the only frozen value that its group of customer_totals has kept, so the next best come back first.
    INSERT INTO "order_payments"._customer_totals_values_1
    SELECT _part, _hash, _ranked."customer_id", _value, _count, _moment.state_horizon
    FROM (
        SELECT *, least(rank() OVER (PARTITION BY _hash ORDER BY _kept._value DESC)) AS _place
        FROM (SELECT _partition AS _part, hash_record_extended(ROW(_partition, _delta._v5), 0) AS _hash, _delta._v5 AS "customer_id", _delta."paid" AS _value, count(*) AS _count
              FROM "order_payments"._results _delta
              WHERE _part = _partition AND _delta."paid" IS NOT NULL AND EXISTS (SELECT FROM unnest(_outcome.deltas) _gone, LATERAL (
                      SELECT hash_record_extended(ROW(_partition, _delta._v5), 0) AS _hash, _delta._v5 AS "customer_id", _delta."paid" AS _value FROM "order_payments"._results _delta
                      WHERE _part = _partition AND _l = _gone._l AND _r = _gone._r OFFSET 0) _sums, LATERAL (
                      SELECT FROM "order_payments"._customer_totals_values_1 _stored
                      WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                        AND _stored."customer_id" IS NOT DISTINCT FROM _sums."customer_id" AND _stored._value = _sums._value AND (_stored._at = 'infinity') IS TRUE OFFSET 0) _folded)
              GROUP BY _delta._v5, _delta."paid") _kept
    ) _ranked
    WHERE _place <= cardinality(_outcome.deltas) + 1 AND NOT EXISTS (
        SELECT FROM "order_payments"._customer_totals_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _ranked._hash
          AND _stored."customer_id" IS NOT DISTINCT FROM _ranked."customer_id" AND _stored._value = _ranked._value OFFSET 0);
    PERFORM "order_payments"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- What is left of groups of order_totals, whose results are no longer stored.
    DELETE FROM "order_payments"._order_totals_groups _group USING unnest((_found ->> '_order_totals_groups')::"order_payments"._order_totals_groups[]) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
      AND (_group."order_id", _group."amount") IS NOT DISTINCT FROM (_next."order_id", _next."amount");

    -- What is left of groups of customer_totals, whose results are no longer stored.
    DELETE FROM "order_payments"._customer_totals_values_1 _stored USING unnest((_found ->> '_customer_totals_groups')::"order_payments"._customer_totals_groups[]) _next
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_next._hash])
      AND _stored."customer_id" IS NOT DISTINCT FROM _next."customer_id";
    DELETE FROM "order_payments"._customer_totals_groups _group USING unnest((_found ->> '_customer_totals_groups')::"order_payments"._customer_totals_groups[]) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."customer_id" IS NOT DISTINCT FROM _next."customer_id";
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "order_payments"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "order_payments"._order_rows[];
    _right_rows "order_payments"._payment_rows[];
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('order_payments', _values);
    SELECT array_agg(ROW(stored.*)::"order_payments"._order_rows) INTO _left_rows
    FROM (SELECT * FROM "order_payments"._order_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"order_payments"._payment_rows) INTO _right_rows
    FROM (SELECT * FROM "order_payments"._payment_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."order_id") AS label, 'unmatched' AS idle,
               (this._fields)."order_id" IS NOT NULL AS matchable, true AS other_where
        FROM unnest(_left_rows) this) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."payment_id") AS label, 'waiting' AS idle
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('order_payments', 'order', _lefts, 'payment', _rights);
END
$$;

CREATE VIEW "order_payments"."results" AS
SELECT "order_id", "payment_id", "paid" FROM "order_payments"._results;

CREATE VIEW "order_payments"."order_totals" AS
SELECT _g."order_id", _g."amount",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"order_payments"._output)."paid") END AS "paid",
       _g."payments"
FROM "order_payments"._order_totals_groups _g;

CREATE VIEW "order_payments"."customer_totals" AS
SELECT _g."customer_id",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"order_payments"._output)."paid") END AS "paid",
       _g."largest"
FROM (
    -- Each partition holds a part of a group.
    SELECT "customer_id", count(*) AS _parts, sum(_sum_1) AS _sum_1, sum(_count_1)::bigint AS _count_1,
           max("largest") AS "largest"
    FROM "order_payments"._customer_totals_groups GROUP BY "customer_id"
) _g;

CREATE VIEW "order_payments"."pending" AS
SELECT 'payment'::text AS event, jsonb_build_object('order_id', (s._fields)."order_id") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "order_payments"._payment_pending w
JOIN "order_payments"._payment_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'order_payments'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "order_payments"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'order_payments';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('order_payments');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "order_payments" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('order_payments', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "order",
        "source": "default",
        "fields": [
          {"name": "order_id", "type": "text"},
          {"name": "customer_id", "type": "text"},
          {"name": "amount", "type": "numeric"},
          {"name": "placed_at", "type": "timestamptz"}
        ],
        "id": ["order_id"],
        "time": "placed_at"
      },
      "routes": [{"key": ["order_id"], "outer": true}],
      "key_is_identity": true,
      "rows": "9169a64dc390",
      "uses": ["order_id", "customer_id", "amount", "placed_at"]
    },
    {
      "event": {
        "name": "payment",
        "source": "default",
        "fields": [
          {"name": "payment_id", "type": "text"},
          {"name": "order_id", "type": "text"},
          {"name": "amount", "type": "numeric"},
          {"name": "paid_at", "type": "timestamptz"}
        ],
        "id": ["payment_id"],
        "time": "paid_at",
        "where": {"sql": "amount > 0", "key": "events.payment.where"}
      },
      "routes": [{"key": ["order_id"]}],
      "rows": "90ae23732705",
      "uses": ["payment_id", "order_id", "amount", "paid_at"]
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
      "events": ["order", "payment"]
    }
  ],
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0, 1]}],
  "tables": [
    {
      "table": "_payment_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "aliases": {"amount": ["paid"]},
      "number": "_r",
      "key": [{"type": "text", "names": ["order_id"]}]
    },
    {
      "table": "_order_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "text", "names": ["order_id"]}]
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {
        "_v4": ["amount"],
        "_v5": ["customer_id"],
        "order_id": ["order_id"],
        "paid": ["paid", "amount"],
        "payment_id": ["payment_id"]
      },
      "outputs": {
        "_v4": "9a4b5ecca2a2",
        "_v5": "2233601a9821",
        "order_id": "0182905a2138",
        "paid": "708b5e3211fc",
        "payment_id": "8849725c1f6a"
      },
      "all_pairs": true
    },
    {
      "table": "_order_totals_groups",
      "role": "groups",
      "view": "order_totals",
      "names": {"amount": ["amount"], "order_id": ["order_id"]}
    },
    {
      "table": "_customer_totals_groups",
      "role": "groups",
      "view": "customer_totals",
      "names": {"customer_id": ["customer_id"]}
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('order_payments', 'pending', '1 hour');
SELECT pgjoin.set_ttl('order_payments', 'state', '30 days');
SELECT pgjoin.set_ttl('order_payments', 'changes', '7 days');
SELECT pgjoin.set_ttl('order_payments', 'dead_letters', '30 days');
SELECT pgjoin._distribute('order_payments');

-- pgjoin:definitions (the joins after this migration, which the next generate reads; do not edit)
-- [
-- {"name":"order_payments","kind":"one_to_many","how":"left","left":{"event":{"name":"order","source":"default","fields":[{"name":"order_id","type":"text"},{"name":"customer_id","type":"text"},{"name":"amount","type":"numeric"},{"name":"placed_at","type":"timestamptz"}],"id":["order_id"],"time":"placed_at"},"key":["order_id"]},"right":{"event":{"name":"payment","source":"default","fields":[{"name":"payment_id","type":"text"},{"name":"order_id","type":"text"},{"name":"amount","type":"numeric"},{"name":"paid_at","type":"timestamptz"}],"id":["payment_id"],"time":"paid_at","where":{"sql":"amount > 0","key":"events.payment.where"}},"key":["order_id"]},"sources":[{"name":"default","stream":"PGJOIN","subjects":["events.>"],"lanes":[["events.>"]],"implicit":true,"envelope":"plain","events":["order","payment"]}],"select":[{"name":"order_id","expr":{"sql":"l.order_id","key":"joins.order_payments.select.order_id"}},{"name":"payment_id","expr":{"sql":"r.payment_id","key":"joins.order_payments.select.payment_id"}},{"name":"paid","expr":{"sql":"r.amount","key":"joins.order_payments.select.paid"}}],"aggregates":[{"name":"order_totals","group_by":[{"name":"order_id","expr":{"sql":"l.order_id","key":"joins.order_payments.aggregates.order_totals.group_by.order_id"}},{"name":"amount","expr":{"sql":"l.amount","key":"joins.order_payments.aggregates.order_totals.group_by.amount"}}],"values":[{"name":"paid","func":"sum","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.order_totals.values.paid.sum"}},{"name":"payments","func":"count","expr":{"sql":"r.payment_id","key":"joins.order_payments.aggregates.order_totals.values.payments.count"}}],"key_columns":["order_id"],"keyed":true},{"name":"customer_totals","group_by":[{"name":"customer_id","expr":{"sql":"l.customer_id","key":"joins.order_payments.aggregates.customer_totals.group_by.customer_id"}}],"values":[{"name":"paid","func":"sum","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.customer_totals.values.paid.sum"}},{"name":"largest","func":"max","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.customer_totals.values.largest.max"}}]}],"store_results":true,"partitions":8,"ttl":{"pending":3600000000000,"state":2592000000000000,"results":9223372036854775807,"changes":604800000000000,"dead_letters":2592000000000000},"versions":{"functions":2,"layout":2,"wire":2}}
-- ]
