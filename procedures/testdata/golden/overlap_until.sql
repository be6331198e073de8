-- overlap_until: overlap left join of e (l) and f (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('overlap_until');
CREATE SCHEMA "overlap_until";

CREATE TYPE "overlap_until"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "overlap_until"._f_fields AS (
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
    '(SELECT (NULL::"overlap_until"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"overlap_until"._f_fields).*) "f"');
SELECT pgjoin._check('joins.overlap_until.select.valid_from', 'value', 'valid_from',
    '(SELECT (NULL::"overlap_until"._e_fields).*) l, (SELECT (NULL::"overlap_until"._f_fields).*) r, (SELECT NULL::timestamptz AS valid_from, NULL::timestamptz AS valid_to) _span');
SELECT pgjoin._check('joins.overlap_until.select.valid_to', 'value', 'valid_to',
    '(SELECT (NULL::"overlap_until"._e_fields).*) l, (SELECT (NULL::"overlap_until"._f_fields).*) r, (SELECT NULL::timestamptz AS valid_from, NULL::timestamptz AS valid_to) _span');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('overlap_until', '_output', $sql$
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
           (r."v") AS "f_v",
           (valid_from) AS "valid_from",
           (valid_to) AS "valid_to"
    FROM (SELECT (NULL::"overlap_until"._e_fields).*) l, (SELECT (NULL::"overlap_until"._f_fields).*) r, (SELECT NULL::timestamptz AS valid_from, NULL::timestamptz AS valid_to) _span
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('overlap_until', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bigint AS _from, NULL::bytea AS _key, (NULL::"overlap_until"._output).*
$sql$);

CREATE TABLE "overlap_until"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _spans      int8range[] NOT NULL, -- its partners' lifetimes
    _fields     "overlap_until"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "overlap_until"._e_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until"._e_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "overlap_until"._e_rows (_key, (coalesce(length(to_hex(_to - _t)), 16)), _t);
CREATE INDEX ON "overlap_until"._e_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "overlap_until"._e_pending (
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
CREATE INDEX ON "overlap_until"._e_pending (_row);
CREATE INDEX ON "overlap_until"._e_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "overlap_until"._e_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "overlap_until"._e_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "overlap_until"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "overlap_until"._f_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "overlap_until"._f_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until"._f_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "overlap_until"._f_rows (_key, (coalesce(length(to_hex(_to - _t - 60000000)), 16)), _t);
CREATE INDEX ON "overlap_until"._f_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the f rows that have no partner.
CREATE TABLE "overlap_until"._f_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "overlap_until"._f_pending (_row);
CREATE INDEX ON "overlap_until"._f_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "overlap_until"._results (LIKE "overlap_until"._delta, _part integer NOT NULL);
ALTER TABLE "overlap_until"._results DROP _diff;
CREATE INDEX ON "overlap_until"._results (_l, _r, _from);
CREATE INDEX ON "overlap_until"._results (_r) WHERE _r > 0;
CREATE INDEX ON "overlap_until"._results ("k");

CREATE TABLE "overlap_until"._changes (
    seq         bigint NOT NULL,
    at          timestamptz NOT NULL,
    stream_time timestamptz NOT NULL, -- on the slowest lane, which a chain may not run ahead of
    _part       integer NOT NULL,
    diff        integer NOT NULL,
    relation    text NOT NULL,
    identity    bytea NOT NULL,       -- the same when a row comes and when it goes
    fields      jsonb NOT NULL,
    PRIMARY KEY (_part, seq)
);

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('overlap_until');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "overlap_until"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until"._e_fields, repeats boolean
);

CREATE TYPE "overlap_until"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until"._f_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "overlap_until"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, t bigint,
    clock bigint, own_clock bigint, other_clock bigint, key bytea, id bytea, l "overlap_until"._e_fields,
    r "overlap_until"._f_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "overlap_until"._pair AS (diff integer, l "overlap_until"._e_rows, r "overlap_until"._f_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "overlap_until"._outcome AS (
    deltas "overlap_until"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "overlap_until"._e_passes("overlap_until"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "overlap_until"._f_passes("overlap_until"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f" WHERE (v > 0);
END;

CREATE FUNCTION "overlap_until"._project("overlap_until"._e_fields, "overlap_until"._f_fields, int8range)
RETURNS SETOF "overlap_until"._output LANGUAGE sql STABLE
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
           (r."v") AS "f_v",
           (valid_from) AS "valid_from",
           (valid_to) AS "valid_to"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r,
         (SELECT pgjoin._time(lower($3), NULL::timestamptz) AS valid_from, pgjoin._time(upper($3), NULL::timestamptz) AS valid_to) _span;
END;
$sql$);

CREATE FUNCTION "overlap_until"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "overlap_until"._write(_partition integer, _moment pgjoin._moment, _deltas "overlap_until"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas, ARRAY(SELECT _delta._from FROM unnest(_deltas) _delta));
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"overlap_until"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._from, _result._key, _result."id", _result."k", _result."k2",
                            _result."version", _result."at", _result."until", _result."v", _result."f_id", _result."f_k",
                            _result."f_k2", _result."f_version", _result."f_at", _result."f_until", _result."f_v",
                            _result."valid_from", _result."valid_to"
                 )::"overlap_until"._delta FROM "overlap_until"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r AND _result._from = _delta._from) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "overlap_until"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r AND _result._from = _delta._from;
    END IF;
    INSERT INTO "overlap_until"._results (_l, _r, _from, _key, "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version",
        "f_at", "f_until", "f_v", "valid_from", "valid_to", _part)
    SELECT _delta._l, _delta._r, _delta._from, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version",
           _delta."at", _delta."until", _delta."v", _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version",
           _delta."f_at", _delta."f_until", _delta."f_v", _delta."valid_from", _delta."valid_to", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM pgjoin._append_feed(_moment, 'results', ARRAY(
        SELECT ROW(_delta._diff, int8send(_delta._l) || int8send(_delta._r) || int8send(_delta._from), to_jsonb(_shown) || pgjoin._json_nulls(ARRAY[
            CASE WHEN to_jsonb(_shown."valid_from") = 'null' THEN 'valid_from' END,
            CASE WHEN to_jsonb(_shown."valid_to") = 'null' THEN 'valid_to' END]))::pgjoin._feed_row
        FROM unnest(_deltas) _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at", _delta."until", _delta."v",
            _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version", _delta."f_at", _delta."f_until",
            _delta."f_v", _delta."valid_from", _delta."valid_to") _shown
        ORDER BY _delta._diff, _delta._l, _delta._r, _delta._from));
END
$$;

-- Makes results of unmatched e rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "overlap_until"._e_emit(_partition integer, _moment pgjoin._moment, _due_rows "overlap_until"._e_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "overlap_until"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, result.*)::"overlap_until"._delta
            FROM unnest(_due_rows) this,
            LATERAL (SELECT unnest(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                     UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap),
            "overlap_until"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"overlap_until"._f_fields END, gaps.gap) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "overlap_until"._e_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "overlap_until"._e_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'e', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "overlap_until"._e_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "overlap_until"._e_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "overlap_until"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _left_rows "overlap_until"._e_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "overlap_until"._e_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"overlap_until"._e_rows) FILTER (WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans))) AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "overlap_until"._e_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "overlap_until"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "overlap_until"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "overlap_until".on_e(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until"._change[], INOUT _outcome "overlap_until"._outcome,
    _old_rows "overlap_until"._e_rows[] DEFAULT NULL, _new_rows "overlap_until"._e_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "overlap_until"._pair[];
    _matched "overlap_until"._f_rows[];
    _unmatched "overlap_until"._f_rows[];
    _left_rows "overlap_until"._e_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, pgjoin._ticks((change.l)."until"),
                   _partition, CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN corrects THEN stored._spans ELSE '{}' END,
                   CASE WHEN stays OR (change.l)."version" IS NOT NULL THEN change.l ELSE stored._fields END
               )::"overlap_until"._e_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"overlap_until"._e_rows AS whole, * FROM "overlap_until"._e_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "overlap_until"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "overlap_until"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "overlap_until"._e_passes(change.l)) THEN 'filtered'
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

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"overlap_until"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            -- The scales of length that occur in the key, found by skipping through the index.
            LATERAL (
                WITH RECURSIVE scales (n) AS (
                    SELECT 0
                    UNION ALL
                    SELECT (SELECT coalesce(length(to_hex(stored._to - stored._t - 60000000)), 16) FROM "overlap_until"._f_rows stored
                            WHERE stored._part = _partition AND stored._key = this._key AND coalesce(length(to_hex(stored._to - stored._t - 60000000)), 16) > n ORDER BY 1 LIMIT 1)
                    FROM scales WHERE n < 16
                )
                SELECT n FROM scales WHERE n > 0
            ) scale,
            LATERAL (SELECT ROW(partner.*)::"overlap_until"._f_rows AS whole, * FROM "overlap_until"._f_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND coalesce(length(to_hex(partner._to - partner._t - 60000000)), 16) = scale.n
                       AND partner._t > CASE WHEN scale.n < 15 THEN this._t - 60000000 - (1::bigint << 4 * scale.n) ELSE -9223372036854775808 END
                       AND partner._t < coalesce(this._to - 60000000, 9223372036854775807) AND this._t IS NOT NULL
                       AND int8range(partner._t + 60000000, CASE WHEN partner._to < partner._t + 60000000 THEN partner._t + 60000000 ELSE partner._to END) && int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps its partners' lifetimes. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._to, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id,
                             pgjoin._respan(this._spans, added, removed), this._fields)::"overlap_until"._e_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (
            SELECT (l)._key, (l)._id, (l)._row, sum(diff) AS gain,
                   array_agg(int8range((r)._t + 60000000, CASE WHEN (r)._to < (r)._t + 60000000 THEN (r)._t + 60000000 ELSE (r)._to END)) FILTER (WHERE diff > 0) AS added,
                   array_agg(int8range((r)._t + 60000000, CASE WHEN (r)._to < (r)._t + 60000000 THEN (r)._t + 60000000 ELSE (r)._to END)) FILTER (WHERE diff < 0) AS removed
            FROM unnest(_pairs) GROUP BY 1, 2, 3
        ) sums USING (_key, _id, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the f rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "overlap_until"._f_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"overlap_until"._f_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "overlap_until"._f_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "overlap_until"._f_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, 0, (pair.l)._key, result.*)::"overlap_until"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "overlap_until"._project((pair.l)._fields, (pair.r)._fields,
                                   int8range((pair.l)._t, CASE WHEN (pair.l)._to < (pair.l)._t THEN (pair.l)._t ELSE (pair.l)._to END) * int8range((pair.r)._t + 60000000, CASE WHEN (pair.r)._to < (pair.r)._t + 60000000 THEN (pair.r)._t + 60000000 ELSE (pair.r)._to END)) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"overlap_until"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "overlap_until"._e_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "overlap_until"._e_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "overlap_until"._e_pending entry USING unnest(_old_rows) this
        WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans))) AND NOT this._deleted
          AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "overlap_until"._e_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= _moment.clock_1, this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                         THEN coalesce(this._to - 60000001 + "overlap_until"._cutoff(), 9223372036854775807) ELSE -9223372036854775808 END AS due) timer WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans))) AND NOT this._deleted;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, (NULL::"overlap_until"._output).*)::"overlap_until"._delta
        FROM unnest(_left_rows) this,
        LATERAL (SELECT unnest(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                 UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap)
        UNION ALL
        SELECT ROW(1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, result.*)::"overlap_until"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans))) AND NOT this._deleted
          AND CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
             THEN coalesce(this._to - 60000001 + "overlap_until"._cutoff(), 9223372036854775807) ELSE -9223372036854775808 END <= _moment.clock_1) this,
        LATERAL (SELECT unnest(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                 UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap),
        "overlap_until"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"overlap_until"._f_fields END, gaps.gap) result)
    INTO _outcome.deltas;
