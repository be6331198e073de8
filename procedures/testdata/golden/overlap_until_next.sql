-- overlap_until_next: overlap anti join of a (l) and b (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "overlap_until_next";

CREATE TYPE "overlap_until_next"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "overlap_until_next"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.overlap_until_next.select.id', 'value', 'l."id"'),
    ('joins.overlap_until_next.select.k', 'value', 'l."k"'),
    ('joins.overlap_until_next.select.t', 'value', 'l."t"'),
    ('joins.overlap_until_next.select.v', 'value', 'l."v"'),
    ('joins.overlap_until_next.select.valid_from', 'value', 'valid_from'),
    ('joins.overlap_until_next.select.valid_to', 'value', 'valid_to')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"overlap_until_next"._a_fields).*) l, (SELECT (NULL::"overlap_until_next"._b_fields).*) r, (SELECT (NULL::"overlap_until_next"._a_fields)."t" AS valid_from, (NULL::"overlap_until_next"._a_fields)."t" AS valid_to) _span')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('overlap_until_next', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (valid_from) AS "valid_from",
           (valid_to) AS "valid_to"
    FROM (SELECT (NULL::"overlap_until_next"._a_fields).*) l, (SELECT (NULL::"overlap_until_next"._b_fields).*) r, (SELECT (NULL::"overlap_until_next"._a_fields)."t" AS valid_from, (NULL::"overlap_until_next"._a_fields)."t" AS valid_to) _span
$sql$);


CREATE TABLE "overlap_until_next"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _spans      int8range[] NOT NULL, -- its partners' lifetimes
    _fields     "overlap_until_next"._a_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "overlap_until_next"._a_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "overlap_until_next"._a_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _to SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _spans SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "overlap_until_next"._a_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until_next"._a_rows (_key, _t, _row);
CREATE INDEX ON "overlap_until_next"._a_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "overlap_until_next"._a_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "overlap_until_next"._a_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "overlap_until_next"._a_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "overlap_until_next"._a_pending (_row);
CREATE INDEX ON "overlap_until_next"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "overlap_until_next"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "overlap_until_next"._b_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "overlap_until_next"._b_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "overlap_until_next"._b_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _t SET STATISTICS 5,
    ALTER _to SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _held SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "overlap_until_next"._b_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until_next"._b_rows (_key, _t, _row);
CREATE INDEX ON "overlap_until_next"._b_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "overlap_until_next"._b_rows (_part, _t) WHERE _held;

-- The pending buffer: the rows that have no partner.
CREATE TABLE "overlap_until_next"._b_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "overlap_until_next"._b_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "overlap_until_next"._b_pending (_row);
CREATE INDEX ON "overlap_until_next"._b_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('overlap_until_next');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('overlap_until_next', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, 0::bigint AS _from, ''::bytea AS _key,
           (NULL::"overlap_until_next"._output).*
$sql$);

CREATE TABLE "overlap_until_next"._results (LIKE "overlap_until_next"._delta, _part integer NOT NULL);
ALTER TABLE "overlap_until_next"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "overlap_until_next"._results (_l, _r, _from);
CREATE INDEX ON "overlap_until_next"._results (_r) WHERE _r > 0;
CREATE INDEX ON "overlap_until_next"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "overlap_until_next"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until_next"._a_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "overlap_until_next"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until_next"._b_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "overlap_until_next"._change AS (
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
    l "overlap_until_next"._a_fields,
    r "overlap_until_next"._b_fields
);

