-- once_self: once inner join of c (l) and c (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "once_self";

CREATE TYPE "once_self"._c_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check('joins.once_self.left.where', 'condition', 'l.v > 0',
    '(SELECT (NULL::"once_self"._c_fields).*) l');
SELECT pgjoin._check('joins.once_self.right.where', 'condition', 'r.v < 0',
    '(SELECT (NULL::"once_self"._c_fields).*) r');
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.once_self.select.k', 'value', 'l."k"'),
    ('joins.once_self.select.t', 'value', 'l."t"'),
    ('joins.once_self.select.v', 'value', 'l."v"'),
    ('joins.once_self.select.c_k', 'value', 'r."k"'),
    ('joins.once_self.select.c_t', 'value', 'r."t"'),
    ('joins.once_self.select.c_v', 'value', 'r."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"once_self"._c_fields).*) l, (SELECT (NULL::"once_self"._c_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('once_self', '_output', $sql$
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "c_k",
           (r."t") AS "c_t",
           (r."v") AS "c_v"
    FROM (SELECT (NULL::"once_self"._c_fields).*) l, (SELECT (NULL::"once_self"._c_fields).*) r
$sql$);


CREATE TABLE "once_self"._left_rows (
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
    _fields     "once_self"._c_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "once_self"._left_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "once_self"._left_rows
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
CREATE INDEX ON "once_self"._left_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_self"._left_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "once_self"._left_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "once_self"._left_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "once_self"._left_pending (_key, _row);
CREATE INDEX ON "once_self"._left_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "once_self"._right_rows (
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
    _fields     "once_self"._c_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "once_self"._right_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "once_self"._right_rows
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
CREATE INDEX ON "once_self"._right_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_self"._right_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "once_self"._right_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "once_self"._right_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "once_self"._right_pending (_key, _row);
CREATE INDEX ON "once_self"._right_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('once_self');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('once_self', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"once_self"._output).*
$sql$);

CREATE TABLE "once_self"._results (LIKE "once_self"._delta, _part integer NOT NULL);
ALTER TABLE "once_self"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "once_self"._results (_l, _r);
CREATE INDEX ON "once_self"._results (_r) WHERE _r > 0;
CREATE INDEX ON "once_self"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "once_self"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "once_self"._c_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "once_self"._change AS (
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
    l "once_self"._c_fields,
    r "once_self"._c_fields
);

CREATE TYPE "once_self"._pair AS (diff integer, l "once_self"._left_rows, r "once_self"._right_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "once_self"._outcome AS (deltas "once_self"._delta[], applied integer[], duplicate integer[], filtered integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "once_self"._left_passes("once_self"._c_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "c"
    WHERE EXISTS (SELECT FROM (SELECT ($1).*) l WHERE (l.v > 0));
END;

CREATE FUNCTION "once_self"._right_passes("once_self"._c_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "c"
    WHERE EXISTS (SELECT FROM (SELECT ($1).*) r WHERE (r.v < 0));
END;

CREATE FUNCTION "once_self"._project("once_self"._c_fields, "once_self"._c_fields)
RETURNS SETOF "once_self"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "c_k",
           (r."t") AS "c_t",
           (r."v") AS "c_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "once_self"._write(_m pgjoin._moment, _deltas "once_self"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."c_k", _d."c_t", _d."c_v"
            FROM ends _e, LATERAL (SELECT * FROM "once_self"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."c_k", _d."c_t", _d."c_v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"once_self"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."c_k", _d."c_t", _d."c_v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "once_self"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "once_self"._results
    SELECT _d._l, _d._r, _d._key, _d."k", _d."t", _d."v", _d."c_k", _d."c_t", _d."c_v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Accounts for c rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "once_self"._left_settle(_m pgjoin._moment, _leaving "once_self"._left_rows[], _entering "once_self"._left_rows[])
RETURNS "once_self"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "once_self"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "once_self"._left_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._key = ANY (ARRAY[s._key]) AND w._row = s._row;
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "once_self"._left_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired c rows. Their results stay, frozen.
CREATE FUNCTION "once_self"._left_drop(_m pgjoin._moment, _rows "once_self"._left_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "once_self"._left_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    DELETE FROM "once_self"._left_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._held AND w._part = _p AND w._key = ANY (ARRAY[s._key]) AND w._row = s._row;

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'c', 'expired',
           jsonb_build_object('k', (s._fields)."k"),
           'no c came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "once_self"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that c rows made and broke do to the other side, and to the results.
CREATE FUNCTION "once_self"._left_link(_m pgjoin._moment, _pairs "once_self"._pair[]) RETURNS "once_self"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "once_self"._right_rows[];
    _lost "once_self"._right_rows[];
    _deltas "once_self"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "once_self"._right_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id
        RETURNING ROW(s.*)::"once_self"._right_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "once_self"._right_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."k", o."t", o."v", o."c_k", o."c_t", o."c_v")::"once_self"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "once_self"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"once_self"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "once_self"._on_left(_m pgjoin._moment, _changes "once_self"._change[], INOUT _out "once_self"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "once_self"._left_rows[];
    _news "once_self"._left_rows[];
    _pairs "once_self"._pair[];
    _lone "once_self"._left_rows[];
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
           )::"once_self"._left_rows) FILTER (WHERE w.writes AND v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"once_self"._left_rows AS o, o.* FROM "once_self"._left_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_self"._left_passes(c.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present) AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(1, z.x, z.y)::"once_self"._pair
        FROM (SELECT x._key, array_agg(x ORDER BY x._row) AS arrivals
              FROM unnest(_news) x
              WHERE x._matches = 0 AND NOT x._held
              GROUP BY x._key) q,
        LATERAL (SELECT (q.arrivals[1]).*) x,
        LATERAL (
            SELECT unnest(q.arrivals) AS x, unnest(ARRAY(
                SELECT y.y
                FROM (SELECT * FROM "once_self"._right_pending w WHERE w._part = _p AND w._key = q._key ORDER BY w._row OFFSET 0) w,
                LATERAL (SELECT ROW(y.*)::"once_self"._right_rows AS y, y.* FROM "once_self"._right_rows y
                         WHERE y._part = _p AND y._key = w._key AND y._id = w._id AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) OFFSET 0) y
                WHERE true AND (x._id <> y._id)
                LIMIT cardinality(q.arrivals))) AS y
        ) z
        WHERE (z.y)._row IS NOT NULL
    );

    IF _olds IS NOT NULL THEN
        DELETE FROM "once_self"._left_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    WITH stored AS (
        INSERT INTO "once_self"._left_rows AS s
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
        RETURNING CASE WHEN s._matches = 0 AND NOT s._held THEN ROW(s.*)::"once_self"._left_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "once_self"._left_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "once_self"._left_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "once_self"._left_guarded(_m pgjoin._moment, _changes "once_self"._change[], _all "once_self"._outcome) RETURNS "once_self"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "once_self"._on_left(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "once_self"._left_guarded(_m, _changes[:_half], _all);
        RETURN "once_self"._left_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "once_self"._left_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id;
    PERFORM pgjoin._fail(_m, 'c', jsonb_build_object('k', (c.l)."k"), to_jsonb(c.l), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Accounts for c rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "once_self"._right_settle(_m pgjoin._moment, _leaving "once_self"._right_rows[], _entering "once_self"._right_rows[])
RETURNS "once_self"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "once_self"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "once_self"._right_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._key = ANY (ARRAY[s._key]) AND w._row = s._row;
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "once_self"._right_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired c rows. Their results stay, frozen.
CREATE FUNCTION "once_self"._right_drop(_m pgjoin._moment, _rows "once_self"._right_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "once_self"._right_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    DELETE FROM "once_self"._right_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._held AND w._part = _p AND w._key = ANY (ARRAY[s._key]) AND w._row = s._row;

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'c', 'expired',
           jsonb_build_object('k', (s._fields)."k"),
           'no c came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "once_self"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that c rows made and broke do to the other side, and to the results.
CREATE FUNCTION "once_self"._right_link(_m pgjoin._moment, _pairs "once_self"._pair[]) RETURNS "once_self"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "once_self"._left_rows[];
    _lost "once_self"._left_rows[];
    _deltas "once_self"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "once_self"._left_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id
        RETURNING ROW(s.*)::"once_self"._left_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "once_self"._left_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."k", o."t", o."v", o."c_k", o."c_t", o."c_v")::"once_self"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "once_self"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"once_self"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "once_self"._on_right(_m pgjoin._moment, _changes "once_self"._change[], INOUT _out "once_self"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "once_self"._right_rows[];
    _news "once_self"._right_rows[];
    _pairs "once_self"._pair[];
    _lone "once_self"._right_rows[];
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
           )::"once_self"._right_rows) FILTER (WHERE w.writes AND v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"once_self"._right_rows AS o, o.* FROM "once_self"._right_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.deleted THEN CASE WHEN was.present THEN 'applied' ELSE 'duplicate' END
            WHEN was.present AND o._fields = c.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_self"._right_passes(c.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) judged
    ) v,
    LATERAL (SELECT v.verdict = 'applied' OR (v.verdict = 'filtered' AND was.present) AS writes) w,
    -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
    LATERAL (SELECT was.present AND v.stays AND NOT o._held AS corrects,
                    v.stays AND c.early AND (NOT was.present OR o._held) AS held) k,
    LATERAL (SELECT CASE WHEN k.held THEN 'infinity' ELSE pgjoin._dated(greatest(c.at, _m.now)) END AS date) d;
    IF _olds IS NULL AND _news IS NULL THEN
        RETURN;
    END IF;

    SELECT INTO _pairs ARRAY(
        SELECT ROW(1, z.y, z.x)::"once_self"._pair
        FROM (SELECT x._key, array_agg(x ORDER BY x._row) AS arrivals
              FROM unnest(_news) x
              WHERE x._matches = 0 AND NOT x._held
              GROUP BY x._key) q,
        LATERAL (SELECT (q.arrivals[1]).*) x,
        LATERAL (
            SELECT unnest(q.arrivals) AS x, unnest(ARRAY(
                SELECT y.y
                FROM (SELECT * FROM "once_self"._left_pending w WHERE w._part = _p AND w._key = q._key ORDER BY w._row OFFSET 0) w,
                LATERAL (SELECT ROW(y.*)::"once_self"._left_rows AS y, y.* FROM "once_self"._left_rows y
                         WHERE y._part = _p AND y._key = w._key AND y._id = w._id AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) OFFSET 0) y
                WHERE true AND (x._id <> y._id)
                LIMIT cardinality(q.arrivals))) AS y
        ) z
        WHERE (z.y)._row IS NOT NULL
    );

    IF _olds IS NOT NULL THEN
        DELETE FROM "once_self"._right_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    WITH stored AS (
        INSERT INTO "once_self"._right_rows AS s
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
        RETURNING CASE WHEN s._matches = 0 AND NOT s._held THEN ROW(s.*)::"once_self"._right_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "once_self"._right_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "once_self"._right_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "once_self"._right_guarded(_m pgjoin._moment, _changes "once_self"._change[], _all "once_self"._outcome) RETURNS "once_self"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "once_self"._on_right(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "once_self"._right_guarded(_m, _changes[:_half], _all);
        RETURN "once_self"._right_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "once_self"._right_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id;
    PERFORM pgjoin._fail(_m, 'c', jsonb_build_object('k', (c.r)."k"), to_jsonb(c.r), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Both sides are c events.
CREATE FUNCTION "once_self".on_c(_m pgjoin._moment, _lefts "once_self"._change[], _rights "once_self"._change[], INOUT _all "once_self"._outcome)
LANGUAGE plpgsql AS $$
BEGIN
    IF _lefts IS NOT NULL THEN
        _all := "once_self"._left_guarded(_m, _lefts, _all);
    END IF;
    IF _rights IS NOT NULL THEN
        _all := "once_self"._right_guarded(_m, _rights, _all);
    END IF;
END
$$;

-- Adds a change for each row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "once_self"._with_releases(_m pgjoin._moment, _batch pgjoin._batch, _changes "once_self"._change[])
RETURNS "once_self"._change[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _seqs bigint[];
    _times timestamptz[];
    _left_clocks bigint[];
    _left_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_0, 5) END;
    _right_clocks bigint[];
    _right_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_0, 5) END;
BEGIN
    -- The end of the batch is the last step, and takes whatever no earlier one released.
    SELECT array_agg(s.seq) || _batch.seq, array_agg(s.at) || coalesce(_batch.stream_time, _m.latest),
           array_agg(pgjoin._slowest(_m.carries_0, s.clock_0, _m.others_clock_0)),
           array_agg(pgjoin._slowest(_m.carries_0, s.clock_0, _m.others_clock_0))
    INTO _seqs, _times, _left_clocks, _right_clocks
    FROM unnest(_batch.steps) s;

    RETURN ARRAY(
        WITH due AS (
            SELECT true AS is_left, h.t, h.ticket, h.key, h.id,
                   h.fields AS l, NULL::"once_self"._c_fields AS r,
                   coalesce(width_bucket(h.t + 4, _left_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "once_self"._left_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _left_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.l FROM unnest(_changes) c
                  WHERE c.is_left AND c.early AND c.t <= _left_last) h (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, h.t, h.ticket, h.key, h.id,
                   NULL::"once_self"._c_fields AS l, h.fields AS r,
                   coalesce(width_bucket(h.t + 4, _right_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "once_self"._right_rows s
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
        SELECT ROW(_m.arrivals + dense_rank() OVER (ORDER BY c.seq, c.step, c.t, c.ticket), c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, c.r)::"once_self"._change
        FROM merged c);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "once_self"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "once_self"._change[], _rights "once_self"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "once_self"._change[], rights "once_self"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _changes "once_self"._change[];
    _turns pgjoin._turn[];
BEGIN
    SELECT array_agg(c.c),
           array_agg(ROW(c.key, c.id, c.slice, c.is_left, c.known, c.known AND NOT c.releases, c.alone)::pgjoin._turn)
    INTO _changes, _turns
    FROM (
        SELECT c, c.*, s.slice,
               true AS alone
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
CREATE FUNCTION "once_self".apply(
    _p integer, _batch pgjoin._batch, _c_events "once_self"._c_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('once_self', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "once_self"._change[];
    _rights "once_self"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "once_self"._outcome;
BEGIN
    PERFORM pgjoin._check_wire('once_self', _wire, 2);
    IF _c_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, NULL)::"once_self"._change),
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
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 5 > least(greatest(e.clock_0, t.t), _m.others_clock_0)) IS TRUE AS early,
                       int8send(_m.arrivals + e.n) AS id
                FROM unnest(_c_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
                WHERE e.key IS NOT NULL
            ) c
            ORDER BY c.key
        ) c;
    END IF;

    IF _c_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, NULL, c.r)::"once_self"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, false AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.second_key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 5 > least(greatest(e.clock_0, t.t), _m.others_clock_0)) IS TRUE AS early,
                       int8send(_m.arrivals + e.n) AS id
                FROM unnest(_c_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
                WHERE e.second_key IS NOT NULL
            ) c
            ORDER BY c.key
        ) c;
    END IF;

    _end.arrivals := _end.arrivals + _batch.events;
    SELECT array_agg(c) FILTER (WHERE c.is_left), array_agg(c) FILTER (WHERE NOT c.is_left),
           array_agg(c.key), min(c.at), bool_or(c.known),
           greatest(_end.arrivals, max(c.arrival))
    INTO _lefts, _rights, _keys, _start, _ordered, _end.arrivals
    FROM unnest("once_self"._with_releases(_m, _batch, _lefts || _rights)) c;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "once_self"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
        LOOP
            _m := pgjoin._advance(_m, _round.at);
            IF _round.lefts IS NOT NULL OR _round.rights IS NOT NULL THEN
                _lefts := _round.lefts;
                _rights := _round.rights;
            END IF;
            _all := "once_self".on_c(_m, _lefts, _rights, _all);
        END LOOP;
        PERFORM "once_self"._write(_end, _all.deltas);
    END IF;

    -- An event went to both sides, and counts once.

    _all.applied := ARRAY(SELECT unnest(_all.applied) EXCEPT SELECT unnest('{NULL}'::integer[]));
    _all.duplicate := ARRAY(SELECT unnest(_all.duplicate) EXCEPT SELECT unnest('{NULL}'::integer[] || _all.applied));
    _all.filtered := ARRAY(SELECT unnest(_all.filtered) EXCEPT SELECT unnest('{NULL}'::integer[] || _all.applied || _all.duplicate));
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "once_self".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('once_self', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "once_self"._left_rows[];
    _right_rows "once_self"._right_rows[];
BEGIN
    SELECT INTO _left_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "once_self"._left_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"once_self"._left_rows AS s FROM "once_self"._left_rows s WHERE s._part = _p AND s._key = w._key AND s._id = w._id OFFSET 0) s);
    PERFORM "once_self"._left_drop(_m, _left_rows);
    _count := _count + cardinality(_left_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"once_self"._left_rows AS s FROM "once_self"._left_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "once_self"._left_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "once_self"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "once_self"._right_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"once_self"._right_rows AS s FROM "once_self"._right_rows s WHERE s._part = _p AND s._key = w._key AND s._id = w._id OFFSET 0) s);
    PERFORM "once_self"._right_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"once_self"._right_rows AS s FROM "once_self"._right_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "once_self"._right_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "once_self"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "once_self"."results" AS
SELECT "k", "t", "v", "c_k", "c_t", "c_v" FROM "once_self"._results;

CREATE VIEW "once_self"."pending" AS
SELECT 'c'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "once_self"._left_pending w
JOIN "once_self"._left_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'once_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
UNION ALL
SELECT 'c'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "once_self"._right_pending w
JOIN "once_self"._right_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'once_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "once_self"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'once_self';

CREATE FUNCTION "once_self"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "once_self"._c_fields := jsonb_populate_record(NULL::"once_self"._c_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "once_self"._c_fields := jsonb_populate_record(NULL::"once_self"._c_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"once_self"._c_fields)."t");
    _lefts "once_self"._left_rows[];
    _rights "once_self"._right_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"once_self"._left_rows) INTO _lefts
    FROM (SELECT * FROM "once_self"._left_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"once_self"._right_rows) INTO _rights
    FROM (SELECT * FROM "once_self"._right_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'once_self' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT _s._l, _s._r FROM unnest(_lefts) x JOIN "once_self"._results _s ON _s._part = _p AND _s._l = x._row WHERE _s._r > 0
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            nullif(x._since, 'infinity'), 'c', '#' || (abs(x._row) & (1::bigint << 52) - 1), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 5, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched c ' || found.names, 'matched a c that is no longer listed')
                ELSE coalesce((
                    SELECT 'c ' || '#' || (abs(y._row) & (1::bigint << 52) - 1) || CASE
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        WHEN y._matches > 0 THEN ' has been used by another row'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    WHERE (x._id <> y._id)
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no c is stored for this key; one that failed its where would have left no trace') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg('#' || (abs(y._row) & (1::bigint << 52) - 1) ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN x._held THEN 'held'
            WHEN NOT (x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon)) THEN 'expired'
            WHEN found.rows IS NOT NULL OR x._matches > 0 THEN 'joined'
            ELSE 'waiting' END AS status) v
        UNION ALL
        SELECT ROW(
            nullif(x._since, 'infinity'), 'c', '#' || (abs(x._row) & (1::bigint << 52) - 1), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 5, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched c ' || found.names, 'matched a c that is no longer listed')
                ELSE coalesce((
                    SELECT 'c ' || '#' || (abs(y._row) & (1::bigint << 52) - 1) || CASE
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        WHEN y._matches > 0 THEN ' has been used by another row'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    WHERE (x._id <> y._id)
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no c is stored for this key; one that failed its where would have left no trace') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg('#' || (abs(y._row) & (1::bigint << 52) - 1) ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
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
ALTER FUNCTION "once_self".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "once_self".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "once_self".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "once_self" FROM PUBLIC;

SELECT pgjoin._register('once_self', E'{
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
          ]
        },
        {
          "key": [
            "k"
          ]
        }
      ],
      "needs_time": true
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
        0
      ]
    }
  ],
  "clock": {
    "steps": true
  },
  "timers": true
}');
SELECT pgjoin.set_ttl('once_self', 'state', '30 days');
SELECT pgjoin.set_ttl('once_self', 'changes', '7 days');
SELECT pgjoin.set_ttl('once_self', 'dead_letters', '30 days');
SELECT pgjoin._distribute('once_self');
