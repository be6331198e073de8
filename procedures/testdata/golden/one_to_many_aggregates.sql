-- one_to_many_aggregates: one_to_many left join of a (l) and b (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('one_to_many_aggregates');
CREATE SCHEMA "one_to_many_aggregates";

CREATE TYPE "one_to_many_aggregates"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "one_to_many_aggregates"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check('joins.one_to_many_aggregates.aggregates.by_key.values.total.where', 'condition', 'r.v > 0',
    '(SELECT (NULL::"one_to_many_aggregates"._a_fields).*) l, (SELECT (NULL::"one_to_many_aggregates"._b_fields).*) r');
SELECT pgjoin._check('joins.one_to_many_aggregates.aggregates.across_keys.values.total.where', 'condition', 'r.v > 0',
    '(SELECT (NULL::"one_to_many_aggregates"._a_fields).*) l, (SELECT (NULL::"one_to_many_aggregates"._b_fields).*) r');
SELECT pgjoin._check('joins.one_to_many_aggregates.aggregates.overall.values.total.where', 'condition', 'r.v > 0',
    '(SELECT (NULL::"one_to_many_aggregates"._a_fields).*) l, (SELECT (NULL::"one_to_many_aggregates"._b_fields).*) r');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('one_to_many_aggregates', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v",
           (l.k) AS _v9,
           (1) AS _v10,
           CASE WHEN (r.v > 0) THEN (r.v) END AS _v11,
           (r.v) AS _v12,
           (r.t) AS _v13,
           (l.v) AS _v14
    FROM (SELECT (NULL::"one_to_many_aggregates"._a_fields).*) l, (SELECT (NULL::"one_to_many_aggregates"._b_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('one_to_many_aggregates', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"one_to_many_aggregates"._output).*
$sql$);

CREATE TABLE "one_to_many_aggregates"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners dated before it, expired ones included
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many_aggregates"._a_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "one_to_many_aggregates"._a_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_aggregates"._a_rows (_part, _at) WHERE _at < 'infinity';

CREATE TABLE "one_to_many_aggregates"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many_aggregates"._b_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "one_to_many_aggregates"._b_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_aggregates"._b_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the b rows that have no partner.
CREATE TABLE "one_to_many_aggregates"._b_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "one_to_many_aggregates"._b_pending (_row);
CREATE INDEX ON "one_to_many_aggregates"._b_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "one_to_many_aggregates"._results (LIKE "one_to_many_aggregates"._delta, _part integer NOT NULL);
ALTER TABLE "one_to_many_aggregates"._results DROP _diff;
CREATE INDEX ON "one_to_many_aggregates"._results (_l, _r);
CREATE INDEX ON "one_to_many_aggregates"._results (_r) WHERE _r > 0;
CREATE INDEX ON "one_to_many_aggregates"._results ("k");

-- When each key last lost a row, for as long as a results TTL. Its groups go after that, unless it has rows.
CREATE TABLE "one_to_many_aggregates"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "one_to_many_aggregates"._departures (_part, _at) WHERE _at < 'infinity';

-- The groups of by_key. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "one_to_many_aggregates"._by_key_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _delta._key, _delta._v9 AS "k", 0::bigint AS _rows, 0::bigint AS "rows",
       pgjoin._exact(_delta._v11) AS _sum_2, 0::bigint AS _count_2, pgjoin._exact(_delta._v12) AS _sum_3,
       0::bigint AS _count_3, min(_delta._v12) OVER () AS "least", max(_delta._v12) OVER () AS "most"
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._by_key_groups (_key) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_aggregates"._by_key_groups ("k") WITH (deduplicate_items = off);

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "one_to_many_aggregates"._by_key_values_1 AS
SELECT 0 AS _part, _delta._key, _delta._v9 AS "k", _delta._v12 AS _value, 0::bigint AS _count
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._by_key_values_1 (_key, _value);

-- The groups of within_key. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "one_to_many_aggregates"._within_key_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _delta._key, 0::bigint AS _hash, _delta._v9 AS "k", _delta._v12 AS "v", 0::bigint AS _rows,
       max(_delta._v13) OVER () AS "most"
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._within_key_groups (_key, _hash) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_aggregates"._within_key_groups ("k");

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "one_to_many_aggregates"._within_key_values_1 AS
SELECT 0 AS _part, _delta._key, 0::bigint AS _hash, _delta._v9 AS "k", _delta._v12 AS "v", _delta._v13 AS _value, 0::bigint AS _count
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._within_key_values_1 (_key, _hash, _value);

-- The groups of across_keys. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "one_to_many_aggregates"._across_keys_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, 0::bigint AS _hash, _delta._v14 AS "v", 0::bigint AS _rows, 0::bigint AS "rows",
       pgjoin._exact(_delta._v11) AS _sum_2, 0::bigint AS _count_2, pgjoin._exact(_delta._v12) AS _sum_3,
       0::bigint AS _count_3, min(_delta._v12) OVER () AS "least", max(_delta._v12) OVER () AS "most"
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._across_keys_groups (_hash) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_aggregates"._across_keys_groups ("v");

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "one_to_many_aggregates"._across_keys_values_1 AS
SELECT 0 AS _part, 0::bigint AS _hash, _delta._v14 AS "v", _delta._v12 AS _value, 0::bigint AS _count
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._across_keys_values_1 (_hash, _value);

-- The groups of overall. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "one_to_many_aggregates"._overall_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, 0::bigint AS _hash, 0::bigint AS _rows, 0::bigint AS "rows",
       pgjoin._exact(_delta._v11) AS _sum_2, 0::bigint AS _count_2, pgjoin._exact(_delta._v12) AS _sum_3,
       0::bigint AS _count_3, min(_delta._v12) OVER () AS "least", max(_delta._v12) OVER () AS "most"
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._overall_groups (_hash) WITH (deduplicate_items = off);

-- How often each value occurs in a group, so that the next one is at hand when the least or greatest is retracted.
CREATE TABLE "one_to_many_aggregates"._overall_values_1 AS
SELECT 0 AS _part, 0::bigint AS _hash, _delta._v12 AS _value, 0::bigint AS _count
FROM unnest(NULL::"one_to_many_aggregates"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "one_to_many_aggregates"._overall_values_1 (_hash, _value);

CREATE TABLE "one_to_many_aggregates"._changes (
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
SELECT pgjoin._finish_tables('one_to_many_aggregates');

-- Adds the column _at, by which the sweeper folds values whose results are frozen.
SELECT pgjoin._date_values('one_to_many_aggregates', '_across_keys_values_1');

-- Adds the column _at, by which the sweeper folds values whose results are frozen.
SELECT pgjoin._date_values('one_to_many_aggregates', '_overall_values_1');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "one_to_many_aggregates"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "one_to_many_aggregates"._a_fields, repeats boolean
);

CREATE TYPE "one_to_many_aggregates"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "one_to_many_aggregates"._b_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "one_to_many_aggregates"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, key bytea,
    id bytea, l "one_to_many_aggregates"._a_fields, r "one_to_many_aggregates"._b_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "one_to_many_aggregates"._pair AS (diff integer, l "one_to_many_aggregates"._a_rows, r "one_to_many_aggregates"._b_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "one_to_many_aggregates"._outcome AS (
    deltas "one_to_many_aggregates"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "one_to_many_aggregates"._project("one_to_many_aggregates"._a_fields, "one_to_many_aggregates"._b_fields)
RETURNS SETOF "one_to_many_aggregates"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v",
           (l.k) AS _v9,
           (1) AS _v10,
           CASE WHEN (r.v > 0) THEN (r.v) END AS _v11,
           (r.v) AS _v12,
           (r.t) AS _v13,
           (l.v) AS _v14
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Adds deltas to their groups of by_key.
CREATE FUNCTION "one_to_many_aggregates"._by_key_write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_aggregates"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_values_1 "one_to_many_aggregates"._by_key_values_1[];
    _changed_values_1 "one_to_many_aggregates"._by_key_values_1[];
    _spent_values_1 "one_to_many_aggregates"._by_key_values_1[];
    _new_groups "one_to_many_aggregates"._by_key_groups[];
    _changed_groups "one_to_many_aggregates"._by_key_groups[];
    _emptied_groups "one_to_many_aggregates"._by_key_groups[];
    _feed pgjoin._feed_row[];
BEGIN
    -- Keeps count of each value that a min or max chooses from.
    SELECT array_agg(_whole) FILTER (WHERE _stored._count IS NULL AND _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count <= 0)
    INTO _new_values_1, _changed_values_1, _spent_values_1
    FROM (
        SELECT _partition AS _part, _delta._key, _delta._v9 AS "k",
               _delta._v12 AS _value, sum(_delta._diff) AS _count
        FROM unnest(_deltas) _delta WHERE _delta._v12 IS NOT NULL
        GROUP BY _delta._key, _delta._v9, _delta._v12 HAVING sum(_delta._diff) <> 0
    ) _sums
    LEFT JOIN LATERAL (
        SELECT _stored._count FROM "one_to_many_aggregates"._by_key_values_1 _stored
        WHERE _stored._part = _partition AND _stored._key = _sums._key AND _stored._value = _sums._value OFFSET 0
    ) _stored ON true,
    LATERAL (SELECT ROW(_sums.*)::"one_to_many_aggregates"._by_key_values_1 AS _whole) _cast;
    INSERT INTO "one_to_many_aggregates"._by_key_values_1 SELECT * FROM unnest(_new_values_1);
    UPDATE "one_to_many_aggregates"._by_key_values_1 _stored SET _count = _stored._count + _sums._count FROM unnest(_changed_values_1) _sums
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_sums._key]) AND _stored._value = _sums._value;
    DELETE FROM "one_to_many_aggregates"._by_key_values_1 _stored USING unnest(_spent_values_1) _sums
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_sums._key]) AND _stored._value = _sums._value;

    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0),
           array_agg(ROW(-1, _identity, _before)::pgjoin._feed_row) FILTER (WHERE _before IS NOT NULL AND _before IS DISTINCT FROM _after) ||
           array_agg(ROW(1, _identity, _after)::pgjoin._feed_row) FILTER (WHERE _after IS NOT NULL AND _before IS DISTINCT FROM _after)
    INTO _new_groups, _changed_groups, _emptied_groups, _feed
    FROM (
        SELECT _delta._key, _delta._v9 AS "k",
               coalesce(sum(_delta._diff), 0) AS _rows,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v10 IS NOT NULL), 0) AS "rows",
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v11) ELSE -pgjoin._exact(_delta._v11) END) AS _sum_2,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v11 IS NOT NULL), 0) AS _count_2,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v12) ELSE -pgjoin._exact(_delta._v12) END) AS _sum_3,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v12 IS NOT NULL), 0) AS _count_3,
               min(_delta._v12) AS "least",
               max(_delta._v12) AS "most", bool_or(_delta._diff < 0) AS _retracts
        FROM unnest(_deltas) _delta GROUP BY _delta._key, _delta._v9 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"one_to_many_aggregates"._by_key_groups AS _whole, * FROM "one_to_many_aggregates"._by_key_groups _group
        WHERE _group._part = _partition AND _group._key = _sums._key OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._key, coalesce(_group."k", _sums."k"), coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group."rows", 0) + _sums."rows",
        coalesce(_group._sum_2 + _sums._sum_2, _group._sum_2, _sums._sum_2),
        coalesce(_group._count_2, 0) + _sums._count_2,
        coalesce(_group._sum_3 + _sums._sum_3, _group._sum_3, _sums._sum_3),
        coalesce(_group._count_3, 0) + _sums._count_3,
        CASE WHEN NOT _sums._retracts THEN least(_group."least", _sums."least")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._by_key_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._key = _sums._key
                   ORDER BY _stored._value LIMIT 1) END,
        CASE WHEN NOT _sums._retracts THEN greatest(_group."most", _sums."most")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._by_key_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._key = _sums._key
                   ORDER BY _stored._value DESC LIMIT 1) END
    )::"one_to_many_aggregates"._by_key_groups AS _next OFFSET 0) _merged,
    LATERAL (
        SELECT sha256((_next)._key) AS _identity,
               (SELECT to_jsonb(_shown) FROM (
                    SELECT _group."k", _group."rows",
                           CASE WHEN _group._count_2 > 0 THEN pgjoin._like(_group._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
                           CASE WHEN _group._count_3 > 0 THEN pgjoin._like(_group._sum_3 / _group._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
                           _group."least", _group."most") _shown WHERE _group._part IS NOT NULL) AS _before,
               (SELECT to_jsonb(_shown) FROM (
                    SELECT (_next)."k", (_next)."rows",
                           CASE WHEN (_next)._count_2 > 0 THEN pgjoin._like((_next)._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
                           CASE WHEN (_next)._count_3 > 0 THEN pgjoin._like((_next)._sum_3 / (_next)._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
                           (_next)."least", (_next)."most") _shown WHERE (_next)._rows > 0) AS _after
        OFFSET 0
    ) _fed;
    INSERT INTO "one_to_many_aggregates"._by_key_groups SELECT * FROM unnest(_new_groups);
    UPDATE "one_to_many_aggregates"._by_key_groups _group
    SET _rows = _next._rows, "rows" = _next."rows", _sum_2 = _next._sum_2, _count_2 = _next._count_2,
        _sum_3 = _next._sum_3, _count_3 = _next._count_3, "least" = _next."least", "most" = _next."most"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]);
    DELETE FROM "one_to_many_aggregates"._by_key_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]);
    PERFORM pgjoin._append_feed(_moment, 'by_key', _feed);
