-- one_to_many: one_to_many inner join of a (l) and b (r).
SET LOCAL timezone = 'UTC';
CREATE SCHEMA "one_to_many";

CREATE TYPE "one_to_many"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "one_to_many"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check(key, use, sql, scope)
FROM (VALUES
    ('joins.one_to_many.select.id', 'value', 'l."id"'),
    ('joins.one_to_many.select.k', 'value', 'l."k"'),
    ('joins.one_to_many.select.t', 'value', 'l."t"'),
    ('joins.one_to_many.select.v', 'value', 'l."v"'),
    ('joins.one_to_many.select.b_id', 'value', 'r."id"'),
    ('joins.one_to_many.select.b_k', 'value', 'r."k"'),
    ('joins.one_to_many.select.b_t', 'value', 'r."t"'),
    ('joins.one_to_many.select.b_v', 'value', 'r."v"')
) expressions (key, use, sql),
(VALUES ('(SELECT (NULL::"one_to_many"._a_fields).*) l, (SELECT (NULL::"one_to_many"._b_fields).*) r')) visible (scope);

-- What a joined row holds: the select columns, then whatever else the aggregates read.
SELECT pgjoin._create_type('one_to_many', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v"
    FROM (SELECT (NULL::"one_to_many"._a_fields).*) l, (SELECT (NULL::"one_to_many"._b_fields).*) r
$sql$);


CREATE TABLE "one_to_many"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _part       integer NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many"._a_fields NOT NULL
);
ALTER TABLE "one_to_many"._a_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "one_to_many"._a_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "one_to_many"._a_rows (_key, _id) WITH (deduplicate_items = off);

CREATE TABLE "one_to_many"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many"._b_fields NOT NULL
) WITH (fillfactor = 90);
ALTER TABLE "one_to_many"._b_rows REPLICA IDENTITY FULL;
-- Rows are only ever looked up, so ANALYZE can make do with a small sample.
ALTER TABLE "one_to_many"._b_rows
    ALTER _row SET STATISTICS 5,
    ALTER _at SET STATISTICS 5,
    ALTER _since SET STATISTICS 5,
    ALTER _part SET STATISTICS 5,
    ALTER _matches SET STATISTICS 5,
    ALTER _met SET STATISTICS 5,
    ALTER _key SET STATISTICS 5,
    ALTER _id SET STATISTICS 5,
    ALTER _fields SET STATISTICS 5;
CREATE INDEX ON "one_to_many"._b_rows (_key, _id) WITH (deduplicate_items = off);

-- The pending buffer: the rows that have no partner.
CREATE TABLE "one_to_many"._b_pending (
    _row   bigint NOT NULL,
    _since timestamptz NOT NULL,
    _part  integer NOT NULL,
    _met   boolean NOT NULL,
    _key   bytea NOT NULL,
    _id    bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE "one_to_many"._b_pending REPLICA IDENTITY FULL;
CREATE INDEX ON "one_to_many"._b_pending (_row);
CREATE INDEX ON "one_to_many"._b_pending (_part, _since) WHERE NOT _met;

-- On Citus, before the types and functions that name the tables, which then go to the nodes as they are created.
SELECT pgjoin._distribute_tables('one_to_many');

-- A result that comes (+1) or goes (-1). _l and _r are the arrival numbers of its rows, or 0.
SELECT pgjoin._create_type('one_to_many', '_delta', $sql$
    SELECT 0 AS _diff, 0::bigint AS _l, 0::bigint AS _r, ''::bytea AS _key,
           (NULL::"one_to_many"._output).*
$sql$);

CREATE TABLE "one_to_many"._results (LIKE "one_to_many"._delta, _part integer NOT NULL);
ALTER TABLE "one_to_many"._results DROP _diff, REPLICA IDENTITY FULL;
CREATE INDEX ON "one_to_many"._results (_l, _r);
CREATE INDEX ON "one_to_many"._results (_r) WHERE _r > 0;
CREATE INDEX ON "one_to_many"._results ("k");

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "one_to_many"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "one_to_many"._a_fields
);

-- As the worker sends it: the nth event of its batch, with its key and id in their canonical bytes.
CREATE TYPE "one_to_many"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "one_to_many"._b_fields
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "one_to_many"._change AS (
    arrival bigint,
    at timestamptz,
    n integer,
    deleted boolean,
    known boolean,
    is_left boolean,
    key bytea,
    id bytea,
    l "one_to_many"._a_fields,
    r "one_to_many"._b_fields
);

