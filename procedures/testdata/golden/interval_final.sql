-- interval_final: interval full join of e (l) and f (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "interval_final";

CREATE TYPE "interval_final"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "interval_final"._f_fields AS (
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
    '(SELECT (NULL::"interval_final"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"interval_final"._f_fields).*) "f"');
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.interval_final.select.id', 'value', 'l."id"'),
    ('joins.interval_final.select.k', 'value', 'l."k"'),
    ('joins.interval_final.select.k2', 'value', 'l."k2"'),
    ('joins.interval_final.select.version', 'value', 'l."version"'),
    ('joins.interval_final.select.at', 'value', 'l."at"'),
    ('joins.interval_final.select.until', 'value', 'l."until"'),
    ('joins.interval_final.select.v', 'value', 'l."v"'),
    ('joins.interval_final.select.f_id', 'value', 'r."id"'),
    ('joins.interval_final.select.f_k', 'value', 'r."k"'),
    ('joins.interval_final.select.f_k2', 'value', 'r."k2"'),
    ('joins.interval_final.select.f_version', 'value', 'r."version"'),
    ('joins.interval_final.select.f_at', 'value', 'r."at"'),
    ('joins.interval_final.select.f_until', 'value', 'r."until"'),
    ('joins.interval_final.select.f_v', 'value', 'r."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"interval_final"._e_fields).*) l, (SELECT (NULL::"interval_final"._f_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('interval_final', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v",
           (r."id") AS "f_id",
           (r."k") AS "f_k",
           (r."k2") AS "f_k2",
           (r."version") AS "f_version",
           (r."at") AS "f_at",
           (r."until") AS "f_until",
           (r."v") AS "f_v"
    FROM (SELECT (NULL::"interval_final"._e_fields).*) l, (SELECT (NULL::"interval_final"._f_fields).*) r
$sql$);


CREATE TABLE "interval_final"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "interval_final"._e_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "interval_final"._e_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "interval_final"._e_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "interval_final"._e_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_final"._e_rows (_key, _t);
CREATE INDEX ON "interval_final"._e_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the rows that have no partner.
CREATE TABLE "interval_final"._e_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _due   bigint NOT NULL, -- when it becomes a result, by the right side's clock
    _dated timestamptz NOT NULL, -- what its TTL counts from
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _shown boolean,         -- null if it failed to become one
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "interval_final"._e_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_final"._e_pending (_row);
CREATE INDEX ON "interval_final"._e_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "interval_final"._e_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "interval_final"._e_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "interval_final"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "interval_final"._f_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "interval_final"._f_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "interval_final"._f_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "interval_final"._f_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_final"._f_rows (_key, _t);
CREATE INDEX ON "interval_final"._f_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the rows that have no partner.
CREATE TABLE "interval_final"._f_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _due   bigint NOT NULL, -- when it becomes a result, by the left side's clock
    _dated timestamptz NOT NULL, -- what its TTL counts from
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _shown boolean,         -- null if it failed to become one
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "interval_final"._f_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_final"._f_pending (_row);
CREATE INDEX ON "interval_final"._f_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "interval_final"._f_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "interval_final"._f_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('interval_final');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('interval_final', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"interval_final"._output).*
$sql$);

CREATE TABLE "interval_final"._results (LIKE "interval_final"._delta, _part integer NOT NULL);
ALTER TABLE "interval_final"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "interval_final"._results (_l, _r);
CREATE INDEX ON "interval_final"._results (_r) WHERE _r > 0;
CREATE INDEX ON "interval_final"._results ("k");
CREATE INDEX ON "interval_final"._results ("f_k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "interval_final"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_final"._e_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "interval_final"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_final"._f_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "interval_final"._change AS (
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
    l "interval_final"._e_fields,
    r "interval_final"._f_fields
);