END
$$;

-- Adds deltas to their groups of within_key.
CREATE FUNCTION "one_to_many_aggregates"._within_key_write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_aggregates"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_values_1 "one_to_many_aggregates"._within_key_values_1[];
    _changed_values_1 "one_to_many_aggregates"._within_key_values_1[];
    _spent_values_1 "one_to_many_aggregates"._within_key_values_1[];
    _new_groups "one_to_many_aggregates"._within_key_groups[];
    _changed_groups "one_to_many_aggregates"._within_key_groups[];
    _emptied_groups "one_to_many_aggregates"._within_key_groups[];
    _feed pgjoin._feed_row[];
BEGIN
    -- Keeps count of each value that a min or max chooses from.
    SELECT array_agg(_whole) FILTER (WHERE _stored._count IS NULL AND _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count <= 0)
    INTO _new_values_1, _changed_values_1, _spent_values_1
    FROM (
        SELECT _partition AS _part, _delta._key, hash_record_extended(ROW(_partition, _delta._v9, _delta._v12), 0) AS _hash,
               _delta._v9 AS "k", _delta._v12 AS "v",
               _delta._v13 AS _value, sum(_delta._diff) AS _count
        FROM unnest(_deltas) _delta WHERE _delta._v13 IS NOT NULL
        GROUP BY _delta._key, _delta._v9, _delta._v12, _delta._v13 HAVING sum(_delta._diff) <> 0
    ) _sums
    LEFT JOIN LATERAL (
        SELECT _stored._count FROM "one_to_many_aggregates"._within_key_values_1 _stored
        WHERE _stored._part = _partition AND _stored._key = _sums._key AND _stored._hash = _sums._hash
          AND (_stored."k", _stored."v") IS NOT DISTINCT FROM (_sums."k", _sums."v") AND _stored._value = _sums._value OFFSET 0
    ) _stored ON true,
    LATERAL (SELECT ROW(_sums.*)::"one_to_many_aggregates"._within_key_values_1 AS _whole) _cast;
    INSERT INTO "one_to_many_aggregates"._within_key_values_1 SELECT * FROM unnest(_new_values_1);
    UPDATE "one_to_many_aggregates"._within_key_values_1 _stored SET _count = _stored._count + _sums._count FROM unnest(_changed_values_1) _sums
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_sums._key]) AND _stored._hash = _sums._hash
      AND (_stored."k", _stored."v") IS NOT DISTINCT FROM (_sums."k", _sums."v") AND _stored._value = _sums._value;
    DELETE FROM "one_to_many_aggregates"._within_key_values_1 _stored USING unnest(_spent_values_1) _sums
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_sums._key]) AND _stored._hash = _sums._hash
      AND (_stored."k", _stored."v") IS NOT DISTINCT FROM (_sums."k", _sums."v") AND _stored._value = _sums._value;

    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE ((_next)._rows > 0 OR (_next)."most" IS NOT NULL) AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE ((_next)._rows > 0 OR (_next)."most" IS NOT NULL) AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT ((_next)._rows > 0 OR (_next)."most" IS NOT NULL)),
           array_agg(ROW(-1, _identity, _before)::pgjoin._feed_row) FILTER (WHERE _before IS NOT NULL AND _before IS DISTINCT FROM _after) ||
           array_agg(ROW(1, _identity, _after)::pgjoin._feed_row) FILTER (WHERE _after IS NOT NULL AND _before IS DISTINCT FROM _after)
    INTO _new_groups, _changed_groups, _emptied_groups, _feed
    FROM (
        SELECT _delta._key, hash_record_extended(ROW(_partition, _delta._v9, _delta._v12), 0) AS _hash,
               _delta._v9 AS "k", _delta._v12 AS "v",
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v13 IS NULL), 0) AS _rows,
               max(_delta._v13) AS "most", bool_or(_delta._diff < 0) AS _retracts
        FROM unnest(_deltas) _delta GROUP BY _delta._key, _delta._v9, _delta._v12 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"one_to_many_aggregates"._within_key_groups AS _whole, * FROM "one_to_many_aggregates"._within_key_groups _group
        WHERE _group._part = _partition AND _group._key = _sums._key AND _group._hash = _sums._hash
          AND (_group."k", _group."v") IS NOT DISTINCT FROM (_sums."k", _sums."v") OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._key, _sums._hash, coalesce(_group."k", _sums."k"), coalesce(_group."v", _sums."v"),
        coalesce(_group._rows, 0) + _sums._rows,
        CASE WHEN NOT _sums._retracts THEN greatest(_group."most", _sums."most")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._within_key_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._key = _sums._key AND _stored._hash = _sums._hash
                     AND (_stored."k", _stored."v") IS NOT DISTINCT FROM (_sums."k", _sums."v")
                   ORDER BY _stored._value DESC LIMIT 1) END
    )::"one_to_many_aggregates"._within_key_groups AS _next OFFSET 0) _merged,
    LATERAL (
        SELECT sha256((_next)._key || convert_to(ROW((_next)."k", (_next)."v")::text, 'UTF8')) AS _identity,
               (SELECT to_jsonb(_shown) FROM (
                    SELECT _group."k", _group."v", _group."most") _shown WHERE _group._part IS NOT NULL) AS _before,
               (SELECT to_jsonb(_shown) FROM (
                    SELECT (_next)."k", (_next)."v", (_next)."most") _shown WHERE ((_next)._rows > 0 OR (_next)."most" IS NOT NULL)) AS _after
        OFFSET 0
    ) _fed;
    INSERT INTO "one_to_many_aggregates"._within_key_groups SELECT * FROM unnest(_new_groups);
    UPDATE "one_to_many_aggregates"._within_key_groups _group
    SET _rows = _next._rows, "most" = _next."most"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
      AND (_group."k", _group."v") IS NOT DISTINCT FROM (_next."k", _next."v");
    DELETE FROM "one_to_many_aggregates"._within_key_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
      AND (_group."k", _group."v") IS NOT DISTINCT FROM (_next."k", _next."v");
    PERFORM pgjoin._append_feed(_moment, 'within_key', _feed);
