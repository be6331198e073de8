-- interval_delayed: interval left join of a (l) and b (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "interval_delayed";

CREATE TYPE "interval_delayed"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "interval_delayed"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.interval_delayed.select.id', 'value', 'l."id"'),
    ('joins.interval_delayed.select.k', 'value', 'l."k"'),
    ('joins.interval_delayed.select.t', 'value', 'l."t"'),
    ('joins.interval_delayed.select.v', 'value', 'l."v"'),
    ('joins.interval_delayed.select.b_id', 'value', 'r."id"'),
    ('joins.interval_delayed.select.b_k', 'value', 'r."k"'),
    ('joins.interval_delayed.select.b_t', 'value', 'r."t"'),
    ('joins.interval_delayed.select.b_v', 'value', 'r."v"'),
    ('joins.interval_delayed.aggregates.totals.group_by.k', 'group', 'l.k'),
    ('joins.interval_delayed.aggregates.totals.values.total.sum', 'sum', 'r.v')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"interval_delayed"._a_fields).*) l, (SELECT (NULL::"interval_delayed"._b_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('interval_delayed', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v",
           (l.k) AS _v9,
           (r.v) AS _v10
    FROM (SELECT (NULL::"interval_delayed"._a_fields).*) l, (SELECT (NULL::"interval_delayed"._b_fields).*) r
$sql$);


CREATE TABLE "interval_delayed"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "interval_delayed"._a_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "interval_delayed"._a_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "interval_delayed"._a_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "interval_delayed"._a_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._a_rows (_key, _t);
CREATE INDEX ON "interval_delayed"._a_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "interval_delayed"._a_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "interval_delayed"._a_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _due   bigint NOT NULL, -- when it becomes a result, by stream time
    _dated timestamptz NOT NULL, -- what its TTL counts from
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _shown boolean,         -- null if it failed to become one
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "interval_delayed"._a_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_delayed"._a_pending (_row);
CREATE INDEX ON "interval_delayed"._a_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "interval_delayed"._a_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "interval_delayed"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "interval_delayed"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "interval_delayed"._b_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "interval_delayed"._b_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "interval_delayed"._b_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "interval_delayed"._b_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._b_rows (_key, _t);
CREATE INDEX ON "interval_delayed"._b_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "interval_delayed"._b_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "interval_delayed"._b_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "interval_delayed"._b_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_delayed"._b_pending (_row);
CREATE INDEX ON "interval_delayed"._b_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('interval_delayed');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('interval_delayed', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"interval_delayed"._output).*
$sql$);

CREATE TABLE "interval_delayed"._results (LIKE "interval_delayed"._delta, _part integer NOT NULL);
ALTER TABLE "interval_delayed"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_delayed"._results (_l, _r);
CREATE INDEX ON "interval_delayed"._results (_r) WHERE _r > 0;
CREATE INDEX ON "interval_delayed"._results ("k");

-- When each key last lost a row. Its groups go one results TTL after the last.
CREATE TABLE "interval_delayed"._departures (
    _key  bytea NOT NULL,
    _part integer NOT NULL,
    _at   timestamptz NOT NULL,
    PRIMARY KEY (_key, _part)
);

-- The tables of totals take their types from the queries that feed them.
CREATE TABLE "interval_delayed"._totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _d._key, _d._v9 AS "k",
       coalesce(sum(_d._diff), 0) AS _rows,
       sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d._v10) ELSE -pgjoin._exact(_d._v10) END) AS _sum_1,
       coalesce(sum(_d._diff) FILTER (WHERE _d._v10 IS NOT NULL), 0) AS _count_1
FROM unnest(NULL::"interval_delayed"._delta[]) _d
GROUP BY _d._key, _d._v9
WITH NO DATA;
ALTER TABLE "interval_delayed"._totals_groups REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_delayed"._totals_groups (_key) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._totals_groups ("k") WITH (deduplicate_items = off);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "interval_delayed"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_delayed"._a_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "interval_delayed"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_delayed"._b_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "interval_delayed"._change AS (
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
    seq bigint,
    ticket bigint,
    early boolean,
    releases boolean,
    key bytea,
    id bytea,
    l "interval_delayed"._a_fields,
    r "interval_delayed"._b_fields
);

