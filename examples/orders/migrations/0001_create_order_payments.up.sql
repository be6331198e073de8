-- Written by pgjoin generate. Apply it with pgjoin migrate, which runs it in one transaction.
--
--   create order_payments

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

-- order_payments: one_to_many left join of order (l) and payment (r).
SET LOCAL timezone = 'UTC';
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
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.order_payments.select.order_id', 'value', 'l.order_id'),
    ('joins.order_payments.select.payment_id', 'value', 'r.payment_id'),
    ('joins.order_payments.select.paid', 'value', 'r.amount'),
    ('joins.order_payments.aggregates.order_totals.group_by.order_id', 'group', 'l.order_id'),
    ('joins.order_payments.aggregates.order_totals.group_by.amount', 'group', 'l.amount'),
    ('joins.order_payments.aggregates.order_totals.values.paid.sum', 'sum', 'r.amount'),
    ('joins.order_payments.aggregates.order_totals.values.payments.count', 'count', 'r.payment_id'),
    ('joins.order_payments.aggregates.customer_totals.group_by.customer_id', 'group', 'l.customer_id'),
    ('joins.order_payments.aggregates.customer_totals.values.paid.sum', 'sum', 'r.amount'),
    ('joins.order_payments.aggregates.customer_totals.values.largest.max', 'max', 'r.amount')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"order_payments"._order_fields).*) l, (SELECT (NULL::"order_payments"._payment_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('order_payments', '_output', $sql$
    SELECT (l.order_id) AS "order_id",
           (r.payment_id) AS "payment_id",
           (r.amount) AS "paid",
           (l.amount) AS _v4,
           (l.customer_id) AS _v5
    FROM (SELECT (NULL::"order_payments"._order_fields).*) l, (SELECT (NULL::"order_payments"._payment_fields).*) r
$sql$);


CREATE TABLE "order_payments"._order_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "order_payments"._order_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "order_payments"._order_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "order_payments"._order_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "order_payments"._order_rows (_key, _id) WITH (deduplicate_items = off);

CREATE TABLE "order_payments"._payment_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "order_payments"._payment_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "order_payments"._payment_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "order_payments"._payment_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "order_payments"._payment_rows (_key, _id) WITH (deduplicate_items = off);

-- The pending buffer: the rows that have no partner.
CREATE TABLE "order_payments"._payment_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "order_payments"._payment_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "order_payments"._payment_pending (_row);
CREATE INDEX ON "order_payments"._payment_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('order_payments');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('order_payments', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"order_payments"._output).*
$sql$);

CREATE TABLE "order_payments"._results (LIKE "order_payments"._delta, _part integer NOT NULL);
ALTER TABLE "order_payments"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "order_payments"._results (_l, _r);
CREATE INDEX ON "order_payments"._results (_r) WHERE _r > 0;
CREATE INDEX ON "order_payments"._results ("order_id");

-- When each key last lost a row. Its groups go one results TTL after the last.
CREATE TABLE "order_payments"._departures (
    _key  bytea NOT NULL,
    _part integer NOT NULL,
    _at   timestamptz NOT NULL,
    PRIMARY KEY (_key, _part)
);

-- The tables of order_totals take their types from the queries that feed them.
CREATE TABLE "order_payments"._order_totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _d._key, hash_record_extended(ROW(0, _d."order_id", _d._v4), 0) AS _hash, _d."order_id" AS "order_id", _d._v4 AS "amount",
       coalesce(sum(_d._diff), 0) AS _rows,
       sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d."paid") ELSE -pgjoin._exact(_d."paid") END) AS _sum_1,
       coalesce(sum(_d._diff) FILTER (WHERE _d."paid" IS NOT NULL), 0) AS _count_1,
       coalesce(sum(_d._diff) FILTER (WHERE _d."payment_id" IS NOT NULL), 0) AS "payments"
FROM unnest(NULL::"order_payments"._delta[]) _d
GROUP BY _d._key, _d."order_id", _d._v4
WITH NO DATA;
ALTER TABLE "order_payments"._order_totals_groups REPLICA IDENTITY FULL;
CREATE INDEX ON "order_payments"._order_totals_groups (_key, _hash) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._order_totals_groups ("order_id");

-- The tables of customer_totals take their types from the queries that feed them.
CREATE TABLE "order_payments"._customer_totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, hash_record_extended(ROW(0, _d._v5), 0) AS _hash, _d._v5 AS "customer_id",
       coalesce(sum(_d._diff), 0) AS _rows,
       sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d."paid") ELSE -pgjoin._exact(_d."paid") END) AS _sum_1,
       coalesce(sum(_d._diff) FILTER (WHERE _d."paid" IS NOT NULL), 0) AS _count_1,
       max(_d."paid") AS "largest"