END
$$;

-- Adds deltas to their groups of across_keys.
CREATE FUNCTION "one_to_many_aggregates"._across_keys_write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_aggregates"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_values_1 "one_to_many_aggregates"._across_keys_values_1[];
    _changed_values_1 "one_to_many_aggregates"._across_keys_values_1[];
    _spent_values_1 "one_to_many_aggregates"._across_keys_values_1[];
    _new_groups "one_to_many_aggregates"._across_keys_groups[];
    _changed_groups "one_to_many_aggregates"._across_keys_groups[];
    _emptied_groups "one_to_many_aggregates"._across_keys_groups[];
BEGIN
    -- Keeps count of each value that a min or max chooses from. One that a frozen value beats may have been dropped.
    SELECT array_agg(_whole) FILTER (WHERE _stored._count IS NULL AND _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count <= 0)
    INTO _new_values_1, _changed_values_1, _spent_values_1
    FROM (
        SELECT _partition AS _part, hash_record_extended(ROW(_partition, _delta._v14), 0) AS _hash, _delta._v14 AS "v",
               _delta._v12 AS _value, sum(_delta._diff) AS _count
        FROM unnest(_deltas) _delta WHERE _delta._v12 IS NOT NULL
        GROUP BY _delta._v14, _delta._v12 HAVING sum(_delta._diff) <> 0
    ) _sums
    LEFT JOIN LATERAL (
        SELECT _stored._count FROM "one_to_many_aggregates"._across_keys_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _sums._hash
          AND _stored."v" IS NOT DISTINCT FROM _sums."v" AND _stored._value = _sums._value OFFSET 0
    ) _stored ON true,
    LATERAL (SELECT ROW(_sums.*, pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour'))::"one_to_many_aggregates"._across_keys_values_1 AS _whole) _cast;
    INSERT INTO "one_to_many_aggregates"._across_keys_values_1 SELECT * FROM unnest(_new_values_1);
    UPDATE "one_to_many_aggregates"._across_keys_values_1 _stored SET _count = _stored._count + _sums._count FROM unnest(_changed_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."v" IS NOT DISTINCT FROM _sums."v" AND _stored._value = _sums._value;
    DELETE FROM "one_to_many_aggregates"._across_keys_values_1 _stored USING unnest(_spent_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."v" IS NOT DISTINCT FROM _sums."v" AND _stored._value = _sums._value;

    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0)
    INTO _new_groups, _changed_groups, _emptied_groups
    FROM (
        SELECT hash_record_extended(ROW(_partition, _delta._v14), 0) AS _hash, _delta._v14 AS "v",
               coalesce(sum(_delta._diff), 0) AS _rows,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v10 IS NOT NULL), 0) AS "rows",
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v11) ELSE -pgjoin._exact(_delta._v11) END) AS _sum_2,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v11 IS NOT NULL), 0) AS _count_2,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v12) ELSE -pgjoin._exact(_delta._v12) END) AS _sum_3,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v12 IS NOT NULL), 0) AS _count_3,
               min(_delta._v12) AS "least",
               max(_delta._v12) AS "most", bool_or(_delta._diff < 0) AS _retracts
        FROM unnest(_deltas) _delta GROUP BY _delta._v14 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"one_to_many_aggregates"._across_keys_groups AS _whole, * FROM "one_to_many_aggregates"._across_keys_groups _group
        WHERE _group._part = _partition AND _group._hash = _sums._hash AND _group."v" IS NOT DISTINCT FROM _sums."v" OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._hash, coalesce(_group."v", _sums."v"), coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group."rows", 0) + _sums."rows",
        coalesce(_group._sum_2 + _sums._sum_2, _group._sum_2, _sums._sum_2),
        coalesce(_group._count_2, 0) + _sums._count_2,
        coalesce(_group._sum_3 + _sums._sum_3, _group._sum_3, _sums._sum_3),
        coalesce(_group._count_3, 0) + _sums._count_3,
        CASE WHEN NOT _sums._retracts THEN least(_group."least", _sums."least")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._across_keys_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                     AND _stored."v" IS NOT DISTINCT FROM _sums."v"
                   ORDER BY _stored._value LIMIT 1) END,
        CASE WHEN NOT _sums._retracts THEN greatest(_group."most", _sums."most")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._across_keys_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                     AND _stored."v" IS NOT DISTINCT FROM _sums."v"
                   ORDER BY _stored._value DESC LIMIT 1) END
    )::"one_to_many_aggregates"._across_keys_groups AS _next OFFSET 0) _merged;
    INSERT INTO "one_to_many_aggregates"._across_keys_groups SELECT * FROM unnest(_new_groups);
    UPDATE "one_to_many_aggregates"._across_keys_groups _group
    SET _rows = _next._rows, "rows" = _next."rows", _sum_2 = _next._sum_2, _count_2 = _next._count_2,
        _sum_3 = _next._sum_3, _count_3 = _next._count_3, "least" = _next."least", "most" = _next."most"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."v" IS NOT DISTINCT FROM _next."v";
    DELETE FROM "one_to_many_aggregates"._across_keys_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."v" IS NOT DISTINCT FROM _next."v";
END
$$;

-- Adds deltas to their groups of overall.
CREATE FUNCTION "one_to_many_aggregates"._overall_write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_aggregates"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_values_1 "one_to_many_aggregates"._overall_values_1[];
    _changed_values_1 "one_to_many_aggregates"._overall_values_1[];
    _spent_values_1 "one_to_many_aggregates"._overall_values_1[];
    _new_groups "one_to_many_aggregates"._overall_groups[];
    _changed_groups "one_to_many_aggregates"._overall_groups[];
    _emptied_groups "one_to_many_aggregates"._overall_groups[];