CREATE TYPE "interval_delayed"._pair AS (diff integer, l "interval_delayed"._a_rows, r "interval_delayed"._b_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "interval_delayed"._outcome AS (deltas "interval_delayed"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "interval_delayed"._project("interval_delayed"._a_fields, "interval_delayed"._b_fields)
RETURNS SETOF "interval_delayed"._output LANGUAGE sql STABLE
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
           (r.v) AS _v10
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "interval_delayed"._totals_write(_m pgjoin._moment, _deltas "interval_delayed"._delta[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _born "interval_delayed"._totals_groups[];
    _changed "interval_delayed"._totals_groups[];
    _emptied "interval_delayed"._totals_groups[];
BEGIN
    SELECT array_agg(_n) FILTER (WHERE _g._part IS NULL AND _has_rows),
           array_agg(_n) FILTER (WHERE _g._part IS NOT NULL AND _has_rows AND _n <> _g._whole),
           array_agg(_g._whole) FILTER (WHERE _g._part IS NOT NULL AND NOT _has_rows)
    INTO _born, _changed, _emptied
    FROM (
        SELECT _d._key, _d._v9 AS "k",
               coalesce(sum(_d._diff), 0) AS _rows,
               sum(CASE WHEN _d._diff > 0 THEN pgjoin._exact(_d._v10) ELSE -pgjoin._exact(_d._v10) END) AS _sum_1,
               coalesce(sum(_d._diff) FILTER (WHERE _d._v10 IS NOT NULL), 0) AS _count_1
        FROM unnest(_deltas) _d
        GROUP BY _d._key, _d._v9
        ORDER BY 1
    ) _c
    LEFT JOIN LATERAL (SELECT ROW(_g.*)::"interval_delayed"._totals_groups AS _whole, _g.* FROM "interval_delayed"._totals_groups _g WHERE _g._part = _p AND _g._key = _c._key OFFSET 0) _g ON true,
    LATERAL (
        SELECT ROW(
            _p, _c._key, coalesce(_g."k", _c."k"), coalesce(_g._rows, 0) + _c._rows,
            coalesce(_g._sum_1 + _c._sum_1, _g._sum_1, _c._sum_1), coalesce(_g._count_1, 0) + _c._count_1
        )::"interval_delayed"._totals_groups AS _n OFFSET 0
    ) _next,
    LATERAL (SELECT (_n)._rows > 0 AS _has_rows) _alive;

    INSERT INTO "interval_delayed"._totals_groups SELECT * FROM unnest(_born);
    IF _changed IS NOT NULL THEN
        UPDATE "interval_delayed"._totals_groups _g
        SET _rows = _n._rows, _sum_1 = _n._sum_1, _count_1 = _n._count_1
        FROM unnest(_changed) _n
        WHERE _g._part = _p AND _g._key = ANY (ARRAY[_n._key]);
    END IF;
    IF _emptied IS NOT NULL THEN
        DELETE FROM "interval_delayed"._totals_groups _g USING unnest(_emptied) _n WHERE _g._part = _p AND _g._key = ANY (ARRAY[_n._key]);
    END IF;
END
$$;

CREATE VIEW "interval_delayed"."totals" AS
SELECT _g."k",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"interval_delayed"._output)._v10) END AS "total"
FROM "interval_delayed"._totals_groups _g;

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "interval_delayed"._write(_m pgjoin._moment, _deltas "interval_delayed"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v", _d._v9, _d._v10
            FROM ends _e, LATERAL (SELECT * FROM "interval_delayed"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v", _d._v9, _d._v10 FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"interval_delayed"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v", _d._v9, _d._v10)::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "interval_delayed"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "interval_delayed"._results
    SELECT _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v", _d._v9, _d._v10, _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
    PERFORM "interval_delayed"._totals_write(_m, _deltas);
END
$$;

-- Accounts for a rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "interval_delayed"._a_settle(_m pgjoin._moment, _leaving "interval_delayed"._a_rows[], _entering "interval_delayed"._a_rows[])
RETURNS "interval_delayed"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _now bigint := coalesce(pgjoin._ticks(_m.now), -9223372036854775808);
    _deltas "interval_delayed"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        WITH gone AS (
            DELETE FROM "interval_delayed"._a_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row])
            RETURNING s, w._shown
        )
        SELECT array_agg(s) INTO _leaving FROM gone WHERE _shown;
        _deltas :=
            ARRAY(
                SELECT ROW(-1, s._row, 0, s._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v", o._v9, o._v10)::"interval_delayed"._delta
                FROM unnest(_leaving) s,
                (SELECT (NULL::"interval_delayed"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "interval_delayed"._a_pending
        SELECT s._row, s._since, d.due, CASE WHEN s._met THEN s._at ELSE s._since END, _p,
               s._met, d.due <= _now, s._key, s._id
        FROM unnest(_entering) s, LATERAL (SELECT pgjoin._ticks(s._since) + 60000000 AS due) d;
        _entering := ARRAY(SELECT s FROM unnest(_entering) s WHERE pgjoin._ticks(s._since) + 60000000 <= _now);
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v", o._v9, o._v10)::"interval_delayed"._delta
                FROM unnest(_entering) s,
                "interval_delayed"._project(s._fields, NULL) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Makes results of unmatched a rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._a_show(_m pgjoin._moment, _rows "interval_delayed"._a_rows[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "interval_delayed"._write(_m,
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v", o._v9, o._v10)::"interval_delayed"._delta
                FROM unnest(_rows) s,
                "interval_delayed"._project(s._fields, NULL) o)
        );
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "interval_delayed"._a_show(_m, _rows[:_half]), "interval_delayed"._a_show(_m, _rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_m, 'a', jsonb_build_object('k', (s._fields)."k"), to_jsonb(s._fields), SQLERRM)
        FROM unnest(_rows) s;
    END;
    UPDATE "interval_delayed"._a_pending w SET _shown = _success FROM unnest(_rows) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
END
$$;

-- Removes expired a rows. Their results stay, frozen.
CREATE FUNCTION "interval_delayed"._a_drop(_m pgjoin._moment, _rows "interval_delayed"._a_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _unshown "interval_delayed"._a_rows[];
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    -- No partner can come any more.
    SELECT array_agg(s) INTO _unshown FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_delayed"._a_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]) AND w._shown IS FALSE OFFSET 0);
    PERFORM "interval_delayed"._a_show(_m, _unshown);
    DELETE FROM "interval_delayed"._a_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "interval_delayed"._a_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._held AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_delayed"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;

    PERFORM "interval_delayed"._depart(_m, array_agg(s._key), array_agg(least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now)))
    FROM unnest(_rows) s;
END
$$;

-- What the pairs that a rows made and broke do to the other side, and to the results.
CREATE FUNCTION "interval_delayed"._a_link(_m pgjoin._moment, _pairs "interval_delayed"._pair[]) RETURNS "interval_delayed"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "interval_delayed"._b_rows[];
    _lost "interval_delayed"._b_rows[];
    _deltas "interval_delayed"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "interval_delayed"._b_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"interval_delayed"._b_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "interval_delayed"._b_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v", o._v9, o._v10)::"interval_delayed"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "interval_delayed"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"interval_delayed"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "interval_delayed".on_a(_m pgjoin._moment, _changes "interval_delayed"._change[], INOUT _out "interval_delayed"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "interval_delayed"._a_rows[];
    _news "interval_delayed"._a_rows[];
    _pairs "interval_delayed"._pair[];
    _lone "interval_delayed"._a_rows[];
    _removed_keys bytea[];
    _removed_at timestamptz[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               c.t,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE false END,
               k.held,
               c.key,
               c.id,
               c.l
           )::"interval_delayed"._a_rows) FILTER (WHERE w.writes AND v.stays),
           array_agg(c.key) FILTER (WHERE w.writes AND NOT v.stays), array_agg(d.date) FILTER (WHERE w.writes AND NOT v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _removed_keys, _removed_at, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"interval_delayed"._a_rows AS o, o.* FROM "interval_delayed"._a_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 20 <= c.clock OR (was.present AND o._t + 20 <= c.clock) THEN 'late'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, c.x, y.y)::"interval_delayed"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"interval_delayed"._b_rows AS y, y.* FROM "interval_delayed"._b_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t BETWEEN x._t AND x._t + 10
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
            OFFSET 0
        ) y
        WHERE NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).r)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, c.x, y.y)::"interval_delayed"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"interval_delayed"._b_rows AS y, y.* FROM "interval_delayed"._b_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t BETWEEN x._t AND x._t + 10
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
                        OFFSET 0
                    ) y
                    WHERE NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields)::"interval_delayed"._a_rows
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
            PERFORM "interval_delayed"._write(_m, _out.deltas || "interval_delayed"._a_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "interval_delayed"._a_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
        PERFORM "interval_delayed"._depart(_m, _removed_keys, _removed_at);
    END IF;
    WITH stored AS (
        INSERT INTO "interval_delayed"._a_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._held THEN ROW(s.*)::"interval_delayed"._a_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "interval_delayed"._a_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "interval_delayed"._a_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._a_guarded(_m pgjoin._moment, _changes "interval_delayed"._change[], _all "interval_delayed"._outcome) RETURNS "interval_delayed"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "interval_delayed".on_a(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "interval_delayed"._a_guarded(_m, _changes[:_half], _all);
        RETURN "interval_delayed"._a_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "interval_delayed"._a_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id]);
    PERFORM pgjoin._fail(_m, 'a', jsonb_build_object('k', (c.l)."k"), to_jsonb(c.l), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Accounts for b rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "interval_delayed"._b_settle(_m pgjoin._moment, _leaving "interval_delayed"._b_rows[], _entering "interval_delayed"._b_rows[])
RETURNS "interval_delayed"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "interval_delayed"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "interval_delayed"._b_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "interval_delayed"._b_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired b rows. Their results stay, frozen.
CREATE FUNCTION "interval_delayed"._b_drop(_m pgjoin._moment, _rows "interval_delayed"._b_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "interval_delayed"._b_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "interval_delayed"._b_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._held AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'b', 'expired',
           jsonb_build_object('k', (s._fields)."k"),
           'no a came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_delayed"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;

    PERFORM "interval_delayed"._depart(_m, array_agg(s._key), array_agg(least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now)))
    FROM unnest(_rows) s;
END
$$;

-- What the pairs that b rows made and broke do to the other side, and to the results.
CREATE FUNCTION "interval_delayed"._b_link(_m pgjoin._moment, _pairs "interval_delayed"._pair[]) RETURNS "interval_delayed"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "interval_delayed"._a_rows[];
    _lost "interval_delayed"._a_rows[];
    _deltas "interval_delayed"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "interval_delayed"._a_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"interval_delayed"._a_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "interval_delayed"._a_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v", o._v9, o._v10)::"interval_delayed"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "interval_delayed"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"interval_delayed"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "interval_delayed".on_b(_m pgjoin._moment, _changes "interval_delayed"._change[], INOUT _out "interval_delayed"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "interval_delayed"._b_rows[];
    _news "interval_delayed"._b_rows[];
    _pairs "interval_delayed"._pair[];
    _lone "interval_delayed"._b_rows[];
    _removed_keys bytea[];
    _removed_at timestamptz[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               c.t,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE false END,
               k.held,
               c.key,
               c.id,
               c.r
           )::"interval_delayed"._b_rows) FILTER (WHERE w.writes AND v.stays),
           array_agg(c.key) FILTER (WHERE w.writes AND NOT v.stays), array_agg(d.date) FILTER (WHERE w.writes AND NOT v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _removed_keys, _removed_at, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"interval_delayed"._b_rows AS o, o.* FROM "interval_delayed"._b_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 20 <= c.clock OR (was.present AND o._t + 20 <= c.clock) THEN 'late'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, y.y, c.x)::"interval_delayed"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"interval_delayed"._a_rows AS y, y.* FROM "interval_delayed"._a_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t BETWEEN x._t - 10 AND x._t
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
            OFFSET 0
        ) y
        WHERE NOT x._held
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).l)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, y.y, c.x)::"interval_delayed"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"interval_delayed"._a_rows AS y, y.* FROM "interval_delayed"._a_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t BETWEEN x._t - 10 AND x._t
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
                        OFFSET 0
                    ) y
                    WHERE NOT x._held
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields)::"interval_delayed"._b_rows
                FROM unnest(_news) n
                -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
                FULL JOIN (
                    SELECT (p.r)._key, (p.r)._id, (p.r)._row, sum(p.diff) AS gain
                    FROM unnest(_pairs) p
                    GROUP BY 1, 2, 3
                    ORDER BY 1, 2, 3
                ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
                WHERE coalesce(n._row, 0) <> 0
            );
            PERFORM "interval_delayed"._write(_m, _out.deltas || "interval_delayed"._b_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "interval_delayed"._b_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
        PERFORM "interval_delayed"._depart(_m, _removed_keys, _removed_at);
    END IF;
    WITH stored AS (
        INSERT INTO "interval_delayed"._b_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.r)._key, (p.r)._id, (p.r)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._held THEN ROW(s.*)::"interval_delayed"._b_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "interval_delayed"._b_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "interval_delayed"._b_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._b_guarded(_m pgjoin._moment, _changes "interval_delayed"._change[], _all "interval_delayed"._outcome) RETURNS "interval_delayed"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "interval_delayed".on_b(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "interval_delayed"._b_guarded(_m, _changes[:_half], _all);
        RETURN "interval_delayed"._b_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "interval_delayed"._b_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id]);
    PERFORM pgjoin._fail(_m, 'b', jsonb_build_object('k', (c.r)."k"), to_jsonb(c.r), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Adds a change for each row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "interval_delayed"._with_releases(_m pgjoin._moment, _batch pgjoin._batch, _changes "interval_delayed"._change[])
RETURNS "interval_delayed"._change[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _seqs bigint[];
    _times timestamptz[];
    _left_clocks bigint[];
    _left_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_0, 5) END;
    _right_clocks bigint[];
    _right_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_1, 5) END;
