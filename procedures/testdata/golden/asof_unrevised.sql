-- asof_unrevised: asof left join of c (l) and d (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "asof_unrevised";

CREATE TYPE "asof_unrevised"._c_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "asof_unrevised"._d_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.asof_unrevised.select.k', 'value', 'l."k"'),
    ('joins.asof_unrevised.select.t', 'value', 'l."t"'),
    ('joins.asof_unrevised.select.v', 'value', 'l."v"'),
    ('joins.asof_unrevised.select.d_k', 'value', 'r."k"'),
    ('joins.asof_unrevised.select.d_t', 'value', 'r."t"'),
    ('joins.asof_unrevised.select.d_v', 'value', 'r."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"asof_unrevised"._c_fields).*) l, (SELECT (NULL::"asof_unrevised"._d_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('asof_unrevised', '_output', $sql$
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "d_k",
           (r."t") AS "d_t",
           (r."v") AS "d_v"
    FROM (SELECT (NULL::"asof_unrevised"._c_fields).*) l, (SELECT (NULL::"asof_unrevised"._d_fields).*) r
$sql$);


CREATE TABLE "asof_unrevised"._d_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_unrevised"._d_fields NOT NULL
);
ALTER TABLE "asof_unrevised"._d_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "asof_unrevised"._d_rows
    ALTER _row SET STATISTICS 5,
    ALTER _seq SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "asof_unrevised"._d_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_unrevised"._d_rows (_key, _t, _seq);
CREATE INDEX ON "asof_unrevised"._d_rows (_part, _t) WHERE isfinite(_at);

CREATE TABLE "asof_unrevised"._c_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_unrevised"._c_fields NOT NULL
);
ALTER TABLE "asof_unrevised"._c_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "asof_unrevised"._c_rows
    ALTER _row SET STATISTICS 5,
    ALTER _seq SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "asof_unrevised"._c_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_unrevised"._c_rows (_part, _t) WHERE isfinite(_at);

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('asof_unrevised');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('asof_unrevised', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"asof_unrevised"._output).*
$sql$);

CREATE TABLE "asof_unrevised"._results (LIKE "asof_unrevised"._delta, _part integer NOT NULL);
ALTER TABLE "asof_unrevised"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "asof_unrevised"._results (_l, _r);
CREATE INDEX ON "asof_unrevised"._results (_r) WHERE _r > 0;
CREATE INDEX ON "asof_unrevised"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "asof_unrevised"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_unrevised"._c_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "asof_unrevised"._d_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_unrevised"._d_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "asof_unrevised"._change AS (
    arrival bigint,
    at timestamptz,
    n integer,
    deleted boolean,
    known boolean,
    is_left boolean,
    t bigint,
    clock bigint,
    own_clock bigint,
    other_clock bigint,
    key bytea,
    id bytea,
    l "asof_unrevised"._c_fields,
    r "asof_unrevised"._d_fields
);

