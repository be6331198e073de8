-- latest_of_stream: latest anti join of e (l) and f (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "latest_of_stream";

CREATE TYPE "latest_of_stream"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "latest_of_stream"._f_fields AS (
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
    '(SELECT (NULL::"latest_of_stream"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"latest_of_stream"._f_fields).*) "f"');
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.latest_of_stream.select.id', 'value', 'l."id"'),
    ('joins.latest_of_stream.select.k', 'value', 'l."k"'),
    ('joins.latest_of_stream.select.k2', 'value', 'l."k2"'),
    ('joins.latest_of_stream.select.version', 'value', 'l."version"'),
    ('joins.latest_of_stream.select.at', 'value', 'l."at"'),
    ('joins.latest_of_stream.select.until', 'value', 'l."until"'),
    ('joins.latest_of_stream.select.v', 'value', 'l."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"latest_of_stream"._e_fields).*) l, (SELECT (NULL::"latest_of_stream"._f_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('latest_of_stream', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v"
    FROM (SELECT (NULL::"latest_of_stream"._e_fields).*) l, (SELECT (NULL::"latest_of_stream"._f_fields).*) r
$sql$);


CREATE TABLE "latest_of_stream"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "latest_of_stream"._f_fields NOT NULL
);
ALTER TABLE "latest_of_stream"._f_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "latest_of_stream"._f_rows
    ALTER _row SET STATISTICS 5,
    ALTER _seq SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "latest_of_stream"._f_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "latest_of_stream"._f_rows (_seq);
CREATE INDEX ON "latest_of_stream"._f_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "latest_of_stream"._f_rows (_part, _t) WHERE _held;

CREATE TABLE "latest_of_stream"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "latest_of_stream"._e_fields NOT NULL
);
ALTER TABLE "latest_of_stream"._e_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "latest_of_stream"._e_rows
    ALTER _row SET STATISTICS 5,
    ALTER _seq SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "latest_of_stream"._e_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "latest_of_stream"._e_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "latest_of_stream"._e_rows (_part, _t) WHERE _held;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('latest_of_stream');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('latest_of_stream', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"latest_of_stream"._output).*
$sql$);

CREATE TABLE "latest_of_stream"._results (LIKE "latest_of_stream"._delta, _part integer NOT NULL);
ALTER TABLE "latest_of_stream"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "latest_of_stream"._results (_l, _r);
CREATE INDEX ON "latest_of_stream"._results (_r) WHERE _r > 0;
CREATE INDEX ON "latest_of_stream"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "latest_of_stream"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "latest_of_stream"._e_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "latest_of_stream"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "latest_of_stream"._f_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "latest_of_stream"._change AS (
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
    l "latest_of_stream"._e_fields,
    r "latest_of_stream"._f_fields
);

