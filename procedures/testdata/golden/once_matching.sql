-- once_matching: once full join of e (l) and f (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('once_matching');
CREATE SCHEMA "once_matching";

CREATE TYPE "once_matching"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "once_matching"._f_fields AS (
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
    '(SELECT (NULL::"once_matching"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"once_matching"._f_fields).*) "f"');
SELECT pgjoin._check('joins.once_matching.match', 'condition', 'l.v < r.v',
    '(SELECT (NULL::"once_matching"._e_fields).*) l, (SELECT (NULL::"once_matching"._f_fields).*) r');
SELECT pgjoin._check_repeatable('joins.once_matching.match', 'l.v < r.v',
    '(SELECT (NULL::"once_matching"._e_fields).*) l, (SELECT (NULL::"once_matching"._f_fields).*) r');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('once_matching', '_output', $sql$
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
    FROM (SELECT (NULL::"once_matching"._e_fields).*) l, (SELECT (NULL::"once_matching"._f_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('once_matching', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"once_matching"._output).*
$sql$);

CREATE TABLE "once_matching"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "once_matching"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "once_matching"._e_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_matching"._e_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "once_matching"._e_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "once_matching"._e_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _due        bigint NOT NULL,      -- when it becomes a result, by the right side's clock
    _dated      timestamptz NOT NULL, -- what its TTL counts from
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _shown      boolean,              -- is a result; null if it failed to become one
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "once_matching"._e_pending (_key, _row);
CREATE INDEX ON "once_matching"._e_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "once_matching"._e_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "once_matching"._e_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "once_matching"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "once_matching"._f_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "once_matching"._f_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_matching"._f_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "once_matching"._f_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the f rows that have no partner.
CREATE TABLE "once_matching"._f_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _due        bigint NOT NULL,      -- when it becomes a result, by the left side's clock
    _dated      timestamptz NOT NULL, -- what its TTL counts from
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _shown      boolean,              -- is a result; null if it failed to become one
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "once_matching"._f_pending (_key, _row);
CREATE INDEX ON "once_matching"._f_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "once_matching"._f_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "once_matching"._f_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "once_matching"._results (LIKE "once_matching"._delta, _part integer NOT NULL);
ALTER TABLE "once_matching"._results DROP _diff;
CREATE INDEX ON "once_matching"._results (_l, _r);
CREATE INDEX ON "once_matching"._results (_r) WHERE _r > 0;
CREATE INDEX ON "once_matching"._results ("k");
CREATE INDEX ON "once_matching"._results ("f_k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('once_matching');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "once_matching"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "once_matching"._e_fields, repeats boolean
);

CREATE TYPE "once_matching"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "once_matching"._f_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "once_matching"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, t bigint,
    clock bigint, own_clock bigint, other_clock bigint, key bytea, id bytea, l "once_matching"._e_fields,
    r "once_matching"._f_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "once_matching"._pair AS (diff integer, l "once_matching"._e_rows, r "once_matching"._f_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "once_matching"._outcome AS (
    deltas "once_matching"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "once_matching"._e_passes("once_matching"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "once_matching"._f_passes("once_matching"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f" WHERE (v > 0);
END;

CREATE FUNCTION "once_matching"._match("once_matching"._e_fields, "once_matching"._f_fields)
RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) l, (SELECT ($2).*) r WHERE (l.v < r.v);
END;

CREATE FUNCTION "once_matching"._project("once_matching"._e_fields, "once_matching"._f_fields)
RETURNS SETOF "once_matching"._output LANGUAGE sql STABLE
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

CREATE FUNCTION "once_matching"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "once_matching"._write(_partition integer, _moment pgjoin._moment, _deltas "once_matching"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"once_matching"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."k2", _result."version",
                            _result."at", _result."until", _result."v", _result."f_id", _result."f_k", _result."f_k2",
                            _result."f_version", _result."f_at", _result."f_until", _result."f_v"
                 )::"once_matching"._delta FROM "once_matching"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "once_matching"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "once_matching"._results (_l, _r, _key, "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at",
        "f_until", "f_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at",
           _delta."until", _delta."v", _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version",
           _delta."f_at", _delta."f_until", _delta."f_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Makes results of unmatched e rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "once_matching"._e_emit(_partition integer, _moment pgjoin._moment, _due_rows "once_matching"._e_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "once_matching"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, this._row, 0, this._key, result.*)::"once_matching"._delta
            FROM unnest(_due_rows) this,
            "once_matching"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"once_matching"._f_fields END) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "once_matching"._e_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "once_matching"._e_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'e', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "once_matching"._e_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "once_matching"._e_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "once_matching"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _left_rows "once_matching"._e_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "once_matching"._e_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"once_matching"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "once_matching"._e_pending entry
                  WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND entry._shown IS FALSE OFFSET 0);
    PERFORM "once_matching"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "once_matching"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "once_matching".on_e(
    _partition integer, _moment pgjoin._moment, _changes "once_matching"._change[], INOUT _outcome "once_matching"._outcome,
    _old_rows "once_matching"._e_rows[] DEFAULT NULL, _new_rows "once_matching"._e_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "once_matching"._pair[];
    _matched "once_matching"._f_rows[];
    _unmatched "once_matching"._f_rows[];
    _right_rows "once_matching"._f_rows[];
    _left_rows "once_matching"._e_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN stays OR (change.l)."version" IS NOT NULL THEN change.l ELSE stored._fields END
               )::"once_matching"._e_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"once_matching"._e_rows AS whole, * FROM "once_matching"._e_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "once_matching"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "once_matching"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_matching"._e_passes(change.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        -- A delete of nothing and a filtered event still leave their version.
        LATERAL (SELECT CASE WHEN verdict = 'applied' THEN true
                             WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN verdict = 'filtered'
                             ELSE verdict IN ('duplicate', 'filtered') AND (change.l)."version" IS NOT NULL
                                  AND NOT coalesce((change.l)."version" < (stored._fields)."version"
                                                   OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                                                   NOT change.deleted AND (stored._fields)."version" IS NOT NULL) END AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._deleted AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- A key's nth unmatched row takes the nth in the other side's pending buffer.
    SELECT array_agg(ROW(1, taker, taken)::"once_matching"._pair) INTO _pairs
    FROM (SELECT this._key, array_agg(this ORDER BY this._row) AS arrivals FROM unnest(_new_rows) this
          WHERE this._matches = 0 AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
          GROUP BY this._key) queue,
    LATERAL (SELECT (queue.arrivals[1]).*) this,
    LATERAL (
        SELECT unnest(queue.arrivals) AS taker, unnest(ARRAY(
            SELECT partner.whole
            FROM (SELECT * FROM "once_matching"._f_pending WHERE _part = _partition AND _key = queue._key ORDER BY _row OFFSET 0) entry,
            LATERAL (SELECT ROW(partner.*)::"once_matching"._f_rows AS whole, * FROM "once_matching"._f_rows partner
                     WHERE partner._part = _partition AND partner._key = entry._key AND partner._id = entry._id
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (partner._fields)."k" IS NOT NULL AND partner._t IS NOT NULL
              AND EXISTS (SELECT FROM "once_matching"._match(this._fields, partner._fields))
            LIMIT cardinality(queue.arrivals))) AS taken
    ) ranked
    WHERE (taken)._row IS NOT NULL;

    -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
    SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                         this._met OR gain IS NOT NULL, this._deleted, this._key, this._id,
                         this._fields)::"once_matching"._e_rows)
    INTO _new_rows FROM unnest(_new_rows) this
    FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
               GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
    WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

    -- Finds the f rows that gain their first partner, and those that lose their last.
    WITH recounted AS (
        UPDATE "once_matching"._f_rows stored SET _matches = stored._matches + gain, _met = true
        FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
        RETURNING ROW(stored.*)::"once_matching"._f_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "once_matching"._f_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _right_rows FROM gone WHERE _shown;
    INSERT INTO "once_matching"._f_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= _moment.clock_0, this._key, this._id FROM unnest(_unmatched) this,
    LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                         THEN 9223372036854775807 ELSE -9223372036854775808 END AS due) timer;

    -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, 0, this._row, this._key, (NULL::"once_matching"._output).*)::"once_matching"._delta
        FROM unnest(_right_rows) this
        UNION ALL
        SELECT ROW(1, 0, this._row, this._key, result.*)::"once_matching"._delta
        FROM (SELECT * FROM unnest(_unmatched) this WHERE CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
             THEN 9223372036854775807 ELSE -9223372036854775808 END <= _moment.clock_0) this,
        "once_matching"._project(CASE WHEN this._row IS NULL THEN NULL::"once_matching"._e_fields END, this._fields) result)
    INTO _outcome.deltas;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"once_matching"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "once_matching"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"once_matching"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "once_matching"._e_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "once_matching"._e_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "once_matching"._e_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND NOT this._deleted
          AND entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "once_matching"._e_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= _moment.clock_1, this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                         THEN 9223372036854775807 ELSE -9223372036854775808 END AS due) timer WHERE this._matches = 0 AND NOT this._deleted;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"once_matching"._output).*)::"once_matching"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"once_matching"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted
          AND CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
             THEN 9223372036854775807 ELSE -9223372036854775808 END <= _moment.clock_1) this,
        "once_matching"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"once_matching"._f_fields END) result)
    INTO _outcome.deltas;