FROM unnest(NULL::"order_payments"._delta[]) _d
GROUP BY _d._v5
WITH NO DATA;
ALTER TABLE "order_payments"._customer_totals_groups REPLICA IDENTITY FULL;
CREATE INDEX ON "order_payments"._customer_totals_groups (_hash) WITH (deduplicate_items = off);
CREATE INDEX ON "order_payments"._customer_totals_groups ("customer_id");

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "order_payments"._customer_totals_values_1 AS
SELECT 0 AS _part, hash_record_extended(ROW(0, _d._v5), 0) AS _hash, _d._v5 AS "customer_id", _d."paid" AS _value, 0::bigint AS _count
FROM unnest(NULL::"order_payments"._delta[]) _d
WITH NO DATA;
ALTER TABLE "order_payments"._customer_totals_values_1 REPLICA IDENTITY FULL;
CREATE INDEX ON "order_payments"._customer_totals_values_1 (_hash, _value);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "order_payments"._order_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "order_payments"._order_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "order_payments"._payment_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "order_payments"._payment_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "order_payments"._change AS (
    arrival bigint,
    at timestamptz,
    n integer,
    deleted boolean,
    known boolean,
    is_left boolean,
    key bytea,
    id bytea,
    l "order_payments"._order_fields,
    r "order_payments"._payment_fields
);

