-- asof_forward: asof left join of e (l) and f (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "asof_forward";

CREATE TYPE "asof_forward"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "asof_forward"._f_fields AS (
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
    '(SELECT (NULL::"asof_forward"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"asof_forward"._f_fields).*) "f"');
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.asof_forward.select.id', 'value', 'l."id"'),
    ('joins.asof_forward.select.k', 'value', 'l."k"'),
    ('joins.asof_forward.select.k2', 'value', 'l."k2"'),
    ('joins.asof_forward.select.version', 'value', 'l."version"'),
    ('joins.asof_forward.select.at', 'value', 'l."at"'),
    ('joins.asof_forward.select.until', 'value', 'l."until"'),
    ('joins.asof_forward.select.v', 'value', 'l."v"'),
    ('joins.asof_forward.select.f_id', 'value', 'r."id"'),
    ('joins.asof_forward.select.f_k', 'value', 'r."k"'),
    ('joins.asof_forward.select.f_k2', 'value', 'r."k2"'),
    ('joins.asof_forward.select.f_version', 'value', 'r."version"'),
    ('joins.asof_forward.select.f_at', 'value', 'r."at"'),
    ('joins.asof_forward.select.f_until', 'value', 'r."until"'),
    ('joins.asof_forward.select.f_v', 'value', 'r."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"asof_forward"._e_fields).*) l, (SELECT (NULL::"asof_forward"._f_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('asof_forward', '_output', $sql$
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
    FROM (SELECT (NULL::"asof_forward"._e_fields).*) l, (SELECT (NULL::"asof_forward"._f_fields).*) r
$sql$);


CREATE TABLE "asof_forward"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_forward"._f_fields NOT NULL
);
ALTER TABLE "asof_forward"._f_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "asof_forward"._f_rows
    ALTER _row SET STATISTICS 5,
    ALTER _seq SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "asof_forward"._f_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_forward"._f_rows (_key, _t, ((_fields)."version") NULLS FIRST, _seq);
CREATE INDEX ON "asof_forward"._f_rows (_part, _t) WHERE isfinite(_at);

CREATE TABLE "asof_forward"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _partner    bigint,               -- _row of the right row that it is joined with
    _partner_t  bigint,
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _partner_id bytea,
    _fields     "asof_forward"._e_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "asof_forward"._e_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "asof_forward"._e_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _partner SET STATISTICS 5,
    ALTER _partner_t SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _deleted SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _partner_id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "asof_forward"._e_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_forward"._e_rows (_key, _t);
CREATE INDEX ON "asof_forward"._e_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the rows that have no partner.
CREATE TABLE "asof_forward"._e_pending (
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
ALTER TABLE "asof_forward"._e_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "asof_forward"._e_pending (_row);
CREATE INDEX ON "asof_forward"._e_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "asof_forward"._e_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "asof_forward"._e_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('asof_forward');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('asof_forward', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"asof_forward"._output).*
$sql$);

CREATE TABLE "asof_forward"._results (LIKE "asof_forward"._delta, _part integer NOT NULL);
ALTER TABLE "asof_forward"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "asof_forward"._results (_l, _r);
CREATE INDEX ON "asof_forward"._results (_r) WHERE _r > 0;
CREATE INDEX ON "asof_forward"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "asof_forward"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_forward"._e_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "asof_forward"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_forward"._f_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "asof_forward"._change AS (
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
    l "asof_forward"._e_fields,
    r "asof_forward"._f_fields
);