END
$$;

-- Makes results of unmatched f rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "once_matching"._f_emit(_partition integer, _moment pgjoin._moment, _due_rows "once_matching"._f_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "once_matching"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, 0, this._row, this._key, result.*)::"once_matching"._delta
            FROM unnest(_due_rows) this,
            "once_matching"._project(CASE WHEN this._row IS NULL THEN NULL::"once_matching"._e_fields END, this._fields) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "once_matching"._f_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "once_matching"._f_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'f', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "once_matching"._f_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
END
$$;

-- Removes those of the given f rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "once_matching"._f_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "once_matching"._f_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _right_rows "once_matching"._f_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "once_matching"._f_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"once_matching"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _right_rows FROM unnest(_expired_rights) this
    WHERE EXISTS (SELECT FROM "once_matching"._f_pending entry
                  WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND entry._shown IS FALSE OFFSET 0);
    PERFORM "once_matching"._f_emit(_partition, _moment, _right_rows);
    DELETE FROM "once_matching"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "once_matching".on_f(
    _partition integer, _moment pgjoin._moment, _changes "once_matching"._change[], INOUT _outcome "once_matching"._outcome,
    _old_rows "once_matching"._f_rows[] DEFAULT NULL, _new_rows "once_matching"._f_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "once_matching"._pair[];
    _matched "once_matching"._e_rows[];
    _unmatched "once_matching"._e_rows[];
    _left_rows "once_matching"._e_rows[];
    _right_rows "once_matching"._f_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN stays OR (change.r)."version" IS NOT NULL THEN change.r ELSE stored._fields END
               )::"once_matching"._f_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"once_matching"._f_rows AS whole, * FROM "once_matching"._f_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "once_matching"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "once_matching"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_matching"._f_passes(change.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        -- A delete of nothing and a filtered event still leave their version.
        LATERAL (SELECT CASE WHEN verdict = 'applied' THEN true
                             WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN verdict = 'filtered'
                             ELSE verdict IN ('duplicate', 'filtered') AND (change.r)."version" IS NOT NULL
                                  AND NOT coalesce((change.r)."version" < (stored._fields)."version"
                                                   OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                                                   NOT change.deleted AND (stored._fields)."version" IS NOT NULL) END AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._deleted AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- A key's nth unmatched row takes the nth in the other side's pending buffer.
    SELECT array_agg(ROW(1, taken, taker)::"once_matching"._pair) INTO _pairs
    FROM (SELECT this._key, array_agg(this ORDER BY this._row) AS arrivals FROM unnest(_new_rows) this
          WHERE this._matches = 0 AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
          GROUP BY this._key) queue,
    LATERAL (SELECT (queue.arrivals[1]).*) this,
    LATERAL (
        SELECT unnest(queue.arrivals) AS taker, unnest(ARRAY(
            SELECT partner.whole
            FROM (SELECT * FROM "once_matching"._e_pending WHERE _part = _partition AND _key = queue._key ORDER BY _row OFFSET 0) entry,
            LATERAL (SELECT ROW(partner.*)::"once_matching"._e_rows AS whole, * FROM "once_matching"._e_rows partner
                     WHERE partner._part = _partition AND partner._key = entry._key AND partner._id = entry._id
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (partner._fields)."k" IS NOT NULL AND partner._t IS NOT NULL
              AND EXISTS (SELECT FROM "once_matching"._match(partner._fields, this._fields))
            LIMIT cardinality(queue.arrivals))) AS taken
    ) ranked
    WHERE (taken)._row IS NOT NULL;

    -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
    SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                         this._met OR gain IS NOT NULL, this._deleted, this._key, this._id,
                         this._fields)::"once_matching"._f_rows)
    INTO _new_rows FROM unnest(_new_rows) this
    FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
               GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
    WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

    -- Finds the e rows that gain their first partner, and those that lose their last.
    WITH recounted AS (
        UPDATE "once_matching"._e_rows stored SET _matches = stored._matches + gain, _met = true
        FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
        RETURNING ROW(stored.*)::"once_matching"._e_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "once_matching"._e_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "once_matching"._e_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= _moment.clock_1, this._key, this._id FROM unnest(_unmatched) this,
    LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                         THEN 9223372036854775807 ELSE -9223372036854775808 END AS due) timer;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"once_matching"._output).*)::"once_matching"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"once_matching"._delta
        FROM (SELECT * FROM unnest(_unmatched) this WHERE CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
             THEN 9223372036854775807 ELSE -9223372036854775808 END <= _moment.clock_1) this,
        "once_matching"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"once_matching"._f_fields END) result)
    INTO _outcome.deltas;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"once_matching"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "once_matching"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"once_matching"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "once_matching"._f_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "once_matching"._f_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "once_matching"._f_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND NOT this._deleted
          AND entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _right_rows FROM gone WHERE _shown;
    INSERT INTO "once_matching"._f_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= _moment.clock_0, this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                         THEN 9223372036854775807 ELSE -9223372036854775808 END AS due) timer WHERE this._matches = 0 AND NOT this._deleted;

    -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, 0, this._row, this._key, (NULL::"once_matching"._output).*)::"once_matching"._delta
        FROM unnest(_right_rows) this
        UNION ALL
        SELECT ROW(1, 0, this._row, this._key, result.*)::"once_matching"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted
          AND CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
             THEN 9223372036854775807 ELSE -9223372036854775808 END <= _moment.clock_0) this,
        "once_matching"._project(CASE WHEN this._row IS NULL THEN NULL::"once_matching"._e_fields END, this._fields) result)
    INTO _outcome.deltas;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "once_matching"._failing(_moment pgjoin._moment, _trials "once_matching"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN NOT (l IS NULL OR EXISTS (SELECT FROM "once_matching"._e_passes(l))) THEN false
                     WHEN NOT (r IS NULL OR EXISTS (SELECT FROM "once_matching"._f_passes(r))) THEN false
                     WHEN r IS NULL THEN false
                     WHEN l IS NULL THEN false
                     WHEN NOT EXISTS (SELECT FROM "once_matching"._match(l, r)) THEN false ELSE true END OFFSET 0) trial,
    "once_matching"._project(trial.l, trial.r) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "once_matching"._failing(_moment, _trials[:_half]) || "once_matching"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- Emits and retracts the results whose time has come, and says whether there are more.