CREATE TYPE "overlap_until_next"._pair AS (diff integer, l "overlap_until_next"._a_rows, r "overlap_until_next"._b_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "overlap_until_next"._outcome AS (deltas "overlap_until_next"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "overlap_until_next"._project("overlap_until_next"._a_fields, "overlap_until_next"._b_fields, int8range)
RETURNS SETOF "overlap_until_next"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (valid_from) AS "valid_from",
           (valid_to) AS "valid_to"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r,
         (SELECT pgjoin._time(lower($3), (NULL::"overlap_until_next"._a_fields)."t") AS valid_from,
                 pgjoin._time(upper($3), (NULL::"overlap_until_next"._a_fields)."t") AS valid_to) _span;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "overlap_until_next"._write(_m pgjoin._moment, _deltas "overlap_until_next"._delta[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) _all (_d) WHERE (_d)._diff < 0) THEN
        -- Of a result's deltas only a first retraction and a last emission count, and not even those if they are alike.
        WITH ends AS (
            SELECT _d.*, lag(_d._diff) OVER _same IS NULL AS _is_first, lead(_d._diff) OVER _same IS NULL AS _is_last
            FROM (SELECT (_e).*, _n FROM (SELECT unnest(_deltas), generate_subscripts(_deltas, 1)) _numbered (_e, _n)) _d
            WINDOW _same AS (PARTITION BY _d._l, _d._r, _d._from ORDER BY _d._n)
        ), net AS (
            SELECT -1 AS _diff, _d._l, _d._r, _d._from, _d._key, _d."id", _d."k", _d."t", _d."v", _d."valid_from", _d."valid_to"
            FROM ends _e, LATERAL (SELECT * FROM "overlap_until_next"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r AND _s._from = _e._from OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._from, _d._key, _d."id", _d."k", _d."t", _d."v", _d."valid_from", _d."valid_to" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"overlap_until_next"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._from, _d._key, _d."id", _d."k", _d."t", _d."v", _d."valid_from", _d."valid_to")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "overlap_until_next"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r AND _s._from = _d._from;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "overlap_until_next"._results
    SELECT _d._l, _d._r, _d._from, _d._key, _d."id", _d."k", _d."t", _d."v", _d."valid_from", _d."valid_to", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Accounts for a rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "overlap_until_next"._a_settle(_m pgjoin._moment, _leaving "overlap_until_next"._a_rows[], _entering "overlap_until_next"._a_rows[])
RETURNS "overlap_until_next"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "overlap_until_next"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._a_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
        _deltas :=
            ARRAY(
                SELECT ROW(-1, s._row, 0, coalesce(lower(gap), 0), s._key, o."id", o."k", o."t", o."v", o."valid_from", o."valid_to")::"overlap_until_next"._delta
                FROM unnest(_leaving) s,
                LATERAL (SELECT unnest(int8multirange(int8range(s._t, s._to)) - int8multirange(VARIADIC s._spans)) WHERE s._t IS NOT NULL UNION ALL SELECT NULL WHERE s._t IS NULL) g (gap),
                (SELECT (NULL::"overlap_until_next"._output).*) o);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "overlap_until_next"._a_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
        _deltas := _deltas ||
            ARRAY(
                SELECT ROW(1, s._row, 0, coalesce(lower(gap), 0), s._key, o."id", o."k", o."t", o."v", o."valid_from", o."valid_to")::"overlap_until_next"._delta
                FROM unnest(_entering) s,
                LATERAL (SELECT unnest(int8multirange(int8range(s._t, s._to)) - int8multirange(VARIADIC s._spans)) WHERE s._t IS NOT NULL UNION ALL SELECT NULL WHERE s._t IS NULL) g (gap),
                "overlap_until_next"._project(s._fields, NULL, gap) o);
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired a rows. Their results stay, frozen.
CREATE FUNCTION "overlap_until_next"._a_drop(_m pgjoin._moment, _rows "overlap_until_next"._a_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "overlap_until_next"._a_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "overlap_until_next"._a_pending w USING unnest(_rows) s WHERE (s._matches = 0 OR NOT isempty(int8multirange(int8range(s._t, s._to)) - int8multirange(VARIADIC s._spans))) AND NOT s._held AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "overlap_until_next"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that a rows made and broke do to the other side, and to the results.
CREATE FUNCTION "overlap_until_next"._a_link(_m pgjoin._moment, _pairs "overlap_until_next"._pair[]) RETURNS "overlap_until_next"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "overlap_until_next"._b_rows[];
    _lost "overlap_until_next"._b_rows[];
    _deltas "overlap_until_next"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "overlap_until_next"._b_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"overlap_until_next"._b_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "overlap_until_next"._b_settle(_m, _found, _lost);
    RETURN _deltas;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "overlap_until_next".on_a(_m pgjoin._moment, _changes "overlap_until_next"._change[], INOUT _out "overlap_until_next"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "overlap_until_next"._a_rows[];
    _news "overlap_until_next"._a_rows[];
    _pairs "overlap_until_next"._pair[];
    _lone "overlap_until_next"._a_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               c.t,
               NULL,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE false END,
               k.held,
               c.key,
               c.id,
               CASE WHEN k.corrects THEN o._spans ELSE '{}' END,
               c.l
           )::"overlap_until_next"._a_rows) FILTER (WHERE w.writes AND v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"overlap_until_next"._a_rows AS o, o.* FROM "overlap_until_next"._a_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 10 <= c.clock OR (was.present AND o._t + 10 <= c.clock) THEN 'late'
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

    WITH points AS (
        SELECT DISTINCT x._key, x._t, x._row FROM unnest(_olds || _news) x WHERE x._t IS NOT NULL AND NOT x._held
    ), neighbours AS (
        SELECT (array_agg(n.s))[1] AS s, bool_or(n.moves) AS moves
        FROM points x,
        LATERAL (
            (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s, s._to IS NULL OR s._to >= x._t AS moves FROM "overlap_until_next"._a_rows s
             WHERE s._part = _p AND s._key = x._key AND s._t <= x._t AND (s._t, s._row) < (x._t, x._row)
               AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
               AND (s._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
             ORDER BY s._t DESC, s._row DESC LIMIT 1)
            UNION ALL
            (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s, false FROM "overlap_until_next"._a_rows s
             WHERE s._part = _p AND s._key = x._key AND s._t >= x._t AND (s._t, s._row) > (x._t, x._row)
               AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
               AND (s._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
             ORDER BY s._t, s._row LIMIT 1)
        ) n
        GROUP BY (n.s)._row
    ), ended AS (
        SELECT a.s, a.is_new, a.moves, CASE WHEN k.takes_part THEN lead(x._t) OVER (PARTITION BY x._key, k.takes_part ORDER BY x._t, x._row) END AS _to
        FROM (SELECT s, false, moves FROM neighbours UNION ALL SELECT unnest(_news), true, true) a (s, is_new, moves),
        LATERAL (SELECT (a.s).*) x,
        LATERAL (SELECT x._t IS NOT NULL AND NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL AS takes_part) k
    )
    SELECT _olds || array_agg(e.s) FILTER (WHERE NOT e.is_new), array_agg(ROW(x._row, x._at, x._since, x._t, e._to, x._part, x._matches, x._met, x._held, x._key, x._id, x._spans, x._fields)::"overlap_until_next"._a_rows)
    INTO _olds, _news
    FROM ended e, LATERAL (SELECT (e.s).*) x
    WHERE e.is_new OR (e.moves AND e._to IS DISTINCT FROM x._to);

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, c.x, y.y)::"overlap_until_next"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"overlap_until_next"._b_rows AS y, y.* FROM "overlap_until_next"._b_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t >= coalesce((SELECT s._t FROM "overlap_until_next"._b_rows s
                                   WHERE s._part = _p AND s._key = x._key AND s._t <= x._t
                                     AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
                                   ORDER BY s._t DESC LIMIT 1), x._t)
              AND y._t < coalesce(x._to, 9223372036854775807)
              AND x._t IS NOT NULL AND int8range(y._t, y._to) && int8range(x._t, x._to)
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
                    SELECT ROW(c.diff, c.x, y.y)::"overlap_until_next"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"overlap_until_next"._b_rows AS y, y.* FROM "overlap_until_next"._b_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t >= coalesce((SELECT s._t FROM "overlap_until_next"._b_rows s
                                               WHERE s._part = _p AND s._key = x._key AND s._t <= x._t
                                                 AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
                                               ORDER BY s._t DESC LIMIT 1), x._t)
                          AND y._t < coalesce(x._to, 9223372036854775807)
                          AND x._t IS NOT NULL AND int8range(y._t, y._to) && int8range(x._t, x._to)
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
                        OFFSET 0
                    ) y
                    WHERE NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._to, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, pgjoin._respan(n._spans, c.added, c.removed), n._fields)::"overlap_until_next"._a_rows
                FROM unnest(_news) n
                -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
                FULL JOIN (
                    SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain,
                               array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff > 0) AS added,
                               array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff < 0) AS removed
                    FROM unnest(_pairs) p, LATERAL (SELECT (p.r).*) r
                    GROUP BY 1, 2, 3
                    ORDER BY 1, 2, 3
                ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
                WHERE coalesce(n._row, 0) <> 0
            );
            PERFORM "overlap_until_next"._write(_m, _out.deltas || "overlap_until_next"._a_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._a_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    WITH stored AS (
        INSERT INTO "overlap_until_next"._a_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._to, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, pgjoin._respan(n._spans, c.added, c.removed), n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.l)._key, (p.l)._id, (p.l)._row, sum(p.diff) AS gain,
                       array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff > 0) AS added,
                       array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff < 0) AS removed
            FROM unnest(_pairs) p, LATERAL (SELECT (p.r).*) r
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN (s._matches = 0 OR NOT isempty(int8multirange(int8range(s._t, s._to)) - int8multirange(VARIADIC s._spans))) AND NOT s._held THEN ROW(s.*)::"overlap_until_next"._a_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "overlap_until_next"._a_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE (o._matches = 0 OR NOT isempty(int8multirange(int8range(o._t, o._to)) - int8multirange(VARIADIC o._spans))) AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "overlap_until_next"._a_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "overlap_until_next"._a_guarded(_m pgjoin._moment, _changes "overlap_until_next"._change[], _all "overlap_until_next"._outcome) RETURNS "overlap_until_next"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "overlap_until_next".on_a(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "overlap_until_next"._a_guarded(_m, _changes[:_half], _all);
        RETURN "overlap_until_next"._a_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "overlap_until_next"._a_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id]);
    PERFORM pgjoin._fail(_m, 'a', jsonb_build_object('k', (c.l)."k"), to_jsonb(c.l), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Accounts for b rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "overlap_until_next"._b_settle(_m pgjoin._moment, _leaving "overlap_until_next"._b_rows[], _entering "overlap_until_next"._b_rows[])
RETURNS "overlap_until_next"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "overlap_until_next"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._b_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "overlap_until_next"._b_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired b rows. Their results stay, frozen.
CREATE FUNCTION "overlap_until_next"._b_drop(_m pgjoin._moment, _rows "overlap_until_next"._b_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "overlap_until_next"._b_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    DELETE FROM "overlap_until_next"._b_pending w USING unnest(_rows) s WHERE s._matches = 0 AND NOT s._held AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'b', 'expired',
           jsonb_build_object('k', (s._fields)."k"),
           'no a came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "overlap_until_next"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that b rows made and broke do to the other side, and to the results.
CREATE FUNCTION "overlap_until_next"._b_link(_m pgjoin._moment, _pairs "overlap_until_next"._pair[]) RETURNS "overlap_until_next"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "overlap_until_next"._a_rows[];
    _lost "overlap_until_next"._a_rows[];
    _deltas "overlap_until_next"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "overlap_until_next"._a_rows s
        SET _matches = s._matches + c.gain, _met = true, _spans = pgjoin._respan(s._spans, c.added, c.removed)
        FROM (
            SELECT (p.l)._key, (p.l)._id, sum(p.diff) AS gain,
                   array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff > 0) AS added,
                   array_agg(int8range(r._t, r._to)) FILTER (WHERE p.diff < 0) AS removed, (array_agg(p.l))[1] AS before
            FROM unnest(_pairs) p, LATERAL (SELECT (p.r).*) r
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id])
        RETURNING ROW(s.*)::"overlap_until_next"._a_rows AS s, c.before
    )
    SELECT array_agg(before) FILTER (WHERE ((before)._matches = 0 OR NOT isempty(int8multirange(int8range((before)._t, (before)._to)) - int8multirange(VARIADIC (before)._spans))) AND NOT (before)._held),
           array_agg(s) FILTER (WHERE ((s)._matches = 0 OR NOT isempty(int8multirange(int8range((s)._t, (s)._to)) - int8multirange(VARIADIC (s)._spans))) AND NOT (s)._held)
    INTO _found, _lost
    FROM recounted;
    _deltas := "overlap_until_next"._a_settle(_m, _found, _lost);
    RETURN _deltas;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "overlap_until_next".on_b(_m pgjoin._moment, _changes "overlap_until_next"._change[], INOUT _out "overlap_until_next"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "overlap_until_next"._b_rows[];
    _news "overlap_until_next"._b_rows[];
    _pairs "overlap_until_next"._pair[];
    _lone "overlap_until_next"._b_rows[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row WHEN k.held THEN -c.ticket ELSE c.arrival END,
               d.date,
               CASE WHEN k.corrects THEN o._since ELSE d.date END,
               c.t,
               NULL,
               _p,
               CASE WHEN k.corrects THEN o._matches ELSE 0 END,
               CASE WHEN k.corrects THEN o._met ELSE false END,
               k.held,
               c.key,
               c.id,
               c.r
           )::"overlap_until_next"._b_rows) FILTER (WHERE w.writes AND v.stays),
           _out.late || array_agg(c.n) FILTER (WHERE v.verdict = 'late'),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.late, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"overlap_until_next"._b_rows AS o, o.* FROM "overlap_until_next"._b_rows o WHERE c.known AND o._part = _p AND o._key || o._id = c.key || c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
            WHEN c.releases THEN CASE WHEN o._row = -c.ticket THEN 'applied' ELSE 'void' END
            WHEN c.t + 10 <= c.clock OR (was.present AND o._t + 10 <= c.clock) THEN 'late'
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

    WITH points AS (
        SELECT DISTINCT x._key, x._t, x._row FROM unnest(_olds || _news) x WHERE x._t IS NOT NULL AND NOT x._held
    ), neighbours AS (
        SELECT (array_agg(n.s))[1] AS s, bool_or(n.moves) AS moves
        FROM points x,
        LATERAL (
            (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s, s._to IS NULL OR s._to >= x._t AS moves FROM "overlap_until_next"._b_rows s
             WHERE s._part = _p AND s._key = x._key AND s._t <= x._t AND (s._t, s._row) < (x._t, x._row)
               AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
               AND (s._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
             ORDER BY s._t DESC, s._row DESC LIMIT 1)
            UNION ALL
            (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s, false FROM "overlap_until_next"._b_rows s
             WHERE s._part = _p AND s._key = x._key AND s._t >= x._t AND (s._t, s._row) > (x._t, x._row)
               AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
               AND (s._row IN (SELECT _row FROM unnest(_olds))) IS NOT TRUE
             ORDER BY s._t, s._row LIMIT 1)
        ) n
        GROUP BY (n.s)._row
    ), ended AS (
        SELECT a.s, a.is_new, a.moves, CASE WHEN k.takes_part THEN lead(x._t) OVER (PARTITION BY x._key, k.takes_part ORDER BY x._t, x._row) END AS _to
        FROM (SELECT s, false, moves FROM neighbours UNION ALL SELECT unnest(_news), true, true) a (s, is_new, moves),
        LATERAL (SELECT (a.s).*) x,
        LATERAL (SELECT x._t IS NOT NULL AND NOT x._held AS takes_part) k
    )
    SELECT _olds || array_agg(e.s) FILTER (WHERE NOT e.is_new), array_agg(ROW(x._row, x._at, x._since, x._t, e._to, x._part, x._matches, x._met, x._held, x._key, x._id, x._fields)::"overlap_until_next"._b_rows)
    INTO _olds, _news
    FROM ended e, LATERAL (SELECT (e.s).*) x
    WHERE e.is_new OR (e.moves AND e._to IS DISTINCT FROM x._to);

    SELECT INTO _pairs ARRAY(
        SELECT ROW(c.diff, y.y, c.x)::"overlap_until_next"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"overlap_until_next"._a_rows AS y, y.* FROM "overlap_until_next"._a_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._t >= coalesce((SELECT s._t FROM "overlap_until_next"._a_rows s
                                   WHERE s._part = _p AND s._key = x._key AND s._t <= x._t
                                     AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
                                   ORDER BY s._t DESC LIMIT 1), x._t)
              AND y._t < coalesce(x._to, 9223372036854775807)
              AND x._t IS NOT NULL AND int8range(y._t, y._to) && int8range(x._t, x._to)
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
                    SELECT ROW(c.diff, y.y, c.x)::"overlap_until_next"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"overlap_until_next"._a_rows AS y, y.* FROM "overlap_until_next"._a_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._t >= coalesce((SELECT s._t FROM "overlap_until_next"._a_rows s
                                               WHERE s._part = _p AND s._key = x._key AND s._t <= x._t
                                                 AND s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND NOT s._held
                                               ORDER BY s._t DESC LIMIT 1), x._t)
                          AND y._t < coalesce(x._to, 9223372036854775807)
                          AND x._t IS NOT NULL AND int8range(y._t, y._to) && int8range(x._t, x._to)
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
                        OFFSET 0
                    ) y
                    WHERE NOT x._held
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            _news := ARRAY(
                SELECT ROW(n._row, n._at, n._since, n._t, n._to, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields)::"overlap_until_next"._b_rows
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
            PERFORM "overlap_until_next"._write(_m, _out.deltas || "overlap_until_next"._b_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._b_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[o._key || o._id]);
    END IF;
    WITH stored AS (
        INSERT INTO "overlap_until_next"._b_rows AS s
        SELECT n._row, n._at, n._since, n._t, n._to, n._part, n._matches + coalesce(c.gain, 0), n._met OR c.gain IS NOT NULL, n._held, n._key, n._id, n._fields
        FROM unnest(_news) n
        -- A full join is never a nested loop, which would be quadratic here. Its columns keep the rows in the index's order.
        FULL JOIN (
            SELECT (p.r)._key, (p.r)._id, (p.r)._row, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2, 3
            ORDER BY 1, 2, 3
        ) c ON c._key = n._key AND c._id = n._id AND c._row = n._row
        WHERE coalesce(n._row, 0) <> 0
        RETURNING CASE WHEN s._matches = 0 AND NOT s._held THEN ROW(s.*)::"overlap_until_next"._b_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    WHERE NOT s._held
    GROUP BY 4;
    _out.deltas := _out.deltas || "overlap_until_next"._b_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0 AND NOT o._held), _lone);
    _out.deltas := _out.deltas || "overlap_until_next"._b_link(_m, _pairs);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "overlap_until_next"._b_guarded(_m pgjoin._moment, _changes "overlap_until_next"._change[], _all "overlap_until_next"._outcome) RETURNS "overlap_until_next"._outcome
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "overlap_until_next".on_b(_m, _changes, _all);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) c WHERE c.releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT c FROM unnest(_changes) c ORDER BY c.arrival);
        _all := "overlap_until_next"._b_guarded(_m, _changes[:_half], _all);
        RETURN "overlap_until_next"._b_guarded(_m, _changes[_half + 1:], _all);
    END IF;
    DELETE FROM "overlap_until_next"._b_rows s USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) c WHERE s._part = _p AND s._key || s._id = ANY (ARRAY[c._key || c._id]);
    PERFORM pgjoin._fail(_m, 'b', jsonb_build_object('k', (c.r)."k"), to_jsonb(c.r), SQLERRM)
    FROM unnest(_changes) c;
    RETURN _all;