CREATE TYPE "interval_final"._pair AS (diff integer, l "interval_final"._e_rows, r "interval_final"._f_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "interval_final"._outcome AS (deltas "interval_final"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "interval_final"._e_passes("interval_final"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e"
    WHERE (v > 0);
END;

CREATE FUNCTION "interval_final"._f_passes("interval_final"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f"
    WHERE (v > 0);
END;

CREATE FUNCTION "interval_final"._project("interval_final"._e_fields, "interval_final"._f_fields)
RETURNS SETOF "interval_final"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v",
           (r."id") AS "f_id",
           (r."k") AS "f_k",
           (r."k2") AS "f_k2",
           (r."version") AS "f_version",
           (r."at") AS "f_at",
           (r."until") AS "f_until",
           (r."v") AS "f_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "interval_final"._write(_m pgjoin._moment, _deltas "interval_final"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v"
            FROM ends _e, LATERAL (SELECT * FROM "interval_final"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"interval_final"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "interval_final"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "interval_final"._results
    SELECT _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Accounts for e rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "interval_final"._e_settle(_m pgjoin._moment, _leaving "interval_final"._e_rows[], _entering "interval_final"._e_rows[])
RETURNS "interval_final"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _now bigint := _m.clock_1;
    _deltas "interval_final"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        WITH gone AS (
            DELETE FROM "interval_final"._e_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row])
            RETURNING s, w._shown
        )
        SELECT array_agg(s) INTO _leaving FROM gone WHERE _shown;
        _deltas :=
            ARRAY(
                SELECT ROW(-1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_leaving) s,
                (SELECT (NULL::"interval_final"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "interval_final"._e_pending
        SELECT s._row, s._since, d.due, CASE WHEN s._met THEN s._at ELSE s._since END, _p,
               s._met, d.due <= _now, s._key, s._id
        FROM unnest(_entering) s, LATERAL (SELECT CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(s._t + 1800000000 + 7200000000, 9223372036854775807) ELSE -9223372036854775808 END AS due) d;
        _entering := ARRAY(SELECT s FROM unnest(_entering) s WHERE CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(s._t + 1800000000 + 7200000000, 9223372036854775807) ELSE -9223372036854775808 END <= _now);
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_entering) s,
                "interval_final"._project(s._fields, NULL) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Makes results of unmatched e rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "interval_final"._e_show(_m pgjoin._moment, _rows "interval_final"._e_rows[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "interval_final"._write(_m,
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_rows) s,
                "interval_final"._project(s._fields, NULL) o)
        );
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "interval_final"._e_show(_m, _rows[:_half]), "interval_final"._e_show(_m, _rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_m, 'e', jsonb_build_object('k', (s._fields)."k"), to_jsonb(s._fields), SQLERRM)
        FROM unnest(_rows) s;
    END;
    UPDATE "interval_final"._e_pending w SET _shown = _success FROM unnest(_rows) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
END
$$;

-- Removes expired e rows. Their results stay, frozen.
CREATE FUNCTION "interval_final"._e_drop(_m pgjoin._moment, _rows "interval_final"._e_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _unshown "interval_final"._e_rows[];
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    -- No partner can come any more.
    SELECT array_agg(s) INTO _unshown FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_final"._e_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]) AND w._shown IS FALSE OFFSET 0);
    PERFORM "interval_final"._e_show(_m, _unshown);
    DELETE FROM "interval_final"._e_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "interval_final"._e_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._deleted AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_final"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that e rows made and broke do to the other side, and to the results.
CREATE FUNCTION "interval_final"._e_link(_m pgjoin._moment, _pairs "interval_final"._pair[]) RETURNS "interval_final"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "interval_final"._f_rows[];
    _lost "interval_final"._f_rows[];
    _deltas "interval_final"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "interval_final"._f_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"interval_final"._f_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "interval_final"._f_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "interval_final"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"interval_final"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "interval_final".on_e(_m pgjoin._moment, _changes "interval_final"._change[], INOUT _out "interval_final"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "interval_final"._e_rows[];
    _news "interval_final"._e_rows[];
    _pairs "interval_final"._pair[];
    _lone "interval_final"._e_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE NOT v.stays END,
               NOT v.stays,
               c.key,
               c.id,
               CASE WHEN v.stays OR (c.l)."version" IS NOT NULL THEN c.l ELSE o._fields END
           )::"interval_final"._e_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.l)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"interval_final"._e_rows AS o, o.* FROM "interval_final"._e_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.l)."version" < (o._fields)."version" OR (o._deleted AND (c.l)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 7200000000 <= c.clock OR (was.present AND o._t + 7200000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "interval_final"._e_passes(c.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    -- A delete of nothing and a filtered event still leave their version.
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present)
                    OR (v.verdict IN ('duplicate', 'filtered') AND NOT was.stale AND NOT was.present AND (c.l)."version" IS NOT NULL) AS writes) w,
    LATERAL (SELECT was.present AND v.stays AS corrects) k,
    LATERAL (SELECT pgjoin._dated(greatest(c.at, _m.now)) AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, c.x, y.y)::"interval_final"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"interval_final"._f_rows AS y, y.* FROM "interval_final"._f_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t BETWEEN x._t AND x._t + 1800000000
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._deleted
            OFFSET 0
        ) y
        WHERE NOT x._deleted AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).r)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, c.x, y.y)::"interval_final"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"interval_final"._f_rows AS y, y.* FROM "interval_final"._f_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t BETWEEN x._t AND x._t + 1800000000
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._deleted
                        OFFSET 0
                    ) y
                    WHERE NOT x._deleted AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._deleted, n._key, n._id, n._fields)::"interval_final"._e_rows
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
            PERFORM "interval_final"._write(_m, _out.deltas || "interval_final"._e_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "interval_final"._e_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    WITH stored AS (
        INSERT INTO "interval_final"._e_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._deleted, n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._deleted THEN ROW(s.*)::"interval_final"._e_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "interval_final"._e_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._deleted), _lone);
    _out.deltas := _out.deltas || "interval_final"._e_link(_m, _pairs);