CREATE TYPE "order_payments"._pair AS (diff integer, l "order_payments"._order_rows, r "order_payments"._payment_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "order_payments"._outcome AS (deltas "order_payments"._delta[], applied integer[], duplicate integer[], filtered integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "order_payments"._payment_passes("order_payments"._payment_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "payment"
    WHERE (amount > 0);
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

CREATE FUNCTION "order_payments"._order_totals_write(_m pgjoin._moment, _deltas "order_payments"._delta[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _born "order_payments"._order_totals_groups[];
    _changed "order_payments"._order_totals_groups[];
    _emptied "order_payments"._order_totals_groups[];
BEGIN
    SELECT array_agg(_n) FILTER (WHERE _g._part IS NULL AND _has_rows),
           array_agg(_n) FILTER (WHERE _g._part IS NOT NULL AND _has_rows AND _n <> _g._whole),
           array_agg(_g._whole) FILTER (WHERE _g._part IS NOT NULL AND NOT _has_rows)
    INTO _born, _changed, _emptied
    FROM (
        SELECT _d._key, hash_record_extended(ROW(_p, _d."order_id", _d._v4), 0) AS _hash, _d."order_id" AS "order_id", _d._v4 AS "amount",
               coalesce(sum(_d._diff), 0) AS _rows,
               sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d."paid") ELSE -pgjoin._exact(_d."paid") END) AS _sum_1,
               coalesce(sum(_d._diff) FILTER (WHERE _d."paid" IS NOT NULL), 0) AS _count_1,
               coalesce(sum(_d._diff) FILTER (WHERE _d."payment_id" IS NOT NULL), 0) AS "payments"
        FROM unnest(_deltas) _d
        GROUP BY _d._key, _d."order_id", _d._v4
        ORDER BY 1
    ) _c
    LEFT JOIN LATERAL (SELECT ROW(_g.*)::"order_payments"._order_totals_groups AS _whole, _g.* FROM "order_payments"._order_totals_groups _g WHERE _g._part = _p AND _g._key = _c._key AND _g._hash = _c._hash AND _g."order_id" IS NOT DISTINCT FROM _c."order_id" AND _g."amount" IS NOT DISTINCT FROM _c."amount" OFFSET 0) _g ON true,
    LATERAL (
        SELECT ROW(
            _p, _c._key, _c._hash, coalesce(_g."order_id", _c."order_id"), coalesce(_g."amount", _c."amount"), coalesce(_g._rows, 0) + _c._rows,
            coalesce(_g._sum_1 + _c._sum_1, _g._sum_1, _c._sum_1), coalesce(_g._count_1, 0) + _c._count_1,
            coalesce(_g."payments", 0) + _c."payments"
        )::"order_payments"._order_totals_groups AS _n OFFSET 0
    ) _next,
    LATERAL (SELECT (_n)._rows > 0 AS _has_rows) _alive;

    INSERT INTO "order_payments"._order_totals_groups SELECT * FROM unnest(_born);
    IF _changed IS NOT NULL THEN
        UPDATE "order_payments"._order_totals_groups _g
        SET _rows = _n._rows, _sum_1 = _n._sum_1, _count_1 = _n._count_1, "payments" = _n."payments"
        FROM unnest(_changed) _n
        WHERE _g._part = _p AND _g._key = ANY (ARRAY[_n._key]) AND _g._hash = _n._hash AND _g."order_id" IS NOT DISTINCT FROM _n."order_id" AND _g."amount" IS NOT DISTINCT FROM _n."amount";
    END IF;
    IF _emptied IS NOT NULL THEN
        DELETE FROM "order_payments"._order_totals_groups _g USING unnest(_emptied) _n WHERE _g._part = _p AND _g._key = ANY (ARRAY[_n._key]) AND _g._hash = _n._hash AND _g."order_id" IS NOT DISTINCT FROM _n."order_id" AND _g."amount" IS NOT DISTINCT FROM _n."amount";
    END IF;
END
$$;

CREATE VIEW "order_payments"."order_totals" AS
SELECT _g."order_id", _g."amount",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"order_payments"._output)."paid") END AS "paid",
       _g."payments"
FROM "order_payments"._order_totals_groups _g;

CREATE FUNCTION "order_payments"._customer_totals_write(_m pgjoin._moment, _deltas "order_payments"._delta[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _born "order_payments"._customer_totals_groups[];
    _changed "order_payments"._customer_totals_groups[];
    _emptied "order_payments"._customer_totals_groups[];
BEGIN
    DECLARE
        _new "order_payments"._customer_totals_values_1[];
        _recounted "order_payments"._customer_totals_values_1[];
        _spent "order_payments"._customer_totals_values_1[];
    BEGIN
        SELECT array_agg(_n) FILTER (WHERE _v._count IS NULL),
               array_agg(_n) FILTER (WHERE _v._count + _c._count > 0),
               array_agg(_n) FILTER (WHERE _v._count + _c._count = 0)
        INTO _new, _recounted, _spent
        FROM (SELECT _p AS _part, hash_record_extended(ROW(_p, _d._v5), 0) AS _hash, _d._v5 AS "customer_id", _d."paid" AS _value, sum(_d._diff) AS _count
              FROM unnest(_deltas) _d
              WHERE _d."paid" IS NOT NULL
              GROUP BY _d._v5, _d."paid"
              HAVING sum(_d._diff) <> 0) _c
        CROSS JOIN LATERAL (SELECT ROW(_c.*)::"order_payments"._customer_totals_values_1 AS _n) _whole
        LEFT JOIN LATERAL (SELECT _v._count FROM "order_payments"._customer_totals_values_1 _v
                           WHERE _v._part = _p AND _v._hash = _c._hash AND _v."customer_id" IS NOT DISTINCT FROM _c."customer_id" AND _v._value = _c._value OFFSET 0) _v ON true;
        INSERT INTO "order_payments"._customer_totals_values_1 SELECT * FROM unnest(_new);
        IF _recounted IS NOT NULL THEN
            UPDATE "order_payments"._customer_totals_values_1 _v SET _count = _v._count + _n._count FROM unnest(_recounted) _n
            WHERE _v._part = _p AND _v._hash = ANY (ARRAY[_n._hash]) AND _v."customer_id" IS NOT DISTINCT FROM _n."customer_id" AND _v._value = _n._value;
        END IF;
        IF _spent IS NOT NULL THEN
            DELETE FROM "order_payments"._customer_totals_values_1 _v USING unnest(_spent) _n
            WHERE _v._part = _p AND _v._hash = ANY (ARRAY[_n._hash]) AND _v."customer_id" IS NOT DISTINCT FROM _n."customer_id" AND _v._value = _n._value;
        END IF;
    END;

    SELECT array_agg(_n) FILTER (WHERE _g._part IS NULL AND _has_rows),
           array_agg(_n) FILTER (WHERE _g._part IS NOT NULL AND _has_rows AND _n <> _g._whole),
           array_agg(_g._whole) FILTER (WHERE _g._part IS NOT NULL AND NOT _has_rows)
    INTO _born, _changed, _emptied
    FROM (
        SELECT hash_record_extended(ROW(_p, _d._v5), 0) AS _hash, _d._v5 AS "customer_id", bool_or(_d._diff < 0) AS _loses,
               coalesce(sum(_d._diff), 0) AS _rows,
               sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d."paid") ELSE -pgjoin._exact(_d."paid") END) AS _sum_1,
               coalesce(sum(_d._diff) FILTER (WHERE _d."paid" IS NOT NULL), 0) AS _count_1,
               max(_d."paid") AS "largest"
        FROM unnest(_deltas) _d
        GROUP BY _d._v5
        ORDER BY 1
    ) _c
    LEFT JOIN LATERAL (SELECT ROW(_g.*)::"order_payments"._customer_totals_groups AS _whole, _g.* FROM "order_payments"._customer_totals_groups _g WHERE _g._part = _p AND _g._hash = _c._hash AND _g."customer_id" IS NOT DISTINCT FROM _c."customer_id" OFFSET 0) _g ON true,
    LATERAL (
        SELECT ROW(
            _p, _c._hash, coalesce(_g."customer_id", _c."customer_id"), coalesce(_g._rows, 0) + _c._rows,
            coalesce(_g._sum_1 + _c._sum_1, _g._sum_1, _c._sum_1), coalesce(_g._count_1, 0) + _c._count_1,
            CASE WHEN _c._loses
                 THEN (SELECT _v._value FROM "order_payments"._customer_totals_values_1 _v WHERE _v._part = _p AND _v._hash = _c._hash AND _v."customer_id" IS NOT DISTINCT FROM _c."customer_id"
                       ORDER BY _v._value DESC LIMIT 1)
                 ELSE greatest(_g."largest", _c."largest") END
        )::"order_payments"._customer_totals_groups AS _n OFFSET 0
    ) _next,
    LATERAL (SELECT (_n)._rows > 0 AS _has_rows) _alive;

    INSERT INTO "order_payments"._customer_totals_groups SELECT * FROM unnest(_born);
    IF _changed IS NOT NULL THEN
        UPDATE "order_payments"._customer_totals_groups _g
        SET _rows = _n._rows, _sum_1 = _n._sum_1, _count_1 = _n._count_1, "largest" = _n."largest"
        FROM unnest(_changed) _n
        WHERE _g._part = _p AND _g._hash = ANY (ARRAY[_n._hash]) AND _g."customer_id" IS NOT DISTINCT FROM _n."customer_id";
    END IF;
    IF _emptied IS NOT NULL THEN
        DELETE FROM "order_payments"._customer_totals_groups _g USING unnest(_emptied) _n WHERE _g._part = _p AND _g._hash = ANY (ARRAY[_n._hash]) AND _g."customer_id" IS NOT DISTINCT FROM _n."customer_id";
    END IF;
END
$$;

CREATE VIEW "order_payments"."customer_totals" AS
SELECT _g."customer_id",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"order_payments"._output)."paid") END AS "paid",
       _g."largest"