CREATE TYPE "asof_unrevised"._pair AS (diff integer, l "asof_unrevised"._c_rows, r "asof_unrevised"._d_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "asof_unrevised"._outcome AS (deltas "asof_unrevised"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "asof_unrevised"._project("asof_unrevised"._c_fields, "asof_unrevised"._d_fields)
RETURNS SETOF "asof_unrevised"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "d_k",
           (r."t") AS "d_t",
           (r."v") AS "d_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "asof_unrevised"._write(_m pgjoin._moment, _deltas "asof_unrevised"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."d_k", _d."d_t", _d."d_v"
            FROM ends _e, LATERAL (SELECT * FROM "asof_unrevised"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."d_k", _d."d_t", _d."d_v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"asof_unrevised"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."d_k", _d."d_t", _d."d_v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "asof_unrevised"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "asof_unrevised"._results
    SELECT _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."d_k", _d."d_t", _d."d_v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Removes expired d rows. Their results stay, frozen.
CREATE FUNCTION "asof_unrevised"._d_drop(_m pgjoin._moment, _rows "asof_unrevised"._d_rows[], _displaced_at timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "asof_unrevised"._d_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', coalesce(_displaced_at, least(s._at + _m.state_ttl, _m.now)), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "asof_unrevised"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- Applies changes to d rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "asof_unrevised".on_d(_m pgjoin._moment, _changes "asof_unrevised"._change[], INOUT _out "asof_unrevised"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "asof_unrevised"._d_rows[];
    _news "asof_unrevised"._d_rows[];
    _pairs "asof_unrevised"._pair[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               c.arrival,
               d.date,
               c.t,
               _p,
               c.key,
               c.id,
               c.r
           )::"asof_unrevised"._d_rows) FILTER (WHERE w.writes AND v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"asof_unrevised"._d_rows AS o, o.* FROM "asof_unrevised"._d_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 10 <= c.clock OR (was.present AND o._t + 10 <= c.clock) THEN 'late'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' AS writes) w,
    LATERAL (SELECT was.present AND v.stays AS corrects) k,
    LATERAL (SELECT pgjoin._dated(greatest(c.at, _m.now)) AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;


    IF _olds IS NOT NULL THEN
        DELETE FROM "asof_unrevised"._d_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    INSERT INTO "asof_unrevised"._d_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
END
$$;

-- Removes expired c rows. Their results stay, frozen.
CREATE FUNCTION "asof_unrevised"._c_drop(_m pgjoin._moment, _rows "asof_unrevised"._c_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "asof_unrevised"._c_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(s._at + _m.state_ttl, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "asof_unrevised"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that c rows made and broke do to the other side, and to the results.
CREATE FUNCTION "asof_unrevised"._c_link(_m pgjoin._moment, _pairs "asof_unrevised"._pair[]) RETURNS "asof_unrevised"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _deltas "asof_unrevised"._delta[];
BEGIN
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, coalesce((p.r)._row, 0), (p.l)._key, o."k", o."t", o."v", o."d_k", o."d_t", o."d_v")::"asof_unrevised"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "asof_unrevised"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"asof_unrevised"._output).* WHERE p.diff < 0) o
        -- A pair that is revised must go before it comes again.
        ORDER BY p.diff
    );
    RETURN _deltas;
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "asof_unrevised".on_c(_m pgjoin._moment, _changes "asof_unrevised"._change[], INOUT _out "asof_unrevised"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "asof_unrevised"._c_rows[];
    _news "asof_unrevised"._c_rows[];
    _pairs "asof_unrevised"._pair[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               c.arrival,
               d.date,
               c.t,
               _p,
               c.key,
               c.id,
               c.l
           )::"asof_unrevised"._c_rows) FILTER (WHERE w.writes AND v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"asof_unrevised"._c_rows AS o, o.* FROM "asof_unrevised"._c_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 10 <= c.clock OR (was.present AND o._t + 10 <= c.clock) THEN 'late'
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

    -- Only a new row makes a result. Without a partner, the pair has no right row.
    SELECT INTO _pairs ARRAY(
        SELECT ROW(1, x, best.y)::"asof_unrevised"._pair
        FROM unnest(_news) x
        LEFT JOIN LATERAL (
            SELECT ROW(y.*)::"asof_unrevised"._d_rows AS y, y._t
            FROM "asof_unrevised"._d_rows y
            WHERE y._part = _p AND y._key = x._key AND y._seq < x._seq
              AND ((y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1)))
              AND y._t <= x._t
            ORDER BY y._t DESC, y._seq DESC LIMIT 1
        ) best ON true
        WHERE x._row = x._seq
    );

    IF _olds IS NOT NULL THEN
        DELETE FROM "asof_unrevised"._c_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    INSERT INTO "asof_unrevised"._c_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "asof_unrevised"._c_link(_m, _pairs);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "asof_unrevised"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "asof_unrevised"._change[], _rights "asof_unrevised"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "asof_unrevised"._change[], rights "asof_unrevised"._change[], alone boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _p integer := _m.part;
    _aged bytea[];
    _changes "asof_unrevised"._change[];
    _turns pgjoin._turn[];
BEGIN
    _aged := ARRAY(
        SELECT k.key FROM (SELECT DISTINCT c.key FROM unnest(_rights) c) k
        WHERE _m.now <= _end.state_horizon OR _end.state_horizon >= (
            SELECT s._at FROM "asof_unrevised"._d_rows s WHERE s._part = _p AND s._key = k.key
            ORDER BY s._t DESC, s._seq DESC LIMIT 1));
    IF NOT _ordered AND _deadlines = '{}' AND _aged = '{}' THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT array_agg(c.c),
           array_agg(ROW(c.key, c.id, c.slice, NOT c.is_left, c.known, c.known, c.alone)::pgjoin._turn)
    INTO _changes, _turns
    FROM (
        SELECT c, c.*, s.slice,
               NOT c.is_left AND ((c.key IN (SELECT unnest(_aged))) IS TRUE
                                  -- Forgetting its row depends on earlier changes, and they on the row.
                                  OR c.known
                                  OR (s.slice > 0 AND bool_or(c.known AND NOT c.is_left) OVER (PARTITION BY c.key))) AS alone
        FROM unnest(_lefts || _rights) c, LATERAL (SELECT width_bucket(c.at, _deadlines) AS slice) s
        ORDER BY c.arrival, c.is_left DESC
    ) c;

    RETURN QUERY
    SELECT _deadlines[(t.turn).slice], array_agg(t.c) FILTER (WHERE (t.c).is_left), array_agg(t.c) FILTER (WHERE NOT (t.c).is_left),
           bool_or((t.turn).alone)
    FROM (SELECT unnest(_changes), unnest(_turns), unnest(pgjoin._rounds(_turns))) t (c, turn, round)
    GROUP BY (t.turn).slice, t.round
    ORDER BY (t.turn).slice, t.round;
END
$$;

-- Applies a stretch of one lane to one partition, exactly once. Returns whether rows are still due.
CREATE FUNCTION "asof_unrevised".apply(
    _p integer, _batch pgjoin._batch, _c_events "asof_unrevised"._c_event[], _d_events "asof_unrevised"._d_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('asof_unrevised', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "asof_unrevised"._change[];
    _rights "asof_unrevised"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _elders "asof_unrevised"._d_rows[];
    _elder record;
    _displaced "asof_unrevised"._d_rows[];
    _times timestamptz[];
    _all "asof_unrevised"._outcome;
BEGIN
    PERFORM pgjoin._check_wire('asof_unrevised', _wire, 2);
    IF _d_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, NULL, c.r)::"asof_unrevised"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, false AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_1 AS clock,
                       pgjoin._slowest(true, e.clock_1, _m.others_clock_1) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       int8send(_m.arrivals + e.n) AS id
                FROM unnest(_d_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
            ) c
            ORDER BY c.key
        ) c;
    END IF;

    IF _c_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, c.l, NULL)::"asof_unrevised"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, false AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_1, e.clock_1, _m.others_clock_1) AS other_clock,
                       int8send(_m.arrivals + e.n) AS id
                FROM unnest(_c_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
            ) c
            ORDER BY c.key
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
            SELECT * FROM "asof_unrevised"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
        LOOP
            _m := pgjoin._advance(_m, _round.at);
            IF _round.lefts IS NOT NULL OR _round.rights IS NOT NULL THEN
                _lefts := _round.lefts;
                _rights := _round.rights;
            END IF;
            SELECT array_agg(s.s), array_agg(pgjoin._dated(greatest(c.at, _m.now))) INTO _elders, _times
            FROM unnest(_rights) c,
            LATERAL (SELECT ROW(s.*)::"asof_unrevised"._d_rows AS s, s._at FROM "asof_unrevised"._d_rows s WHERE s._part = _p AND s._key = c.key
                     ORDER BY s._t DESC, s._seq DESC LIMIT 1) s
            WHERE _round.alone AND s._at <= _m.state_horizon;
            IF _rights IS NOT NULL THEN
                _all := "asof_unrevised".on_d(_m, _rights, _all);
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "asof_unrevised".on_c(_m, _lefts, _all);
            END IF;
            IF _elders IS NOT NULL THEN
                PERFORM "asof_unrevised"._write(_m, _all.deltas);
                _all.deltas := NULL;
                FOR _elder IN SELECT unnest(_elders) AS o, unnest(_times) AS at LOOP
                    SELECT array_agg(ROW(s.*)::"asof_unrevised"._d_rows) INTO _displaced
                    FROM "asof_unrevised"._d_rows s WHERE s._part = _p AND s._key || s._id = (_elder.o)._key || (_elder.o)._id AND NOT (s._at > _m.state_horizon OR s._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1));
                    PERFORM "asof_unrevised"._d_drop(_m, _displaced, _elder.at);
                END LOOP;
            END IF;
        END LOOP;
        PERFORM "asof_unrevised"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    IF _all.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'c', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 10 <= e.clock_0 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_0 - 10, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_c_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'd', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 10 <= e.clock_1 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_1 - 10, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_d_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
    END IF;
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "asof_unrevised".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('asof_unrevised', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _right_rows "asof_unrevised"._d_rows[];
    _left_rows "asof_unrevised"._c_rows[];
BEGIN
    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"asof_unrevised"._d_rows
        FROM "asof_unrevised"._d_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
      AND (false OR EXISTS (SELECT FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = s._key AND z._t > s._t AND z._t < pgjoin._behind(least(c.own_clock, c.other_clock), 10) AND z._at >= s._at OFFSET 0))
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "asof_unrevised"._d_drop(_m, _right_rows);
        _count := _count + cardinality(_right_rows);
        -- Or the list of what to expire would keep the forgotten rows' ids for a whole state TTL.
        WITH entries AS (
            DELETE FROM pgjoin._expiry
            WHERE join_name = _m.join_name AND partition = _p AND subject = 'right'
              AND at = ANY (ARRAY(SELECT DISTINCT _at FROM unnest(_right_rows)))
            RETURNING at, keys, ids
        )
        SELECT array_agg(s.s) INTO _right_rows
        FROM (SELECT DISTINCT e.at, k.* FROM entries e, unnest(e.keys, e.ids) k (_key, _id)) k,
        LATERAL (SELECT ROW(s.*)::"asof_unrevised"._d_rows AS s FROM "asof_unrevised"._d_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_right_rows) s
        GROUP BY 4;
    END IF;

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"asof_unrevised"._d_rows AS s FROM "asof_unrevised"._d_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        -- A key's newest row stays, and is looked at again one TTL from now.
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', pgjoin._dated(_m.now), array_agg(s._key), array_agg(s._id)
        FROM unnest(ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1)) IS TRUE)) s
        GROUP BY 4;
        SELECT INTO _right_rows ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1)) IS NOT TRUE);
        PERFORM "asof_unrevised"._d_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "asof_unrevised"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"asof_unrevised"._c_rows
        FROM "asof_unrevised"._c_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
      AND true
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "asof_unrevised"._c_drop(_m, _left_rows);
        _count := _count + cardinality(_left_rows);
        -- Or the list of what to expire would keep the forgotten rows' ids for a whole state TTL.
        WITH entries AS (
            DELETE FROM pgjoin._expiry
            WHERE join_name = _m.join_name AND partition = _p AND subject = 'left'
              AND at = ANY (ARRAY(SELECT DISTINCT _at FROM unnest(_left_rows)))
            RETURNING at, keys, ids
        )
        SELECT array_agg(s.s) INTO _left_rows
        FROM (SELECT DISTINCT e.at, k.* FROM entries e, unnest(e.keys, e.ids) k (_key, _id)) k,
        LATERAL (SELECT ROW(s.*)::"asof_unrevised"._c_rows AS s FROM "asof_unrevised"._c_rows s WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        GROUP BY 4;
    END IF;

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"asof_unrevised"._c_rows AS s FROM "asof_unrevised"._c_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "asof_unrevised"._c_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "asof_unrevised"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "asof_unrevised"."results" AS
SELECT "k", "t", "v", "d_k", "d_t", "d_v" FROM "asof_unrevised"._results;

CREATE VIEW "asof_unrevised"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "asof_unrevised"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'asof_unrevised';

CREATE FUNCTION "asof_unrevised"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "asof_unrevised"._d_fields := jsonb_populate_record(NULL::"asof_unrevised"._d_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "asof_unrevised"._c_fields := jsonb_populate_record(NULL::"asof_unrevised"._c_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"asof_unrevised"._c_fields)."t");
    _rights "asof_unrevised"._d_rows[];
    _lefts "asof_unrevised"._c_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"asof_unrevised"._d_rows) INTO _rights
    FROM (SELECT * FROM "asof_unrevised"._d_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"asof_unrevised"._c_rows) INTO _lefts
    FROM (SELECT * FROM "asof_unrevised"._c_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'asof_unrevised' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT _s._l, _s._r FROM unnest(_lefts) x JOIN "asof_unrevised"._results _s ON _s._part = _p AND _s._l = x._row WHERE _s._r > 0
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            x._at, 'c', '#' || (abs(x._row) & (1::bigint << 52) - 1), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched d ' || found.names, 'matched a d that is no longer listed')
                ELSE coalesce((
                    SELECT 'd ' || '#' || (abs(y._row) & (1::bigint << 52) - 1) || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN miss.early > 0 THEN ' is ' || pgjoin._span(miss.early, _unit) || ' too early for the window'
                        WHEN miss.late > 0 THEN ' is ' || pgjoin._span(miss.late, _unit) || ' too late for the window'
                        WHEN y._seq > x._row THEN ' came, or was last changed, after it'
                        WHEN NOT ((y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1))) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT NULL::bigint, x._t) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._seq > x._row, y._row DESC
                    LIMIT 1
                ), 'no d is stored for this key') END,
                NULL),
            CASE WHEN isfinite(x._at) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, NULL::bigint, x._t
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg('#' || (abs(y._row) & (1::bigint << 52) - 1) ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN NOT (x._at > _m.state_horizon) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'unmatched' END AS status) v
        UNION ALL
        SELECT ROW(
            x._at, 'd', '#' || (abs(x._row) & (1::bigint << 52) - 1), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched c ' || found.names, 'matched a c that is no longer listed')
                ELSE 'no listed c has picked it' END,
                NULL),
            CASE WHEN isfinite(x._at) AND NOT x._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = x._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg('#' || (abs(y._row) & (1::bigint << 52) - 1) ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_lefts) y ON y._row = k.l WHERE k.r = x._row) found,
        LATERAL (SELECT CASE
            WHEN NOT ((x._at > _m.state_horizon OR x._row IN (SELECT z._row FROM "asof_unrevised"._d_rows z WHERE z._part = _p AND z._key = x._key AND z._t IS NOT NULL ORDER BY z._t DESC, z._seq DESC LIMIT 1))) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'stored' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "asof_unrevised".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "asof_unrevised".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "asof_unrevised".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "asof_unrevised" FROM PUBLIC;

SELECT pgjoin._register('asof_unrevised', E'{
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
          ],
          "outer": true
        }
      ],
      "needs_time": true,
      "keep_message": true
    },
    {
      "event": {
        "name": "d",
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
      ],
      "needs_time": true,
      "keep_message": true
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
  ],
  "clock": {}
}');
SELECT pgjoin.set_ttl('asof_unrevised', 'state', '30 days');
SELECT pgjoin.set_ttl('asof_unrevised', 'changes', '7 days');
SELECT pgjoin.set_ttl('asof_unrevised', 'dead_letters', '30 days');
SELECT pgjoin._distribute('asof_unrevised');