CREATE TYPE "asof_forward"._pair AS (diff integer, l "asof_forward"._e_rows, r "asof_forward"._f_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "asof_forward"._outcome AS (deltas "asof_forward"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "asof_forward"._f_passes("asof_forward"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f"
    WHERE (v > 0);
END;

CREATE FUNCTION "asof_forward"._e_passes("asof_forward"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e"
    WHERE (v > 0);
END;

CREATE FUNCTION "asof_forward"._project("asof_forward"._e_fields, "asof_forward"._f_fields)
RETURNS SETOF "asof_forward"._output LANGUAGE sql STABLE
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
CREATE FUNCTION "asof_forward"._write(_m pgjoin._moment, _deltas "asof_forward"._delta[]) RETURNS void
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
            FROM ends _e, LATERAL (SELECT * FROM "asof_forward"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"asof_forward"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "asof_forward"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "asof_forward"._results
    SELECT _d._l, _d._r, _d._key, _d."id", _d."k", _d."k2", _d."version", _d."at", _d."until", _d."v", _d."f_id", _d."f_k", _d."f_k2", _d."f_version", _d."f_at", _d."f_until", _d."f_v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Removes expired f rows. Their results stay, frozen.
CREATE FUNCTION "asof_forward"._f_drop(_m pgjoin._moment, _rows "asof_forward"._f_rows[], _displaced_at timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "asof_forward"._f_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', coalesce(_displaced_at, least(s._at + _m.state_ttl, _m.now)), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "asof_forward"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that f rows made and broke do to the other side, and to the results.
CREATE FUNCTION "asof_forward"._f_link(_m pgjoin._moment, _pairs "asof_forward"._pair[]) RETURNS "asof_forward"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "asof_forward"._e_rows[];
    _lost "asof_forward"._e_rows[];
    _deltas "asof_forward"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "asof_forward"._e_rows s
        SET _matches = s._matches + c.gain, _met = true, _partner = (c.partner)._row, _partner_t = (c.partner)._t, _partner_id = (c.partner)._id
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain, (array_agg(p.r) FILTER (WHERE p.diff > 0))[1] AS partner
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"asof_forward"._e_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "asof_forward"._e_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"asof_forward"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "asof_forward"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"asof_forward"._output).* WHERE p.diff < 0) o
        -- A pair that is revised must go before it comes again.
        ORDER BY p.diff
    );
    RETURN _deltas;
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "asof_forward".on_f(_m pgjoin._moment, _changes "asof_forward"._change[], INOUT _out "asof_forward"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "asof_forward"._f_rows[];
    _news "asof_forward"._f_rows[];
    _pairs "asof_forward"._pair[];
    _buried "asof_forward"._f_rows[];
    _touched "asof_forward"._pair[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               c.arrival,
               d.date,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               _p,
               NOT v.stays,
               c.key,
               c.id,
               CASE WHEN v.stays OR (c.r)."version" IS NOT NULL THEN c.r ELSE o._fields END
           )::"asof_forward"._f_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.r)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"asof_forward"._f_rows AS o, o.* FROM "asof_forward"._f_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.r)."version" < (o._fields)."version" OR (o._deleted AND (c.r)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 3600000000 <= c.clock OR (was.present AND o._t + 3600000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "asof_forward"._f_passes(c.r)) THEN 'filtered'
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

    IF _olds IS NOT NULL THEN
        -- When the newest row goes, one that expired behind it must not come back as the newest.
        SELECT INTO _buried ARRAY(
            SELECT s.s
            FROM (SELECT * FROM unnest(_olds) o
                  WHERE ((o._row, o._t) IN (SELECT _row, _t FROM unnest(_news))) IS NOT TRUE
                    AND (o._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = o._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)) IS TRUE OFFSET 0) o,
            LATERAL (SELECT ROW(s.*)::"asof_forward"._f_rows AS s FROM "asof_forward"._f_rows s
                     WHERE s._part = _p AND s._key = o._key AND s._at <= _m.state_horizon AND s._row <> o._row
                       -- Those behind a live row that stays are safe.
                       AND s._t >= coalesce((
                           SELECT y._t FROM "asof_forward"._f_rows y
                           WHERE y._part = _p AND y._key = o._key AND y._at > _m.state_horizon AND NOT y._deleted
                             AND (y._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
                           ORDER BY y._t DESC LIMIT 1), -9223372036854775808)
                     OFFSET 0) s);
        PERFORM "asof_forward"._f_drop(_m, _buried);
    END IF;
    SELECT INTO _touched ARRAY(
        SELECT ROW(-1, x.x, had.y)::"asof_forward"._pair
        FROM (
            SELECT c._key, unnest(range_agg(int8range(
                greatest(c._t - 3600000000, (SELECT s._t FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key = c._key AND s._t < c._t AND s._at > _m.state_horizon AND NOT s._deleted ORDER BY s._t DESC LIMIT 1), -9223372036854775808),
                c._t,
                '[]'))) AS times
            FROM unnest(_olds || _news) c
            WHERE c._t IS NOT NULL AND NOT c._deleted
            GROUP BY c._key
        ) c
        CROSS JOIN LATERAL (
            SELECT ROW(x.*)::"asof_forward"._e_rows AS x, x.* FROM "asof_forward"._e_rows x
            WHERE x._part = _p AND x._key = c._key AND x._t >= lower(c.times) AND x._t < upper(c.times)
              AND x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon) AND NOT x._deleted
            OFFSET 0
        ) x
        LEFT JOIN LATERAL (
            SELECT ROW(y.*)::"asof_forward"._f_rows AS y FROM "asof_forward"._f_rows y
            WHERE y._part = _p AND y._key || y._id = x._key || x._partner_id AND y._row = x._partner AND (y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1))
            OFFSET 0
        ) had ON true
        WHERE x._partner IS NULL OR (had.y)._row IS NOT NULL
    );

    IF _olds IS NOT NULL THEN
        DELETE FROM "asof_forward"._f_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    INSERT INTO "asof_forward"._f_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    SELECT INTO _pairs ARRAY(
        SELECT ROW(e.diff, t.l, e.y)::"asof_forward"._pair
        FROM unnest(_touched) t
        CROSS JOIN LATERAL (SELECT (t.l).*) x
        LEFT JOIN LATERAL (
            SELECT ROW(y.*)::"asof_forward"._f_rows AS y, y._t
            FROM "asof_forward"._f_rows y
            WHERE y._part = _p AND y._key = x._key AND NOT y._deleted
              AND (y._row = x._partner OR (y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)))
              AND y._t = (
                  SELECT w._t
                  FROM "asof_forward"._f_rows w
                  WHERE w._part = _p AND w._key = x._key AND NOT w._deleted
                    AND (w._row = x._partner OR (w._at > _m.state_horizon OR w._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = w._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)))
                    AND w._t > x._t AND w._t <= x._t + 3600000000
                  ORDER BY w._t LIMIT 1)
            ORDER BY y._t DESC, (y._fields)."version" DESC NULLS LAST, y._seq DESC LIMIT 1
        ) best ON true
        CROSS JOIN LATERAL (VALUES (-1, t.r), (1, best.y)) e (diff, y)
        WHERE (best.y)._seq IS DISTINCT FROM (t.r)._seq AND (e.y)._row IS NOT NULL
    );
    _out.deltas := _out.deltas || "asof_forward"._f_link(_m, _pairs);