FROM (
    -- Each partition holds a part of a group.
    SELECT "customer_id", count(*) AS _parts,
           sum(_sum_1) AS _sum_1, sum(_count_1)::bigint AS _count_1,
           max("largest") AS "largest"
    FROM "order_payments"._customer_totals_groups
    GROUP BY "customer_id"
) _g;

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "order_payments"._write(_m pgjoin._moment, _deltas "order_payments"._delta[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) _all (_d) WHERE (_d)._diff < 0) THEN
        -- Of a result's deltas only a first retraction and a last emission count, and not even those if they are alike.
        WITH ends AS (
            SELECT _d.*, lag(_d._diff) OVER _same IS NULL AS _is_first, lead(_d._diff) OVER _same IS NULL AS _is_last
            FROM (SELECT (_e).*, _n FROM (SELECT unnest(_deltas), generate_subscripts(_deltas, 1)) _numbered (_e, _n)) _d
            WINDOW _same AS (PARTITION BY _d._l, _d._r ORDER BY _d._n)
        ), net AS (
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."order_id", _d."payment_id", _d."paid", _d._v4, _d._v5
            FROM ends _e, LATERAL (SELECT * FROM "order_payments"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."order_id", _d."payment_id", _d."paid", _d._v4, _d._v5 FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"order_payments"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."order_id", _d."payment_id", _d."paid", _d._v4, _d._v5)::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "order_payments"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "order_payments"._results
    SELECT _d._l, _d._r, _d._key, _d."order_id", _d."payment_id", _d."paid", _d._v4, _d._v5, _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
    PERFORM "order_payments"._order_totals_write(_m, _deltas);
    PERFORM "order_payments"._customer_totals_write(_m, _deltas);
END
$$;

-- Accounts for order rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "order_payments"._order_settle(_m pgjoin._moment, _leaving "order_payments"._order_rows[], _entering "order_payments"._order_rows[])
RETURNS "order_payments"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _deltas "order_payments"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        _deltas :=
            ARRAY(
                SELECT ROW(-1, s._row, 0, s._key, o."order_id", o."payment_id", o."paid", o._v4, o._v5)::"order_payments"._delta
                FROM unnest(_leaving) s,
                (SELECT (NULL::"order_payments"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."order_id", o."payment_id", o."paid", o._v4, o._v5)::"order_payments"._delta
                FROM unnest(_entering) s,
                "order_payments"._project(s._fields, NULL) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired order rows. Their results stay, frozen.
CREATE FUNCTION "order_payments"._order_drop(_m pgjoin._moment, _rows "order_payments"._order_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "order_payments"._order_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(s._at + _m.state_ttl, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "order_payments"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;

    PERFORM "order_payments"._depart(_m, array_agg(s._key), array_agg(least(s._at + _m.state_ttl, _m.now)))
    FROM unnest(_rows) s;
END
$$;

-- What the pairs that order rows made and broke do to the other side, and to the results.
CREATE FUNCTION "order_payments"._order_link(_m pgjoin._moment, _pairs "order_payments"._pair[]) RETURNS "order_payments"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "order_payments"._payment_rows[];
    _lost "order_payments"._payment_rows[];
    _deltas "order_payments"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "order_payments"._payment_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id
        RETURNING ROW(s.*)::"order_payments"._payment_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "order_payments"._payment_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."order_id", o."payment_id", o."paid", o._v4, o._v5)::"order_payments"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "order_payments"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"order_payments"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to order rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "order_payments".on_order(_m pgjoin._moment, _changes "order_payments"._change[], INOUT _out "order_payments"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "order_payments"._order_rows[];
    _news "order_payments"._order_rows[];
    _pairs "order_payments"._pair[];
    _lone "order_payments"._order_rows[];
    _removed_keys bytea[];
    _removed_at timestamptz[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               c.key,
               c.id,
               c.l
           )::"order_payments"._order_rows) FILTER (WHERE w.writes AND v.stays),
           array_agg(c.key) FILTER (WHERE w.writes AND NOT v.stays), array_agg(d.date) FILTER (WHERE w.writes AND NOT v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _removed_keys, _removed_at, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"order_payments"._order_rows AS o, o.* FROM "order_payments"._order_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' AS writes) w,
    LATERAL (SELECT was.present AND v.stays AS corrects) k,
    LATERAL (SELECT pgjoin._dated(greatest(c.at, _m.now)) AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, c.x, y.y)::"order_payments"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"order_payments"._payment_rows AS y, y.* FROM "order_payments"._payment_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
            OFFSET 0
        ) y
        WHERE (x._fields)."order_id" IS NOT NULL
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).r)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, c.x, y.y)::"order_payments"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"order_payments"._payment_rows AS y, y.* FROM "order_payments"._payment_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
                        OFFSET 0
                    ) y
                    WHERE (x._fields)."order_id" IS NOT NULL
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._part, n._matches + coalesce(c.gain, 0), n._key, n._id, n._fields)::"order_payments"._order_rows
                FROM unnest(_news) n
                -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
                FULL JOIN (
                    SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain
                    FROM unnest(_pairs) p
                    GROUP BY 1, 2, 3
                    ORDER BY 1, 2, 3
                ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
                WHERE coalesce(n._row, 0) <> 0
            );
            PERFORM "order_payments"._write(_m, _out.deltas || "order_payments"._order_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "order_payments"._order_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
        PERFORM "order_payments"._depart(_m, _removed_keys, _removed_at);
    END IF;
    WITH stored AS (
        INSERT INTO "order_payments"._order_rows AS s
        SELECT n._row, n._at, n._part, n._matches + coalesce(c.gain, 0), n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 THEN ROW(s.*)::"order_payments"._order_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "order_payments"._order_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0), _lone);
    _out.deltas := _out.deltas || "order_payments"._order_link(_m, _pairs);