BEGIN
    -- Keeps count of each value that a min or max chooses from. One that a frozen value beats may have been dropped.
    SELECT array_agg(_whole) FILTER (WHERE _stored._count IS NULL AND _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count > 0),
           array_agg(_whole) FILTER (WHERE _stored._count + _sums._count <= 0)
    INTO _new_values_1, _changed_values_1, _spent_values_1
    FROM (
        SELECT _partition AS _part, hash_record_extended(ROW(_partition), 0) AS _hash,
               _delta._v12 AS _value, sum(_delta._diff) AS _count
        FROM unnest(_deltas) _delta WHERE _delta._v12 IS NOT NULL
        GROUP BY (), _delta._v12 HAVING sum(_delta._diff) <> 0
    ) _sums
    LEFT JOIN LATERAL (
        SELECT _stored._count FROM "one_to_many_aggregates"._overall_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _sums._hash AND _stored._value = _sums._value OFFSET 0
    ) _stored ON true,
    LATERAL (SELECT ROW(_sums.*, pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour'))::"one_to_many_aggregates"._overall_values_1 AS _whole) _cast;
    INSERT INTO "one_to_many_aggregates"._overall_values_1 SELECT * FROM unnest(_new_values_1);
    UPDATE "one_to_many_aggregates"._overall_values_1 _stored SET _count = _stored._count + _sums._count FROM unnest(_changed_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash]) AND _stored._value = _sums._value;
    DELETE FROM "one_to_many_aggregates"._overall_values_1 _stored USING unnest(_spent_values_1) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash]) AND _stored._value = _sums._value;

    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0)
    INTO _new_groups, _changed_groups, _emptied_groups
    FROM (
        SELECT hash_record_extended(ROW(_partition), 0) AS _hash,
               coalesce(sum(_delta._diff), 0) AS _rows,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v10 IS NOT NULL), 0) AS "rows",
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v11) ELSE -pgjoin._exact(_delta._v11) END) AS _sum_2,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v11 IS NOT NULL), 0) AS _count_2,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v12) ELSE -pgjoin._exact(_delta._v12) END) AS _sum_3,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v12 IS NOT NULL), 0) AS _count_3,
               min(_delta._v12) AS "least",
               max(_delta._v12) AS "most", bool_or(_delta._diff < 0) AS _retracts
        FROM unnest(_deltas) _delta GROUP BY () ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"one_to_many_aggregates"._overall_groups AS _whole, * FROM "one_to_many_aggregates"._overall_groups _group
        WHERE _group._part = _partition AND _group._hash = _sums._hash OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._hash, coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group."rows", 0) + _sums."rows",
        coalesce(_group._sum_2 + _sums._sum_2, _group._sum_2, _sums._sum_2),
        coalesce(_group._count_2, 0) + _sums._count_2,
        coalesce(_group._sum_3 + _sums._sum_3, _group._sum_3, _sums._sum_3),
        coalesce(_group._count_3, 0) + _sums._count_3,
        CASE WHEN NOT _sums._retracts THEN least(_group."least", _sums."least")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._overall_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                   ORDER BY _stored._value LIMIT 1) END,
        CASE WHEN NOT _sums._retracts THEN greatest(_group."most", _sums."most")
             ELSE (SELECT _stored._value FROM "one_to_many_aggregates"._overall_values_1 _stored
                   WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                   ORDER BY _stored._value DESC LIMIT 1) END
    )::"one_to_many_aggregates"._overall_groups AS _next OFFSET 0) _merged;
    INSERT INTO "one_to_many_aggregates"._overall_groups SELECT * FROM unnest(_new_groups);
    UPDATE "one_to_many_aggregates"._overall_groups _group
    SET _rows = _next._rows, "rows" = _next."rows", _sum_2 = _next._sum_2, _count_2 = _next._count_2,
        _sum_3 = _next._sum_3, _count_3 = _next._count_3, "least" = _next."least", "most" = _next."most"
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash]);
    DELETE FROM "one_to_many_aggregates"._overall_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash]);
END
$$;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "one_to_many_aggregates"._write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_aggregates"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _now timestamptz;
    _renewed timestamptz;
BEGIN
    -- A result that comes, or comes again unchanged, can be retracted for another state TTL.
    _now := pgjoin._dated(_moment.latest);
    _renewed := pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour');
    UPDATE "one_to_many_aggregates"._across_keys_values_1 _stored SET _at = _renewed
    FROM (SELECT hash_record_extended(ROW(_partition, _delta._v14), 0) AS _hash, _delta._v14 AS "v", _delta._v12 AS _value
          FROM unnest(_deltas) _delta WHERE _delta._diff > 0 GROUP BY _delta._v14, _delta._v12) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."v" IS NOT DISTINCT FROM _sums."v"
      AND _stored._value = _sums._value AND (_stored._at < _now) IS TRUE;

    -- A result that comes, or comes again unchanged, can be retracted for another state TTL.
    _now := pgjoin._dated(_moment.latest);
    _renewed := pgjoin._dated(_moment.latest) + least(_moment.state_ttl, '1 hour');
    UPDATE "one_to_many_aggregates"._overall_values_1 _stored SET _at = _renewed
    FROM (SELECT hash_record_extended(ROW(_partition), 0) AS _hash, _delta._v12 AS _value
          FROM unnest(_deltas) _delta WHERE _delta._diff > 0 GROUP BY (), _delta._v12) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored._value = _sums._value AND (_stored._at < _now) IS TRUE;
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"one_to_many_aggregates"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."t", _result."v",
                            _result."b_id", _result."b_k", _result."b_t", _result."b_v", _result._v9, _result._v10, _result._v11,
                            _result._v12, _result._v13, _result._v14
                 )::"one_to_many_aggregates"._delta FROM "one_to_many_aggregates"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "one_to_many_aggregates"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "one_to_many_aggregates"._results (_l, _r, _key, "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v", _v9, _v10, _v11, _v12, _v13, _v14, _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id",
           _delta."b_k", _delta."b_t", _delta."b_v", _delta._v9, _delta._v10, _delta._v11, _delta._v12, _delta._v13,
           _delta._v14, _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM pgjoin._append_feed(_moment, 'results', ARRAY(
        SELECT ROW(_delta._diff, int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown))::pgjoin._feed_row
        FROM unnest(_deltas) _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id", _delta."b_k", _delta."b_t", _delta."b_v") _shown
        ORDER BY _delta._diff, _delta._l, _delta._r));
    PERFORM "one_to_many_aggregates"._by_key_write(_partition, _moment, _deltas);
    PERFORM "one_to_many_aggregates"._within_key_write(_partition, _moment, _deltas);
    PERFORM "one_to_many_aggregates"._across_keys_write(_partition, _moment, _deltas);
    PERFORM "one_to_many_aggregates"._overall_write(_partition, _moment, _deltas);
END
$$;

-- Removes the groups of keys that last lost a row a results TTL ago. One that still has a row, if only an expired one, comes
-- here again when that goes.
CREATE FUNCTION "one_to_many_aggregates"._end_groups(_partition integer, _moment pgjoin._moment, _keys bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    SELECT array_agg(key) INTO _keys FROM (SELECT unnest(_keys) AS key ORDER BY 1) ended
    WHERE NOT EXISTS (SELECT FROM "one_to_many_aggregates"._a_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0)
      AND NOT EXISTS (SELECT FROM "one_to_many_aggregates"._b_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0);
    DELETE FROM "one_to_many_aggregates"._by_key_groups WHERE _part = _partition AND _key = ANY (_keys);
    DELETE FROM "one_to_many_aggregates"._by_key_values_1 WHERE _part = _partition AND _key = ANY (_keys);
    DELETE FROM "one_to_many_aggregates"._within_key_groups WHERE _part = _partition AND _key = ANY (_keys);
    DELETE FROM "one_to_many_aggregates"._within_key_values_1 WHERE _part = _partition AND _key = ANY (_keys);
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "one_to_many_aggregates"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _ended bytea[];
BEGIN
    INSERT INTO "one_to_many_aggregates"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key HAVING max(at) > _moment.results_horizon ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);

    -- A loss that is a results TTL old already needs no note.
    SELECT array_agg(key) INTO _ended FROM (SELECT DISTINCT key FROM unnest(_keys, _times) lost (key, at) WHERE at <= _moment.results_horizon) old
    WHERE NOT EXISTS (SELECT FROM "one_to_many_aggregates"._departures WHERE _part = _partition AND _key = key AND _at > _moment.results_horizon OFFSET 0);
    PERFORM "one_to_many_aggregates"._end_groups(_partition, _moment, _ended);
END
$$;