BEGIN
    -- The end of the batch is the last step, and takes whatever no earlier one released.
    SELECT array_agg(s.seq) || _batch.seq, array_agg(s.at) || coalesce(_batch.stream_time, _m.latest),
           array_agg(pgjoin._slowest(_m.carries_0, s.clock_0, _m.others_clock_0)),
           array_agg(pgjoin._slowest(_m.carries_1, s.clock_1, _m.others_clock_1))
    INTO _seqs, _times, _left_clocks, _right_clocks
    FROM unnest(_batch.steps) s;

    RETURN ARRAY(
        WITH due AS (
            SELECT true AS is_left, h.t, h.ticket, h.key, h.id,
                   h.fields AS l, NULL::"interval_delayed"._b_fields AS r,
                   coalesce(width_bucket(h.t + 4, _left_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "interval_delayed"._a_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _left_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.l FROM unnest(_changes) c
                  WHERE c.is_left AND c.early AND c.t <= _left_last) h (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, h.t, h.ticket, h.key, h.id,
                   NULL::"interval_delayed"._a_fields AS l, h.fields AS r,
                   coalesce(width_bucket(h.t + 4, _right_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "interval_delayed"._b_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _right_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.r FROM unnest(_changes) c
                  WHERE NOT c.is_left AND c.early AND c.t <= _right_last) h (t, ticket, key, id, fields)
        ), merged AS (
            SELECT c.*, 0 AS step FROM unnest(_changes) c
            UNION ALL
            SELECT 0, _times[d.step], NULL, false, true, d.is_left, d.t, NULL, NULL, NULL, _seqs[d.step], d.ticket, false, true,
                   d.key, d.id, d.l, d.r, d.step
            FROM due d
        )
        SELECT ROW(_m.arrivals + dense_rank() OVER (ORDER BY c.seq, c.step, c.t, c.ticket), c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, c.r)::"interval_delayed"._change
        FROM merged c);
END
$$;

-- Emits and retracts what time has made due. Returns whether more is.
CREATE FUNCTION "interval_delayed"._fall_due(_m pgjoin._moment) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _limit integer := 10000;
    _more boolean := false;
    _left_now bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE coalesce(pgjoin._ticks(_m.now), -9223372036854775808) END;
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    SELECT array_agg(s.s), _more OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _p AND NOT _shown AND _due <= _left_now ORDER BY _due LIMIT _limit)
        -- No partner can come for a row that has expired, either.
        UNION (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _p AND NOT _shown AND NOT _met AND _dated <= _m.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _p AND NOT _shown AND _met AND _dated <= _m.state_horizon ORDER BY _dated LIMIT _limit)
    ) w,
    LATERAL (SELECT ROW(s.*)::"interval_delayed"._a_rows AS s FROM "interval_delayed"._a_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s;
    PERFORM "interval_delayed"._a_show(_m, _left_rows);

    RETURN _more;
END
$$;

-- Notes that keys lost a row at the given times.
CREATE FUNCTION "interval_delayed"._depart(_m pgjoin._moment, _keys bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    INSERT INTO "interval_delayed"._departures AS d
    SELECT k.key, _p, max(k.at) FROM unnest(_keys, _times) k (key, at) GROUP BY k.key ORDER BY k.key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = excluded._at WHERE d._at < excluded._at;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys)
    SELECT _m.join_name, _p, 'groups', k.at, array_agg(DISTINCT k.key) FROM unnest(_keys, _times) k (key, at) GROUP BY k.at;
END
$$;

-- Removes the groups of those keys whose last row went a results TTL ago.
CREATE FUNCTION "interval_delayed"._retire(_m pgjoin._moment, _keys bytea[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _left_rows "interval_delayed"._a_rows[];
    _right_rows "interval_delayed"._b_rows[];
BEGIN
    _keys := ARRAY(
        SELECT DISTINCT k FROM unnest(_keys) k
        WHERE NOT EXISTS (SELECT FROM "interval_delayed"._a_rows s
                          WHERE s._part = _p AND s._key = k AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) OFFSET 0)
          AND NOT EXISTS (SELECT FROM "interval_delayed"._b_rows s
                          WHERE s._part = _p AND s._key = k AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) OFFSET 0));
    SELECT INTO _left_rows ARRAY(SELECT ROW(s.*)::"interval_delayed"._a_rows FROM "interval_delayed"._a_rows s WHERE s._part = _p AND s._key = ANY (_keys));
    PERFORM "interval_delayed"._a_drop(_m, _left_rows);
    SELECT INTO _right_rows ARRAY(SELECT ROW(s.*)::"interval_delayed"._b_rows FROM "interval_delayed"._b_rows s WHERE s._part = _p AND s._key = ANY (_keys));
    PERFORM "interval_delayed"._b_drop(_m, _right_rows);

    WITH due AS (
        DELETE FROM "interval_delayed"._departures WHERE _part = _p AND _key = ANY (_keys) AND _at <= _m.results_horizon RETURNING _key
    )
    SELECT array_agg(_key) INTO _keys FROM due;
    DELETE FROM "interval_delayed"._totals_groups WHERE _part = _p AND _key = ANY (_keys);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "interval_delayed"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "interval_delayed"._change[], _rights "interval_delayed"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "interval_delayed"._change[], rights "interval_delayed"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _changes "interval_delayed"._change[];
    _turns pgjoin._turn[];
BEGIN
    IF NOT _ordered AND _deadlines = '{}' THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT array_agg(c.c),
           array_agg(ROW(c.key, c.id, c.slice, c.is_left, c.known, c.known AND NOT c.releases, c.alone)::pgjoin._turn)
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
CREATE FUNCTION "interval_delayed".apply(
    _p integer, _batch pgjoin._batch, _a_events "interval_delayed"._a_event[], _b_events "interval_delayed"._b_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('interval_delayed', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "interval_delayed"._change[];
    _rights "interval_delayed"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "interval_delayed"._outcome;
    _left_expired "interval_delayed"._a_rows[];
    _right_expired "interval_delayed"._b_rows[];
BEGIN
    PERFORM pgjoin._check_wire('interval_delayed', _wire, 2);
    IF _a_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, NULL)::"interval_delayed"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "interval_delayed"._a_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_1, e.clock_1, _m.others_clock_1) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 5 > least(greatest(e.clock_0, t.t), _m.others_clock_0)) IS TRUE AS early,
                       e.id AS id
                FROM unnest(_a_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
            ) c
        ) c;
    END IF;

    IF _b_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, NULL, c.r)::"interval_delayed"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "interval_delayed"._b_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_1 AS clock,
                       pgjoin._slowest(true, e.clock_1, _m.others_clock_1) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 5 > least(greatest(e.clock_1, t.t), _m.others_clock_1)) IS TRUE AS early,
                       e.id AS id
                FROM unnest(_b_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
            ) c
        ) c;
    END IF;

    _end.arrivals := _end.arrivals + _batch.events;
    SELECT array_agg(c) FILTER (WHERE c.is_left), array_agg(c) FILTER (WHERE NOT c.is_left),
           array_agg(c.key), min(c.at), bool_or(c.known),
           greatest(_end.arrivals, max(c.arrival))
    INTO _lefts, _rights, _keys, _start, _ordered, _end.arrivals
    FROM unnest("interval_delayed"._with_releases(_m, _batch, _lefts || _rights)) c;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "interval_delayed"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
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
                LATERAL (SELECT ROW(s.*)::"interval_delayed"._a_rows AS s FROM "interval_delayed"._a_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
              AND s._t <= pgjoin._behind(c.other_clock, 30)
              AND NOT (s._matches = 0 AND NOT s._held AND s._since + '1 minute' > c.at))) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "interval_delayed"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "interval_delayed"._a_drop(_m, _left_expired);
                END IF;
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"interval_delayed"._b_rows AS s FROM "interval_delayed"._b_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
              AND s._t <= pgjoin._behind(c.other_clock, 20))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "interval_delayed"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "interval_delayed"._b_drop(_m, _right_expired);
                END IF;
            END IF;
            IF isfinite(_m.results_horizon) THEN
                -- A key that returns after its groups expired starts them afresh.
                IF _round.at IS NOT NULL THEN
                    PERFORM "interval_delayed"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                END IF;
                _keys := ARRAY(SELECT c.key FROM unnest(_lefts || _rights) c);
                PERFORM "interval_delayed"._retire(_m, _keys);
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "interval_delayed"._a_guarded(_m, _lefts, _all);
            END IF;
            IF _rights IS NOT NULL THEN
                _all := "interval_delayed"._b_guarded(_m, _rights, _all);
            END IF;
        END LOOP;
        PERFORM "interval_delayed"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not a release, nor the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    IF _all.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'a', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 20 <= e.clock_0 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_0 - 20, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_a_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'b', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 20 <= e.clock_1 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_1 - 20, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_b_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
    END IF;
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN "interval_delayed"._fall_due(_end);
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "interval_delayed".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('interval_delayed', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "interval_delayed"._a_rows[];
    _right_rows "interval_delayed"._b_rows[];
BEGIN
    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"interval_delayed"._a_rows
        FROM "interval_delayed"._a_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
      AND s._t <= pgjoin._behind(c.other_clock, 30)
      AND NOT (s._matches = 0 AND NOT s._held AND s._since + '1 minute' > c.at)
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "interval_delayed"._a_drop(_m, _left_rows);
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
        LATERAL (SELECT ROW(s.*)::"interval_delayed"._a_rows AS s FROM "interval_delayed"._a_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "interval_delayed"._a_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"interval_delayed"._a_rows AS s FROM "interval_delayed"._a_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "interval_delayed"._a_drop(_m, _left_rows);
    _count := _count + cardinality(_left_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"interval_delayed"._a_rows AS s FROM "interval_delayed"._a_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "interval_delayed"._a_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "interval_delayed"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"interval_delayed"._b_rows
        FROM "interval_delayed"._b_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
      AND s._t <= pgjoin._behind(c.other_clock, 20)
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "interval_delayed"._b_drop(_m, _right_rows);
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
        LATERAL (SELECT ROW(s.*)::"interval_delayed"._b_rows AS s FROM "interval_delayed"._b_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_right_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "interval_delayed"._b_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"interval_delayed"._b_rows AS s FROM "interval_delayed"._b_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "interval_delayed"._b_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"interval_delayed"._b_rows AS s FROM "interval_delayed"._b_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "interval_delayed"._b_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "interval_delayed"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    SELECT array_agg(k) INTO _keys FROM pgjoin._take_expiry(_m, 'groups', _m.results_horizon, _limit) e, unnest(e.keys) k;
    _count := _count + coalesce(cardinality(_keys), 0);
    -- A key that has lost another row since has a later entry too.
    SELECT array_agg(_key) INTO _keys FROM "interval_delayed"._departures WHERE _part = _p AND _key = ANY (_keys) AND _at <= _m.results_horizon;
    PERFORM "interval_delayed"._retire(_m, _keys);

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "interval_delayed"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM "interval_delayed"._results;

CREATE VIEW "interval_delayed"."pending" AS
SELECT 'a'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_delayed"._a_pending w
JOIN "interval_delayed"._a_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_delayed'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
  AND s._t <= pgjoin._behind(c.other_clock, 30)
  AND NOT (s._matches = 0 AND NOT s._held AND s._since + '1 minute' > c.at))
UNION ALL
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_delayed"._b_pending w
JOIN "interval_delayed"._b_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_delayed'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 20) AND isfinite(s._at)
  AND s._t <= pgjoin._behind(c.other_clock, 20));

CREATE VIEW "interval_delayed"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'interval_delayed';

CREATE FUNCTION "interval_delayed"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "interval_delayed"._a_fields := jsonb_populate_record(NULL::"interval_delayed"._a_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "interval_delayed"._b_fields := jsonb_populate_record(NULL::"interval_delayed"._b_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"interval_delayed"._a_fields)."t");
    _lefts "interval_delayed"._a_rows[];
    _rights "interval_delayed"._b_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"interval_delayed"._a_rows) INTO _lefts
    FROM (SELECT * FROM "interval_delayed"._a_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"interval_delayed"._b_rows) INTO _rights
    FROM (SELECT * FROM "interval_delayed"._b_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'interval_delayed' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, y._row
        FROM unnest(_lefts) x, unnest(_rights) y
        WHERE x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon) AND NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
          AND y._t BETWEEN x._t AND x._t + 10
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            nullif(x._since, 'infinity'), 'a', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 5, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched b ' || found.names, 'matched a b that is no longer listed')
                ELSE coalesce((
                    SELECT 'b ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN miss.early > 0 THEN ' is ' || pgjoin._span(miss.early, _unit) || ' too early for the window'
                        WHEN miss.late > 0 THEN ' is ' || pgjoin._span(miss.late, _unit) || ' too late for the window'
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT x._t, x._t + 10) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no b is stored for this key') END,
                (SELECT 'it becomes an unmatched result at ' || pgjoin._time(w._due, now())
                 FROM "interval_delayed"._a_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[x._row]) AND NOT w._shown),
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, x._t, x._t + 10
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._held THEN 'held'
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
        UNION ALL
        SELECT ROW(
            nullif(x._since, 'infinity'), 'b', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 5, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched a ' || found.names, 'matched a a that is no longer listed')
                ELSE coalesce((
                    SELECT 'a ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN miss.early > 0 THEN ' is ' || pgjoin._span(miss.early, _unit) || ' too early for the window'
                        WHEN miss.late > 0 THEN ' is ' || pgjoin._span(miss.late, _unit) || ' too late for the window'
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT x._t - 10, x._t) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no a is stored for this key') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, x._t - 10, x._t
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_lefts) y ON y._row = k.l WHERE k.r = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._held THEN 'held'
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "interval_delayed".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "interval_delayed".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "interval_delayed".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "interval_delayed" FROM PUBLIC;

SELECT pgjoin._register('interval_delayed', E'{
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
        "name": "a",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "bigint"
          },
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
        "id": [
          "id"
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
        "name": "b",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "bigint"
          },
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
        "id": [
          "id"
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
  "clock": {
    "steps": true
  },
  "timers": true
}');
SELECT pgjoin.set_ttl('interval_delayed', 'state', '30 days');
SELECT pgjoin.set_ttl('interval_delayed', 'changes', '7 days');
SELECT pgjoin.set_ttl('interval_delayed', 'dead_letters', '30 days');
SELECT pgjoin._distribute('interval_delayed');