END
$$;

-- Accounts for f rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "interval_final"._f_settle(_m pgjoin._moment, _leaving "interval_final"._f_rows[], _entering "interval_final"._f_rows[])
RETURNS "interval_final"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _now bigint := _m.clock_0;
    _deltas "interval_final"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        WITH gone AS (
            DELETE FROM "interval_final"._f_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row])
            RETURNING s, w._shown
        )
        SELECT array_agg(s) INTO _leaving FROM gone WHERE _shown;
        _deltas :=
            ARRAY(
                SELECT ROW(-1, 0, s._row, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_leaving) s,
                (SELECT (NULL::"interval_final"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "interval_final"._f_pending
        SELECT s._row, s._since, d.due, CASE WHEN s._met THEN s._at ELSE s._since END, _p,
               s._met, d.due <= _now, s._key, s._id
        FROM unnest(_entering) s, LATERAL (SELECT CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(s._t + 7200000000, 9223372036854775807) ELSE -9223372036854775808 END AS due) d;
        _entering := ARRAY(SELECT s FROM unnest(_entering) s WHERE CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(s._t + 7200000000, 9223372036854775807) ELSE -9223372036854775808 END <= _now);
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, 0, s._row, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_entering) s,
                "interval_final"._project(NULL, s._fields) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Makes results of unmatched f rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "interval_final"._f_show(_m pgjoin._moment, _rows "interval_final"._f_rows[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "interval_final"._write(_m,
            ARRAY(
                SELECT ROW(1, 0, s._row, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
                FROM unnest(_rows) s,
                "interval_final"._project(NULL, s._fields) o)
        );
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "interval_final"._f_show(_m, _rows[:_half]), "interval_final"._f_show(_m, _rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_m, 'f', jsonb_build_object('k', (s._fields)."k"), to_jsonb(s._fields), SQLERRM)
        FROM unnest(_rows) s;
    END;
    UPDATE "interval_final"._f_pending w SET _shown = _success FROM unnest(_rows) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
END
$$;

-- Removes expired f rows. Their results stay, frozen.
CREATE FUNCTION "interval_final"._f_drop(_m pgjoin._moment, _rows "interval_final"._f_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _unshown "interval_final"._f_rows[];
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    -- No partner can come any more.
    SELECT array_agg(s) INTO _unshown FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_final"._f_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]) AND w._shown IS FALSE OFFSET 0);
    PERFORM "interval_final"._f_show(_m, _unshown);
    DELETE FROM "interval_final"._f_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "interval_final"._f_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._deleted AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "interval_final"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that f rows made and broke do to the other side, and to the results.
CREATE FUNCTION "interval_final"._f_link(_m pgjoin._moment, _pairs "interval_final"._pair[]) RETURNS "interval_final"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "interval_final"._e_rows[];
    _lost "interval_final"._e_rows[];
    _deltas "interval_final"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "interval_final"._e_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"interval_final"._e_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "interval_final"._e_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"interval_final"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "interval_final"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"interval_final"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "interval_final".on_f(_m pgjoin._moment, _changes "interval_final"._change[], INOUT _out "interval_final"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "interval_final"._f_rows[];
    _news "interval_final"._f_rows[];
    _pairs "interval_final"._pair[];
    _lone "interval_final"._f_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE NOT v.stays END,
               NOT v.stays,
               c.key,
               c.id,
               CASE WHEN v.stays OR (c.r)."version" IS NOT NULL THEN c.r ELSE o._fields END
           )::"interval_final"._f_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.r)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"interval_final"._f_rows AS o, o.* FROM "interval_final"._f_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.r)."version" < (o._fields)."version" OR (o._deleted AND (c.r)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 7200000000 <= c.clock OR (was.present AND o._t + 7200000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "interval_final"._f_passes(c.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    -- A delete of nothing and a filtered event still leave their version.
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present)
                    OR (v.verdict IN ('duplicate', 'filtered') AND NOT was.stale AND NOT was.present AND (c.r)."version" IS NOT NULL) AS writes) w,
    LATERAL (SELECT was.present AND v.stays AS corrects) k,
    LATERAL (SELECT pgjoin._dated(greatest(c.at, _m.now)) AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, y.y, c.x)::"interval_final"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"interval_final"._e_rows AS y, y.* FROM "interval_final"._e_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t BETWEEN x._t - 1800000000 AND x._t
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._deleted
            OFFSET 0
        ) y
        WHERE NOT x._deleted AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).l)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, y.y, c.x)::"interval_final"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"interval_final"._e_rows AS y, y.* FROM "interval_final"._e_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t BETWEEN x._t - 1800000000 AND x._t
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._deleted
                        OFFSET 0
                    ) y
                    WHERE NOT x._deleted AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._deleted, n._key, n._id, n._fields)::"interval_final"._f_rows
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
            PERFORM "interval_final"._write(_m, _out.deltas || "interval_final"._f_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "interval_final"._f_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    WITH stored AS (
        INSERT INTO "interval_final"._f_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._deleted, n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.r)._key, (p.r)._id, (p.r)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._deleted THEN ROW(s.*)::"interval_final"._f_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "interval_final"._f_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._deleted), _lone);
    _out.deltas := _out.deltas || "interval_final"._f_link(_m, _pairs);