CREATE TYPE "one_to_many"._pair AS (diff integer, l "one_to_many"._a_rows, r "one_to_many"._b_rows);

-- What a batch has done so far: its results, and the events (by their n) under each heading of the ledger.
CREATE TYPE "one_to_many"._outcome AS (deltas "one_to_many"._delta[], applied integer[], duplicate integer[], filtered integer[]);

SELECT pgjoin._execute($sql$
CREATE FUNCTION "one_to_many"._project("one_to_many"._a_fields, "one_to_many"._b_fields)
RETURNS SETOF "one_to_many"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes a batch's net effect. _deltas are in the order in which they arose.
CREATE FUNCTION "one_to_many"._write(_m pgjoin._moment, _deltas "one_to_many"._delta[]) RETURNS void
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
            SELECT -1 AS _diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v"
            FROM ends _e, LATERAL (SELECT * FROM "one_to_many"._results _s WHERE _s._part = _p AND _s._l = ANY (ARRAY[_e._l]) AND _s._r = _e._r OFFSET 0) _d
            WHERE _e._is_first AND _e._diff < 0
            UNION ALL
            SELECT _d._diff, _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v" FROM ends _d WHERE _d._is_last AND _d._diff > 0
        )
        SELECT array_agg(_e) INTO _deltas
        FROM (SELECT ROW(_d.*)::"one_to_many"._delta AS _e,
                     count(*) OVER (PARTITION BY _d._l, _d._r, ROW(_d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v")::text) AS _alike
              FROM net _d) _compared
        WHERE _alike = 1;

        DELETE FROM "one_to_many"._results _s USING unnest(_deltas) _d WHERE _d._diff < 0 AND _s._part = _p AND _s._l = ANY (ARRAY[_d._l]) AND _s._r = _d._r;
    END IF;
    IF coalesce(cardinality(_deltas), 0) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO "one_to_many"._results
    SELECT _d._l, _d._r, _d._key, _d."id", _d."k", _d."t", _d."v", _d."b_id", _d."b_k", _d."b_t", _d."b_v", _p FROM unnest(_deltas) _d WHERE _d._diff > 0;
END
$$;

-- Removes expired a rows. Their results stay, frozen.
CREATE FUNCTION "one_to_many"._a_drop(_m pgjoin._moment, _rows "one_to_many"._a_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "one_to_many"._a_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'left_results', least(s._at + _m.state_ttl, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "one_to_many"._results WHERE _part = _p AND _l = s._row OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that a rows made and broke do to the other side, and to the results.
CREATE FUNCTION "one_to_many"._a_link(_m pgjoin._moment, _pairs "one_to_many"._pair[]) RETURNS "one_to_many"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _p integer := _m.part;
    _found "one_to_many"._b_rows[];
    _lost "one_to_many"._b_rows[];
    _deltas "one_to_many"._delta[];
BEGIN
    WITH recounted AS (
        UPDATE "one_to_many"._b_rows s
        SET _matches = s._matches + c.gain, _met = true
        FROM (
            SELECT (p.r)._key, (p.r)._id, sum(p.diff) AS gain
            FROM unnest(_pairs) p
            GROUP BY 1, 2
            ORDER BY 1, 2
        ) c
        WHERE c.gain <> 0 AND s._part = _p AND s._key = ANY (ARRAY[c._key]) AND s._id = c._id
        RETURNING ROW(s.*)::"one_to_many"._b_rows AS s, s._matches, c.gain
    )
    SELECT array_agg(s) FILTER (WHERE _matches = gain), array_agg(s) FILTER (WHERE _matches = 0)
    INTO _found, _lost
    FROM recounted;
    _deltas := "one_to_many"._b_settle(_m, _found, _lost);
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v")::"one_to_many"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "one_to_many"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"one_to_many"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "one_to_many".on_a(_m pgjoin._moment, _changes "one_to_many"._change[], INOUT _out "one_to_many"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "one_to_many"._a_rows[];
    _news "one_to_many"._a_rows[];
    _pairs "one_to_many"._pair[];
BEGIN
    SELECT array_agg(o.o) FILTER (WHERE w.writes AND o._row IS NOT NULL),
           array_agg(ROW(
               CASE WHEN k.corrects THEN o._row ELSE c.arrival END,
               d.date,
               _p,
               c.key,
               c.id,
               c.l
           )::"one_to_many"._a_rows) FILTER (WHERE w.writes AND v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"one_to_many"._a_rows AS o, o.* FROM "one_to_many"._a_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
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
        SELECT ROW(c.diff, c.x, y.y)::"one_to_many"._pair AS p
        FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
        LATERAL (SELECT (c.x).*) x,
        LATERAL (
            SELECT ROW(y.*)::"one_to_many"._b_rows AS y, y.* FROM "one_to_many"._b_rows y
            WHERE y._part = _p AND y._key = x._key
              AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
            OFFSET 0
        ) y
        LIMIT 20000
    );
    IF cardinality(_pairs) = 20000 THEN
        -- There may be millions, so they are written as they come. A partner's pairs stay together, to cancel out.
        FOR _pairs IN
            SELECT array_agg(p ORDER BY (p).diff)
            FROM (
                SELECT p, rank() OVER (ORDER BY ((p).r)._row) / 20000 AS chunk
                FROM (
                    SELECT ROW(c.diff, c.x, y.y)::"one_to_many"._pair AS p
                    FROM (SELECT -1, unnest(_olds) UNION ALL SELECT 1, unnest(_news)) c (diff, x),
                    LATERAL (SELECT (c.x).*) x,
                    LATERAL (
                        SELECT ROW(y.*)::"one_to_many"._b_rows AS y, y.* FROM "one_to_many"._b_rows y
                        WHERE y._part = _p AND y._key = x._key
                          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
                        OFFSET 0
                    ) y
                ) every
            ) numbered
            GROUP BY chunk
        LOOP
            PERFORM "one_to_many"._write(_m, _out.deltas || "one_to_many"._a_link(_m, _pairs));
            _out.deltas := NULL;
        END LOOP;
        _pairs := NULL;
    END IF;

    IF _olds IS NOT NULL THEN
        DELETE FROM "one_to_many"._a_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    INSERT INTO "one_to_many"._a_rows SELECT * FROM unnest(_news);
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'left', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "one_to_many"._a_link(_m, _pairs);
END
$$;

-- Accounts for b rows that cease to be unmatched (_leaving) and that come to be (_entering).
CREATE FUNCTION "one_to_many"._b_settle(_m pgjoin._moment, _leaving "one_to_many"._b_rows[], _entering "one_to_many"._b_rows[])
RETURNS "one_to_many"._delta[]
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _deltas "one_to_many"._delta[];
BEGIN
    IF _leaving IS NOT NULL THEN
        DELETE FROM "one_to_many"._b_pending w USING unnest(_leaving) s WHERE w._part = _p AND w._row = ANY (ARRAY[s._row]);
    END IF;
    IF _entering IS NOT NULL THEN
        INSERT INTO "one_to_many"._b_pending
        SELECT s._row, s._since, _p, s._met, s._key, s._id FROM unnest(_entering) s;
    END IF;
    RETURN _deltas;
END
$$;

-- Removes expired b rows. Their results stay, frozen.
CREATE FUNCTION "one_to_many"._b_drop(_m pgjoin._moment, _rows "one_to_many"._b_rows[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
BEGIN
    IF coalesce(cardinality(_rows), 0) = 0 THEN
        RETURN;
    END IF;
    DELETE FROM "one_to_many"._b_rows s USING unnest(_rows) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    DELETE FROM "one_to_many"._b_pending w USING unnest(_rows) s WHERE s._matches = 0 AND w._part = _p AND w._row = ANY (ARRAY[s._row]);

    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _m.join_name, _p, least(s._since + _m.pending_ttl, _m.now), 'b', 'expired',
           jsonb_build_object('k', (s._fields)."k"),
           'no a came for it; it had waited since ' || s._since, to_jsonb(s._fields)
    FROM unnest(_rows) s
    WHERE NOT s._met AND s._since <= _m.pending_horizon;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
    SELECT _m.join_name, _p, 'right_results', least(CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END, _m.now), array_agg(s._row)
    FROM unnest(_rows) s
    WHERE EXISTS (SELECT FROM "one_to_many"._results WHERE _part = _p AND _r = s._row AND _r > 0 OFFSET 0)
    GROUP BY 4;
END
$$;

-- What the pairs that b rows made and broke do to the other side, and to the results.
CREATE FUNCTION "one_to_many"._b_link(_m pgjoin._moment, _pairs "one_to_many"._pair[]) RETURNS "one_to_many"._delta[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _deltas "one_to_many"._delta[];
BEGIN
    _deltas := _deltas || ARRAY(
        SELECT ROW(p.diff, (p.l)._row, (p.r)._row, (p.l)._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v")::"one_to_many"._delta
        FROM unnest(_pairs) p,
        -- What goes is read from the stored result, as it was when it was emitted.
        LATERAL (SELECT * FROM "one_to_many"._project((p.l)._fields, (p.r)._fields) WHERE p.diff > 0
                 UNION ALL
                 SELECT (NULL::"one_to_many"._output).* WHERE p.diff < 0) o
    );
    RETURN _deltas;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome so far.
CREATE FUNCTION "one_to_many".on_b(_m pgjoin._moment, _changes "one_to_many"._change[], INOUT _out "one_to_many"._outcome)
LANGUAGE plpgsql AS $$
DECLARE
    _p integer := _m.part;
    _olds "one_to_many"._b_rows[];
    _news "one_to_many"._b_rows[];
    _pairs "one_to_many"._pair[];
    _lone "one_to_many"._b_rows[];
    _gains integer[];
    _deltas "one_to_many"._delta[];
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
           )::"one_to_many"._b_rows) FILTER (WHERE w.writes AND v.stays),
           _out.applied || array_agg(c.n) FILTER (WHERE v.verdict = 'applied'),
           _out.duplicate || array_agg(c.n) FILTER (WHERE v.verdict = 'duplicate'),
           _out.filtered || array_agg(c.n) FILTER (WHERE v.verdict = 'filtered')
    INTO _olds, _news, _out.applied, _out.duplicate, _out.filtered
    FROM unnest(_changes) c
    LEFT JOIN LATERAL (
        SELECT ROW(o.*)::"one_to_many"._b_rows AS o, o.* FROM "one_to_many"._b_rows o WHERE c.known AND o._part = _p AND o._key = c.key AND o._id = c.id OFFSET 0
    ) o ON true,
    LATERAL (SELECT o._row IS NOT NULL AS present) was,
    LATERAL (
        SELECT verdict, verdict = 'applied' AND NOT c.deleted AS stays
        FROM (SELECT CASE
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
        SELECT array_agg(ROW(-1, y.y, x)::"one_to_many"._pair) INTO _pairs
        FROM unnest(_olds) x,
        LATERAL (
            SELECT ROW(y.*)::"one_to_many"._a_rows AS y
            FROM "one_to_many"._a_rows y
            WHERE y._part = _p AND y._key = x._key AND y._at > _m.state_horizon
            LIMIT 1
        ) y;
    END IF;
    -- The partner keeps no count, so a new pair goes straight to its result.
    SELECT array_agg(y.delta) FILTER (WHERE (y.delta)._diff IS NOT NULL),
           array_agg(CASE WHEN _pairs IS NOT NULL AND (x._row IN (SELECT (p.r)._row FROM unnest(_pairs) p)) IS TRUE
                          THEN CASE WHEN y.found THEN 0 ELSE -1 END
                          WHEN y.found THEN 1 END)
    INTO _deltas, _gains
    FROM unnest(_news) x
    LEFT JOIN LATERAL (
        SELECT (SELECT ROW(1, y._row, x._row, y._key, o."id", o."k", o."t", o."v", o."b_id", o."b_k", o."b_t", o."b_v")::"one_to_many"._delta
                FROM "one_to_many"._project(y._fields, x._fields) o) AS delta, true AS found
        FROM "one_to_many"._a_rows y
        WHERE y._part = _p AND y._key = x._key AND y._at > _m.state_horizon
        LIMIT 1
    ) y ON true;

    IF _olds IS NOT NULL THEN
        DELETE FROM "one_to_many"._b_rows s USING unnest(_olds) o WHERE s._part = _p AND s._key = ANY (ARRAY[o._key]) AND s._id = o._id;
    END IF;
    WITH stored AS (
        INSERT INTO "one_to_many"._b_rows AS s
        SELECT n._row, n._at, n._since, n._part, n._matches + coalesce(n.gain, 0), n._met OR n.gain IS NOT NULL, n._key, n._id, n._fields
        FROM unnest(_news, _gains) n (_row, _at, _since, _part, _matches, _met, _key, _id, _fields, gain)
        RETURNING CASE WHEN s._matches = 0 THEN ROW(s.*)::"one_to_many"._b_rows END AS lone
    )
    SELECT array_agg(lone) INTO _lone FROM stored WHERE (lone)._row IS NOT NULL;
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _m.join_name, _p, 'right', s._at, array_agg(s._key), array_agg(s._id)
    FROM unnest(_news) s
    GROUP BY 4;
    _out.deltas := _out.deltas || "one_to_many"._b_settle(_m, (SELECT array_agg(o) FROM unnest(_olds) o WHERE o._matches = 0), _lone);
    _out.deltas := _out.deltas || "one_to_many"._b_link(_m, _pairs) || _deltas;
END
$$;

-- Splits a batch into rounds whose changes commute. Most batches are one round, and then its arrays are left null.
CREATE FUNCTION "one_to_many"._rounds(
    _m pgjoin._moment, _end pgjoin._moment, _lefts "one_to_many"._change[], _rights "one_to_many"._change[], _ordered boolean, _deadlines timestamptz[]
) RETURNS TABLE (at timestamptz, lefts "one_to_many"._change[], rights "one_to_many"._change[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _changes "one_to_many"._change[];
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
CREATE FUNCTION "one_to_many".apply(
    _p integer, _batch pgjoin._batch, _a_events "one_to_many"._a_event[], _b_events "one_to_many"._b_event[], _wire integer DEFAULT 1
) RETURNS boolean
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._open('one_to_many', _p, _batch);
    _end pgjoin._moment := pgjoin._advance(_m, _batch.stream_time);
    _lefts "one_to_many"._change[];
    _rights "one_to_many"._change[];
    _keys bytea[];
    _dates timestamptz[];
    _start timestamptz;
    _ordered boolean := false;
    _round record;
    _all "one_to_many"._outcome;
    _left_expired "one_to_many"._a_rows[];
    _right_expired "one_to_many"._b_rows[];
BEGIN
    PERFORM pgjoin._check_wire('one_to_many', _wire, 2);
    IF _a_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.key, c.id, c.l, NULL)::"one_to_many"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _lefts, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "one_to_many"._a_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, true AS is_left, e.key AS key, e.fields AS l,
                       CASE WHEN e.counted THEN e.n END AS n,
                       ''::bytea AS id
                FROM unnest(_a_events) e
            ) c
        ) c;
    END IF;

    IF _b_events <> '{}' THEN
        SELECT array_agg(ROW(c.arrival, c.at, c.n, c.deleted, c.known, c.is_left, c.key, c.id, NULL, c.r)::"one_to_many"._change),
               _keys || array_agg(c.key), least(_start, min(c.at)), _ordered OR bool_or(c.known) IS TRUE
        INTO _rights, _keys, _start, _ordered
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.key, c.id ORDER BY c.arrival) > 1
                        OR EXISTS (SELECT FROM "one_to_many"._b_rows s WHERE s._part = _p AND s._key = c.key AND s._id = c.id OFFSET 0) AS known
            FROM (
                SELECT _m.arrivals + e.n AS arrival, e.at, e.deleted, false AS is_left, e.key AS key, e.fields AS r,
                       CASE WHEN e.counted THEN e.n END AS n,
                       e.id AS id
                FROM unnest(_b_events) e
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
            SELECT * FROM "one_to_many"._rounds(_m, _end, _lefts, _rights, _ordered, pgjoin._deadlines(_m, _end, _keys, _dates))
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
                LATERAL (SELECT ROW(s.*)::"one_to_many"._a_rows AS s FROM "one_to_many"._a_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT (s._at > _m.state_horizon)) IS TRUE OFFSET 0) s;
                IF _left_expired IS NOT NULL THEN
                    PERFORM "one_to_many"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "one_to_many"._a_drop(_m, _left_expired);
                END IF;
                SELECT array_agg(s.s) INTO _right_expired
                FROM unnest(_rights) c,
                LATERAL (SELECT ROW(s.*)::"one_to_many"._b_rows AS s FROM "one_to_many"._b_rows s
                         WHERE c.known AND s._part = _p AND s._key = c.key AND s._id = c.id
                           AND (NOT (s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon))) IS TRUE OFFSET 0) s;
                IF _right_expired IS NOT NULL THEN
                    PERFORM "one_to_many"._write(_m, _all.deltas);
                    _all.deltas := NULL;
                    PERFORM "one_to_many"._b_drop(_m, _right_expired);
                END IF;
            END IF;
            IF _lefts IS NOT NULL THEN
                _all := "one_to_many".on_a(_m, _lefts, _all);
            END IF;
            IF _rights IS NOT NULL THEN
                _all := "one_to_many".on_b(_m, _rights, _all);
            END IF;
        END LOOP;
        PERFORM "one_to_many"._write(_end, _all.deltas);
    END IF;

    -- The ledger counts messages, so not the delete that comes with a row's move to another key.
    _all.applied := array_remove(_all.applied, NULL);
    _all.duplicate := array_remove(_all.duplicate, NULL);
    PERFORM pgjoin._close(_end, _batch, cardinality(_all.applied), cardinality(_all.duplicate), cardinality(_all.filtered));
    RETURN false;
END
$$;

-- Frees about _limit expired rows of each kind, and returns how many it looked at.
CREATE FUNCTION "one_to_many".sweep(_p integer, _generation bigint, _limit integer, _read bigint) RETURNS integer
LANGUAGE plpgsql
SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off
AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock('one_to_many', _p, _generation, -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _gone bigint[];
    _left_rows "one_to_many"._a_rows[];
    _right_rows "one_to_many"._b_rows[];
BEGIN
    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'left', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _left_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"one_to_many"._a_rows AS s FROM "one_to_many"._a_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "one_to_many"._a_drop(_m, _left_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'left_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "one_to_many"._results WHERE _part = _p AND _l = ANY (_gone);
        _count := _count + cardinality(_gone);
    END IF;

    SELECT INTO _right_rows ARRAY(
        SELECT s.s
        FROM (SELECT * FROM "one_to_many"._b_pending WHERE _part = _p AND NOT _met AND _since <= _m.pending_horizon
              ORDER BY _since LIMIT _limit) w,
        LATERAL (SELECT ROW(s.*)::"one_to_many"._b_rows AS s FROM "one_to_many"._b_rows s WHERE s._part = _p AND s._key = w._key AND s._id = w._id OFFSET 0) s);
    PERFORM "one_to_many"._b_drop(_m, _right_rows);
    _count := _count + cardinality(_right_rows);

    SELECT array_agg(k.key), array_agg(k.id) INTO _keys, _ids
    FROM pgjoin._take_expiry(_m, 'right', _m.state_horizon, _limit) e, unnest(e.keys, e.ids) k (key, id);
    IF _keys IS NOT NULL THEN
        -- A row that has changed since has a later entry too.
        SELECT INTO _right_rows ARRAY(
            SELECT s.s
            FROM (SELECT DISTINCT * FROM unnest(_keys, _ids) ORDER BY 1, 2) k (_key, _id),
            LATERAL (SELECT ROW(s.*)::"one_to_many"._b_rows AS s FROM "one_to_many"._b_rows s
                     WHERE s._part = _p AND s._key = k._key AND s._id = k._id AND s._at <= _m.state_horizon OFFSET 0) s);
        PERFORM "one_to_many"._b_drop(_m, _right_rows);
        _count := _count + cardinality(_keys);
    END IF;

    SELECT array_agg(n) INTO _gone
    FROM pgjoin._take_expiry(_m, 'right_results', _m.results_horizon, _limit) e, unnest(e.rows) n;
    IF _gone IS NOT NULL THEN
        DELETE FROM "one_to_many"._results WHERE _part = _p AND _r = ANY (_gone) AND _r > 0;
        _count := _count + cardinality(_gone);
    END IF;

    RETURN _count + pgjoin._sweep_dead_letters(_m, _limit);
END
$$;

CREATE VIEW "one_to_many"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM "one_to_many"._results;

CREATE VIEW "one_to_many"."pending" AS
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "one_to_many"._b_pending w
JOIN "one_to_many"._b_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'one_to_many'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "one_to_many"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters
WHERE join_name = 'one_to_many';

CREATE FUNCTION "one_to_many"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _typed_0 "one_to_many"._a_fields := jsonb_populate_record(NULL::"one_to_many"._a_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _typed_1 "one_to_many"._b_fields := jsonb_populate_record(NULL::"one_to_many"._b_fields,
        jsonb_object(ARRAY['k']::text[], _values));
    _wanted bytea[] := pgjoin._stored_keys(''::bytea || pgjoin._key(_typed_0."k"), 8);
    _lefts "one_to_many"._a_rows[];
    _rights "one_to_many"._b_rows[];
    _p integer;
    _m record;
BEGIN
    _spellings := ARRAY[jsonb_build_object('k', (_typed_0)."k"), jsonb_build_object('k', (_typed_1)."k")];
    SELECT array_agg(ROW(s.*)::"one_to_many"._a_rows) INTO _lefts
    FROM (SELECT * FROM "one_to_many"._a_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    SELECT array_agg(ROW(s.*)::"one_to_many"._b_rows) INTO _rights
    FROM (SELECT * FROM "one_to_many"._b_rows WHERE _key = ANY (_wanted) ORDER BY abs(_row) DESC LIMIT 500) s;
    _p := coalesce(_lefts[1]._part, _rights[1]._part, 0);
    SELECT * INTO _m FROM pgjoin._horizons WHERE join_name = 'one_to_many' AND partition = _p;

    WITH links (l, r) AS MATERIALIZED (
        SELECT x._row, y._row
        FROM unnest(_lefts) x, unnest(_rights) y
        WHERE x._at > _m.state_horizon
          AND y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)
    )
    SELECT array_agg(e) INTO _rows
    FROM (
        SELECT ROW(
            x._at, 'a', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched b ' || found.names, 'matched a b that is no longer listed')
                ELSE coalesce((
                    SELECT 'b ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (y._at > _m.state_horizon AND (y._met OR y._since > _m.pending_horizon)) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_rights) y
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no b is stored for this key') END,
                NULL),
            CASE WHEN isfinite(x._at) THEN x._at + _m.state_ttl END,
            to_jsonb(x._fields), 'left', x._row, found.rows,
            NULL, NULL, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_lefts) x,
        LATERAL (SELECT array_agg(k.r ORDER BY k.r) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
                        || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS names
                 FROM links k LEFT JOIN unnest(_rights) y ON y._row = k.r WHERE k.l = x._row) found,
        LATERAL (SELECT CASE
            WHEN NOT (x._at > _m.state_horizon) THEN 'expired'
            WHEN found.rows IS NOT NULL THEN 'joined'
            ELSE 'unmatched' END AS status) v
        UNION ALL
        SELECT ROW(
            x._since, 'b', concat_ws('/', (x._fields)."id"), v.status,
            concat_ws('; ', CASE v.status
                WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                WHEN 'joined' THEN coalesce('matched a ' || found.names, 'matched a a that is no longer listed')
                ELSE coalesce((
                    SELECT 'a ' || concat_ws('/', (y._fields)."id") || CASE
                        WHEN NOT (y._at > _m.state_horizon) THEN ' has expired'
                        ELSE ' suits it, but no result of the two is kept' END
                    FROM unnest(_lefts) y
                    ORDER BY y._row DESC
                    LIMIT 1
                ), 'no a is stored for this key') END,
                CASE WHEN x._at > x._since THEN 'corrected at ' || x._at END),
            CASE WHEN isfinite(x._at) THEN CASE WHEN x._met THEN x._at + _m.state_ttl ELSE x._since + _m.pending_ttl END END,
            to_jsonb(x._fields), 'right', x._row, NULL,
            NULL, NULL, NULL::bigint, NULL::bigint
        )::pgjoin.explanation
        FROM unnest(_rights) x,
        LATERAL (SELECT array_agg(k.l ORDER BY k.l) AS rows,
                        array_to_string((array_agg(concat_ws('/', (y._fields)."id") ORDER BY y._row) FILTER (WHERE y._row IS NOT NULL))[:10], ', ')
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
ALTER FUNCTION "one_to_many".apply SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
-- Planning a small batch's statements afresh takes longer than running them.
ALTER FUNCTION "one_to_many".apply SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION "one_to_many".sweep SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "one_to_many" FROM PUBLIC;

SELECT pgjoin._register('one_to_many', E'{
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
          ]
        }
      ],
      "key_is_identity": true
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
  ]
}');
SELECT pgjoin.set_ttl('one_to_many', 'state', '30 days');
SELECT pgjoin.set_ttl('one_to_many', 'changes', '7 days');
SELECT pgjoin.set_ttl('one_to_many', 'dead_letters', '30 days');
SELECT pgjoin._distribute('one_to_many');