-- Removes those of the given a rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "one_to_many_aggregates"._a_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "one_to_many_aggregates"._a_rows stored USING unnest(_keys, _ids) given (_key, _id)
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
        PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "one_to_many_aggregates".on_a(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_aggregates"._change[], INOUT _outcome "one_to_many_aggregates"._outcome,
    _old_rows "one_to_many_aggregates"._a_rows[] DEFAULT NULL, _new_rows "one_to_many_aggregates"._a_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "one_to_many_aggregates"._pair[];
    _matched "one_to_many_aggregates"._b_rows[];
    _unmatched "one_to_many_aggregates"._b_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, change.key, change.id, change.l
               )::"one_to_many_aggregates"._a_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"one_to_many_aggregates"._a_rows AS whole, * FROM "one_to_many_aggregates"._a_rows stored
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
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"one_to_many_aggregates"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"one_to_many_aggregates"._b_rows AS whole, * FROM "one_to_many_aggregates"._b_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._fields)."k" IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._part, this._matches + coalesce(gain, 0), this._key, this._id,
                             this._fields)::"one_to_many_aggregates"._a_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   WHERE (r)._at < (l)._at GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the b rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "one_to_many_aggregates"._b_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"one_to_many_aggregates"._b_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "one_to_many_aggregates"._b_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "one_to_many_aggregates"._b_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"one_to_many_aggregates"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "one_to_many_aggregates"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"one_to_many_aggregates"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "one_to_many_aggregates"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "one_to_many_aggregates"._a_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "one_to_many_aggregates"._a_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;

    -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"one_to_many_aggregates"._output).*)::"one_to_many_aggregates"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE this._matches = 0 AND NOT EXISTS (
            SELECT FROM "one_to_many_aggregates"._b_rows other
            WHERE other._part = _partition AND other._key = this._key
              AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
              AND (this._fields)."k" IS NOT NULL
            ORDER BY other._id DESC OFFSET 0)) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"one_to_many_aggregates"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT EXISTS (
            SELECT FROM "one_to_many_aggregates"._b_rows other
            WHERE other._part = _partition AND other._key = this._key
              AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
              AND (this._fields)."k" IS NOT NULL
            ORDER BY other._id DESC OFFSET 0)) this,
        "one_to_many_aggregates"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"one_to_many_aggregates"._b_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND (this._fields)."k" IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "one_to_many_aggregates"._departures WHERE _part = _partition AND _key = this._key AND _expired & 3 > 0 OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given b rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "one_to_many_aggregates"._b_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "one_to_many_aggregates"._b_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "one_to_many_aggregates"._b_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"one_to_many_aggregates"._b_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "one_to_many_aggregates"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "one_to_many_aggregates".on_b(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_aggregates"._change[], INOUT _outcome "one_to_many_aggregates"._outcome,
    _old_rows "one_to_many_aggregates"._b_rows[] DEFAULT NULL, _new_rows "one_to_many_aggregates"._b_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "one_to_many_aggregates"._pair[];
    _matched "one_to_many_aggregates"._a_rows[];
    _deltas "one_to_many_aggregates"._delta[];
    _earlier bytea[];
    _unmatched "one_to_many_aggregates"._a_rows[];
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
               )::"one_to_many_aggregates"._b_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"one_to_many_aggregates"._b_rows AS whole, * FROM "one_to_many_aggregates"._b_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- A b row has one partner at most. An old row breaks its pair, and a new one makes and counts its own.
    SELECT array_agg(ROW(-1, partner.whole, this)::"one_to_many_aggregates"._pair) INTO _pairs FROM unnest(_old_rows) this,
    LATERAL (SELECT ROW(partner.*)::"one_to_many_aggregates"._a_rows AS whole FROM "one_to_many_aggregates"._a_rows partner
             WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon LIMIT 1) partner;
    IF _pairs IS NOT NULL THEN
        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"one_to_many_aggregates"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "one_to_many_aggregates"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"one_to_many_aggregates"._output).* WHERE pair.diff < 0) result);
    END IF;

    -- The a rows that gain their first partner.
    SELECT array_agg(partner.whole) INTO _matched
    FROM (SELECT DISTINCT _key FROM unnest(_new_rows) this ORDER BY _key) changed,
    LATERAL (SELECT ROW(partner.*)::"one_to_many_aggregates"._a_rows AS whole, * FROM "one_to_many_aggregates"._a_rows partner
             WHERE partner._part = _partition AND partner._key = changed._key AND partner._at > _moment.state_horizon
               AND partner._matches = 0 AND NOT EXISTS (
                 SELECT FROM "one_to_many_aggregates"._b_rows other
                 WHERE other._part = _partition AND other._key = partner._key
                   AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
                   AND (partner._fields)."k" IS NOT NULL
                 ORDER BY other._id DESC OFFSET 0) OFFSET 0) partner;

    -- The partner keeps no count of a later row, so a new pair goes straight to its result.
    SELECT array_agg(partner.delta) FILTER (WHERE (partner.delta)._diff IS NOT NULL),
           array_agg(this._key) FILTER (WHERE this._at < partner._at),
           array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + has::integer - had::integer,
                         this._met OR has, this._key, this._id, this._fields)::"one_to_many_aggregates"._b_rows)
    INTO _deltas, _earlier, _new_rows FROM unnest(_new_rows) this
    LEFT JOIN LATERAL (
        SELECT (SELECT ROW(1, partner._row, this._row, partner._key, result.*)::"one_to_many_aggregates"._delta
                FROM "one_to_many_aggregates"._project(partner._fields, this._fields) result) AS delta, partner._row, partner._at
        FROM "one_to_many_aggregates"._a_rows partner
        WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon LIMIT 1
    ) partner ON true,
    LATERAL (SELECT partner._row IS NOT NULL AS has, (this._row IN (SELECT (r)._row FROM unnest(_pairs))) IS TRUE AS had) counts;
    _outcome.deltas := _outcome.deltas || _deltas;

    -- Stores the rows.
    DELETE FROM "one_to_many_aggregates"._b_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "one_to_many_aggregates"._b_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;
    DELETE FROM "one_to_many_aggregates"._b_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "one_to_many_aggregates"._b_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;
    IF _pairs IS NOT NULL OR _earlier IS NOT NULL THEN
        UPDATE "one_to_many_aggregates"._a_rows stored SET _matches = stored._matches + gain
        FROM (SELECT _key, ''::bytea AS _id, sum(diff) AS gain
              FROM (SELECT (l)._key, diff FROM unnest(_pairs) WHERE (r)._at < (l)._at UNION ALL SELECT unnest(_earlier), 1) earlier
              GROUP BY _key) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id;

        -- Those that lose their last.
        SELECT array_agg(partner.whole) INTO _unmatched
        FROM (SELECT DISTINCT (l)._key FROM unnest(_pairs) ORDER BY 1) changed,
        LATERAL (SELECT ROW(partner.*)::"one_to_many_aggregates"._a_rows AS whole, * FROM "one_to_many_aggregates"._a_rows partner
                 WHERE partner._part = _partition AND partner._key = changed._key AND partner._at > _moment.state_horizon
                   AND partner._matches = 0 AND NOT EXISTS (
                     SELECT FROM "one_to_many_aggregates"._b_rows other
                     WHERE other._part = _partition AND other._key = partner._key
                       AND other._at > _moment.state_horizon AND (other._met OR other._since > _moment.pending_horizon)
                       AND (partner._fields)."k" IS NOT NULL
                     ORDER BY other._id DESC OFFSET 0) OFFSET 0) partner;
    END IF;

    -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"one_to_many_aggregates"._output).*)::"one_to_many_aggregates"._delta
        FROM unnest(_matched) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"one_to_many_aggregates"._delta
        FROM unnest(_unmatched) this,
        "one_to_many_aggregates"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"one_to_many_aggregates"._b_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "one_to_many_aggregates"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "one_to_many_aggregates"._a_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- A value that no result has brought for a state TTL is frozen. Of a group's frozen values, only the extreme can ever show.
CREATE FUNCTION "one_to_many_aggregates"._across_keys_fold_1(_partition integer, _moment pgjoin._moment, _limit integer, OUT _taken integer)
LANGUAGE plpgsql AS $$
DECLARE
    _frozen "one_to_many_aggregates"._across_keys_values_1[];
BEGIN
    SELECT array_agg(ROW(_oldest.*)::"one_to_many_aggregates"._across_keys_values_1), count(*) INTO _frozen, _taken
    FROM (SELECT * FROM "one_to_many_aggregates"._across_keys_values_1
          WHERE _part = _partition AND isfinite(_at) AND _at <= _moment.state_horizon ORDER BY _at LIMIT _limit) _oldest;
    _frozen := _frozen || ARRAY(
        SELECT ROW(_stored.*)::"one_to_many_aggregates"._across_keys_values_1 FROM (SELECT DISTINCT _hash FROM unnest(_frozen)) _group,
        LATERAL (SELECT * FROM "one_to_many_aggregates"._across_keys_values_1 _stored
                 WHERE _stored._part = _partition AND NOT isfinite(_stored._at) AND ~_stored._hash = ~_group._hash OFFSET 0) _stored);
    DELETE FROM "one_to_many_aggregates"._across_keys_values_1 _stored USING unnest(_frozen) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash])
      AND _stored."v" IS NOT DISTINCT FROM _sums."v" AND _stored._value = _sums._value;
    INSERT INTO "one_to_many_aggregates"._across_keys_values_1
    SELECT _part, _hash, _ranked."v", _value, _count, 'infinity'
    FROM (SELECT *, 1 IN (
              rank() OVER (PARTITION BY _hash, _kept."v" ORDER BY _kept._value),
              rank() OVER (PARTITION BY _hash, _kept."v" ORDER BY _kept._value DESC)) AS _shows
          FROM unnest(_frozen) _kept) _ranked
    WHERE _shows;