END
$$;

-- Removes those of the given f rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "overlap_until"._f_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "overlap_until"._f_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "overlap_until"._f_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"overlap_until"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'f', 'e', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "overlap_until".on_f(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until"._change[], INOUT _outcome "overlap_until"._outcome,
    _old_rows "overlap_until"._f_rows[] DEFAULT NULL, _new_rows "overlap_until"._f_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "overlap_until"._pair[];
    _matched "overlap_until"._e_rows[];
    _unmatched "overlap_until"._e_rows[];
    _left_rows "overlap_until"._e_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END,
                   CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, pgjoin._ticks((change.r)."until"),
                   _partition, CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN stays OR (change.r)."version" IS NOT NULL THEN change.r ELSE stored._fields END
               )::"overlap_until"._f_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"overlap_until"._f_rows AS whole, * FROM "overlap_until"._f_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "overlap_until"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "overlap_until"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "overlap_until"._f_passes(change.r)) THEN 'filtered'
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

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"overlap_until"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            -- The scales of length that occur in the key, found by skipping through the index.
            LATERAL (
                WITH RECURSIVE scales (n) AS (
                    SELECT 0
                    UNION ALL
                    SELECT (SELECT coalesce(length(to_hex(stored._to - stored._t)), 16) FROM "overlap_until"._e_rows stored
                            WHERE stored._part = _partition AND stored._key = this._key AND coalesce(length(to_hex(stored._to - stored._t)), 16) > n ORDER BY 1 LIMIT 1)
                    FROM scales WHERE n < 16
                )
                SELECT n FROM scales WHERE n > 0
            ) scale,
            LATERAL (SELECT ROW(partner.*)::"overlap_until"._e_rows AS whole, * FROM "overlap_until"._e_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND coalesce(length(to_hex(partner._to - partner._t)), 16) = scale.n
                       AND partner._t > CASE WHEN scale.n < 15 THEN this._t + 60000000 - (1::bigint << 4 * scale.n) ELSE -9223372036854775808 END
                       AND partner._t < coalesce(this._to, 9223372036854775807) AND this._t IS NOT NULL
                       AND int8range(partner._t, CASE WHEN partner._to < partner._t THEN partner._t ELSE partner._to END) && int8range(this._t + 60000000, CASE WHEN this._to < this._t + 60000000 THEN this._t + 60000000 ELSE this._to END)
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._to, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id,
                             this._fields)::"overlap_until"._f_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- The e rows that had gaps give up their unmatched results, and those that have gaps now get theirs.
        WITH recounted AS (
            UPDATE "overlap_until"._e_rows stored
            SET _matches = stored._matches + gain, _met = true, _spans = pgjoin._respan(stored._spans, added, removed)
            FROM (
                SELECT (l)._key, (l)._id, (array_agg(l))[1] AS was, sum(diff) AS gain,
                       array_agg(int8range((r)._t + 60000000, CASE WHEN (r)._to < (r)._t + 60000000 THEN (r)._t + 60000000 ELSE (r)._to END)) FILTER (WHERE diff > 0) AS added,
                       array_agg(int8range((r)._t + 60000000, CASE WHEN (r)._to < (r)._t + 60000000 THEN (r)._t + 60000000 ELSE (r)._to END)) FILTER (WHERE diff < 0) AS removed
                FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2
            ) sums
            WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"overlap_until"._e_rows AS whole, was
        )
        SELECT array_agg(was) FILTER (WHERE ((was)._matches = 0 OR NOT isempty(int8multirange(int8range((was)._t, CASE WHEN (was)._to < (was)._t THEN (was)._t ELSE (was)._to END)) - int8multirange(VARIADIC (was)._spans))) AND NOT (was)._deleted),
               array_agg(whole) FILTER (WHERE ((whole)._matches = 0 OR NOT isempty(int8multirange(int8range((whole)._t, CASE WHEN (whole)._to < (whole)._t THEN (whole)._t ELSE (whole)._to END)) - int8multirange(VARIADIC (whole)._spans))) AND NOT (whole)._deleted)
        INTO _matched, _unmatched FROM recounted;

        -- Only a row that had become a result is retracted.
        WITH gone AS (
            DELETE FROM "overlap_until"._e_pending entry USING unnest(_matched) this
            WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
            RETURNING this, entry._shown
        )
        SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
        INSERT INTO "overlap_until"._e_pending
        SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
               this._met, due <= _moment.clock_1, this._key, this._id FROM unnest(_unmatched) this,
        LATERAL (SELECT CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                             THEN coalesce(this._to - 60000001 + "overlap_until"._cutoff(), 9223372036854775807) ELSE -9223372036854775808 END AS due) timer;

        -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, (NULL::"overlap_until"._output).*)::"overlap_until"._delta
            FROM unnest(_left_rows) this,
            LATERAL (SELECT unnest(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                     UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap)
            UNION ALL
            SELECT ROW(1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, result.*)::"overlap_until"._delta
            FROM (SELECT * FROM unnest(_unmatched) this WHERE CASE WHEN (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
                 THEN coalesce(this._to - 60000001 + "overlap_until"._cutoff(), 9223372036854775807) ELSE -9223372036854775808 END <= _moment.clock_1) this,
            LATERAL (SELECT unnest(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                     UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap),
            "overlap_until"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"overlap_until"._f_fields END, gaps.gap) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, 0, (pair.l)._key, result.*)::"overlap_until"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "overlap_until"._project((pair.l)._fields, (pair.r)._fields,
                                   int8range((pair.l)._t, CASE WHEN (pair.l)._to < (pair.l)._t THEN (pair.l)._t ELSE (pair.l)._to END) * int8range((pair.r)._t + 60000000, CASE WHEN (pair.r)._to < (pair.r)._t + 60000000 THEN (pair.r)._t + 60000000 ELSE (pair.r)._to END)) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"overlap_until"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "overlap_until"._f_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "overlap_until"._f_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "overlap_until"._f_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._deleted
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "overlap_until"._f_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "overlap_until"._failing(_moment pgjoin._moment, _trials "overlap_until"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN NOT (l IS NULL OR EXISTS (SELECT FROM "overlap_until"._e_passes(l))) THEN false
                     WHEN NOT (r IS NULL OR EXISTS (SELECT FROM "overlap_until"._f_passes(r))) THEN false
                     WHEN r IS NULL THEN false
                     WHEN l IS NULL THEN false ELSE true END OFFSET 0) trial,
    "overlap_until"._project(trial.l, trial.r, NULL) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "overlap_until"._failing(_moment, _trials[:_half]) || "overlap_until"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- Emits and retracts the results whose time has come, and says whether there are more.
CREATE FUNCTION "overlap_until"._run_timers(_partition integer, _moment pgjoin._moment, OUT _more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit integer := 10000;
    _left_rows "overlap_until"._e_rows[];
BEGIN
    -- The unmatched e rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "overlap_until"._e_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE _moment.clock_1 END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "overlap_until"._e_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "overlap_until"._e_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"overlap_until"._e_rows AS whole, * FROM "overlap_until"._e_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = entry._key || entry._id OFFSET 0) stored;
    PERFORM "overlap_until"._e_emit(_partition, _moment, _left_rows);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "overlap_until"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "overlap_until"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "overlap_until"._e_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "overlap_until"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "overlap_until"._f_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "overlap_until"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._to - 60000001 + "overlap_until"._cutoff() <= clocks.other_clock)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "overlap_until"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._to - 1 + "overlap_until"._cutoff() <= clocks.other_clock)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT at INTO _changes FROM "overlap_until"._changes WHERE _part = _partition ORDER BY seq LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "overlap_until".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "overlap_until"._e_event[], _f_events "overlap_until"._f_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('overlap_until', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "overlap_until"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "overlap_until"._change[];
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "overlap_until"._outcome;
    _keys bytea[];
    _ids bytea[];
    _causes text[];
BEGIN
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"overlap_until"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_0, _moment.late_0 + "overlap_until"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.key,
                   event.id, event.fields AS l, NULL::"overlap_until"._f_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "overlap_until"._e_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_f_events) > 0 THEN
        -- Turns f events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"overlap_until"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_1, _moment.late_1 + "overlap_until"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.key,
                   event.id, NULL::"overlap_until"._e_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "overlap_until"._f_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_f_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "overlap_until"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"overlap_until"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "overlap_until"._e_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"overlap_until"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "overlap_until"._f_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "overlap_until"._e_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "overlap_until"._e_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "overlap_until"._f_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "overlap_until"._f_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _suspects => _suspects) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "overlap_until"._e_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "overlap_until"._f_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "overlap_until"._e_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR stored._to - 60000001 + "overlap_until"._cutoff() <= clocks.other_clock) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "overlap_until"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "overlap_until"._f_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR stored._to - 1 + "overlap_until"._cutoff() <= clocks.other_clock) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "overlap_until"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_e', _suspects);
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_f', _suspects);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "overlap_until".on_e(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "overlap_until".on_f(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "overlap_until"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "overlap_until"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "overlap_until"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "overlap_until"._cutoff()) - "overlap_until"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_e_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'f', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "overlap_until"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "overlap_until"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "overlap_until"._cutoff()) - "overlap_until"._cutoff(), own.time)),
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
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), "overlap_until"._run_timers(_partition, _end)::integer,
                 CASE WHEN _forecast THEN "overlap_until"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "overlap_until".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('overlap_until', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _expired_lefts "overlap_until"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _left_rows "overlap_until"._e_rows[];
    _expired_rights "overlap_until"._f_rows[];
BEGIN
    -- The e rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "overlap_until"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._to - 60000001 + "overlap_until"._cutoff() <= clocks.other_clock)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "overlap_until"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The f rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "overlap_until"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR stored._to - 1 + "overlap_until"._cutoff() <= clocks.other_clock)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "overlap_until"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "overlap_until"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "overlap_until"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "overlap_until"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "overlap_until"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"overlap_until"._e_rows) FILTER (WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) - int8multirange(VARIADIC this._spans))) AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "overlap_until"._e_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "overlap_until"._e_emit(_partition, _moment, _left_rows);
    DELETE FROM "overlap_until"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "overlap_until"._e_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "overlap_until"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The f rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "overlap_until"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"overlap_until"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'f', 'e', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "overlap_until"._f_expire(_partition, _moment, _keys, _ids);

    -- The e rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "overlap_until"._e_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "overlap_until"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "overlap_until"._f_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "overlap_until"._f_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_feed(_moment, _read, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "overlap_until"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "overlap_until"._outcome;
    _right_rows "overlap_until"._f_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "overlap_until"._e_rows[];
BEGIN
    _right_rows := (_found ->> '_f_rows')::"overlap_until"._f_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "overlap_until"._f_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_e_rows')::"overlap_until"._e_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "overlap_until"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"overlap_until"._f_rows AS whole, * FROM "overlap_until"._f_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "overlap_until".on_f(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"overlap_until"._e_rows AS whole, * FROM "overlap_until"._e_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "overlap_until".on_e(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._from, _result._key, (NULL::"overlap_until"._output).*)::"overlap_until"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"overlap_until"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "overlap_until"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "overlap_until"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "overlap_until"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "overlap_until"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "overlap_until"._e_rows[];
    _right_rows "overlap_until"._f_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('overlap_until', _values);
    SELECT array_agg(ROW(stored.*)::"overlap_until"._e_rows) INTO _left_rows
    FROM (SELECT * FROM "overlap_until"._e_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"overlap_until"._f_rows) INTO _right_rows
    FROM (SELECT * FROM "overlap_until"._f_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"overlap_until"._e_fields)."at") AS unit, this._t AS window_from,
               this._to - 1 AS window_to,
               (SELECT 'when no partner can come on time'
                FROM "overlap_until"._e_pending entry
                WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND NOT entry._shown) AS emission,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._deleted
                     AND int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END) && int8range(partner._t + 60000000, CASE WHEN partner._to < partner._t + 60000000 THEN partner._t + 60000000 ELSE partner._to END)
                     AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT this._t - (partner._to - 1), partner._t + 60000000 - (this._to - 1)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'ends ' || coalesce(pgjoin._span(nullif(early - 1, 0), pgjoin._unit((NULL::"overlap_until"._e_fields)."at")) || ' before', 'just as') || ' it starts'
                                 WHEN late > 0 THEN 'starts ' || coalesce(pgjoin._span(nullif(late - 1, 0), pgjoin._unit((NULL::"overlap_until"._e_fields)."at")) || ' after', 'just as') || ' it ends'
                                 WHEN isempty(int8range(this._t, CASE WHEN this._to < this._t THEN this._t ELSE this._to END)) OR isempty(int8range(partner._t + 60000000, CASE WHEN partner._to < partner._t + 60000000 THEN partner._t + 60000000 ELSE partner._to END)) THEN 'cannot meet it, as one of their lifetimes is empty' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle, true AS other_where,
               pgjoin._unit((NULL::"overlap_until"._e_fields)."at") AS unit, this._t + 60000000 AS window_from,
               this._to - 1 AS window_to, coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT this._t + 60000000 - (partner._to - 1), partner._t - (this._to - 1)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'ends ' || coalesce(pgjoin._span(nullif(early - 1, 0), pgjoin._unit((NULL::"overlap_until"._e_fields)."at")) || ' before', 'just as') || ' it starts'
                                 WHEN late > 0 THEN 'starts ' || coalesce(pgjoin._span(nullif(late - 1, 0), pgjoin._unit((NULL::"overlap_until"._e_fields)."at")) || ' after', 'just as') || ' it ends'
                                 WHEN isempty(int8range(this._t + 60000000, CASE WHEN this._to < this._t + 60000000 THEN this._t + 60000000 ELSE this._to END)) OR isempty(int8range(partner._t, CASE WHEN partner._to < partner._t THEN partner._t ELSE partner._to END)) THEN 'cannot meet it, as one of their lifetimes is empty' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('overlap_until', 'e', _lefts, 'f', _rights);