END
$$;

-- Adds a change for each row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "overlap_until_next"._with_releases(_m pgjoin._moment, _batch pgjoin._batch, _changes "overlap_until_next"._change[])
RETURNS "overlap_until_next"._change[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _seqs bigint[];
    _times timestamptz[];
    _left_clocks bigint[];
    _left_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_0, 2) END;
    _right_clocks bigint[];
    _right_last bigint := CASE WHEN _m.final THEN 9223372036854775807 ELSE pgjoin._behind(_m.clock_1, 2) END;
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
                   h.fields AS l, NULL::"overlap_until_next"._b_fields AS r,
                   coalesce(width_bucket(h.t + 1, _left_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "overlap_until_next"._a_rows s
                  WHERE s._part = _p AND s._held AND s._t <= _left_last
                  UNION ALL
                  SELECT c.t, c.ticket, c.key, c.id, c.l FROM unnest(_changes) c
                  WHERE c.is_left AND c.early AND c.t <= _left_last) h (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, h.t, h.ticket, h.key, h.id,
                   NULL::"overlap_until_next"._a_fields AS l, h.fields AS r,
                   coalesce(width_bucket(h.t + 1, _right_clocks), 0) + 1 AS step
            FROM (SELECT s._t, -s._row, s._key, s._id, s._fields FROM "overlap_until_next"._b_rows s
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
        SELECT ROW(_m.arrivals + dense_rank() OVER (ORDER BY c.seq, c.step, c.t, c.ticket), c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, c.r)::"overlap_until_next"._change
        FROM merged c);
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "overlap_until_next"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "overlap_until_next"._change[], _rights "overlap_until_next"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "overlap_until_next"._change[], rights "overlap_until_next"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A new row can undo a pair, so whether a row ever had a partner depends on the order.
    _serial boolean := _m.pending_ttl IS DISTINCT FROM _m.state_ttl;
    _changes "overlap_until_next"._change[];
    _turns pgjoin._turn[];
BEGIN
    IF NOT _ordered AND _deadlines = '{}' AND NOT _serial THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT array_agg(c.c),
           array_agg(ROW(c.key, c.id, c.slice, c.is_left, c.known, c.known AND NOT c.releases, c.alone)::pgjoin._turn)
    INTO _changes, _turns
    FROM (
        SELECT c, c.*, s.slice,
               _serial OR c.known AND NOT c.releases AS alone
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
CREATE FUNCTION "overlap_until_next".apply(
    _p integer, _batch pgjoin._batch, _a_events "overlap_until_next"._a_event[], _b_events "overlap_until_next"._b_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('overlap_until_next', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "overlap_until_next"._change[];
    _rights "overlap_until_next"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "overlap_until_next"._outcome;
    _left_expired "overlap_until_next"._a_rows[];
    _right_expired "overlap_until_next"._b_rows[];
BEGIN
    PERFORM pgjoin._check_wire('overlap_until_next', _wire, 2);
    IF _a_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, c.l, NULL)::"overlap_until_next"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "overlap_until_next"._a_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_0 AS clock,
                       pgjoin._slowest(true, e.clock_0, _m.others_clock_0) AS own_clock,
                       pgjoin._slowest(_m.carries_1, e.clock_1, _m.others_clock_1) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 2 > least(greatest(e.clock_0, t.t), _m.others_clock_0)) IS TRUE AS early,
                       e.id AS id
                FROM unnest(_a_events) e, LATERAL (SELECT pgjoin._ticks((e.fields)."t") AS t) t
            ) c
        ) c;
    END IF;

    IF _b_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.t, c.clock, c.own_clock, c.other_clock, c.seq, c.ticket, c.early, c.releases, c.key, c.id, NULL, c.r)::"overlap_until_next"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "overlap_until_next"._b_rows s WHERE s._part = _p AND s._key || s._id = c.key || c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       t.t,
                       e.clock_1 AS clock,
                       pgjoin._slowest(true, e.clock_1, _m.others_clock_1) AS own_clock,
                       pgjoin._slowest(_m.carries_0, e.clock_0, _m.others_clock_0) AS other_clock,
                       e.seq, _m.arrivals + e.n AS ticket, false AS releases,
                       (NOT e.deleted AND t.t + 2 > least(greatest(e.clock_1, t.t), _m.others_clock_1)) IS TRUE AS early,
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
    FROM unnest("overlap_until_next"._with_releases(_m, _batch, _lefts || _rights)) c;
    IF _start IS NOT NULL THEN
        _m := pgjoin._advance(_m, _start);
        -- Only in a batch that spans a TTL can its own rows expire.
        IF _m.now <= _end.now - least(_m.pending_ttl, _m.results_ttl) THEN
            _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _m.now)) FROM unnest(_lefts || _rights) c);
        END IF;
        FOR _round IN
            SELECT * FROM "overlap_until_next"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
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
                LATERAL (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s FROM "overlap_until_next"._a_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
              AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock)) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "overlap_until_next"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "overlap_until_next"._a_drop(_m, _left_expired);
                END IF;
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s FROM "overlap_until_next"._b_rows s
                         WHERE c.known AND s._part = _p AND s._key || s._id = c.key || c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))
                                OR (s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
              AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock)) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "overlap_until_next"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "overlap_until_next"._b_drop(_m, _right_expired);
                END IF;
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "overlap_until_next"._a_guarded(_m, _lefts, _all);
            END IF;
            IF _rights IS NOT NULL THEN
                _all := "overlap_until_next"._b_guarded(_m, _rights, _all);
            END IF;
        END LOOP;
        PERFORM "overlap_until_next"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not a release, nor the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    IF _all.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'a', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 10 <= e.clock_0 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_0 - 10, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_a_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(e.seq, e.at, 'b', 'late', 't', jsonb_build_object('k', (e.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((e.fields)."t") + 10 <= e.clock_1 THEN (e.fields)."t"::text ELSE 'the time of the stored row' END,
                              pgjoin._time(e.clock_1 - 10, (e.fields)."t")),
                       e.message)::pgjoin._reject
            FROM unnest(_b_events) e
            WHERE (e.n IN (SELECT unnest(_all.late))) IS TRUE);
    END IF;
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "overlap_until_next".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('overlap_until_next', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "overlap_until_next"._a_rows[];
    _right_rows "overlap_until_next"._b_rows[];
BEGIN
    SELECT INTO _left_rows ARRAY(
        SELECT ROW(s.*)::"overlap_until_next"._a_rows
        FROM "overlap_until_next"._a_rows s, (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
      AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock
        ORDER BY s._t LIMIT _limit);
    IF _left_rows <> '{}' THEN
        PERFORM "overlap_until_next"._a_drop(_m, _left_rows);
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
        LATERAL (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s FROM "overlap_until_next"._a_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_left_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT INTO _left_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "overlap_until_next"._a_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s FROM "overlap_until_next"._a_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "overlap_until_next"._a_drop(_m, _left_rows);
    _count := _count + cardinality(_left_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"overlap_until_next"._a_rows AS s FROM "overlap_until_next"._a_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "overlap_until_next"._a_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT ROW(s.*)::"overlap_until_next"._b_rows
        FROM "overlap_until_next"._b_rows s, (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.now AS at) c
        WHERE s._part = _p AND s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
      AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock
        ORDER BY s._t LIMIT _limit);
    IF _right_rows <> '{}' THEN
        PERFORM "overlap_until_next"._b_drop(_m, _right_rows);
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
        LATERAL (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s FROM "overlap_until_next"._b_rows s WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= k.at OFFSET 0) s;
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
        SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
        FROM unnest(_right_rows) s
        WHERE NOT s._held
        GROUP BY 4;
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "overlap_until_next"._b_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s FROM "overlap_until_next"._b_rows s WHERE s._part = _p AND s._key || s._id = w._key || w._id OFFSET 0) s);
    PERFORM "overlap_until_next"._b_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"overlap_until_next"._b_rows AS s FROM "overlap_until_next"._b_rows s
                     WHERE s._part = _p AND s._key || s._id = k._key || k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "overlap_until_next"._b_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "overlap_until_next"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "overlap_until_next"."results" AS
SELECT "id", "k", "t", "v", "valid_from", "valid_to" FROM "overlap_until_next"._results;

CREATE VIEW "overlap_until_next"."pending" AS
SELECT 'a'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "overlap_until_next"._a_pending w
JOIN "overlap_until_next"._a_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'overlap_until_next'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL AND s._matches = 0
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_0 AS own_clock, _m.clock_1 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
  AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock)