END
$$;

-- A value that no result has brought for a state TTL is frozen. Of a group's frozen values, only the extreme can ever show.
CREATE FUNCTION "one_to_many_aggregates"._overall_fold_1(_partition integer, _moment pgjoin._moment, _limit integer, OUT _taken integer)
LANGUAGE plpgsql AS $$
DECLARE
    _frozen "one_to_many_aggregates"._overall_values_1[];
BEGIN
    SELECT array_agg(ROW(_oldest.*)::"one_to_many_aggregates"._overall_values_1), count(*) INTO _frozen, _taken
    FROM (SELECT * FROM "one_to_many_aggregates"._overall_values_1
          WHERE _part = _partition AND isfinite(_at) AND _at <= _moment.state_horizon ORDER BY _at LIMIT _limit) _oldest;
    _frozen := _frozen || ARRAY(
        SELECT ROW(_stored.*)::"one_to_many_aggregates"._overall_values_1 FROM (SELECT DISTINCT _hash FROM unnest(_frozen)) _group,
        LATERAL (SELECT * FROM "one_to_many_aggregates"._overall_values_1 _stored
                 WHERE _stored._part = _partition AND NOT isfinite(_stored._at) AND ~_stored._hash = ~_group._hash OFFSET 0) _stored);
    DELETE FROM "one_to_many_aggregates"._overall_values_1 _stored USING unnest(_frozen) _sums
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_sums._hash]) AND _stored._value = _sums._value;
    INSERT INTO "one_to_many_aggregates"._overall_values_1
    SELECT _part, _hash, _value, _count, 'infinity'
    FROM (SELECT *, 1 IN (
              rank() OVER (PARTITION BY _hash ORDER BY _kept._value),
              rank() OVER (PARTITION BY _hash ORDER BY _kept._value DESC)) AS _shows
          FROM unnest(_frozen) _kept) _ranked
    WHERE _shows;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "one_to_many_aggregates"._failing(_moment pgjoin._moment, _trials "one_to_many_aggregates"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN r IS NULL THEN true
                     WHEN l IS NULL THEN false ELSE true END OFFSET 0) trial,
    "one_to_many_aggregates"._project(trial.l, trial.r) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "one_to_many_aggregates"._failing(_moment, _trials[:_half]) || "one_to_many_aggregates"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- Removes the groups of each given key whose last row went a results TTL ago.