END
$$;

-- Emits and retracts what time has made due. Returns whether more is.
CREATE FUNCTION "interval_final"._fall_due(_m pgjoin._moment) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _limit integer := 10000;
    _more boolean := false;
    _left_now bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE _m.clock_1 END;
    _left_rows "interval_final"._e_rows[];
    _right_now bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE _m.clock_0 END;
    _right_rows "interval_final"._f_rows[];
BEGIN
    SELECT array_agg(s.s), _more OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "interval_final"._e_pending WHERE _part = _p AND NOT _shown AND _due <= _left_now ORDER BY _due LIMIT _limit)
        -- No partner can come for a row that has expired, either.
        UNION (SELECT _key, _id FROM "interval_final"._e_pending WHERE _part = _p AND NOT _shown AND NOT _met AND _dated <= _m.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION (SELECT _key, _id FROM "interval_final"._e_pending WHERE _part = _p AND NOT _shown AND _met AND _dated <= _m.state_horizon ORDER BY _dated LIMIT _limit)
    ) w,
    LATERAL (SELECT ROW(s.*)::"interval_final"._e_rows AS s FROM "interval_final"._e_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s;
    PERFORM "interval_final"._e_show(_m, _left_rows);

    SELECT array_agg(s.s), _more OR count(*) >= _limit INTO _right_rows, _more
    FROM (
        (SELECT _key, _id FROM "interval_final"._f_pending WHERE _part = _p AND NOT _shown AND _due <= _right_now ORDER BY _due LIMIT _limit)
        -- No partner can come for a row that has expired, either.
        UNION (SELECT _key, _id FROM "interval_final"._f_pending WHERE _part = _p AND NOT _shown AND NOT _met AND _dated <= _m.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION (SELECT _key, _id FROM "interval_final"._f_pending WHERE _part = _p AND NOT _shown AND _met AND _dated <= _m.state_horizon ORDER BY _dated LIMIT _limit)
    ) w,
    LATERAL (SELECT ROW(s.*)::"interval_final"._f_rows AS s FROM "interval_final"._f_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s;
    PERFORM "interval_final"._f_show(_m, _right_rows);

    RETURN _more;
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "interval_final"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "interval_final"._change[], _rights "interval_final"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "interval_final"._change[], rights "interval_final"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _changes "interval_final"._change[];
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
CREATE FUNCTION "interval_final".apply(
    _p integer, _batch pgjoin._batch, _e_events "interval_final"._e_event[], _f_events "interval_final"._f_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('interval_final', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "interval_final"._change[];
    _rights "interval_final"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "interval_final"._outcome;
    _left_expired "interval_final"._e_rows[];
    _right_expired "interval_final"._f_rows[];
BEGIN
    PERFORM pgjoin._check_wire('interval_final', _wire, 2);
    IF _e_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, c.l, NULL)::"interval_final"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "interval_final"._e_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_1, e.clock_1, _m.others_clock_1) AS other_clock,
                       e.id AS id
                FROM unnest(_e_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."at") AS t) t
            ) c
        ) c;
    END IF;

    IF _f_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, NULL, c.r)::"interval_final"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "interval_final"._f_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_1 AS clock,
                       pgjoin._slowest(true, e.clock_1, _m.others_clock_1) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.id AS id
                FROM unnest(_f_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."at") AS t) t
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
            SELECT * FROM "interval_final"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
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
                LATERAL (SELECT ROW(s.*)::"interval_final"._e_rows AS s FROM "interval_final"._e_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
              AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 9000000000)))) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "interval_final"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "interval_final"._e_drop(_m, _left_expired);
                END IF;
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"interval_final"._f_rows AS s FROM "interval_final"._f_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
              AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 7200000000)))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "interval_final"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "interval_final"._f_drop(_m, _right_expired);
                END IF;
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "interval_final".on_e(_m, _lefts, _all);
            END IF;
            IF _rights IS NOT NULL THEN
                _all := "interval_final".on_f(_m, _rights, _all);
            END IF;
        END LOOP;
        PERFORM "interval_final"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    IF _all.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'e', 'late', 'at', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."at") + 7200000000 <= e.clock_0 THEN (e.fields)."at"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_0 - 7200000000, (e.fields)."at")),
                       e.message)::pgjoin._reject
            FROM unnest(_e_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'f', 'late', 'at', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."at") + 7200000000 <= e.clock_1 THEN (e.fields)."at"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_1 - 7200000000, (e.fields)."at")),
                       e.message)::pgjoin._reject
            FROM unnest(_f_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
    END IF;
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN "interval_final"._fall_due(_end);
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "interval_final".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('interval_final', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "interval_final"._e_rows[];
    _right_rows "interval_final"._f_rows[];
BEGIN
    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"interval_final"._e_rows
        FROM "interval_final"._e_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
      AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 9000000000))
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "interval_final"._e_drop(_m, _left_rows);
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
        LATERAL (SELECT ROW(s.*)::"interval_final"._e_rows AS s FROM "interval_final"._e_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        GROUP BY 4;
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "interval_final"._e_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"interval_final"._e_rows AS s FROM "interval_final"._e_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "interval_final"._e_drop(_m, _left_rows);
    _count := _count + cardinality(_left_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"interval_final"._e_rows AS s FROM "interval_final"._e_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "interval_final"._e_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "interval_final"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"interval_final"._f_rows
        FROM "interval_final"._f_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
      AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 7200000000))
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "interval_final"._f_drop(_m, _right_rows);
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
        LATERAL (SELECT ROW(s.*)::"interval_final"._f_rows AS s FROM "interval_final"._f_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_right_rows) s
        GROUP BY 4;
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "interval_final"._f_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"interval_final"._f_rows AS s FROM "interval_final"._f_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "interval_final"._f_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"interval_final"._f_rows AS s FROM "interval_final"._f_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "interval_final"._f_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "interval_final"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "interval_final"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until", "f_v" FROM "interval_final"._results;