UNION ALL
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "overlap_until_next"._b_pending w
JOIN "overlap_until_next"._b_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'overlap_until_next'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (SELECT FROM (SELECT _m.clock_1 AS own_clock, _m.clock_0 AS other_clock, _m.stream_time AS at) c
                  WHERE s._t <= pgjoin._behind(c.own_clock, 10) AND isfinite(s._at)
  AND s._to - 1 + 10 <= c.other_clock AND s._to + 10 <= c.own_clock);

CREATE VIEW "overlap_until_next"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'overlap_until_next';

CREATE FUNCTION "overlap_until_next"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "overlap_until_next"._a_fields := jsonb_populate_record(NULL::"overlap_until_next"._a_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "overlap_until_next"._b_fields := jsonb_populate_record(NULL::"overlap_until_next"._b_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _unit text := pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t");
    _lefts "overlap_until_next"._a_rows[];
    _rights "overlap_until_next"._b_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"overlap_until_next"._a_rows) INTO _lefts
    FROM (SELECT * FROM "overlap_until_next"._a_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"overlap_until_next"._b_rows) INTO _rights
    FROM (SELECT * FROM "overlap_until_next"._b_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'overlap_until_next' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, y._row
        FROM unnest(_lefts) x, unnest(_rights) y
        WHERE x._at > _m.state_horizon AND (x._met OR x._since > _m.pending_horizon) AND NOT x._held AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL
          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon) AND NOT y._held
          AND int8range(x._t, x._to) && int8range(y._t, y._to)
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            nullif(x._since, 'infinity'), 'a', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 2, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched b ' || found.names, 'matched a b that is no longer listed')
                ELSE coalesce((
                    SELECT 'b ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (true AND (x._fields)."k" IS NOT NULL AND x._t IS NOT NULL) THEN ' cannot match a null key or time'
                        WHEN miss.early > 0 THEN ' ends ' || coalesce(pgjoin._span(nullif(miss.early - 1, 0), _unit) || ' before', 'just as') || ' it starts'
                        WHEN miss.late > 0 THEN ' starts ' || coalesce(pgjoin._span(nullif(miss.late - 1, 0), _unit) || ' after', 'just as') || ' it ends'
                        WHEN isempty(int8range(x._t, x._to)) OR isempty(int8range(y._t, y._to)) THEN ' cannot meet it, as one of their lifetimes is empty'
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - (y._to - 1) AS early, y._t - w.last AS late
                        FROM (SELECT x._t, x._to - 1) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no b is stored for this key') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            _unit, x._t, x._t, x._to - 1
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
                WHEN 'held' THEN 'held until its side''s clock reaches ' || pgjoin._time(x._t + 2, (x._fields)."t")
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched a ' || found.names, 'matched a a that is no longer listed')
                ELSE coalesce((
                    SELECT 'a ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN miss.early > 0 THEN ' ends ' || coalesce(pgjoin._span(nullif(miss.early - 1, 0), _unit) || ' before', 'just as') || ' it starts'
                        WHEN miss.late > 0 THEN ' starts ' || coalesce(pgjoin._span(nullif(miss.late - 1, 0), _unit) || ' after', 'just as') || ' it ends'
                        WHEN isempty(int8range(x._t, x._to)) OR isempty(int8range(y._t, y._to)) THEN ' cannot meet it, as one of their lifetimes is empty'
                        WHEN y._held THEN ' is still held by the delay'
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    CROSS JOIN LATERAL (
                        SELECT w.first - (y._to - 1) AS early, y._t - w.last AS late
                        FROM (SELECT x._t, x._to - 1) w (first, last)) miss
                    ORDER BY y._t IS NULL, greatest(miss.early, miss.late, 0), y._row DESC
                    LIMIT 1
                ), 'no a is stored for this key') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            _unit, x._t, x._t, x._to - 1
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
ALTER FUNCTION "overlap_until_next".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "overlap_until_next".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "overlap_until_next".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "overlap_until_next" FROM PUBLIC;

SELECT pgjoin._register('overlap_until_next', E'{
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
SELECT pgjoin.set_ttl('overlap_until_next', 'state', '30 days');
SELECT pgjoin.set_ttl('overlap_until_next', 'changes', '7 days');
SELECT pgjoin.set_ttl('overlap_until_next', 'dead_letters', '30 days');
SELECT pgjoin._distribute('overlap_until_next');