END
$$;

-- Accounts for e rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "asof_forward"._e_settle(_m pgjoin._moment, _leaving "asof_forward"._e_rows[], _entering "asof_forward"._e_rows[])
RETURNS "asof_forward"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _now bigint := _m.clock_1;
    _deltas "asof_forward"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        WITH gone AS (
            DELETE FROM "asof_forward"._e_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row])
            RETURNING s, w._shown
        )
        SELECT array_agg(s) INTO _leaving FROM gone WHERE _shown;
        _deltas :=
            ARRAY(
                SELECT ROW(-1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"asof_forward"._delta
                FROM unnest(_leaving) s,
                (SELECT (NULL::"asof_forward"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "asof_forward"._e_pending
        SELECT s._row, s._since, d.due, CASE WHEN s._met THEN s._at ELSE s._since END, _p,
               s._met, d.due <= _now, s._key, s._id
        FROM unnest(_entering) s, LATERAL (SELECT CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(least(s._t + 3600000000, s._t + abs(s._partner_t - s._t)) + 3600000000, 9223372036854775807) ELSE -9223372036854775808 END AS due) d;
        _entering := ARRAY(SELECT s FROM unnest(_entering) s WHERE CASE WHEN true AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL THEN coalesce(least(s._t + 3600000000, s._t + abs(s._partner_t - s._t)) + 3600000000, 9223372036854775807) ELSE -9223372036854775808 END <= _now);
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"asof_forward"._delta
                FROM unnest(_entering) s,
                "asof_forward"._project(s._fields, NULL) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Makes results of unmatched e rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "asof_forward"._e_show(_m pgjoin._moment, _rows "asof_forward"._e_rows[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "asof_forward"._write(_m,
            ARRAY(
                SELECT ROW(1, s._row, 0, s._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"asof_forward"._delta
                FROM unnest(_rows) s,
                "asof_forward"._project(s._fields, NULL) o)
        );
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "asof_forward"._e_show(_m, _rows[:_half]), "asof_forward"._e_show(_m, _rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_m, 'e', jsonb_build_object('k', (s._fields)."k"), to_jsonb(s._fields), SQLERRM)
        FROM unnest(_rows) s;
    END;
    UPDATE "asof_forward"._e_pending w SET _shown = _success FROM unnest(_rows) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
END
$$;

-- Removes expired e rows. Their results stay, frozen.
CREATE FUNCTION "asof_forward"._e_drop(_m pgjoin._moment, _rows "asof_forward"._e_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _unshown "asof_forward"._e_rows[];
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    -- No partner can come any more.
    SELECT array_agg(s) INTO _unshown FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "asof_forward"._e_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]) AND w._shown IS FALSE OFFSET 0);
    PERFORM "asof_forward"._e_show(_m, _unshown);
    DELETE FROM "asof_forward"._e_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "asof_forward"._e_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._deleted AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "asof_forward"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that e rows made and broke do to the other side, and to the results.
CREATE FUNCTION "asof_forward"._e_link(_m pgjoin._moment, _pairs "asof_forward"._pair[]) RETURNS "asof_forward"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _deltas "asof_forward"._delta[];
BEGIN
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."k2", o."version", o."at", o."until", o."v", o."f_id", o."f_k", o."f_k2", o."f_version", o."f_at", o."f_until", o."f_v")::"asof_forward"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "asof_forward"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"asof_forward"._output).* WHERE p.diff < 0) o
        -- A pair that is revised must go before it comes again.
        ORDER BY p.diff
    );
    RETURN _deltas;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "asof_forward".on_e(_m pgjoin._moment, _changes "asof_forward"._change[], INOUT _out "asof_forward"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "asof_forward"._e_rows[];
    _news "asof_forward"._e_rows[];
    _pairs "asof_forward"._pair[];
    _lone "asof_forward"._e_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               CASE WHEN v.stays THEN c.t ELSE coalesce(c.t, o._t) END,
               CASE WHEN k.corrects THEN o._partner END,
               CASE WHEN k.corrects THEN o._partner_t END,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE NOT v.stays END,
               NOT v.stays,
               c.key,
               c.id,
               CASE WHEN k.corrects THEN o._partner_id END,
               CASE WHEN v.stays OR (c.l)."version" IS NOT NULL THEN c.l ELSE o._fields END
           )::"asof_forward"._e_rows) FILTER (WHERE w.writes AND (v.stays OR coalesce((c.l)."version", (o._fields)."version") IS NOT NULL)),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"asof_forward"._e_rows AS o, o.* FROM "asof_forward"._e_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AND NOT o._deleted AS present,
                    coalesce((c.l)."version" < (o._fields)."version" OR (o._deleted AND (c.l)."version" = (o._fields)."version"),
                             NOT c.deleted AND (o._fields)."version" IS NOT NULL) AS stale) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.t + 3600000000 <= c.clock OR (was.present AND o._t + 3600000000 <= c.clock) THEN 'late'
            WHEN was.stale THEN 'duplicate'
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "asof_forward"._e_passes(c.l)) THEN 'filtered'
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

    IF _olds IS NOT NULL THEN
        SELECT INTO _pairs ARRAY(
            SELECT ROW(-1, x, had.y)::"asof_forward"._pair
            FROM unnest(_olds) x,
            LATERAL (
                SELECT ROW(y.*)::"asof_forward"._f_rows AS y FROM "asof_forward"._f_rows y
                WHERE y._part = _p AND y._key || y._id = x._key || x._partner_id AND y._row = x._partner AND (y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1))
                OFFSET 0
            ) had
        );
    END IF;
    SELECT _pairs || array_agg(ROW(1, x, best.y)::"asof_forward"._pair) FILTER (WHERE (best.y)._row IS NOT NULL),
           array_agg(CASE WHEN f.frozen THEN x ELSE ROW(x._row, x._at, x._since, x._t, (best.y)._row, (best.y)._t, x._part, x._matches, x._met, x._deleted, x._key, x._id, (best.y)._id, x._fields)::"asof_forward"._e_rows END)
    INTO _pairs, _news
    FROM unnest(_news) x
    CROSS JOIN LATERAL (
        SELECT x._partner IS NOT NULL AND (x._row IN (SELECT (p.l)._row FROM unnest(_pairs) p)) IS NOT TRUE AS frozen OFFSET 0
    ) f
    LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT ROW(y.*)::"asof_forward"._f_rows AS y, y._t
            FROM "asof_forward"._f_rows y
            WHERE y._part = _p AND y._key = x._key AND NOT y._deleted
              AND ((y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)))
              AND y._t = (
                  SELECT w._t
                  FROM "asof_forward"._f_rows w
                  WHERE w._part = _p AND w._key = x._key AND NOT w._deleted
                    AND ((w._at > _m.state_horizon OR w._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = w._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)))
                    AND w._t > x._t AND w._t <= x._t + 3600000000
                  ORDER BY w._t LIMIT 1)
            ORDER BY y._t DESC, (y._fields)."version" DESC NULLS LAST, y._seq DESC LIMIT 1
        ) best
        WHERE NOT f.frozen AND NOT x._deleted
        OFFSET 0
    ) best ON true;

    IF _olds IS NOT NULL THEN
        DELETE FROM "asof_forward"._e_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    WITH stored AS (
        INSERT INTO "asof_forward"._e_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._partner, n._partner_t, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._deleted, n._key, n._id, n._partner_id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._deleted THEN ROW(s.*)::"asof_forward"._e_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "asof_forward"._e_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._deleted), _lone);
    _out.deltas := _out.deltas || "asof_forward"._e_link(_m, _pairs);