END
$$;

-- Accounts for payment rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "order_payments"._payment_settle(_m pgjoin._moment, _leaving "order_payments"._payment_rows[], _entering "order_payments"._payment_rows[])
RETURNS "order_payments"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "order_payments"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "order_payments"._payment_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "order_payments"._payment_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired payment rows. Their results stay, frozen.
CREATE FUNCTION "order_payments"._payment_drop(_m pgjoin._moment, _rows "order_payments"._payment_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "order_payments"._payment_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    DELETE FROM "order_payments"._payment_pending w USING unnest(_rows) s WHERE s._matches = 0 AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'payment', 'expired',
           jsonb_build_object('order_id', (s._fields)."order_id"),
           'no order came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "order_payments"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;

    PERFORM "order_payments"._depart(_m, array_agg(s._key), array_agg(least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now)))
    FROM unnest(_rows) s;
END
$$;

-- What the pairs that payment rows made and broke do to the other side, and to the results.
CREATE FUNCTION "order_payments"._payment_link(_m pgjoin._moment, _pairs "order_payments"._pair[]) RETURNS "order_payments"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "order_payments"._order_rows[];
    _lost "order_payments"._order_rows[];
    _deltas "order_payments"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "order_payments"._order_rows s
        SET _matches = s._matches + c.gain
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id
        RETURNING ROW(s.*)::"order_payments"._order_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "order_payments"._order_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."order_id", o."payment_id", o."paid", o._v4, o._v5)::"order_payments"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "order_payments"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"order_payments"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to payment rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "order_payments".on_payment(_m pgjoin._moment, _changes "order_payments"._change[], INOUT _out "order_payments"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "order_payments"._payment_rows[];
    _news "order_payments"._payment_rows[];
    _pairs "order_payments"._pair[];
    _lone "order_payments"._payment_rows[];
    _removed_keys bytea[];
    _removed_at timestamptz[];
    _gains integer[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE false END,
               c.key,
               c.id,
               c.r
           )::"order_payments"._payment_rows) FILTER (WHERE w.writes AND v.stays),
           array_agg(c.key) FILTER (WHERE w.writes AND NOT v.stays), array_agg(d.date) FILTER (WHERE w.writes AND NOT v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _removed_keys, _removed_at, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"order_payments"._payment_rows AS o, o.* FROM "order_payments"._payment_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "order_payments"._payment_passes(c.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present) AS writes) w,
    LATERAL (SELECT was.present AND v.stays AS corrects) k,
    LATERAL (SELECT pgjoin._dated(greatest(c.at, _m.now)) AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    IF _olds IS NOT NULL THEN
        SELECT array_agg(ROW(-1, y.y, x)::"order_payments"._pair) INTO _pairs
        FROM unnest(_olds) x,
        LATERAL (
            SELECT ROW(y.*)::"order_payments"._order_rows AS y
            FROM "order_payments"._order_rows y
            WHERE y._part = _p AND y._key = x._key AND y._at > _m.state_horizon
            LIMIT 1
        ) y;
    END IF;
    SELECT _pairs || array_agg(ROW(1, y.y, x)::"order_payments"._pair) FILTER (WHERE y.found),
           array_agg(CASE WHEN _pairs IS NOT NULL AND (x._row IN (SELECT (p.r)._row FROM unnest(_pairs) p)) IS TRUE
                          THEN CASE WHEN y.found THEN 0 ELSE -1 END
                          WHEN y.found THEN 1 END)
    INTO _pairs, _gains
    FROM unnest(_news) x
    LEFT JOIN LATERAL (
        SELECT ROW(y.*)::"order_payments"._order_rows AS y, true AS found
        FROM "order_payments"._order_rows y
        WHERE y._part = _p AND y._key = x._key AND y._at > _m.state_horizon
        LIMIT 1
    ) y ON true;

    IF _olds IS NOT NULL THEN
        DELETE FROM "order_payments"._payment_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
        PERFORM "order_payments"._depart(_m, _removed_keys, _removed_at);
    END IF;
    WITH stored AS (
        INSERT INTO "order_payments"._payment_rows AS s
        SELECT n._row, n._at, n._since, n._part, n._matches + coalesce(n.gain, 0), n._met OR n.gain IS NOT NULL, n._key, n._id, n._fields
        FROM unnest(_news, _gains) n (_row, _at, _since, _part, _matches, _met, _key, _id, _fields, gain)
        RETURNING CASE WHEN s._matches = 0 THEN ROW(s.*)::"order_payments"._payment_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "order_payments"._payment_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0), _lone);
    _out.deltas := _out.deltas || "order_payments"._payment_link(_m, _pairs);
