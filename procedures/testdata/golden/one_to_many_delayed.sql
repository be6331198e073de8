-- one_to_many_delayed: one_to_many full join of e (l) and f (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('one_to_many_delayed');
CREATE SCHEMA "one_to_many_delayed";

CREATE TYPE "one_to_many_delayed"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "one_to_many_delayed"._f_fields AS (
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
    '(SELECT (NULL::"one_to_many_delayed"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"one_to_many_delayed"._f_fields).*) "f"');
SELECT pgjoin._check('joins.one_to_many_delayed.match', 'condition', 'l.v < r.v',
    '(SELECT (NULL::"one_to_many_delayed"._e_fields).*) l, (SELECT (NULL::"one_to_many_delayed"._f_fields).*) r');
SELECT pgjoin._check_repeatable('joins.one_to_many_delayed.match', 'l.v < r.v',
    '(SELECT (NULL::"one_to_many_delayed"._e_fields).*) l, (SELECT (NULL::"one_to_many_delayed"._f_fields).*) r');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('one_to_many_delayed', '_output', $sql$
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
    FROM (SELECT (NULL::"one_to_many_delayed"._e_fields).*) l, (SELECT (NULL::"one_to_many_delayed"._f_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('one_to_many_delayed', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"one_to_many_delayed"._output).*
$sql$);

CREATE TABLE "one_to_many_delayed"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many_delayed"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "one_to_many_delayed"._e_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_delayed"._e_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "one_to_many_delayed"._e_rows (_part, _t) WHERE _held;

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "one_to_many_delayed"._e_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _due        bigint NOT NULL,      -- when it becomes a result, by stream time
    _dated      timestamptz NOT NULL, -- what its TTL counts from
    _part       integer NOT NULL,
    _shown      boolean,              -- is a result; null if it failed to become one
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "one_to_many_delayed"._e_pending (_row);
CREATE INDEX ON "one_to_many_delayed"._e_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "one_to_many_delayed"._e_pending (_part, _dated) WHERE NOT _shown;

CREATE TABLE "one_to_many_delayed"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "one_to_many_delayed"._f_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "one_to_many_delayed"._f_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "one_to_many_delayed"._f_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "one_to_many_delayed"._f_rows (_part, _t) WHERE _held;

-- The pending buffer: the f rows that have no partner.
CREATE TABLE "one_to_many_delayed"._f_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _due        bigint NOT NULL,      -- when it becomes a result, by stream time
    _dated      timestamptz NOT NULL, -- what its TTL counts from
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _shown      boolean,              -- is a result; null if it failed to become one
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "one_to_many_delayed"._f_pending (_row);
CREATE INDEX ON "one_to_many_delayed"._f_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "one_to_many_delayed"._f_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "one_to_many_delayed"._f_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "one_to_many_delayed"._results (LIKE "one_to_many_delayed"._delta, _part integer NOT NULL);
ALTER TABLE "one_to_many_delayed"._results DROP _diff;
CREATE INDEX ON "one_to_many_delayed"._results (_l, _r);
CREATE INDEX ON "one_to_many_delayed"._results (_r) WHERE _r > 0;
CREATE INDEX ON "one_to_many_delayed"._results ("k");
CREATE INDEX ON "one_to_many_delayed"._results ("f_k");

-- When each key last had a row expire.
CREATE TABLE "one_to_many_delayed"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "one_to_many_delayed"._departures (_part, _at) WHERE _at < 'infinity';

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('one_to_many_delayed');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "one_to_many_delayed"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "one_to_many_delayed"._e_fields, repeats boolean
);

CREATE TYPE "one_to_many_delayed"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "one_to_many_delayed"._f_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "one_to_many_delayed"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean,
    early boolean, t bigint, clock bigint, own_clock bigint, other_clock bigint, seq bigint, ticket bigint,
    key bytea, id bytea, l "one_to_many_delayed"._e_fields, r "one_to_many_delayed"._f_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "one_to_many_delayed"._pair AS (diff integer, l "one_to_many_delayed"._e_rows, r "one_to_many_delayed"._f_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "one_to_many_delayed"._outcome AS (
    deltas "one_to_many_delayed"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "one_to_many_delayed"._e_passes("one_to_many_delayed"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "one_to_many_delayed"._f_passes("one_to_many_delayed"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f" WHERE (v > 0);
END;

CREATE FUNCTION "one_to_many_delayed"._match("one_to_many_delayed"._e_fields, "one_to_many_delayed"._f_fields)
RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) l, (SELECT ($2).*) r WHERE (l.v < r.v);
END;

CREATE FUNCTION "one_to_many_delayed"._project("one_to_many_delayed"._e_fields, "one_to_many_delayed"._f_fields)
RETURNS SETOF "one_to_many_delayed"._output LANGUAGE sql STABLE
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

CREATE FUNCTION "one_to_many_delayed"._delay() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 60000000;

CREATE FUNCTION "one_to_many_delayed"._emit_after() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 300000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "one_to_many_delayed"._write(_partition integer, _moment pgjoin._moment, _deltas "one_to_many_delayed"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"one_to_many_delayed"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."k2", _result."version",
                            _result."at", _result."until", _result."v", _result."f_id", _result."f_k", _result."f_k2",
                            _result."f_version", _result."f_at", _result."f_until", _result."f_v"
                 )::"one_to_many_delayed"._delta FROM "one_to_many_delayed"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "one_to_many_delayed"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "one_to_many_delayed"._results (_l, _r, _key, "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at",
        "f_until", "f_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at",
           _delta."until", _delta."v", _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version",
           _delta."f_at", _delta."f_until", _delta."f_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "one_to_many_delayed"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "one_to_many_delayed"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);
END
$$;

-- Makes results of unmatched e rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "one_to_many_delayed"._e_emit(_partition integer, _moment pgjoin._moment, _due_rows "one_to_many_delayed"._e_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "one_to_many_delayed"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, this._row, 0, this._key, result.*)::"one_to_many_delayed"._delta
            FROM unnest(_due_rows) this,
            "one_to_many_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._f_fields END) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "one_to_many_delayed"._e_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "one_to_many_delayed"._e_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'e', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "one_to_many_delayed"._e_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "one_to_many_delayed"._e_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "one_to_many_delayed"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "one_to_many_delayed"._e_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "one_to_many_delayed"._e_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon)
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"one_to_many_delayed"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held),
           array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "one_to_many_delayed"._e_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "one_to_many_delayed"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "one_to_many_delayed"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "one_to_many_delayed".on_e(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_delayed"._change[], INOUT _outcome "one_to_many_delayed"._outcome,
    _old_rows "one_to_many_delayed"._e_rows[] DEFAULT NULL, _new_rows "one_to_many_delayed"._e_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "one_to_many_delayed"._pair[];
    _matched "one_to_many_delayed"._f_rows[];
    _unmatched "one_to_many_delayed"._f_rows[];
    _right_rows "one_to_many_delayed"._f_rows[];
    _left_rows "one_to_many_delayed"._e_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, NOT stays, held, change.key, change.id,
                   CASE WHEN stays OR (change.l)."version" IS NOT NULL THEN change.l ELSE stored._fields END
               )::"one_to_many_delayed"._e_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"one_to_many_delayed"._e_rows AS whole, * FROM "one_to_many_delayed"._e_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "one_to_many_delayed"._e_passes(change.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        -- A delete of nothing and a filtered event still leave their version.
        LATERAL (SELECT CASE WHEN verdict = 'applied' THEN true
                             WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN verdict = 'filtered'
                             ELSE verdict IN ('duplicate', 'filtered') AND (change.l)."version" IS NOT NULL
                                  AND NOT coalesce((change.l)."version" < (stored._fields)."version"
                                                   OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                                                   NOT change.deleted AND (stored._fields)."version" IS NOT NULL) END AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._deleted AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL AND NOT stored._deleted) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"one_to_many_delayed"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"one_to_many_delayed"._f_rows AS whole, * FROM "one_to_many_delayed"._f_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key AND partner._t IS NOT NULL
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted AND NOT partner._held OFFSET 0) partner
            WHERE NOT this._deleted AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND EXISTS (SELECT FROM "one_to_many_delayed"._match(this._fields, partner._fields))
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0), this._deleted,
                             this._held, this._key, this._id, this._fields)::"one_to_many_delayed"._e_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the f rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "one_to_many_delayed"._f_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"one_to_many_delayed"._f_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;

        -- Only a row that had become a result is retracted.
        WITH gone AS (
            DELETE FROM "one_to_many_delayed"._f_pending entry USING unnest(_matched) this
            WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
            RETURNING this, entry._shown
        )
        SELECT array_agg(this) INTO _right_rows FROM gone WHERE _shown;
        INSERT INTO "one_to_many_delayed"._f_pending
        SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
               this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_unmatched) this,
        LATERAL (SELECT pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() AS due) timer;

        -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, 0, this._row, this._key, (NULL::"one_to_many_delayed"._output).*)::"one_to_many_delayed"._delta
            FROM unnest(_right_rows) this
            UNION ALL
            SELECT ROW(1, 0, this._row, this._key, result.*)::"one_to_many_delayed"._delta
            FROM (SELECT * FROM unnest(_unmatched) this WHERE pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
            "one_to_many_delayed"._project(CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._e_fields END, this._fields) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"one_to_many_delayed"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "one_to_many_delayed"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"one_to_many_delayed"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "one_to_many_delayed"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "one_to_many_delayed"._e_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "one_to_many_delayed"._e_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "one_to_many_delayed"._e_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held
          AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "one_to_many_delayed"._e_pending
    SELECT this._row, this._since, due, this._at, _partition,
           due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() AS due) timer WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"one_to_many_delayed"._output).*)::"one_to_many_delayed"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"one_to_many_delayed"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held
          AND pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
        "one_to_many_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._f_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted AND NOT this._held
                AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "one_to_many_delayed"._departures WHERE _part = _partition AND _key = this._key AND _expired & 3 > 0 OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "one_to_many_delayed"._e_guarded(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_delayed"._change[], _outcome "one_to_many_delayed"._outcome
) RETURNS "one_to_many_delayed"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "one_to_many_delayed".on_e(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "one_to_many_delayed"._e_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "one_to_many_delayed"._e_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "one_to_many_delayed"._e_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'e', jsonb_build_object('k', (l)."k"), to_jsonb(l), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Makes results of unmatched f rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "one_to_many_delayed"._f_emit(_partition integer, _moment pgjoin._moment, _due_rows "one_to_many_delayed"._f_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "one_to_many_delayed"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, 0, this._row, this._key, result.*)::"one_to_many_delayed"._delta
            FROM unnest(_due_rows) this,
            "one_to_many_delayed"._project(CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._e_fields END, this._fields) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "one_to_many_delayed"._f_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "one_to_many_delayed"._f_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'f', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "one_to_many_delayed"._f_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
END
$$;

-- Removes those of the given f rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "one_to_many_delayed"._f_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "one_to_many_delayed"._f_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _right_rows "one_to_many_delayed"._f_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "one_to_many_delayed"._f_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"one_to_many_delayed"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _right_rows FROM unnest(_expired_rights) this
    WHERE EXISTS (SELECT FROM "one_to_many_delayed"._f_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "one_to_many_delayed"._f_emit(_partition, _moment, _right_rows);
    DELETE FROM "one_to_many_delayed"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "one_to_many_delayed".on_f(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_delayed"._change[], INOUT _outcome "one_to_many_delayed"._outcome,
    _old_rows "one_to_many_delayed"._f_rows[] DEFAULT NULL, _new_rows "one_to_many_delayed"._f_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "one_to_many_delayed"._pair[];
    _matched "one_to_many_delayed"._e_rows[];
    _unmatched "one_to_many_delayed"._e_rows[];
    _left_rows "one_to_many_delayed"._e_rows[];
    _right_rows "one_to_many_delayed"._f_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, held, change.key, change.id,
                   CASE WHEN stays OR (change.r)."version" IS NOT NULL THEN change.r ELSE stored._fields END
               )::"one_to_many_delayed"._f_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"one_to_many_delayed"._f_rows AS whole, * FROM "one_to_many_delayed"._f_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "one_to_many_delayed"._f_passes(change.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        -- A delete of nothing and a filtered event still leave their version.
        LATERAL (SELECT CASE WHEN verdict = 'applied' THEN true
                             WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN verdict = 'filtered'
                             ELSE verdict IN ('duplicate', 'filtered') AND (change.r)."version" IS NOT NULL
                                  AND NOT coalesce((change.r)."version" < (stored._fields)."version"
                                                   OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                                                   NOT change.deleted AND (stored._fields)."version" IS NOT NULL) END AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._deleted AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL AND NOT stored._deleted) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- A f row has one partner at most. An old row breaks its pair, and a new one makes and counts its own.
    SELECT array_agg(ROW(-1, partner.whole, this)::"one_to_many_delayed"._pair) INTO _pairs FROM unnest(_old_rows) this,
    LATERAL (SELECT ROW(partner.*)::"one_to_many_delayed"._e_rows AS whole FROM "one_to_many_delayed"._e_rows partner
             WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon
               AND NOT partner._deleted AND NOT partner._held AND partner._t IS NOT NULL
               AND NOT this._deleted AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND EXISTS (SELECT FROM "one_to_many_delayed"._match(partner._fields, this._fields)) LIMIT 1) partner;
    SELECT _pairs || array_agg(ROW(1, partner.whole, this)::"one_to_many_delayed"._pair) FILTER (WHERE has),
           array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + has::integer - had::integer,
                         this._met OR has, this._deleted, this._held, this._key, this._id,
                         this._fields)::"one_to_many_delayed"._f_rows)
    INTO _pairs, _new_rows FROM unnest(_new_rows) this
    LEFT JOIN LATERAL (
        SELECT ROW(partner.*)::"one_to_many_delayed"._e_rows AS whole, partner._row FROM "one_to_many_delayed"._e_rows partner
        WHERE partner._part = _partition AND partner._key = this._key AND partner._at > _moment.state_horizon
          AND NOT partner._deleted AND NOT partner._held AND partner._t IS NOT NULL
          AND NOT this._deleted AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND EXISTS (SELECT FROM "one_to_many_delayed"._match(partner._fields, this._fields)) LIMIT 1
    ) partner ON true,
    LATERAL (SELECT partner._row IS NOT NULL AS has, (this._row IN (SELECT (r)._row FROM unnest(_pairs))) IS TRUE AS had) counts;

    -- Finds the e rows that gain their first partner, and those that lose their last.
    WITH recounted AS (
        UPDATE "one_to_many_delayed"._e_rows stored SET _matches = stored._matches + gain
        FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
        RETURNING ROW(stored.*)::"one_to_many_delayed"._e_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "one_to_many_delayed"._e_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "one_to_many_delayed"._e_pending
    SELECT this._row, this._since, due, this._at, _partition,
           due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_unmatched) this,
    LATERAL (SELECT pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() AS due) timer;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"one_to_many_delayed"._output).*)::"one_to_many_delayed"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"one_to_many_delayed"._delta
        FROM (SELECT * FROM unnest(_unmatched) this WHERE pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
        "one_to_many_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._f_fields END) result)
    INTO _outcome.deltas;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"one_to_many_delayed"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "one_to_many_delayed"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"one_to_many_delayed"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "one_to_many_delayed"._f_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "one_to_many_delayed"._f_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "one_to_many_delayed"._f_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held
          AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _right_rows FROM gone WHERE _shown;
    INSERT INTO "one_to_many_delayed"._f_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() AS due) timer WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held;

    -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, 0, this._row, this._key, (NULL::"one_to_many_delayed"._output).*)::"one_to_many_delayed"._delta
        FROM unnest(_right_rows) this
        UNION ALL
        SELECT ROW(1, 0, this._row, this._key, result.*)::"one_to_many_delayed"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held
          AND pgjoin._ticks(this._since) + "one_to_many_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
        "one_to_many_delayed"._project(CASE WHEN this._row IS NULL THEN NULL::"one_to_many_delayed"._e_fields END, this._fields) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted AND NOT this._held
                AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "one_to_many_delayed"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "one_to_many_delayed"._e_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT partner._deleted AND NOT partner._held AND NOT (partner._at > _moment.state_horizon) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "one_to_many_delayed"._f_guarded(
    _partition integer, _moment pgjoin._moment, _changes "one_to_many_delayed"._change[], _outcome "one_to_many_delayed"._outcome
) RETURNS "one_to_many_delayed"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "one_to_many_delayed".on_f(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "one_to_many_delayed"._f_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "one_to_many_delayed"._f_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "one_to_many_delayed"._f_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'f', jsonb_build_object('k', (r)."k"), to_jsonb(r), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Adds a change for each held row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "one_to_many_delayed"._with_releases(
    _partition integer, _moment pgjoin._moment, _batch pgjoin._batch, _changes "one_to_many_delayed"._change[]
) RETURNS "one_to_many_delayed"._change[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[];
    _left_clocks bigint[];
    _right_clocks bigint[];
    _times timestamptz[];
BEGIN
    -- The clocks move in steps, each after so many events. The end of the batch is the last, and takes whatever no earlier one released.
    SELECT array_agg(step.seq) || _batch.events::bigint, array_agg(step.at) || coalesce(_batch.stream_time, _moment.latest),
           array_agg(pgjoin._slowest(_moment.carries_0, step.clock_0, _moment.others_clock_0)),
           array_agg(pgjoin._slowest(_moment.carries_1, step.clock_1, _moment.others_clock_1))
    INTO _seqs, _times, _left_clocks, _right_clocks
    FROM unnest(_batch.steps) step;
    RETURN ARRAY(
        WITH due AS (
            SELECT true AS is_left, coalesce(width_bucket(t + "one_to_many_delayed"._delay() - 1, _left_clocks), 0) + 1 AS step, t, ticket, key, id,
                   fields AS l, NULL::"one_to_many_delayed"._f_fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "one_to_many_delayed"._e_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "one_to_many_delayed"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, l FROM unnest(_changes)
                  WHERE is_left = true AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "one_to_many_delayed"._delay()) END
            ) held (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, coalesce(width_bucket(t + "one_to_many_delayed"._delay() - 1, _right_clocks), 0) + 1 AS step, t, ticket, key, id,
                   NULL::"one_to_many_delayed"._e_fields AS l, fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "one_to_many_delayed"._f_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "one_to_many_delayed"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, r FROM unnest(_changes)
                  WHERE is_left = false AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "one_to_many_delayed"._delay()) END
            ) held (t, ticket, key, id, fields)
        ), merged AS (
            SELECT *, 0 AS step FROM unnest(_changes)
            UNION ALL
            SELECT NULL, _times[due.step], NULL, false, due.is_left, true, false, due.t, NULL, NULL, NULL, _seqs[due.step],
                   due.ticket, due.key, due.id, due.l, due.r, true, due.step
            FROM due
        )
        SELECT ROW(_moment.arrivals + dense_rank() OVER (ORDER BY seq, step, t, ticket),
                   at, n, deleted, is_left, releases, early, t, clock, own_clock, other_clock, seq, ticket, key, id, l, r,
                   known)::"one_to_many_delayed"._change
        FROM merged);