END
$$;

-- Emits and retracts what time has made due. Returns whether more is.
CREATE FUNCTION "asof_forward"._fall_due(_m pgjoin._moment) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _limit integer := 10000;
    _more boolean := false;
    _left_now bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE _m.clock_1 END;
    _left_rows "asof_forward"._e_rows[];
BEGIN
    SELECT array_agg(s.s), _more OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "asof_forward"._e_pending WHERE _part = _p AND NOT _shown AND _due <= _left_now ORDER BY _due LIMIT _limit)
        -- No partner can come for a row that has expired, either.
        UNION (SELECT _key, _id FROM "asof_forward"._e_pending WHERE _part = _p AND NOT _shown AND NOT _met AND _dated <= _m.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION (SELECT _key, _id FROM "asof_forward"._e_pending WHERE _part = _p AND NOT _shown AND _met AND _dated <= _m.state_horizon ORDER BY _dated LIMIT _limit)
    ) w,
    LATERAL (SELECT ROW(s.*)::"asof_forward"._e_rows AS s FROM "asof_forward"._e_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s;
    PERFORM "asof_forward"._e_show(_m, _left_rows);

    RETURN _more;
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "asof_forward"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "asof_forward"._change[], _rights "asof_forward"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "asof_forward"._change[], rights "asof_forward"._change[], alone boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _p integer := _m.part;
    _aged bytea[];
    _changes "asof_forward"._change[];
    _turns pgjoin._turn[];
BEGIN
    _aged := ARRAY(
        SELECT k.key FROM (SELECT DISTINCT c.key FROM unnest(_rights) c) k
        WHERE _m.now <= _end.state_horizon OR _end.state_horizon >= (
            SELECT s._at FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key = k.key AND NOT s._deleted
            ORDER BY s._t DESC, (s._fields)."version" DESC NULLS LAST, s._seq DESC LIMIT 1));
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
CREATE FUNCTION "asof_forward".apply(
    _p integer, _batch pgjoin._batch, _e_events "asof_forward"._e_event[], _f_events "asof_forward"._f_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('asof_forward', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "asof_forward"._change[];
    _rights "asof_forward"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _elders "asof_forward"._f_rows[];
    _elder record;
    _displaced "asof_forward"._f_rows[];
    _times timestamptz[];
    _all "asof_forward"._outcome;
    _right_expired "asof_forward"._f_rows[];
    _left_expired "asof_forward"._e_rows[];
BEGIN
    PERFORM pgjoin._check_wire('asof_forward', _wire, 2);
    IF _f_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, NULL, c.r)::"asof_forward"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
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

    IF _e_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.key, c.id, c.l, NULL)::"asof_forward"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "asof_forward"._e_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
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

    _end.arrivals := _end.arrivals + _batch.events;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "asof_forward"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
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
                LATERAL (SELECT ROW(s.*)::"asof_forward"._f_rows AS s FROM "asof_forward"._f_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT ((s._at > _m.state_horizon OR s._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)))
                                OR (s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
              AND (s._deleted OR s._t <= pgjoin._behind(least(c.own_clock, c.other_clock), 3600000000)))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "asof_forward"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "asof_forward"._f_drop(_m, _right_expired);
                END IF;
                SELECT array_agg(s.s) INTO _left_expired
                FROM unnest(_lefts) c,
                LATERAL (SELECT ROW(s.*)::"asof_forward"._e_rows AS s FROM "asof_forward"._e_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
              AND (s._deleted OR least(s._t + 3600000000, s._t + abs(s._partner_t - s._t)) + 3600000000 <= c.other_clock))) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "asof_forward"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "asof_forward"._e_drop(_m, _left_expired);
                END IF;
            END IF;
            SELECT array_agg(s.s), array_agg(pgjoin._dated(greatest(c.at, _m.now))) INTO _elders, _times
            FROM unnest(_rights) c,
            LATERAL (SELECT ROW(s.*)::"asof_forward"._f_rows AS s, s._at FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key = c.key AND NOT s._deleted
                     ORDER BY s._t DESC, (s._fields)."version" DESC NULLS LAST, s._seq DESC LIMIT 1) s
            WHERE _round.alone AND s._at <= _m.state_horizon;
            IF _rights IS NOT NULL THEN
                _all := "asof_forward".on_f(_m, _rights, _all);
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "asof_forward".on_e(_m, _lefts, _all);
            END IF;
            IF _elders IS NOT NULL THEN
                PERFORM "asof_forward"._write(_m, _all.deltas);
                _all.deltas := NULL;
                FOR _elder IN SELECT unnest(_elders) AS o, unnest(_times) AS at LOOP
                    SELECT array_agg(ROW(s.*)::"asof_forward"._f_rows) INTO _displaced
                    FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key || s._id = (_elder.o)._key || (_elder.o)._id AND NOT (s._at > _m.state_horizon OR s._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1));
                    PERFORM "asof_forward"._f_drop(_m, _displaced, _elder.at);
                END LOOP;
            END IF;
        END LOOP;
        PERFORM "asof_forward"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not the delete that comes with a row's move to another key.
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
    RETURN "asof_forward"._fall_due(_end);
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "asof_forward".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('asof_forward', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _right_rows "asof_forward"._f_rows[];
    _left_rows "asof_forward"._e_rows[];
BEGIN
    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"asof_forward"._f_rows
        FROM "asof_forward"._f_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
      AND (s._deleted OR s._t <= pgjoin._behind(least(c.own_clock, c.other_clock), 3600000000))
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "asof_forward"._f_drop(_m, _right_rows);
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
        LATERAL (SELECT ROW(s.*)::"asof_forward"._f_rows AS s FROM "asof_forward"._f_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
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
            LATERAL (SELECT ROW(s.*)::"asof_forward"._f_rows AS s FROM "asof_forward"._f_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        -- A key's newest row stays, and is looked at again one TTL from now.
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', pgjoin._dated(_m.now), array_agg(s._key), array_agg(s._id)
        FROM unnest(ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)) IS TRUE)) s
        GROUP BY 4;
        SELECT INTO _right_rows ARRAY(SELECT s FROM unnest(_right_rows) s WHERE (s._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = s._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1)) IS NOT TRUE);
        PERFORM "asof_forward"._f_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "asof_forward"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"asof_forward"._e_rows
        FROM "asof_forward"._e_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
      AND (s._deleted OR least(s._t + 3600000000, s._t + abs(s._partner_t - s._t)) + 3600000000 <= c.other_clock)
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "asof_forward"._e_drop(_m, _left_rows);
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
        LATERAL (SELECT ROW(s.*)::"asof_forward"._e_rows AS s FROM "asof_forward"._e_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        GROUP BY 4;
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "asof_forward"._e_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"asof_forward"._e_rows AS s FROM "asof_forward"._e_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "asof_forward"._e_drop(_m, _left_rows);
    _count := _count + cardinality(_left_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"asof_forward"._e_rows AS s FROM "asof_forward"._e_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "asof_forward"._e_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "asof_forward"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "asof_forward"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until", "f_v" FROM "asof_forward"._results;

CREATE VIEW "asof_forward"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "asof_forward"._e_pending w
JOIN "asof_forward"._e_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'asof_forward'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 3600000000) AND isfinite(s._at)
  AND (s._deleted OR least(s._t + 3600000000, s._t + abs(s._partner_t - s._t)) + 3600000000 <= c.other_clock));