END
$$;

-- Notes that keys lost a row at the given times.
CREATE FUNCTION "order_payments"._depart(_m pgjoin._moment, _keys bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    INSERT INTO "order_payments"._departures AS d
    SELECT k.key, _p, max(k.at) FROM unnest(_keys, _times) k (key, at) GROUP BY k.key ORDER BY k.key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = excluded._at WHERE d._at < excluded._at;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys)
    SELECT _m.join_name, _p, 'groups', k.at, array_agg(DISTINCT k.key) FROM unnest(_keys, _times) k (key, at) GROUP BY k.at;
END
$$;

-- Removes the groups of those keys whose last row went a results TTL ago.
CREATE FUNCTION "order_payments"._retire(_m pgjoin._moment, _keys bytea[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _left_rows "order_payments"._order_rows[];
    _right_rows "order_payments"._payment_rows[];
BEGIN
    _keys := ARRAY(
        SELECT DISTINCT k FROM unnest(_keys) k
        WHERE NOT EXISTS (SELECT FROM "order_payments"._order_rows s
                          WHERE s._part = _p AND s._key = k AND s._at > _m.state_horizon OFFSET 0)
          AND NOT EXISTS (SELECT FROM "order_payments"._payment_rows s
                          WHERE s._part = _p AND s._key = k AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) OFFSET 0));
    SELECT INTO _left_rows ARRAY(SELECT ROW(s.*)::"order_payments"._order_rows FROM "order_payments"._order_rows s WHERE s._part = _p AND s._key = ANY (_keys));
    PERFORM "order_payments"._order_drop(_m, _left_rows);
    SELECT INTO _right_rows ARRAY(SELECT ROW(s.*)::"order_payments"._payment_rows FROM "order_payments"._payment_rows s WHERE s._part = _p AND s._key = ANY (_keys));
    PERFORM "order_payments"._payment_drop(_m, _right_rows);

    WITH due AS (
        DELETE FROM "order_payments"._departures WHERE _part = _p AND _key = ANY (_keys) AND _at <= _m.results_horizon RETURNING _key
    )
    SELECT array_agg(_key) INTO _keys FROM due;
    DELETE FROM "order_payments"._order_totals_groups WHERE _part = _p AND _key = ANY (_keys);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "order_payments"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "order_payments"._change[], _rights "order_payments"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "order_payments"._change[], rights "order_payments"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _changes "order_payments"._change[];
    _turns pgjoin._turn[];
BEGIN
    IF NOT _ordered AND _deadlines = '{}' THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT array_agg(c.c),
           array_agg(ROW(c.key, c.id, c.slice, c.is_left, c.known, c.known, c.alone)::pgjoin._turn)
    INTO _changes, _turns
    FROM (
        SELECT c, c.*, s.slice,
               false AS alone
        FROM unnest(_lefts || _rights) c, LATERAL (SELECT width_bucket(c.at, _deadlines) AS slice) s
        ORDER BY c.arrival, c.is_left DESC
    ) c;

    RETURN QUERY
    SELECT _deadlines[(t.turn).slice], array_agg(t.c) FILTER (WHERE (t.c).is_left), array_agg(t.c) FILTER (WHERE NOT (t.c).is_left)
    FROM (SELECT unnest(_changes), unnest(_turns), unnest(pgjoin._rounds(_turns))) t (c, turn, round)
    GROUP BY (t.turn).slice, t.round
    ORDER BY (t.turn).slice, t.round;
END
$$;

-- Applies a stretch of one lane to one partition, exactly once. Returns whether rows are still due.
CREATE FUNCTION "order_payments".apply(
    _p integer, _batch pgjoin._batch, _order_events "order_payments"._order_event[], _payment_events "order_payments"._payment_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('order_payments', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "order_payments"._change[];
    _rights "order_payments"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "order_payments"._outcome;
    _left_expired "order_payments"._order_rows[];
    _right_expired "order_payments"._payment_rows[];
BEGIN
    PERFORM pgjoin._check_wire('order_payments', _wire, 2);
    IF _order_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.key, c.id, c.l, NULL)::"order_payments"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "order_payments"._order_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       CASE WHEN num_nulls((e.fields)."order_id") = 0 THEN '' ELSE coalesce(e.id, int8send(_m.arrivals + e.n)) END AS id
                FROM unnest(_order_events) e
            ) c
        ) c;
    END IF;

    IF _payment_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.key, c.id, NULL, c.r)::"order_payments"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "order_payments"._payment_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       e.id AS id
                FROM unnest(_payment_events) e
            ) c
        ) c;
    END IF;

    _end.arrivals := _end.arrivals + _batch.events;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "order_payments"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
        LOOP
            _m := pgjoin._advance(_m, _round.at);
            IF _round.lefts IS NOT NULL OR _round.rights IS NOT NULL THEN
                _lefts := _round.lefts;
                _rights := _round.rights;
            END IF;
            IF _ordered THEN
                -- An id that returns after its row expired is a new row.
                SELECT array_agg(s.s) INTO _left_expired
                FROM unnest(_lefts) c,
                LATERAL (SELECT ROW(s.*)::"order_payments"._order_rows AS s FROM "order_payments"._order_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT (s._at > _m.state_horizon)) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "order_payments"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "order_payments"._order_drop(_m, _left_expired);
                END IF;
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"order_payments"._payment_rows AS s FROM "order_payments"._payment_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "order_payments"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "order_payments"._payment_drop(_m, _right_expired);
                END IF;
            END IF;
            IF isfinite(_m.results_horizon) THEN
                -- A key that returns after its groups expired starts them afresh.
                IF _round.at IS NOT NULL THEN
                    PERFORM "order_payments"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                END IF;
                _keys := ARRAY(
                    SELECT k.key FROM (SELECT c.key FROM unnest(_lefts) c UNION SELECT c.key FROM unnest(_rights) c ORDER BY 1) k
                    WHERE EXISTS (SELECT FROM "order_payments"._order_totals_groups g WHERE g._part = _p AND g._key = k.key OFFSET 0));
                PERFORM "order_payments"._retire(_m, _keys);
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "order_payments".on_order(_m, _lefts, _all);
            END IF;
            IF _rights IS NOT NULL THEN
                _all := "order_payments".on_payment(_m, _rights, _all);
            END IF;
        END LOOP;
        PERFORM "order_payments"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "order_payments".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('order_payments', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "order_payments"._order_rows[];
    _right_rows "order_payments"._payment_rows[];
BEGIN
    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"order_payments"._order_rows AS s FROM "order_payments"._order_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "order_payments"._order_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "order_payments"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "order_payments"._payment_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"order_payments"._payment_rows AS s FROM "order_payments"._payment_rows s WHERE s._part = _p AND s._key = w._key AND s._id = w._id OFFSET 0) s);
    PERFORM "order_payments"._payment_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"order_payments"._payment_rows AS s FROM "order_payments"._payment_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "order_payments"._payment_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "order_payments"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    SELECT array_agg(k) INTO _keys FROM pgjoin._take_expiry(_m, 'groups', _m.results_horizon, _limit) e, unnest(e.keys) k;
    _count := _count + coalesce(cardinality(_keys), 0);
    -- A key that has lost another row since has a later entry too.
    SELECT array_agg(_key) INTO _keys FROM "order_payments"._departures WHERE _part = _p AND _key = ANY (_keys) AND _at <= _m.results_horizon;
    PERFORM "order_payments"._retire(_m, _keys);

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "order_payments"."results" AS
SELECT "order_id", "payment_id", "paid" FROM "order_payments"._results;