CREATE FUNCTION "once_matching"._run_timers(_partition integer, _moment pgjoin._moment, OUT _more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit integer := 10000;
    _left_rows "once_matching"._e_rows[];
    _right_rows "once_matching"._f_rows[];
BEGIN
    -- The unmatched e rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "once_matching"._e_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE _moment.clock_1 END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "once_matching"._e_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "once_matching"._e_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"once_matching"._e_rows AS whole, * FROM "once_matching"._e_rows stored
             WHERE stored._part = _partition AND stored._key = entry._key AND stored._id = entry._id OFFSET 0) stored;
    PERFORM "once_matching"._e_emit(_partition, _moment, _left_rows);

    -- The unmatched f rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _right_rows, _more
    FROM (
        (SELECT _key, _id FROM "once_matching"._f_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE _moment.clock_0 END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "once_matching"._f_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "once_matching"._f_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"once_matching"._f_rows AS whole, * FROM "once_matching"._f_rows stored
             WHERE stored._part = _partition AND stored._key = entry._key AND stored._id = entry._id OFFSET 0) stored;
    PERFORM "once_matching"._f_emit(_partition, _moment, _right_rows);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "once_matching"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "once_matching"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "once_matching"._e_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "once_matching"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "once_matching"._f_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "once_matching"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._matches > 0)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "once_matching"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._matches > 0)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "once_matching".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "once_matching"._e_event[], _f_events "once_matching"._f_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('once_matching', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "once_matching"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "once_matching"._change[];
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "once_matching"._outcome;
    _keys bytea[];
    _ids bytea[];
    _causes text[];
BEGIN
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"once_matching"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_0, _moment.late_0 + "once_matching"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.key,
                   event.id, event.fields AS l, NULL::"once_matching"._f_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "once_matching"._e_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_f_events) > 0 THEN
        -- Turns f events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"once_matching"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_1, _moment.late_1 + "once_matching"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.key,
                   event.id, NULL::"once_matching"._e_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "once_matching"._f_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_f_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "once_matching"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"once_matching"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "once_matching"._e_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"once_matching"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "once_matching"._f_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "once_matching"._e_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "once_matching"._e_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "once_matching"._f_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "once_matching"._f_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _serial => true, _suspects => _suspects) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "once_matching"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "once_matching"._e_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "once_matching"._f_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "once_matching"._e_rows stored
                    WHERE stored._part = _partition AND stored._key = key AND stored._id = id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR stored._matches > 0) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "once_matching"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "once_matching"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "once_matching"._f_rows stored
                    WHERE stored._part = _partition AND stored._key = key AND stored._id = id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR stored._matches > 0) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "once_matching"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "once_matching"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_e', _suspects);
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_f', _suspects);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "once_matching".on_e(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "once_matching".on_f(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "once_matching"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "once_matching"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "once_matching"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "once_matching"._cutoff()) - "once_matching"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_e_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'f', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "once_matching"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "once_matching"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "once_matching"._cutoff()) - "once_matching"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_f_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    IF _causes IS NOT NULL THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_e_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'f', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_f_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), "once_matching"._run_timers(_partition, _end)::integer,
                 CASE WHEN _forecast THEN "once_matching"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "once_matching".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('once_matching', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _expired_lefts "once_matching"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _left_rows "once_matching"._e_rows[];
    _expired_rights "once_matching"._f_rows[];
    _right_rows "once_matching"._f_rows[];
BEGIN
    -- The e rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "once_matching"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._matches > 0)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "once_matching"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The f rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "once_matching"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "once_matching"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._matches > 0)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "once_matching"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "once_matching"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "once_matching"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "once_matching"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "once_matching"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"once_matching"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "once_matching"._e_pending entry
                  WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND entry._shown IS FALSE OFFSET 0);
    PERFORM "once_matching"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "once_matching"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "once_matching"._e_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "once_matching"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The f rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "once_matching"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"once_matching"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _right_rows FROM unnest(_expired_rights) this
    WHERE EXISTS (SELECT FROM "once_matching"._f_pending entry
                  WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND entry._shown IS FALSE OFFSET 0);
    PERFORM "once_matching"._f_emit(_partition, _moment, _right_rows);
    DELETE FROM "once_matching"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "once_matching"._f_expire(_partition, _moment, _keys, _ids);

    -- The e rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "once_matching"._e_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "once_matching"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "once_matching"._f_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "once_matching"._f_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "once_matching"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "once_matching"._outcome;
    _right_rows "once_matching"._f_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "once_matching"._e_rows[];