CREATE FUNCTION "one_to_many_aggregates"._expire_groups(_partition integer, _moment pgjoin._moment, _given bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
    _ended bytea[];
BEGIN
    SELECT array_agg(key) INTO _given FROM unnest(_given) key
    WHERE NOT EXISTS (SELECT FROM "one_to_many_aggregates"._a_rows stored
                      WHERE stored._part = _partition AND stored._key = key AND stored._at > _moment.state_horizon OFFSET 0)
      AND NOT EXISTS (SELECT FROM "one_to_many_aggregates"._b_rows stored
                      WHERE stored._part = _partition AND stored._key = key
                        AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "one_to_many_aggregates"._a_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "one_to_many_aggregates"._a_expire(_partition, _moment, _keys, _ids);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "one_to_many_aggregates"._b_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "one_to_many_aggregates"._b_expire(_partition, _moment, _keys, _ids);
    WITH due AS (
        DELETE FROM "one_to_many_aggregates"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "one_to_many_aggregates"._end_groups(_partition, _moment, _ended);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "one_to_many_aggregates"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_aggregates"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_aggregates"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "one_to_many_aggregates"._b_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_aggregates"._across_keys_values_1 WHERE _part = _partition AND isfinite(_at) ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_aggregates"._overall_values_1 WHERE _part = _partition AND isfinite(_at) ORDER BY _at LIMIT 1) oldest;
    SELECT _at INTO _results FROM "one_to_many_aggregates"._departures
    WHERE _part = _partition AND _at < 'infinity' AND _at >= _moment.results_swept ORDER BY _at LIMIT 1;
    SELECT at INTO _changes FROM "one_to_many_aggregates"._changes WHERE _part = _partition ORDER BY seq LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "one_to_many_aggregates".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "one_to_many_aggregates"._a_event[], _b_events "one_to_many_aggregates"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('one_to_many_aggregates', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "one_to_many_aggregates"._change[];
    _start timestamptz;
    _stop timestamptz;
    _known_lefts integer;
    _rights "one_to_many_aggregates"._change[];
    _known_rights integer;
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _busy_keys bytea[];
    _round record;
    _outcome "one_to_many_aggregates"._outcome;
    _keys bytea[];
    _causes text[];
BEGIN
    IF cardinality(_a_events) > 0 THEN
        -- Turns a events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"one_to_many_aggregates"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _lefts, _start, _stop, _known_lefts
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, event.key, row_id AS id, event.fields AS l,
                   NULL::"one_to_many_aggregates"._b_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "one_to_many_aggregates"._a_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = row_id OFFSET 0) AS known
            FROM unnest(_a_events) event,
            LATERAL (SELECT CASE WHEN num_nulls((event.fields)."k") = 0 THEN ''
                                 ELSE coalesce(event.id, int8send(_moment.arrivals + event.n)) END) own (row_id) -- a key has one row, so that needs no id
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_b_events) > 0 THEN
        -- Turns b events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"one_to_many_aggregates"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _rights, _start, _stop, _known_rights
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, event.key, event.id,
                   NULL::"one_to_many_aggregates"._a_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "one_to_many_aggregates"._b_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_b_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "one_to_many_aggregates"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"one_to_many_aggregates"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "one_to_many_aggregates"._a_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"one_to_many_aggregates"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "one_to_many_aggregates"._b_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "one_to_many_aggregates"._a_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "one_to_many_aggregates"._b_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending', _groups => true),
                LATERAL (SELECT * FROM "one_to_many_aggregates"._b_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at FROM "one_to_many_aggregates"._departures
                WHERE _part = _partition AND _at < 'infinity' AND _at > _moment.results_horizon AND _at <= _last.results_horizon
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines, _groups => true);
        END IF;
        IF _known_lefts > 2 THEN
            -- Of many versions of one a row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_lefts, _rights, _deadlines, _suspects);
            IF _busy_keys IS NOT NULL THEN
                SELECT * INTO _lefts, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_lefts, _outcome.applied, _outcome.duplicate, _busy_keys);
            END IF;
        END IF;
        IF _known_rights > 2 THEN
            -- Of many versions of one b row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_rights, _lefts, _deadlines, _suspects);
            IF _busy_keys IS NOT NULL THEN
                SELECT * INTO _rights, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_rights, _outcome.applied, _outcome.duplicate, _busy_keys);
            END IF;
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _suspects => _suspects) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "one_to_many_aggregates"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "one_to_many_aggregates"._a_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "one_to_many_aggregates"._b_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF isfinite(_moment.results_horizon) AND EXISTS (
                    SELECT FROM "one_to_many_aggregates"._departures
                    WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
                    UNION ALL
                    SELECT FROM "one_to_many_aggregates"._a_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "one_to_many_aggregates"._b_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "one_to_many_aggregates"._b_pending
                    WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.results_horizon - _moment.pending_ttl) THEN
                -- A key that returns after its groups expired starts them afresh.
                SELECT array_agg(key) INTO _keys FROM (SELECT DISTINCT key FROM unnest(_round.lefts || _round.rights) ORDER BY key) change
                WHERE EXISTS (SELECT FROM "one_to_many_aggregates"._by_key_groups WHERE _part = _partition AND _key = change.key OFFSET 0);
                PERFORM "one_to_many_aggregates"._expire_groups(_partition, _moment, _keys);
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_a', _suspects);
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_b', _suspects);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "one_to_many_aggregates".on_a(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "one_to_many_aggregates".on_b(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "one_to_many_aggregates"._write(_partition, _end, _outcome.deltas);
    IF _causes IS NOT NULL THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'a', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_a_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'b', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_b_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), 0,
                 CASE WHEN _forecast THEN "one_to_many_aggregates"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "one_to_many_aggregates".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('one_to_many_aggregates', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _expired_rights "one_to_many_aggregates"._b_rows[];
    _given bytea[];
    _ended bytea[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "one_to_many_aggregates"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "one_to_many_aggregates"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "one_to_many_aggregates"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The a rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "one_to_many_aggregates"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "one_to_many_aggregates"._a_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "one_to_many_aggregates"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The b rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "one_to_many_aggregates"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"one_to_many_aggregates"._b_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "one_to_many_aggregates"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "one_to_many_aggregates"._b_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The keys that lost a row a results TTL ago.
    SELECT array_agg(_key), _count + count(*) INTO _given, _count
    FROM (SELECT _key FROM "one_to_many_aggregates"._departures
          WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
          ORDER BY _at LIMIT _limit) due;
    WITH due AS (
        DELETE FROM "one_to_many_aggregates"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "one_to_many_aggregates"._end_groups(_partition, _moment, _ended);

    -- The b rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "one_to_many_aggregates"._b_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "one_to_many_aggregates"._b_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + "one_to_many_aggregates"._across_keys_fold_1(_partition, _moment, _limit) + "one_to_many_aggregates"._overall_fold_1(_partition, _moment, _limit) + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_feed(_moment, _read, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "one_to_many_aggregates"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "one_to_many_aggregates"._outcome;
    _right_rows "one_to_many_aggregates"._b_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "one_to_many_aggregates"._a_rows[];
    _feed pgjoin._feed_row[];
BEGIN
    _right_rows := (_found ->> '_b_rows')::"one_to_many_aggregates"._b_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "one_to_many_aggregates"._b_expire(_partition, _moment, _keys, _ids);
    PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);
    _left_rows := (_found ->> '_a_rows')::"one_to_many_aggregates"._a_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "one_to_many_aggregates"._a_expire(_partition, _moment, _keys, _ids);
    PERFORM "one_to_many_aggregates"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);

    -- The b rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_aggregates"._b_rows AS whole, * FROM "one_to_many_aggregates"._b_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "one_to_many_aggregates".on_b(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The a rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_aggregates"._a_rows AS whole, * FROM "one_to_many_aggregates"._a_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "one_to_many_aggregates".on_a(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "one_to_many_aggregates"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"one_to_many_aggregates"._output).*)::"one_to_many_aggregates"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"one_to_many_aggregates"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "one_to_many_aggregates"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "one_to_many_aggregates"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;

    -- One of those may have the only frozen value that its group of across_keys has kept, so the next best come back first.
    INSERT INTO "one_to_many_aggregates"._across_keys_values_1
    SELECT _part, _hash, _ranked."v", _value, _count, _moment.state_horizon
    FROM (
        SELECT *, least(rank() OVER (PARTITION BY _hash ORDER BY _kept._value), rank() OVER (PARTITION BY _hash ORDER BY _kept._value DESC)) AS _place
        FROM (SELECT _partition AS _part, hash_record_extended(ROW(_partition, _delta._v14), 0) AS _hash, _delta._v14 AS "v", _delta._v12 AS _value, count(*) AS _count
              FROM "one_to_many_aggregates"._results _delta
              WHERE _part = _partition AND _delta._v12 IS NOT NULL AND EXISTS (SELECT FROM unnest(_outcome.deltas) _gone, LATERAL (
                      SELECT hash_record_extended(ROW(_partition, _delta._v14), 0) AS _hash, _delta._v14 AS "v", _delta._v12 AS _value FROM "one_to_many_aggregates"._results _delta
                      WHERE _part = _partition AND _l = _gone._l AND _r = _gone._r OFFSET 0) _sums, LATERAL (
                      SELECT FROM "one_to_many_aggregates"._across_keys_values_1 _stored
                      WHERE _stored._part = _partition AND _stored._hash = _sums._hash
                        AND _stored."v" IS NOT DISTINCT FROM _sums."v" AND _stored._value = _sums._value AND (_stored._at = 'infinity') IS TRUE OFFSET 0) _folded)
              GROUP BY _delta._v14, _delta._v12) _kept
    ) _ranked
    WHERE _place <= cardinality(_outcome.deltas) + 1 AND NOT EXISTS (
        SELECT FROM "one_to_many_aggregates"._across_keys_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _ranked._hash
          AND _stored."v" IS NOT DISTINCT FROM _ranked."v" AND _stored._value = _ranked._value OFFSET 0);

    -- One of those may have the only frozen value that its group of overall has kept, so the next best come back first.
    INSERT INTO "one_to_many_aggregates"._overall_values_1
    SELECT _part, _hash, _value, _count, _moment.state_horizon
    FROM (
        SELECT *, least(rank() OVER (PARTITION BY _hash ORDER BY _kept._value), rank() OVER (PARTITION BY _hash ORDER BY _kept._value DESC)) AS _place
        FROM (SELECT _partition AS _part, hash_record_extended(ROW(_partition), 0) AS _hash, _delta._v12 AS _value, count(*) AS _count
              FROM "one_to_many_aggregates"._results _delta
              WHERE _part = _partition AND _delta._v12 IS NOT NULL AND EXISTS (SELECT FROM unnest(_outcome.deltas) _gone, LATERAL (
                      SELECT hash_record_extended(ROW(_partition), 0) AS _hash, _delta._v12 AS _value FROM "one_to_many_aggregates"._results _delta
                      WHERE _part = _partition AND _l = _gone._l AND _r = _gone._r OFFSET 0) _sums, LATERAL (
                      SELECT FROM "one_to_many_aggregates"._overall_values_1 _stored
                      WHERE _stored._part = _partition AND _stored._hash = _sums._hash AND _stored._value = _sums._value AND (_stored._at = 'infinity') IS TRUE OFFSET 0) _folded)
              GROUP BY (), _delta._v12) _kept
    ) _ranked
    WHERE _place <= cardinality(_outcome.deltas) + 1 AND NOT EXISTS (
        SELECT FROM "one_to_many_aggregates"._overall_values_1 _stored
        WHERE _stored._part = _partition AND _stored._hash = _ranked._hash AND _stored._value = _ranked._value OFFSET 0);
    PERFORM "one_to_many_aggregates"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- What is left of groups of by_key, whose results are no longer stored.
    DELETE FROM "one_to_many_aggregates"._by_key_values_1 _stored USING unnest((_found ->> '_by_key_groups')::"one_to_many_aggregates"._by_key_groups[]) _next
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_next._key]);
    WITH _gone AS (
        DELETE FROM "one_to_many_aggregates"._by_key_groups _group USING unnest((_found ->> '_by_key_groups')::"one_to_many_aggregates"._by_key_groups[]) _next
        WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key])
        RETURNING _group.*
    )
    SELECT array_agg(ROW(-1, sha256(_group._key), to_jsonb(_shown))::pgjoin._feed_row) INTO _feed
    FROM _gone _group, LATERAL (SELECT _group."k", _group."rows",
            CASE WHEN _group._count_2 > 0 THEN pgjoin._like(_group._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
            CASE WHEN _group._count_3 > 0 THEN pgjoin._like(_group._sum_3 / _group._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
            _group."least", _group."most") _shown;
    PERFORM pgjoin._append_feed(_moment, 'by_key', _feed);

    -- What is left of groups of within_key, whose results are no longer stored.
    DELETE FROM "one_to_many_aggregates"._within_key_values_1 _stored USING unnest((_found ->> '_within_key_groups')::"one_to_many_aggregates"._within_key_groups[]) _next
    WHERE _stored._part = _partition AND _stored._key = ANY (ARRAY[_next._key]) AND _stored._hash = _next._hash
      AND (_stored."k", _stored."v") IS NOT DISTINCT FROM (_next."k", _next."v");
    WITH _gone AS (
        DELETE FROM "one_to_many_aggregates"._within_key_groups _group USING unnest((_found ->> '_within_key_groups')::"one_to_many_aggregates"._within_key_groups[]) _next
        WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]) AND _group._hash = _next._hash
          AND (_group."k", _group."v") IS NOT DISTINCT FROM (_next."k", _next."v")
        RETURNING _group.*
    )
    SELECT array_agg(ROW(-1, sha256(_group._key || convert_to(ROW(_group."k", _group."v")::text, 'UTF8')), to_jsonb(_shown))::pgjoin._feed_row) INTO _feed
    FROM _gone _group, LATERAL (SELECT _group."k", _group."v", _group."most") _shown;
    PERFORM pgjoin._append_feed(_moment, 'within_key', _feed);

    -- What is left of groups of across_keys, whose results are no longer stored.
    DELETE FROM "one_to_many_aggregates"._across_keys_values_1 _stored USING unnest((_found ->> '_across_keys_groups')::"one_to_many_aggregates"._across_keys_groups[]) _next
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_next._hash])
      AND _stored."v" IS NOT DISTINCT FROM _next."v";
    DELETE FROM "one_to_many_aggregates"._across_keys_groups _group USING unnest((_found ->> '_across_keys_groups')::"one_to_many_aggregates"._across_keys_groups[]) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash])
      AND _group."v" IS NOT DISTINCT FROM _next."v";

    -- What is left of groups of overall, whose results are no longer stored.
    DELETE FROM "one_to_many_aggregates"._overall_values_1 _stored USING unnest((_found ->> '_overall_groups')::"one_to_many_aggregates"._overall_groups[]) _next
    WHERE _stored._part = _partition AND _stored._hash = ANY (ARRAY[_next._hash]);
    DELETE FROM "one_to_many_aggregates"._overall_groups _group USING unnest((_found ->> '_overall_groups')::"one_to_many_aggregates"._overall_groups[]) _next
    WHERE _group._part = _partition AND _group._hash = ANY (ARRAY[_next._hash]);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "one_to_many_aggregates"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "one_to_many_aggregates"._a_rows[];
    _right_rows "one_to_many_aggregates"._b_rows[];
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('one_to_many_aggregates', _values);
    SELECT array_agg(ROW(stored.*)::"one_to_many_aggregates"._a_rows) INTO _left_rows
    FROM (SELECT * FROM "one_to_many_aggregates"._a_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"one_to_many_aggregates"._b_rows) INTO _right_rows
    FROM (SELECT * FROM "one_to_many_aggregates"._b_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'unmatched' AS idle,
               (this._fields)."k" IS NOT NULL AS matchable
        FROM unnest(_left_rows) this) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('one_to_many_aggregates', 'a', _lefts, 'b', _rights);