CREATE VIEW "order_payments"."pending" AS
SELECT 'payment'::text AS event, jsonb_build_object('order_id', (s._fields)."order_id") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "order_payments"._payment_pending w
JOIN "order_payments"._payment_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'order_payments'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "order_payments"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'order_payments';

CREATE FUNCTION "order_payments"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "order_payments"._order_fields := jsonb_populate_record(NULL::"order_payments"._order_fields,
        jsonb_object(ARRAY['order_id']::text[], _values));
    _typed_1 "order_payments"._payment_fields := jsonb_populate_record(NULL::"order_payments"._payment_fields,
        jsonb_object(ARRAY['order_id']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."order_id"), 8);
    _lefts "order_payments"._order_rows[];
    _rights "order_payments"._payment_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('order_id', (_typed_0)."order_id"), jsonb_build_object('order_id', (_typed_1)."order_id")];
    SELECT array_agg(ROW(s.*)::"order_payments"._order_rows) INTO _lefts
    FROM (SELECT * FROM "order_payments"._order_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"order_payments"._payment_rows) INTO _rights
    FROM (SELECT * FROM "order_payments"._payment_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'order_payments' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, y._row
        FROM unnest(_lefts) x, unnest(_rights) y
        WHERE x._at > _m.state_horizon AND (x._fields)."order_id" IS NOT NULL
          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            x._at, 'order', concat_ws('/', (x._fields)."order_id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched payment ' || found.names, 'matched a payment that is no longer listed')
                ELSE coalesce((
                    SELECT 'payment ' || concat_ws('/', (y._fields)."payment_id") || CASE
                        WHEN NOT (true AND (x._fields)."order_id" IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no payment is stored for this key; one that failed its where would have left no trace') END,
                NULL),
            CASE WHEN isfinite(x._at) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            NULL, NULL, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."payment_id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN NOT (x._at > _m.state_horizon) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'unmatched' END AS status) v
        UNION ALL
        SELECT ROW(
            x._since, 'payment', concat_ws('/', (x._fields)."payment_id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched order ' || found.names, 'matched a order that is no longer listed')
                ELSE coalesce((
                    SELECT 'order ' || concat_ws('/', (y._fields)."order_id") || CASE
                        WHEN NOT (y._at > _m.state_horizon) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no order is stored for this key') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            NULL, NULL, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."order_id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_lefts) y ON y._row = k.l WHERE k.r = x._row) found,
        LATERAL (SELECT CASE
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "order_payments".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "order_payments".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "order_payments".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "order_payments" FROM PUBLIC;

SELECT pgjoin._register('order_payments', E'{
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
        "name": "order",
        "source": "default",
        "fields": [
          {
            "name": "order_id",
            "type": "text"
          },
          {
            "name": "customer_id",
            "type": "text"
          },
          {
            "name": "amount",
            "type": "numeric"
          },
          {
            "name": "placed_at",
            "type": "timestamptz"
          }
        ],
        "id": [
          "order_id"
        ],
        "time": "placed_at"
      },
      "routes": [
        {
          "key": [
            "order_id"
          ],
          "outer": true
        }
      ],
      "key_is_identity": true
    },
    {
      "event": {
        "name": "payment",
        "source": "default",
        "fields": [
          {
            "name": "payment_id",
            "type": "text"
          },
          {
            "name": "order_id",
            "type": "text"
          },
          {
            "name": "amount",
            "type": "numeric"
          },
          {
            "name": "paid_at",
            "type": "timestamptz"
          }
        ],
        "id": [
          "payment_id"
        ],
        "time": "paid_at",
        "where": {
          "sql": "amount \\u003e 0",
          "key": "events.payment.where"
        }
      },
      "routes": [
        {
          "key": [
            "order_id"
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
        "order",
        "payment"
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
SELECT pgjoin.set_ttl('order_payments', 'pending', '1 hour');
SELECT pgjoin.set_ttl('order_payments', 'state', '30 days');
SELECT pgjoin.set_ttl('order_payments', 'changes', '7 days');
SELECT pgjoin.set_ttl('order_payments', 'dead_letters', '30 days');
SELECT pgjoin._distribute('order_payments');

-- pgjoin:definitions (the joins after this migration, which the next generate reads; do not edit)
-- [
-- {"name":"order_payments","kind":"one_to_many","how":"left","left":{"event":{"name":"order","source":"default","fields":[{"name":"order_id","type":"text"},{"name":"customer_id","type":"text"},{"name":"amount","type":"numeric"},{"name":"placed_at","type":"timestamptz"}],"id":["order_id"],"time":"placed_at"},"key":["order_id"]},"right":{"event":{"name":"payment","source":"default","fields":[{"name":"payment_id","type":"text"},{"name":"order_id","type":"text"},{"name":"amount","type":"numeric"},{"name":"paid_at","type":"timestamptz"}],"id":["payment_id"],"time":"paid_at","where":{"sql":"amount > 0","key":"events.payment.where"}},"key":["order_id"]},"sources":[{"name":"default","stream":"PGJOIN","subjects":["events.>"],"lanes":[["events.>"]],"implicit":true,"envelope":"plain","events":["order","payment"]}],"select":[{"name":"order_id","expr":{"sql":"l.order_id","key":"joins.order_payments.select.order_id"}},{"name":"payment_id","expr":{"sql":"r.payment_id","key":"joins.order_payments.select.payment_id"}},{"name":"paid","expr":{"sql":"r.amount","key":"joins.order_payments.select.paid"}}],"aggregates":[{"name":"order_totals","group_by":[{"name":"order_id","expr":{"sql":"l.order_id","key":"joins.order_payments.aggregates.order_totals.group_by.order_id"}},{"name":"amount","expr":{"sql":"l.amount","key":"joins.order_payments.aggregates.order_totals.group_by.amount"}}],"values":[{"name":"paid","func":"sum","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.order_totals.values.paid.sum"}},{"name":"payments","func":"count","expr":{"sql":"r.payment_id","key":"joins.order_payments.aggregates.order_totals.values.payments.count"}}],"key_columns":["order_id"],"keyed":true},{"name":"customer_totals","group_by":[{"name":"customer_id","expr":{"sql":"l.customer_id","key":"joins.order_payments.aggregates.customer_totals.group_by.customer_id"}}],"values":[{"name":"paid","func":"sum","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.customer_totals.values.paid.sum"}},{"name":"largest","func":"max","expr":{"sql":"r.amount","key":"joins.order_payments.aggregates.customer_totals.values.largest.max"}}]}],"store_results":true,"partitions":8,"ttl":{"pending":3600000000000,"state":2592000000000000,"results":9223372036854775807,"changes":604800000000000,"dead_letters":2592000000000000},"versions":{"functions":2,"layout":1,"wire":2}}
-- ]