CREATE VIEW "interval_final"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_final"._e_pending w
JOIN "interval_final"._e_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_final'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
  AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 9000000000)))
UNION ALL
SELECT 'f'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_final"._f_pending w
JOIN "interval_final"._f_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_final'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 7200000000) AND isfinite(s._at)
  AND (s._deleted OR s._t <= pgjoin._behind(c.other_clock, 7200000000)));

CREATE VIEW "interval_final"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'interval_final';

CREATE FUNCTION "interval_final"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "interval_final"._e_fields := jsonb_populate_record(NULL::"interval_final"._e_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "interval_final"._f_fields := jsonb_populate_record(NULL::"interval_final"._f_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"interval_final"._e_fields)."at");
    _lefts "interval_final"._e_rows[];
    _rights "interval_final"._f_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"interval_final"._e_rows) INTO _lefts
    FROM (SELECT * FROM "interval_final"._e_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"interval_final"._f_rows) INTO _rights
    FROM (SELECT * FROM "interval_final"._f_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'interval_final' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, y._row
        FROM unnest(_lefts) x, unnest(_rights) y
        WHERE x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon) AND NOT x._deleted AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._deleted AND (y._fields)."k" IS NOT NULL AND y._t IS NOT NULL
          AND y._t BETWEEN x._t AND x._t + 1800000000
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            x._since, 'e', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched f ' || found.names, 'matched a f that is no longer listed')
                ELSE coalesce((
                    SELECT 'f ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN y._deleted THEN ' was deleted or filtered out'
                        WHEN miss.early > 0 THEN ' is ' || pgjoin._span(miss.early, _unit) || ' too early for the window'
                        WHEN miss.late > 0 THEN ' is ' || pgjoin._span(miss.late, _unit) || ' too late for the window'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT x._t, x._t + 1800000000) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no f is stored for this key; one that failed its where would have left no trace') END,
                (SELECT 'it becomes an unmatched result when no partner can come on time'
                 FROM "interval_final"._e_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[x._row]) AND NOT w._shown),
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, x._t, x._t + 1800000000
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._deleted THEN 'deleted'
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
        UNION ALL
        SELECT ROW(
            x._since, 'f', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched e ' || found.names, 'matched a e that is no longer listed')
                ELSE coalesce((
                    SELECT 'e ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN y._deleted THEN ' was deleted or filtered out'
                        WHEN miss.early > 0 THEN ' is ' || pgjoin._span(miss.early, _unit) || ' too early for the window'
                        WHEN miss.late > 0 THEN ' is ' || pgjoin._span(miss.late, _unit) || ' too late for the window'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT x._t - 1800000000, x._t) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no e is stored for this key; one that failed its where would have left no trace') END,
                (SELECT 'it becomes an unmatched result when no partner can come on time'
                 FROM "interval_final"._f_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[x._row]) AND NOT w._shown),
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, x._t - 1800000000, x._t
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_lefts) y ON y._row = k.l WHERE k.r = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._deleted THEN 'deleted'
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "interval_final".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "interval_final".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "interval_final".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "interval_final" FROM PUBLIC;