END
$$;

-- What the feed adds up to, as far as that is stored. When a successor takes this join's place, the feed gets the difference.
-- A function in SQL would be inlined behind Citus's back, and read the coordinator's empty tables.
CREATE FUNCTION "one_to_many_aggregates"._fed_rows(_partition integer) RETURNS TABLE (relation text, identity bytea, fields jsonb)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT 'results', int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown)
    FROM "one_to_many_aggregates"._results _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id", _delta."b_k", _delta."b_t", _delta."b_v") _shown
    WHERE _delta._part = _partition;
    RETURN QUERY
    SELECT 'by_key', sha256(_group._key), to_jsonb(_shown)
    FROM "one_to_many_aggregates"._by_key_groups _group, LATERAL (
        SELECT _group."k", _group."rows",
               CASE WHEN _group._count_2 > 0 THEN pgjoin._like(_group._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
               CASE WHEN _group._count_3 > 0 THEN pgjoin._like(_group._sum_3 / _group._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
               _group."least", _group."most") _shown
    WHERE _group._part = _partition;
    RETURN QUERY
    SELECT 'within_key', sha256(_group._key || convert_to(ROW(_group."k", _group."v")::text, 'UTF8')), to_jsonb(_shown)
    FROM "one_to_many_aggregates"._within_key_groups _group, LATERAL (
        SELECT _group."k", _group."v", _group."most") _shown
    WHERE _group._part = _partition;
END
$$;

CREATE VIEW "one_to_many_aggregates"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM "one_to_many_aggregates"._results;

CREATE VIEW "one_to_many_aggregates"."by_key" AS
SELECT _g."k", _g."rows",
       CASE WHEN _g._count_2 > 0 THEN pgjoin._like(_g._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
       CASE WHEN _g._count_3 > 0 THEN pgjoin._like(_g._sum_3 / _g._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
       _g."least", _g."most"
FROM "one_to_many_aggregates"._by_key_groups _g;

CREATE VIEW "one_to_many_aggregates"."within_key" AS
SELECT _g."k", _g."v", _g."most"
FROM "one_to_many_aggregates"._within_key_groups _g;

CREATE VIEW "one_to_many_aggregates"."across_keys" AS
SELECT _g."v", _g."rows",
       CASE WHEN _g._count_2 > 0 THEN pgjoin._like(_g._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
       CASE WHEN _g._count_3 > 0 THEN pgjoin._like(_g._sum_3 / _g._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
       _g."least", _g."most"
FROM (
    -- Each partition holds a part of a group.
    SELECT "v", count(*) AS _parts, sum("rows")::bigint AS "rows", sum(_sum_2) AS _sum_2,
           sum(_count_2)::bigint AS _count_2, sum(_sum_3) AS _sum_3, sum(_count_3)::bigint AS _count_3,
           min("least") AS "least", max("most") AS "most"
    FROM "one_to_many_aggregates"._across_keys_groups GROUP BY "v"
) _g;

CREATE VIEW "one_to_many_aggregates"."overall" AS
SELECT _g."rows",
       CASE WHEN _g._count_2 > 0 THEN pgjoin._like(_g._sum_2, (NULL::"one_to_many_aggregates"._output)._v11) END AS "total",
       CASE WHEN _g._count_3 > 0 THEN pgjoin._like(_g._sum_3 / _g._count_3, (NULL::"one_to_many_aggregates"._output)._v12) END AS "mean",
       _g."least", _g."most"
FROM (
    -- Each partition holds a part of a group. As in SQL, there is one row even over nothing.
    SELECT count(*) AS _parts, coalesce(sum("rows")::bigint, 0) AS "rows", sum(_sum_2) AS _sum_2,
           coalesce(sum(_count_2)::bigint, 0) AS _count_2, sum(_sum_3) AS _sum_3,
           coalesce(sum(_count_3)::bigint, 0) AS _count_3, min("least") AS "least", max("most") AS "most"
    FROM "one_to_many_aggregates"._overall_groups
) _g;

CREATE VIEW "one_to_many_aggregates"."pending" AS
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "one_to_many_aggregates"._b_pending w
JOIN "one_to_many_aggregates"._b_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'one_to_many_aggregates'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "one_to_many_aggregates"."changes" AS
SELECT _part AS partition, seq, relation, diff, pgjoin._shown(fields) AS fields, at FROM "one_to_many_aggregates"._changes;

CREATE VIEW "one_to_many_aggregates"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'one_to_many_aggregates';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('one_to_many_aggregates');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "one_to_many_aggregates" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('one_to_many_aggregates', $sql$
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
      "key_is_identity": true,
      "rows": "12a9403860e2",
      "uses": ["id", "k", "t", "v"]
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
      "rows": "3c711de677b3",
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
  "tables": [
    {
      "table": "_b_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "aliases": {"id": ["b_id"], "k": ["b_k"], "t": ["b_t"], "v": ["b_v"]},
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k", "b_k"]}]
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
      "names": {
        "_v11": ["v"],
        "_v12": ["v"],
        "_v13": ["t"],
        "_v14": ["v"],
        "_v9": ["k"],
        "b_id": ["b_id", "id"],
        "b_k": ["b_k", "k"],
        "b_t": ["b_t", "t"],
        "b_v": ["b_v", "v"],
        "id": ["id"],
        "k": ["k"],
        "t": ["t"],
        "v": ["v"]
      },
      "outputs": {
        "_v10": "4355a46b19d3",
        "_v11": "30c53e10e73f",
        "_v12": "24e0fe0f95e7",
        "_v13": "5705cc9da15e",
        "_v14": "7c55fab1a10e",
        "_v9": "7b0c6a52bd89",
        "b_id": "07650191d9c1",
        "b_k": "8b28591fbdba",
        "b_t": "59dd3e49c593",
        "b_v": "6fe25eab09b5",
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a"
      },
      "all_pairs": true
    },
    {"table": "_by_key_groups", "role": "groups", "view": "by_key", "names": {"k": ["k"]}},
    {"table": "_within_key_groups", "role": "groups", "view": "within_key", "names": {"k": ["k"], "v": ["v"]}},
    {"table": "_across_keys_groups", "role": "groups", "view": "across_keys", "names": {"v": ["v"]}},
    {"table": "_overall_groups", "role": "groups", "view": "overall"}
  ]
}
$sql$);
SELECT pgjoin.set_ttl('one_to_many_aggregates', 'state', '90 days');
SELECT pgjoin.set_ttl('one_to_many_aggregates', 'results', '1 day');
SELECT pgjoin.set_ttl('one_to_many_aggregates', 'changes', '7 days');
SELECT pgjoin.set_ttl('one_to_many_aggregates', 'dead_letters', '30 days');
SELECT pgjoin._distribute('one_to_many_aggregates');