BEGIN
    _right_rows := (_found ->> '_f_rows')::"once_matching"._f_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "once_matching"._f_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_e_rows')::"once_matching"._e_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "once_matching"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"once_matching"._f_rows AS whole, * FROM "once_matching"._f_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "once_matching".on_f(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"once_matching"._e_rows AS whole, * FROM "once_matching"._e_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "once_matching".on_e(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "once_matching"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"once_matching"._output).*)::"once_matching"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"once_matching"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "once_matching"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "once_matching"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "once_matching"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "once_matching"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "once_matching"._e_rows[];
    _right_rows "once_matching"._f_rows[];
    _partition integer;
    _moment record;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('once_matching', _values);
    SELECT array_agg(ROW(stored.*)::"once_matching"._e_rows) INTO _left_rows
    FROM (SELECT * FROM "once_matching"._e_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"once_matching"._f_rows) INTO _right_rows
    FROM (SELECT * FROM "once_matching"._f_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT * INTO _moment FROM pgjoin._horizons WHERE join_name = 'once_matching' AND partition = _partition;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"once_matching"._e_fields)."at") AS unit,
               (SELECT 'when no partner can come on time'
                FROM "once_matching"._e_pending entry
                WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND NOT entry._shown) AS emission,
               ARRAY(
                   SELECT _r FROM "once_matching"._results WHERE _part = _partition AND _l = this._row AND _r > 0) AS partners,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN partner._matches > 0 THEN 'has been used by another row'
                        WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted
                                  AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                                  AND NOT partner._deleted) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "once_matching"._match(this._fields, partner._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"once_matching"._e_fields)."at") AS unit,
               (SELECT 'when no partner can come on time'
                FROM "once_matching"._f_pending entry
                WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row AND NOT entry._shown) AS emission,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN partner._matches > 0 THEN 'has been used by another row'
                        WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted
                                  AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                                  AND NOT partner._deleted) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "once_matching"._match(partner._fields, this._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('once_matching', 'e', _lefts, 'f', _rights);
END
$$;

CREATE VIEW "once_matching"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until",
       "f_v" FROM "once_matching"._results;

CREATE VIEW "once_matching"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "once_matching"._e_pending w
JOIN "once_matching"._e_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'once_matching'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_0, _m.clock_1, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 3600000000) AND isfinite(s._at)
        AND (s._deleted OR s._matches > 0))