CREATE VIEW "asof_forward"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'asof_forward';

CREATE FUNCTION "asof_forward"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "asof_forward"._f_fields := jsonb_populate_record(NULL::"asof_forward"._f_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "asof_forward"._e_fields := jsonb_populate_record(NULL::"asof_forward"._e_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"asof_forward"._e_fields)."at");
    _rights "asof_forward"._f_rows[];
    _lefts "asof_forward"._e_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"asof_forward"._f_rows) INTO _rights
    FROM (SELECT * FROM "asof_forward"._f_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"asof_forward"._e_rows) INTO _lefts
    FROM (SELECT * FROM "asof_forward"._e_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'asof_forward' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, x._partner FROM unnest(_lefts) x WHERE x._partner IS NOT NULL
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
                        WHEN y._t = x._t THEN ' has the same time, and exact is false'
                        WHEN NOT ((y._at > _m.state_horizon OR y._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = y._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1))) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - y._t AS early, y._t - w.last AS late
                        FROM (SELECT x._t, x._t + 3600000000) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no f is stored for this key; one that failed its where would have left no trace') END,
                (SELECT 'it becomes an unmatched result when no partner can come on time'
                 FROM "asof_forward"._e_pending w WHERE w._part = _p AND w._row = ANY (ARRAY[x._row]) AND NOT w._shown),
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, x._t, x._t + 3600000000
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
            x._at, 'f', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched e ' || found.names, 'matched a e that is no longer listed')
                ELSE 'no listed e has picked it' END,
                NULL),
            CASE WHEN isfinite(x._at) AND NOT x._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = x._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1) THEN x._at + _m.state_ttl END,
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
            WHEN NOT ((x._at > _m.state_horizon OR x._row IN (SELECT z._row FROM "asof_forward"._f_rows z WHERE z._part = _p AND z._key = x._key AND z._t IS NOT NULL AND NOT z._deleted ORDER BY z._t DESC, (z._fields)."version" DESC NULLS LAST, z._seq DESC LIMIT 1))) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'stored' END AS status) v
    ) explained (e);
END
$$;

-- What workers call runs with its owner's rights, so that they need none on the join's tables. The path has public for
-- the functions that the definition calls, and pg_temp last, so that a caller's temporary objects stand in for nothing.
ALTER FUNCTION "asof_forward".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "asof_forward".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "asof_forward".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "asof_forward" FROM PUBLIC;

SELECT pgjoin._register('asof_forward', E'{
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
    "max_ahead": 3600000000000
  },
  "timers": true
}');
SELECT pgjoin.set_ttl('asof_forward', 'state', '30 days');
SELECT pgjoin.set_ttl('asof_forward', 'changes', '7 days');
SELECT pgjoin.set_ttl('asof_forward', 'dead_letters', '30 days');
SELECT pgjoin._distribute('asof_forward');