SELECT pgjoin._register('interval_final', E'{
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
        "name": "e",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "text"
          },
          {
            "name": "k",
            "type": "text"
          },
          {
            "name": "k2",
            "type": "text"
          },
          {
            "name": "version",
            "type": "bigint"
          },
          {
            "name": "at",
            "type": "timestamptz"
          },
          {
            "name": "until",
            "type": "timestamptz"
          },
          {
            "name": "v",
            "type": "numeric"
          }
        ],
        "id": [
          "id"
        ],
        "version": "version",
        "time": "at",
        "where": {
          "sql": "v \\u003e 0",
          "key": "events.e.where"
        }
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
        "name": "f",
        "source": "default",
        "fields": [
          {
            "name": "id",
            "type": "text"
          },
          {
            "name": "k",
            "type": "text"
          },
          {
            "name": "k2",
            "type": "text"
          },
          {
            "name": "version",
            "type": "bigint"
          },
          {
            "name": "at",
            "type": "timestamptz"
          },
          {
            "name": "until",
            "type": "timestamptz"
          },
          {
            "name": "v",
            "type": "numeric"
          }
        ],
        "id": [
          "id"
        ],
        "version": "version",
        "time": "at",
        "where": {
          "sql": "v \\u003e 0",
          "key": "events.f.where"
        }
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
    "max_ahead": 3600000000000,
    "quiet_after": 60000000000
  },
  "timers": true
}');
SELECT pgjoin.set_ttl('interval_final', 'state', '30 days');
SELECT pgjoin.set_ttl('interval_final', 'changes', '7 days');
SELECT pgjoin.set_ttl('interval_final', 'dead_letters', '30 days');
SELECT pgjoin._distribute('interval_final');