END
$$;

-- Emits and retracts the results whose time has come, and says whether there are more.
CREATE FUNCTION "one_to_many_delayed"._run_timers(_partition integer, _moment pgjoin._moment, OUT _more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit integer := 10000;
    _left_rows "one_to_many_delayed"._e_rows[];
    _right_rows "one_to_many_delayed"._f_rows[];
BEGIN
    -- The unmatched e rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "one_to_many_delayed"._e_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE coalesce(pgjoin._ticks(_moment.now), -9223372036854775808) END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "one_to_many_delayed"._e_pending WHERE _part = _partition AND NOT _shown
         AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_delayed"._e_rows AS whole, * FROM "one_to_many_delayed"._e_rows stored
             WHERE stored._part = _partition AND stored._key = entry._key AND stored._id = entry._id OFFSET 0) stored;
    PERFORM "one_to_many_delayed"._e_emit(_partition, _moment, _left_rows);

    -- The unmatched f rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _right_rows, _more
    FROM (
        (SELECT _key, _id FROM "one_to_many_delayed"._f_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE coalesce(pgjoin._ticks(_moment.now), -9223372036854775808) END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "one_to_many_delayed"._f_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "one_to_many_delayed"._f_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_delayed"._f_rows AS whole, * FROM "one_to_many_delayed"._f_rows stored
             WHERE stored._part = _partition AND stored._key = entry._key AND stored._id = entry._id OFFSET 0) stored;
    PERFORM "one_to_many_delayed"._f_emit(_partition, _moment, _right_rows);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "one_to_many_delayed"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_delayed"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "one_to_many_delayed"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "one_to_many_delayed"._f_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, pgjoin._time(min(_due), _timer)) INTO _timer
    FROM (SELECT _due FROM "one_to_many_delayed"._e_pending WHERE _part = _partition AND NOT _shown ORDER BY _due LIMIT 1) first;
    SELECT least(_timer, pgjoin._time(min(_due), _timer)) INTO _timer
    FROM (SELECT _due FROM "one_to_many_delayed"._f_pending WHERE _part = _partition AND NOT _shown ORDER BY _due LIMIT 1) first;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "one_to_many_delayed".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "one_to_many_delayed"._e_event[], _f_events "one_to_many_delayed"._f_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('one_to_many_delayed', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "one_to_many_delayed"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "one_to_many_delayed"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "one_to_many_delayed"._outcome;
BEGIN
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"one_to_many_delayed"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."at") + "one_to_many_delayed"._delay()
                       > least(greatest(event.clock_0, pgjoin._ticks((event.fields)."at")), _moment.others_clock_0)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."at") AS t, event.clock_0 AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, row_id AS id, event.fields AS l,
                   NULL::"one_to_many_delayed"._f_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "one_to_many_delayed"._e_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = row_id OFFSET 0) AS known
            FROM unnest(_e_events) event,
            LATERAL (SELECT CASE WHEN num_nulls((event.fields)."k") = 0 THEN ''
                                 ELSE coalesce(event.id, int8send(_moment.arrivals + event.n)) END) own (row_id) -- a key has one row, so that needs no id
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_f_events) > 0 THEN
        -- Turns f events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"one_to_many_delayed"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."at") + "one_to_many_delayed"._delay()
                       > least(greatest(event.clock_1, pgjoin._ticks((event.fields)."at")), _moment.others_clock_1)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."at") AS t, event.clock_1 AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, NULL::"one_to_many_delayed"._e_fields AS l,
                   event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "one_to_many_delayed"._f_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_f_events) event
            OFFSET 0
        ) change;
    END IF;
    SELECT array_agg(change) FILTER (WHERE is_left), array_agg(change) FILTER (WHERE NOT is_left), greatest(_end.arrivals, max(arrival)),
           min(at), max(at)
    INTO _lefts, _rights, _end.arrivals, _start, _stop
    FROM unnest("one_to_many_delayed"._with_releases(_partition, _moment, _batch, _lefts || _rights)) change;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "one_to_many_delayed"._e_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "one_to_many_delayed"._f_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "one_to_many_delayed"._f_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "one_to_many_delayed"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "one_to_many_delayed"._e_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "one_to_many_delayed"._f_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "one_to_many_delayed"._e_guarded(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "one_to_many_delayed"._f_guarded(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "one_to_many_delayed"._write(_partition, _end, _outcome.deltas);
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, "one_to_many_delayed"._run_timers(_partition, _end)::integer,
                 CASE WHEN _forecast THEN "one_to_many_delayed"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "one_to_many_delayed".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('one_to_many_delayed', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "one_to_many_delayed"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "one_to_many_delayed"._e_rows[];
    _expired_rights "one_to_many_delayed"._f_rows[];
    _right_rows "one_to_many_delayed"._f_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "one_to_many_delayed"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "one_to_many_delayed"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "one_to_many_delayed"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "one_to_many_delayed"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"one_to_many_delayed"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held),
           array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "one_to_many_delayed"._e_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "one_to_many_delayed"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "one_to_many_delayed"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "one_to_many_delayed"._e_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "one_to_many_delayed"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The f rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "one_to_many_delayed"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"one_to_many_delayed"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _right_rows FROM unnest(_expired_rights) this
    WHERE EXISTS (SELECT FROM "one_to_many_delayed"._f_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "one_to_many_delayed"._f_emit(_partition, _moment, _right_rows);
    DELETE FROM "one_to_many_delayed"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "one_to_many_delayed"._f_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "one_to_many_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The f rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "one_to_many_delayed"._f_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "one_to_many_delayed"._f_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_departures(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "one_to_many_delayed"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "one_to_many_delayed"._outcome;
    _right_rows "one_to_many_delayed"._f_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "one_to_many_delayed"._e_rows[];
BEGIN
    _right_rows := (_found ->> '_f_rows')::"one_to_many_delayed"._f_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "one_to_many_delayed"._f_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_e_rows')::"one_to_many_delayed"._e_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "one_to_many_delayed"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_delayed"._f_rows AS whole, * FROM "one_to_many_delayed"._f_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "one_to_many_delayed".on_f(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"one_to_many_delayed"._e_rows AS whole, * FROM "one_to_many_delayed"._e_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "one_to_many_delayed".on_e(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "one_to_many_delayed"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"one_to_many_delayed"._output).*)::"one_to_many_delayed"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"one_to_many_delayed"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "one_to_many_delayed"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "one_to_many_delayed"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "one_to_many_delayed"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "one_to_many_delayed"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "one_to_many_delayed"._e_rows[];
    _right_rows "one_to_many_delayed"._f_rows[];
    _partition integer;
    _moment record;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('one_to_many_delayed', _values);
    SELECT array_agg(ROW(stored.*)::"one_to_many_delayed"._e_rows) INTO _left_rows
    FROM (SELECT * FROM "one_to_many_delayed"._e_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"one_to_many_delayed"._f_rows) INTO _right_rows
    FROM (SELECT * FROM "one_to_many_delayed"._f_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT * INTO _moment FROM pgjoin._horizons WHERE join_name = 'one_to_many_delayed' AND partition = _partition;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'unmatched' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"one_to_many_delayed"._e_fields)."at") AS unit,
               pgjoin._time(this._t + "one_to_many_delayed"._delay(), (this._fields)."at")::text AS release,
               (SELECT 'at ' || pgjoin._time(entry._due, now())
                FROM "one_to_many_delayed"._e_pending entry
                WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND NOT entry._shown) AS emission,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._deleted AND NOT partner._held
                     AND (partner._fields)."k" IS NOT NULL AND partner._t IS NOT NULL
                     AND NOT this._deleted AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND EXISTS (SELECT FROM "one_to_many_delayed"._match(this._fields, partner._fields))
                     AND this._at > _moment.state_horizon
                     AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN NOT (mistimed IS NULL AND this._at > _moment.state_horizon AND NOT this._deleted AND NOT this._held
                                  AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted AND NOT this._held
                                  AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                                  AND NOT partner._deleted AND NOT partner._held) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "one_to_many_delayed"._match(this._fields, partner._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"one_to_many_delayed"._e_fields)."at") AS unit,
               pgjoin._time(this._t + "one_to_many_delayed"._delay(), (this._fields)."at")::text AS release,
               (SELECT 'at ' || pgjoin._time(entry._due, now())
                FROM "one_to_many_delayed"._f_pending entry
                WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND NOT entry._shown) AS emission,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND NOT this._deleted AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted AND NOT this._held AND partner._at > _moment.state_horizon
                                  AND NOT partner._deleted AND NOT partner._held) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "one_to_many_delayed"._match(partner._fields, this._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('one_to_many_delayed', 'e', _lefts, 'f', _rights);
END
$$;

CREATE VIEW "one_to_many_delayed"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until",
       "f_v" FROM "one_to_many_delayed"._results;

CREATE VIEW "one_to_many_delayed"."pending" AS
SELECT 'f'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "one_to_many_delayed"._f_pending w
JOIN "one_to_many_delayed"._f_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'one_to_many_delayed'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL;

CREATE VIEW "one_to_many_delayed"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'one_to_many_delayed';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('one_to_many_delayed');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "one_to_many_delayed" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('one_to_many_delayed', $sql$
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
      "key_is_identity": true,
      "rows": "7d41b33e0ee5",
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
      "rows": "cc000c193c8c",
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
  "clock": {"max_ahead": 3600000000000, "steps": true},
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
      "key": [{"type": "text", "names": ["k", "f_k"]}]
    },
    {
      "table": "_e_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "text", "names": ["k"]}]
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
SELECT pgjoin.set_ttl('one_to_many_delayed', 'state', '30 days');
SELECT pgjoin.set_ttl('one_to_many_delayed', 'changes', '7 days');
SELECT pgjoin.set_ttl('one_to_many_delayed', 'dead_letters', '30 days');
SELECT pgjoin._distribute('one_to_many_delayed');