END
$$;

-- What the feed adds up to, as far as that is stored. When a successor takes this join's place, the feed gets the difference.
-- A function in SQL would be inlined behind Citus's back, and read the coordinator's empty tables.
CREATE FUNCTION "overlap_until"._fed_rows(_partition integer) RETURNS TABLE (relation text, identity bytea, fields jsonb)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT 'results', int8send(_delta._l) || int8send(_delta._r) || int8send(_delta._from), to_jsonb(_shown) || pgjoin._json_nulls(ARRAY[
        CASE WHEN to_jsonb(_shown."valid_from") = 'null' THEN 'valid_from' END,
        CASE WHEN to_jsonb(_shown."valid_to") = 'null' THEN 'valid_to' END])
    FROM "overlap_until"._results _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at", _delta."until", _delta."v",
        _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version", _delta."f_at", _delta."f_until",
        _delta."f_v", _delta."valid_from", _delta."valid_to") _shown
    WHERE _delta._part = _partition;
END
$$;

CREATE VIEW "overlap_until"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until",
       "f_v", "valid_from", "valid_to" FROM "overlap_until"._results;

CREATE VIEW "overlap_until"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "overlap_until"._e_pending w
JOIN "overlap_until"._e_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'overlap_until'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND s._matches = 0
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_0, _m.clock_1, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 3600000000) AND isfinite(s._at)
        AND (s._deleted OR s._to - 60000001 + 3600000000 <= clocks.other_clock))