UNION ALL
SELECT 'f'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "once_matching"._f_pending w
JOIN "once_matching"._f_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'once_matching'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_1, _m.clock_0, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 3600000000) AND isfinite(s._at)
        AND (s._deleted OR s._matches > 0));

CREATE VIEW "once_matching"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'once_matching';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('once_matching');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "once_matching" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('once_matching', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "e",
        "source": "default",
        "fields": [
          {"name": "id", "type": "text"},
          {"name": "k", "type": "text"},
          {"name": "k2", "type": "text"},
          {"name": "version", "type": "bigint"},
          {"name": "at", "type": "timestamptz"},
          {"name": "until", "type": "timestamptz"},
          {"name": "v", "type": "numeric"}
        ],
        "id": ["id"],
        "version": "version",
        "time": "at",
        "where": {"sql": "v > 0", "key": "events.e.where"}
      },
      "routes": [{"key": ["k"], "outer": true}],
      "needs_time": true,
      "keep_message": true,
      "uses": ["id", "k", "k2", "version", "at", "until", "v"]
    },
    {
      "event": {
        "name": "f",
        "source": "default",
        "fields": [
          {"name": "id", "type": "text"},
          {"name": "k", "type": "text"},
          {"name": "k2", "type": "text"},
          {"name": "version", "type": "bigint"},
          {"name": "at", "type": "timestamptz"},
          {"name": "until", "type": "timestamptz"},
          {"name": "v", "type": "numeric"}
        ],
        "id": ["id"],
        "version": "version",
        "time": "at",
        "where": {"sql": "v > 0", "key": "events.f.where"}
      },
      "routes": [{"key": ["k"], "outer": true}],
      "needs_time": true,
      "keep_message": true,
      "uses": ["id", "k", "k2", "version", "at", "until", "v"]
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
  "clock": {"max_ahead": 3600000000000},
  "timers": true,
  "tables": [
    {
      "table": "_f_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "aliases": {
        "at": ["f_at"],
        "id": ["f_id"],
        "k": ["f_k"],
        "k2": ["f_k2"],
        "until": ["f_until"],
        "v": ["f_v"],
        "version": ["f_version"]
      },
      "number": "_r",
      "key": [{"type": "text", "names": ["k", "f_k"]}],
      "forgets": true
    },
    {
      "table": "_e_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "text", "names": ["k"]}],
      "forgets": true
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {
        "at": ["at"],
        "f_at": ["f_at", "at"],
        "f_id": ["f_id", "id"],
        "f_k": ["f_k", "k"],
        "f_k2": ["f_k2", "k2"],
        "f_until": ["f_until", "until"],
        "f_v": ["f_v", "v"],
        "f_version": ["f_version", "version"],
        "id": ["id"],
        "k": ["k"],
        "k2": ["k2"],
        "until": ["until"],
        "v": ["v"],
        "version": ["version"]
      },
      "outputs": {
        "at": "c9d6c21cb355",
        "f_at": "611d71c92b08",
        "f_id": "07650191d9c1",
        "f_k": "8b28591fbdba",
        "f_k2": "2b8a136de8db",
        "f_until": "d34e847af735",
        "f_v": "6fe25eab09b5",
        "f_version": "f5e5a79335d7",
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "k2": "a29bf177f635",
        "until": "90411352f094",
        "v": "e4142ea7614a",
        "version": "cf766a7178c7"
      },
      "all_pairs": true
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('once_matching', 'state', '30 days');
SELECT pgjoin.set_ttl('once_matching', 'changes', '7 days');
SELECT pgjoin.set_ttl('once_matching', 'dead_letters', '30 days');
SELECT pgjoin._distribute('once_matching');