CREATE TYPE "latest_of_stream"._pair AS (diff integer, l "latest_of_stream"._e_rows, r "latest_of_stream"._f_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "latest_of_stream"._outcome AS (deltas "latest_of_stream"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "latest_of_stream"._f_passes("latest_of_stream"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f"
    WHERE (v > 0);
END;

CREATE FUNCTION "latest_of_stream"._e_passes("latest_of_stream"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e"
    WHERE (v > 0);
END;

CREATE FUNCTION "latest_of_stream"._project("latest_of_stream"._e_fields, "latest_of_stream"._f_fields)
RETURNS SETOF "latest_of_stream"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "latest_of_stream"._write(_m pgjoin._moment, _deltas "latest_of_stream"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v"
            FROM ends _e, LATERAL (SELECT * FROM "latest_of_stream"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"latest_of_stream"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "latest_of_stream"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "latest_of_stream"._results
    SELECT _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Removes expired f rows. Their results stay, frozen.
CREATE FUNCTION "latest_of_stream"._f_drop(_m pgjoin._moment, _rows "latest_of_stream"._f_rows[], _displaced_at timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "latest_of_stream"._f_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', coalesce(_displaced_at, least(s._at + _m.state_ttl, _m.now)), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "latest_of_stream"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "latest_of_stream".on_f(_m pgjoin._moment, _changes "latest_of_stream"._change[], INOUT _out "latest_of_stream"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "latest_of_stream"._f_rows[];
    _news "latest_of_stream"._f_rows[];
    _pairs "latest_of_stream"._pair[];
    _buried "latest_of_stream"._f_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               c.arrival,
               d.date,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               _p,
               NOT v.stays,
               k.held,
               c.key,
               c.id,
               CASE WHEN v.stays OR (c.r)."version" IS NOT NULL THEN c.r ELSE o._fields END
           )::"latest_of_stream"._f_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.r)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"latest_of_stream"._f_rows AS o, o.* FROM "latest_of_stream"._f_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.r)."version" < (o._fields)."version" OR (o._deleted AND (c.r)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 3600000000 <= c.clock OR (was.present AND o._t + 3600000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "latest_of_stream"._f_passes(c.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    -- A delete of nothing and a filtered event still leave their version.
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present)
                    OR (v.verdict IN ('duplicate', 'filtered') AND NOT was.stale AND NOT was.present AND (c.r)."version" IS NOT NULL) AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    IF _olds IS NOT NULL THEN
        -- When the newest row goes, one that expired behind it must not come back as the newest.
        SELECT INTO _buried ARRAY(
            SELECT s.s
            FROM (SELECT * FROM unnest(_olds) o
                  WHERE ((o._row) IN (SELECT _row FROM unnest(_news))) IS NOT TRUE
                    AND (o._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1)) IS TRUE OFFSET 0) o,
            LATERAL (SELECT ROW(s.*)::"latest_of_stream"._f_rows AS s FROM "latest_of_stream"._f_rows s
                     WHERE s._part = _p AND s._at <= _m.state_horizon AND s._row <> o._row
                       -- Those behind a live row that stays are safe.
                       AND s._seq >= coalesce((
                           SELECT y._seq FROM "latest_of_stream"._f_rows y
                           WHERE y._part = _p AND y._at > _m.state_horizon AND NOT y._deleted AND NOT y._held
                             AND (y._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
                           ORDER BY y._seq DESC LIMIT 1), -9223372036854775808)
                     OFFSET 0) s);
        PERFORM "latest_of_stream"._f_drop(_m, _buried);
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "latest_of_stream"._f_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    INSERT INTO "latest_of_stream"._f_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "latest_of_stream"._f_guarded(_m pgjoin._moment, _changes "latest_of_stream"._change[], _all "latest_of_stream"._outcome) RETURNS "latest_of_stream"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "latest_of_stream".on_f(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "latest_of_stream"._f_guarded(_m, _changes[:_half], _all);
        RETURN "latest_of_stream"._f_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "latest_of_stream"._f_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id;
    PERFORM pgjoin._fail(_m, 'f', jsonb_build_object('k', (c.r)."k"), to_jsonb(c.r), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Removes expired e rows. Their results stay, frozen.
CREATE FUNCTION "latest_of_stream"._e_drop(_m pgjoin._moment, _rows "latest_of_stream"._e_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "latest_of_stream"._e_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(s._at + _m.state_ttl, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "latest_of_stream"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that e rows made and broke do to the other side, and to the results.
CREATE FUNCTION "latest_of_stream"._e_link(_m pgjoin._moment, _pairs "latest_of_stream"._pair[]) RETURNS "latest_of_stream"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _deltas "latest_of_stream"._delta[];
BEGIN
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, coalesce((p.r)._row, 0), (p.l)._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v")::"latest_of_stream"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "latest_of_stream"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"latest_of_stream"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "latest_of_stream".on_e(_m pgjoin._moment, _changes "latest_of_stream"._change[], INOUT _out "latest_of_stream"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "latest_of_stream"._e_rows[];
    _news "latest_of_stream"._e_rows[];
    _pairs "latest_of_stream"._pair[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               c.arrival,
               d.date,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               _p,
               NOT v.stays,
               k.held,
               c.key,
               c.id,
               CASE WHEN v.stays OR (c.l)."version" IS NOT NULL THEN c.l ELSE o._fields END
           )::"latest_of_stream"._e_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.l)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"latest_of_stream"._e_rows AS o, o.* FROM "latest_of_stream"._e_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.l)."version" < (o._fields)."version" OR (o._deleted AND (c.l)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 3600000000 <= c.clock OR (was.present AND o._t + 3600000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "latest_of_stream"._e_passes(c.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    -- A delete of nothing and a filtered event still leave their version.
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present)
                    OR (v.verdict IN ('duplicate', 'filtered') AND NOT was.stale AND NOT was.present AND (c.l)."version" IS NOT NULL) AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    -- Only a new row makes a result. Without a partner, the pair has no right row.
    SELECT INTO _pairs ARRAY(
        SELECT ROW(1, x, best.y)::"latest_of_stream"._pair
        FROM unnest(_news) x
        LEFT JOIN LATERAL (
            SELECT y.y
            FROM (SELECT ROW(y.*)::"latest_of_stream"._f_rows AS y, y.* FROM "latest_of_stream"._f_rows y
                  WHERE y._part = _p AND y._seq < x._seq AND NOT y._deleted AND NOT y._held
                    AND (y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1))
                  ORDER BY y._seq DESC LIMIT 1) y
            WHERE y._key = x._key AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
        ) best ON true
        WHERE x._row = x._seq AND NOT x._deleted AND NOT x._held AND (best.y)._row IS NULL
    );

    IF _olds IS NOT NULL THEN
        DELETE FROM "latest_of_stream"._e_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    INSERT INTO "latest_of_stream"._e_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "latest_of_stream"._e_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "latest_of_stream"._e_guarded(_m pgjoin._moment, _changes "latest_of_stream"._change[], _all "latest_of_stream"._outcome) RETURNS "latest_of_stream"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "latest_of_stream".on_e(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "latest_of_stream"._e_guarded(_m, _changes[:_half], _all);
        RETURN "latest_of_stream"._e_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "latest_of_stream"._e_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id;
    PERFORM pgjoin._fail(_m, 'e', jsonb_build_object('k', (c.l)."k"), to_jsonb(c.l), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Adds a change for each row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "latest_of_stream"._with_releases(_m pgjoin._moment, _batch pgjoin._batch, _changes "latest_of_stream"._change[])
RETURNS "latest_of_stream"._change[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _seqs bigint[];
    _times timestamptz[];
    _right_clocks bigint[];
    _right_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_1, 60000000) END;
    _left_clocks bigint[];
    _left_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_0, 60000000) END;
BEGIN
    -- The end of the batch is the last step, and takes whatever no earlier one released.
    SELECT array_agg(s.seq) || _batch.seq, array_agg(s.at) || coalesce(_batch.stream_time, _m.latest),
           array_agg(pgjoin._slowest(_m.carries_1, s.clock_1, _m.others_clock_1)),
           array_agg(pgjoin._slowest(_m.carries_0, s.clock_0, _m.others_clock_0))
    INTO _seqs, _times, _right_clocks, _left_clocks
    FROM unnest(_batch.steps) s;

    RETURN ARRAY(
        WITH due AS (
            SELECT false AS is_left, h.t, h.ticket, h.key, h.id,
                   NULL::"latest_of_stream"._e_fields AS l, h.fields AS r,
                   coalesce(width_bucket(h.t + 59999999, _right_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "latest_of_stream"._f_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _right_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.r FROM unnest(_changes) c
                  WHERE NOT c.is_left AND c.early AND c.t <= _right_last) h (t, ticket, key, id, fields)
            UNION ALL
            SELECT true AS is_left, h.t, h.ticket, h.key, h.id,
                   h.fields AS l, NULL::"latest_of_stream"._f_fields AS r,
                   coalesce(width_bucket(h.t + 59999999, _left_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "latest_of_stream"._e_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _left_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.l FROM unnest(_changes) c
                  WHERE c.is_left AND c.early AND c.t <= _left_last) h (t, ticket, key, id, fields)
        ), merged AS (
            SELECT c.*, 0 AS step FROM unnest(_changes) c
            UNION ALL
            SELECT 0, _times[d.step], NULL, false, true, d.is_left, d.t, NULL, NULL, NULL, _seqs[d.step], d.ticket, false, true,
                   d.key, d.id, d.l, d.r, d.step
            FROM due d
        )
        SELECT ROW(_m.arrivals + dense_rank() OVER (ORDER BY c.seq, c.step, c.t, c.ticket), c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, c.r)::"latest_of_stream"._change
        FROM merged c);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "latest_of_stream"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "latest_of_stream"._change[], _rights "latest_of_stream"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "latest_of_stream"._change[], rights "latest_of_stream"._change[], alone boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _p integer := _m.part;
    _aged bytea[];
    _changes "latest_of_stream"._change[];
    _turns pgjoin._turn[];
BEGIN
    _aged := ARRAY(
        SELECT k.key FROM (SELECT DISTINCT c.key FROM unnest(_rights) c) k
        WHERE _m.now <= _end.state_horizon OR _end.state_horizon >= (
            SELECT s._at FROM "latest_of_stream"._f_rows s WHERE s._part = _p AND NOT s._deleted AND NOT s._held
            ORDER BY s._seq DESC LIMIT 1));
    IF NOT _ordered AND _deadlines = '{}' AND _aged = '{}' THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT array_agg(c.c),
           array_agg(ROW(''::bytea, c.key || c.id, c.slice, NOT c.is_left, c.known, c.known AND NOT c.releases, c.alone)::pgjoin._turn)
    INTO _changes, _turns
    FROM (
        SELECT c, c.*, s.slice,
               NOT c.is_left AND ((c.key IN (SELECT unnest(_aged))) IS TRUE
                                  -- Forgetting its row depends on earlier changes, and they on the row.
                                  OR c.known AND NOT c.releases
                                  OR (s.slice > 0 AND bool_or(c.known AND NOT c.is_left) OVER (PARTITION BY ''::bytea))) AS alone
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
CREATE FUNCTION "latest_of_stream".apply(
    _p integer, _batch pgjoin._batch, _e_events "latest_of_stream"._e_event[], _f_events "latest_of_stream"._f_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('latest_of_stream', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "latest_of_stream"._change[];
    _rights "latest_of_stream"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _elders "latest_of_stream"._f_rows[];
    _elder record;
    _displaced "latest_of_stream"._f_rows[];
    _times timestamptz[];
    _all "latest_of_stream"._outcome;
    _right_expired "latest_of_stream"._f_rows[];
    _left_expired "latest_of_stream"._e_rows[];
BEGIN
    PERFORM pgjoin._check_wire('latest_of_stream', _wire, 2);
    IF _f_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, NULL, c.r)::"latest_of_stream"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "latest_of_stream"._f_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_1 AS clock,
                       pgjoin._slowest(true, e.clock_1, _m.others_clock_1) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 60000000 > least(greatest(e.clock_1, t.t), _m.others_clock_1)) IS TRUE AS early,
                       e.id AS id
                FROM unnest(_f_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."at") AS t) t
            ) c
        ) c;
    END IF;

    IF _e_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, NULL)::"latest_of_stream"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "latest_of_stream"._e_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_1, e.clock_1, _m.others_clock_1) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 60000000 > least(greatest(e.clock_0, t.t), _m.others_clock_0)) IS TRUE AS early,
                       e.id AS id
                FROM unnest(_e_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."at") AS t) t
            ) c
        ) c;
    END IF;

    _end.arrivals := _end.arrivals + _batch.events;
    SELECT array_agg(c) FILTER (WHERE c.is_left), array_agg(c) FILTER (WHERE NOT c.is_left),
           array_agg(c.key), min(c.at), bool_or(c.known),
           greatest(_end.arrivals, max(c.arrival))
    INTO _lefts, _rights, _keys, _start, _ordered, _end.arrivals
    FROM unnest("latest_of_stream"._with_releases(_m, _batch, _lefts || _rights)) c;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "latest_of_stream"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, NULL, _dates))
        LOOP
            _m := pgjoin._advance(_m, _round.at);
            IF _round.lefts IS NOT NULL OR _round.rights IS NOT NULL THEN
                _lefts := _round.lefts;
                _rights := _round.rights;
            END IF;
            IF _ordered THEN
                -- An id that returns after its row expired is a new row.
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"latest_of_stream"._f_rows AS s FROM "latest_of_stream"._f_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT ((s._at > _m.state_horizon OR s._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1)))
                                OR (s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
              AND (s._deleted OR EXISTS (SELECT FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND z._seq > s._seq AND NOT z._deleted AND NOT z._held AND z._t + 3600000000 <= c.own_clock OFFSET 0)))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "latest_of_stream"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "latest_of_stream"._f_drop(_m, _right_expired);
                END IF;
                SELECT array_agg(s.s) INTO _left_expired
                FROM unnest(_lefts) c,
                LATERAL (SELECT ROW(s.*)::"latest_of_stream"._e_rows AS s FROM "latest_of_stream"._e_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT (s._at > _m.state_horizon)
                                OR (s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
              AND (s._deleted OR true))) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "latest_of_stream"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "latest_of_stream"._e_drop(_m, _left_expired);
                END IF;
            END IF;
            SELECT array_agg(s.s), array_agg(pgjoin._dated(greatest(c.at, _m.now))) INTO _elders, _times
            FROM unnest(_rights) c,
            LATERAL (SELECT ROW(s.*)::"latest_of_stream"._f_rows AS s, s._at FROM "latest_of_stream"._f_rows s WHERE s._part = _p AND NOT s._deleted AND NOT s._held
                     ORDER BY s._seq DESC LIMIT 1) s
            WHERE _round.alone AND s._at <= _m.state_horizon;
            IF _rights IS NOT NULL THEN
                _all := "latest_of_stream"._f_guarded(_m, _rights, _all);
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "latest_of_stream"._e_guarded(_m, _lefts, _all);
            END IF;
            IF _elders IS NOT NULL THEN
                PERFORM "latest_of_stream"._write(_m, _all.deltas);
                _all.deltas := NULL;
                FOR _elder IN SELECT unnest(_elders) AS o, unnest(_times) AS at LOOP
                    SELECT array_agg(ROW(s.*)::"latest_of_stream"._f_rows) INTO _displaced
                    FROM "latest_of_stream"._f_rows s WHERE s._part = _p AND s._key = (_elder.o)._key AND s._id = (_elder.o)._id AND NOT (s._at > _m.state_horizon OR s._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1));
                    PERFORM "latest_of_stream"._f_drop(_m, _displaced, _elder.at);
                END LOOP;
            END IF;
        END LOOP;
        PERFORM "latest_of_stream"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not a release, nor the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    IF _all.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'e', 'late', 'at', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."at") + 3600000000 <= e.clock_0 THEN (e.fields)."at"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_0 - 3600000000, (e.fields)."at")),
                       e.message)::pgjoin._reject
            FROM unnest(_e_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'f', 'late', 'at', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."at") + 3600000000 <= e.clock_1 THEN (e.fields)."at"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_1 - 3600000000, (e.fields)."at")),
                       e.message)::pgjoin._reject
            FROM unnest(_f_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
    END IF;
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "latest_of_stream".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('latest_of_stream', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _right_rows "latest_of_stream"._f_rows[];
    _left_rows "latest_of_stream"._e_rows[];
BEGIN
    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"latest_of_stream"._f_rows
        FROM "latest_of_stream"._f_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
      AND (s._deleted OR EXISTS (SELECT FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND z._seq > s._seq AND NOT z._deleted AND NOT z._held AND z._t + 3600000000 <= c.own_clock OFFSET 0))
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "latest_of_stream"._f_drop(_m, _right_rows);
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
        LATERAL (SELECT ROW(s.*)::"latest_of_stream"._f_rows AS s FROM "latest_of_stream"._f_rows s WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_right_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"latest_of_stream"._f_rows AS s FROM "latest_of_stream"._f_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        -- A key's newest row stays, and is looked at again one TTL from now.
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', pgjoin._dated(_m.now), array_agg(s._key), array_agg(s._id)
        FROM unnest(ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1)) IS TRUE)) s
        WHERE NOT s._held
        GROUP BY 4;
        SELECT INTO _right_rows ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1)) IS NOT TRUE);
        PERFORM "latest_of_stream"._f_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "latest_of_stream"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"latest_of_stream"._e_rows
        FROM "latest_of_stream"._e_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
      AND (s._deleted OR true)
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "latest_of_stream"._e_drop(_m, _left_rows);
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
        LATERAL (SELECT ROW(s.*)::"latest_of_stream"._e_rows AS s FROM "latest_of_stream"._e_rows s WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"latest_of_stream"._e_rows AS s FROM "latest_of_stream"._e_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "latest_of_stream"._e_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "latest_of_stream"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "latest_of_stream"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v" FROM "latest_of_stream"._results;

CREATE VIEW "latest_of_stream"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "latest_of_stream"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'latest_of_stream';

CREATE FUNCTION "latest_of_stream"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "latest_of_stream"._f_fields := jsonb_populate_record(NULL::"latest_of_stream"._f_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "latest_of_stream"._e_fields := jsonb_populate_record(NULL::"latest_of_stream"._e_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 1);
    _unit text := pgjoin._unit((NULL::"latest_of_stream"._e_fields)."at");
    _rights "latest_of_stream"._f_rows[];
    _lefts "latest_of_stream"._e_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"latest_of_stream"._f_rows) INTO _rights
    FROM (SELECT * FROM "latest_of_stream"._f_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"latest_of_stream"._e_rows) INTO _lefts
    FROM (SELECT * FROM "latest_of_stream"._e_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'latest_of_stream' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT _s._l, _s._r FROM unnest(_lefts) x JOIN "latest_of_stream"._results _s ON _s._part = _p AND _s._l = x._row WHERE _s._r > 0
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            nullif(x._at, 'infinity'), 'e', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 60000000, (x._fields)."at")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched f ' || found.names, 'matched a f that is no longer listed')
                ELSE coalesce((
                    SELECT 'f ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN y._deleted THEN ' was deleted or filtered out'
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN y._seq > x._row THEN ' came, or was last changed, after it'
                        WHEN NOT ((y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1))) THEN ' has expired'
                        ELSE ' had been displaced by a row of another key, or their result was not kept' END
                    FROM unnest(_rights) y
                    ORDER BY y._seq > x._row, y._row DESC
                    LIMIT 1
                ), 'no f is stored for this key; one that failed its where would have left no trace') END,
                NULL),
            CASE WHEN isfinite(x._at) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._deleted THEN 'deleted'
            WHEN x._held THEN 'held'
            WHEN NOT (x._at > _m.state_horizon) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'unmatched' END AS status) v
        UNION ALL
        SELECT ROW(
            nullif(x._at, 'infinity'), 'f', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 60000000, (x._fields)."at")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched e ' || found.names, 'matched a e that is no longer listed')
                ELSE 'no listed e has picked it' END,
                NULL),
            CASE WHEN isfinite(x._at) AND NOT x._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_lefts) y ON y._row = k.l WHERE k.r = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._deleted THEN 'deleted'
            WHEN x._held THEN 'held'
            WHEN NOT ((x._at > _m.state_horizon OR x._row IN (SELECT z._row FROM "latest_of_stream"._f_rows z WHERE z._part = _p AND NOT z._deleted AND NOT z._held ORDER BY z._seq DESC LIMIT 1))) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'stored' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "latest_of_stream".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "latest_of_stream".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "latest_of_stream".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "latest_of_stream" FROM PUBLIC;

SELECT pgjoin._register('latest_of_stream', E'{
  "version": 1,
  "versions": {
    "functions": 2,
    "layout": 1,
    "wire": 2
  },
  "partitions": 1,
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
    "max_ahead": 3600000000000,
    "steps": true
  },
  "timers": true
}');
SELECT pgjoin.set_ttl('latest_of_stream', 'state', '30 days');
SELECT pgjoin.set_ttl('latest_of_stream', 'changes', '7 days');
SELECT pgjoin.set_ttl('latest_of_stream', 'dead_letters', '30 days');
SELECT pgjoin._distribute('latest_of_stream');