UNION ALL
SELECT 'f'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "overlap_until"._f_pending w
JOIN "overlap_until"._f_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'overlap_until'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_1, _m.clock_0, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 3600000000) AND isfinite(s._at)
        AND (s._deleted OR s._to - 1 + 3600000000 <= clocks.other_clock));

CREATE VIEW "overlap_until"."changes" AS
SELECT _part AS partition, seq, relation, diff, pgjoin._shown(fields) AS fields, at FROM "overlap_until"._changes;

CREATE VIEW "overlap_until"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'overlap_until';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('overlap_until');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "overlap_until" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('overlap_until', $sql$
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
      "rows": "4ea2bd99a9bb",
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
      "routes": [{"key": ["k"]}],
      "needs_time": true,
      "keep_message": true,
      "rows": "0ad363f0e02a",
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
  "feed": true,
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
        "valid_from": ["valid_from"],
        "valid_to": ["valid_to"],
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
        "valid_from": "69dfa674fbf5",
        "valid_to": "34185575c516",
        "version": "cf766a7178c7"
      }
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('overlap_until', 'state', '30 days');
SELECT pgjoin.set_ttl('overlap_until', 'changes', '7 days');
SELECT pgjoin.set_ttl('overlap_until', 'dead_letters', '30 days');
SELECT pgjoin._distribute('overlap_until');
