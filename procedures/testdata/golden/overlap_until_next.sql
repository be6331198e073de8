-- overlap_until_next: overlap anti join of a (l) and b (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('overlap_until_next');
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
SELECT pgjoin._check('joins.overlap_until_next.select.valid_from', 'value', 'valid_from',
    '(SELECT (NULL::"overlap_until_next"._a_fields).*) l, (SELECT (NULL::"overlap_until_next"._b_fields).*) r, (SELECT (NULL::"overlap_until_next"._a_fields)."t" AS valid_from, (NULL::"overlap_until_next"._a_fields)."t" AS valid_to) _span');
SELECT pgjoin._check('joins.overlap_until_next.select.valid_to', 'value', 'valid_to',
    '(SELECT (NULL::"overlap_until_next"._a_fields).*) l, (SELECT (NULL::"overlap_until_next"._b_fields).*) r, (SELECT (NULL::"overlap_until_next"._a_fields)."t" AS valid_from, (NULL::"overlap_until_next"._a_fields)."t" AS valid_to) _span');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('overlap_until_next', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (valid_from) AS "valid_from",
           (valid_to) AS "valid_to"
    FROM (SELECT (NULL::"overlap_until_next"._a_fields).*) l, (SELECT (NULL::"overlap_until_next"._b_fields).*) r, (SELECT (NULL::"overlap_until_next"._a_fields)."t" AS valid_from, (NULL::"overlap_until_next"._a_fields)."t" AS valid_to) _span
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('overlap_until_next', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bigint AS _from, NULL::bytea AS _key, (NULL::"overlap_until_next"._output).*
$sql$);

CREATE TABLE "overlap_until_next"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _spans      int8range[] NOT NULL, -- its partners' lifetimes
    _fields     "overlap_until_next"._a_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "overlap_until_next"._a_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until_next"._a_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "overlap_until_next"._a_rows (_key, _t, _row);
CREATE INDEX ON "overlap_until_next"._a_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "overlap_until_next"._a_rows (_part, _t) WHERE _held;

-- The pending buffer: the a rows that have no partner.
CREATE TABLE "overlap_until_next"._a_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "overlap_until_next"._a_pending (_row);
CREATE INDEX ON "overlap_until_next"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "overlap_until_next"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _to         bigint,               -- end of the lifetime; null is open
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "overlap_until_next"._b_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "overlap_until_next"._b_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "overlap_until_next"._b_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "overlap_until_next"._b_rows (_key, _t, _row);
CREATE INDEX ON "overlap_until_next"._b_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "overlap_until_next"._b_rows (_part, _t) WHERE _held;

-- The pending buffer: the b rows that have no partner.
CREATE TABLE "overlap_until_next"._b_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "overlap_until_next"._b_pending (_row);
CREATE INDEX ON "overlap_until_next"._b_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "overlap_until_next"._results (LIKE "overlap_until_next"._delta, _part integer NOT NULL);
ALTER TABLE "overlap_until_next"._results DROP _diff;
CREATE INDEX ON "overlap_until_next"._results (_l, _r, _from);
CREATE INDEX ON "overlap_until_next"._results (_r) WHERE _r > 0;
CREATE INDEX ON "overlap_until_next"._results ("k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('overlap_until_next');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "overlap_until_next"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until_next"._a_fields, repeats boolean
);

CREATE TYPE "overlap_until_next"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "overlap_until_next"._b_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "overlap_until_next"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean,
    early boolean, t bigint, clock bigint, own_clock bigint, other_clock bigint, seq bigint, ticket bigint,
    key bytea, id bytea, l "overlap_until_next"._a_fields, r "overlap_until_next"._b_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "overlap_until_next"._pair AS (diff integer, l "overlap_until_next"._a_rows, r "overlap_until_next"._b_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "overlap_until_next"._outcome AS (
    deltas "overlap_until_next"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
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
         (SELECT pgjoin._time(lower($3), (NULL::"overlap_until_next"._a_fields)."t") AS valid_from, pgjoin._time(upper($3), (NULL::"overlap_until_next"._a_fields)."t") AS valid_to) _span;
END;
$sql$);

CREATE FUNCTION "overlap_until_next"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 10;

CREATE FUNCTION "overlap_until_next"._delay() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 2;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "overlap_until_next"._write(_partition integer, _moment pgjoin._moment, _deltas "overlap_until_next"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas, ARRAY(SELECT _delta._from FROM unnest(_deltas) _delta));
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"overlap_until_next"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._from, _result._key, _result."id", _result."k", _result."t", _result."v",
                            _result."valid_from", _result."valid_to"
                 )::"overlap_until_next"._delta FROM "overlap_until_next"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r AND _result._from = _delta._from) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "overlap_until_next"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r AND _result._from = _delta._from;
    END IF;
    INSERT INTO "overlap_until_next"._results (_l, _r, _from, _key, "id", "k", "t", "v", "valid_from", "valid_to", _part)
    SELECT _delta._l, _delta._r, _delta._from, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v",
           _delta."valid_from", _delta."valid_to", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Removes those of the given a rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "overlap_until_next"._a_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "overlap_until_next"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "overlap_until_next"._a_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"overlap_until_next"._a_rows) FILTER (WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until_next"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "overlap_until_next".on_a(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until_next"._change[], INOUT _outcome "overlap_until_next"._outcome,
    _old_rows "overlap_until_next"._a_rows[] DEFAULT NULL, _new_rows "overlap_until_next"._a_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "overlap_until_next"._pair[];
    _matched "overlap_until_next"._b_rows[];
    _unmatched "overlap_until_next"._b_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, NULL, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, CASE WHEN corrects THEN stored._spans ELSE '{}' END, change.l
               )::"overlap_until_next"._a_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"overlap_until_next"._a_rows AS whole, * FROM "overlap_until_next"._a_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "overlap_until_next"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "overlap_until_next"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- Ends each new row at the next one, and makes a change of each stored row whose end moves. Of rows with one time, all but
    -- the last to arrive are empty.
    WITH points AS (
        SELECT DISTINCT this._key, this._t, this._row FROM unnest(_old_rows || _new_rows) this WHERE this._t IS NOT NULL AND NOT this._held
    ), neighbours AS (
        SELECT (array_agg(whole))[1] AS whole, bool_or(moves) AS moves
        FROM points this,
        LATERAL (
            (SELECT ROW(stored.*)::"overlap_until_next"._a_rows AS whole, stored._to IS NULL OR stored._to >= this._t AS moves
             FROM "overlap_until_next"._a_rows stored
             WHERE stored._part = _partition AND stored._key = this._key
               AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
               AND NOT stored._held
               AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
               AND stored._t <= this._t AND (stored._t, stored._row) < (this._t, this._row)
             ORDER BY stored._t DESC, stored._row DESC LIMIT 1)
            UNION ALL
            (SELECT ROW(stored.*)::"overlap_until_next"._a_rows, false
             FROM "overlap_until_next"._a_rows stored
             WHERE stored._part = _partition AND stored._key = this._key
               AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
               AND NOT stored._held
               AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
               AND stored._t >= this._t AND (stored._t, stored._row) > (this._t, this._row)
             ORDER BY stored._t, stored._row LIMIT 1)
        ) neighbour
        GROUP BY (whole)._row
    ), ended AS (
        SELECT whole, is_new, moves,
               CASE WHEN takes_part THEN lead(this._t) OVER (PARTITION BY this._key, takes_part ORDER BY this._t, this._row) END AS ends
        FROM (SELECT whole, false, moves FROM neighbours UNION ALL SELECT unnest(_new_rows), true, true) every (whole, is_new, moves),
        LATERAL (SELECT (whole).*) this,
        LATERAL (SELECT this._t IS NOT NULL AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS takes_part) tested
    )
    SELECT _old_rows || array_agg(whole) FILTER (WHERE NOT is_new),
           array_agg(ROW(this._row, this._at, this._since, this._t, ends, this._part, this._matches, this._met, this._held,
                         this._key, this._id, this._spans, this._fields)::"overlap_until_next"._a_rows)
    INTO _old_rows, _new_rows
    FROM ended, LATERAL (SELECT (whole).*) this
    WHERE is_new OR (moves AND ends IS DISTINCT FROM this._to);

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"overlap_until_next"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"overlap_until_next"._b_rows AS whole, * FROM "overlap_until_next"._b_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._t >= coalesce((
                           SELECT stored._t FROM "overlap_until_next"._b_rows stored
                           WHERE stored._part = _partition AND stored._key = this._key
                             AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
                             AND NOT stored._held
                             AND stored._t <= this._t
                           ORDER BY stored._t DESC LIMIT 1), this._t)
                       AND partner._t < coalesce(this._to, 9223372036854775807) AND this._t IS NOT NULL
                       AND int8range(partner._t, partner._to) && int8range(this._t, this._to)
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._held OFFSET 0) partner
            WHERE NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps its partners' lifetimes. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._to, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._held, this._key, this._id,
                             pgjoin._respan(this._spans, added, removed), this._fields)::"overlap_until_next"._a_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (
            SELECT (l)._key, (l)._id, (l)._row, sum(diff) AS gain,
                   array_agg(int8range((r)._t, (r)._to)) FILTER (WHERE diff > 0) AS added,
                   array_agg(int8range((r)._t, (r)._to)) FILTER (WHERE diff < 0) AS removed
            FROM unnest(_pairs) GROUP BY 1, 2, 3
        ) sums USING (_key, _id, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the b rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "overlap_until_next"._b_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"overlap_until_next"._b_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "overlap_until_next"._b_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "overlap_until_next"._b_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "overlap_until_next"._a_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "overlap_until_next"._a_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "overlap_until_next"._a_pending entry USING unnest(_old_rows) this
    WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "overlap_until_next"._a_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held;

    -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, (NULL::"overlap_until_next"._output).*)::"overlap_until_next"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held) this,
        LATERAL (SELECT unnest(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                 UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap)
        UNION ALL
        SELECT ROW(1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, result.*)::"overlap_until_next"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held) this,
        LATERAL (SELECT unnest(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                 UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap),
        "overlap_until_next"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"overlap_until_next"._b_fields END, gaps.gap) result)
    INTO _outcome.deltas;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "overlap_until_next"._a_guarded(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until_next"._change[], _outcome "overlap_until_next"._outcome
) RETURNS "overlap_until_next"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "overlap_until_next".on_a(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "overlap_until_next"._a_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "overlap_until_next"._a_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "overlap_until_next"._a_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[change._key || change._id]);
    PERFORM pgjoin._fail(_moment, 'a', jsonb_build_object('k', (l)."k"), to_jsonb(l), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Removes those of the given b rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "overlap_until_next"._b_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "overlap_until_next"._b_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "overlap_until_next"._b_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"overlap_until_next"._b_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until_next"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "overlap_until_next".on_b(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until_next"._change[], INOUT _outcome "overlap_until_next"._outcome,
    _old_rows "overlap_until_next"._b_rows[] DEFAULT NULL, _new_rows "overlap_until_next"._b_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "overlap_until_next"._pair[];
    _matched "overlap_until_next"._a_rows[];
    _unmatched "overlap_until_next"._a_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, NULL, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, change.r
               )::"overlap_until_next"._b_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"overlap_until_next"._b_rows AS whole, * FROM "overlap_until_next"._b_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "overlap_until_next"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "overlap_until_next"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- Ends each new row at the next one, and makes a change of each stored row whose end moves. Of rows with one time, all but
    -- the last to arrive are empty.
    WITH points AS (
        SELECT DISTINCT this._key, this._t, this._row FROM unnest(_old_rows || _new_rows) this WHERE this._t IS NOT NULL AND NOT this._held
    ), neighbours AS (
        SELECT (array_agg(whole))[1] AS whole, bool_or(moves) AS moves
        FROM points this,
        LATERAL (
            (SELECT ROW(stored.*)::"overlap_until_next"._b_rows AS whole, stored._to IS NULL OR stored._to >= this._t AS moves
             FROM "overlap_until_next"._b_rows stored
             WHERE stored._part = _partition AND stored._key = this._key
               AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
               AND NOT stored._held
               AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
               AND stored._t <= this._t AND (stored._t, stored._row) < (this._t, this._row)
             ORDER BY stored._t DESC, stored._row DESC LIMIT 1)
            UNION ALL
            (SELECT ROW(stored.*)::"overlap_until_next"._b_rows, false
             FROM "overlap_until_next"._b_rows stored
             WHERE stored._part = _partition AND stored._key = this._key
               AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
               AND NOT stored._held
               AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
               AND stored._t >= this._t AND (stored._t, stored._row) > (this._t, this._row)
             ORDER BY stored._t, stored._row LIMIT 1)
        ) neighbour
        GROUP BY (whole)._row
    ), ended AS (
        SELECT whole, is_new, moves,
               CASE WHEN takes_part THEN lead(this._t) OVER (PARTITION BY this._key, takes_part ORDER BY this._t, this._row) END AS ends
        FROM (SELECT whole, false, moves FROM neighbours UNION ALL SELECT unnest(_new_rows), true, true) every (whole, is_new, moves),
        LATERAL (SELECT (whole).*) this,
        LATERAL (SELECT this._t IS NOT NULL AND NOT this._held AS takes_part) tested
    )
    SELECT _old_rows || array_agg(whole) FILTER (WHERE NOT is_new),
           array_agg(ROW(this._row, this._at, this._since, this._t, ends, this._part, this._matches, this._met, this._held,
                         this._key, this._id, this._fields)::"overlap_until_next"._b_rows)
    INTO _old_rows, _new_rows
    FROM ended, LATERAL (SELECT (whole).*) this
    WHERE is_new OR (moves AND ends IS DISTINCT FROM this._to);

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"overlap_until_next"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"overlap_until_next"._a_rows AS whole, * FROM "overlap_until_next"._a_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._t >= coalesce((
                           SELECT stored._t FROM "overlap_until_next"._a_rows stored
                           WHERE stored._part = _partition AND stored._key = this._key
                             AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)
                             AND NOT stored._held
                             AND stored._t <= this._t
                           ORDER BY stored._t DESC LIMIT 1), this._t)
                       AND partner._t < coalesce(this._to, 9223372036854775807) AND this._t IS NOT NULL
                       AND int8range(partner._t, partner._to) && int8range(this._t, this._to)
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._held OFFSET 0) partner
            WHERE NOT this._held
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._to, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._held, this._key, this._id,
                             this._fields)::"overlap_until_next"._b_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- The a rows that had gaps give up their unmatched results, and those that have gaps now get theirs.
        WITH recounted AS (
            UPDATE "overlap_until_next"._a_rows stored
            SET _matches = stored._matches + gain, _met = true, _spans = pgjoin._respan(stored._spans, added, removed)
            FROM (
                SELECT (l)._key, (l)._id, (array_agg(l))[1] AS was, sum(diff) AS gain,
                       array_agg(int8range((r)._t, (r)._to)) FILTER (WHERE diff > 0) AS added,
                       array_agg(int8range((r)._t, (r)._to)) FILTER (WHERE diff < 0) AS removed
                FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2
            ) sums
            WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"overlap_until_next"._a_rows AS whole, was
        )
        SELECT array_agg(was) FILTER (WHERE ((was)._matches = 0 OR NOT isempty(int8multirange(int8range((was)._t, (was)._to)) - int8multirange(VARIADIC (was)._spans))) AND NOT (was)._held),
               array_agg(whole) FILTER (WHERE ((whole)._matches = 0 OR NOT isempty(int8multirange(int8range((whole)._t, (whole)._to)) - int8multirange(VARIADIC (whole)._spans))) AND NOT (whole)._held)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "overlap_until_next"._a_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "overlap_until_next"._a_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, (NULL::"overlap_until_next"._output).*)::"overlap_until_next"._delta
            FROM unnest(_matched) this,
            LATERAL (SELECT unnest(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                     UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap)
            UNION ALL
            SELECT ROW(1, this._row, 0, coalesce(lower(gaps.gap), 0), this._key, result.*)::"overlap_until_next"._delta
            FROM unnest(_unmatched) this,
            LATERAL (SELECT unnest(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans)) WHERE this._t IS NOT NULL
                     UNION ALL SELECT NULL WHERE this._t IS NULL) gaps (gap),
            "overlap_until_next"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"overlap_until_next"._b_fields END, gaps.gap) result)
        INTO _outcome.deltas;
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "overlap_until_next"._b_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "overlap_until_next"._b_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "overlap_until_next"._b_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._held
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "overlap_until_next"._b_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._held;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "overlap_until_next"._b_guarded(
    _partition integer, _moment pgjoin._moment, _changes "overlap_until_next"._change[], _outcome "overlap_until_next"._outcome
) RETURNS "overlap_until_next"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "overlap_until_next".on_b(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "overlap_until_next"._b_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "overlap_until_next"._b_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "overlap_until_next"._b_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[change._key || change._id]);
    PERFORM pgjoin._fail(_moment, 'b', jsonb_build_object('k', (r)."k"), to_jsonb(r), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Adds a change for each held row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "overlap_until_next"._with_releases(
    _partition integer, _moment pgjoin._moment, _batch pgjoin._batch, _changes "overlap_until_next"._change[]
) RETURNS "overlap_until_next"._change[] LANGUAGE plpgsql AS $$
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
            SELECT true AS is_left, coalesce(width_bucket(t + "overlap_until_next"._delay() - 1, _left_clocks), 0) + 1 AS step, t, ticket, key, id,
                   fields AS l, NULL::"overlap_until_next"._b_fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "overlap_until_next"._a_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "overlap_until_next"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, l FROM unnest(_changes)
                  WHERE is_left = true AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "overlap_until_next"._delay()) END
            ) held (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, coalesce(width_bucket(t + "overlap_until_next"._delay() - 1, _right_clocks), 0) + 1 AS step, t, ticket, key, id,
                   NULL::"overlap_until_next"._a_fields AS l, fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "overlap_until_next"._b_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "overlap_until_next"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, r FROM unnest(_changes)
                  WHERE is_left = false AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "overlap_until_next"._delay()) END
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
                   known)::"overlap_until_next"._change
        FROM merged);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "overlap_until_next"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "overlap_until_next"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "overlap_until_next"._a_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "overlap_until_next"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "overlap_until_next"._b_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "overlap_until_next"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
          AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "overlap_until_next"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
          AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "overlap_until_next".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "overlap_until_next"._a_event[], _b_events "overlap_until_next"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('overlap_until_next', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "overlap_until_next"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "overlap_until_next"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "overlap_until_next"._outcome;
    _keys bytea[];
    _ids bytea[];
BEGIN
    IF cardinality(_a_events) > 0 THEN
        -- Turns a events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"overlap_until_next"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "overlap_until_next"._delay()
                       > least(greatest(event.clock_0, pgjoin._ticks((event.fields)."t")), _moment.others_clock_0)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_0, _moment.late_0 + "overlap_until_next"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, event.fields AS l,
                   NULL::"overlap_until_next"._b_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "overlap_until_next"._a_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_a_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_b_events) > 0 THEN
        -- Turns b events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"overlap_until_next"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "overlap_until_next"._delay()
                       > least(greatest(event.clock_1, pgjoin._ticks((event.fields)."t")), _moment.others_clock_1)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_1, _moment.late_1 + "overlap_until_next"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, NULL::"overlap_until_next"._a_fields AS l,
                   event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "overlap_until_next"._b_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_b_events) event
            OFFSET 0
        ) change;
    END IF;
    SELECT array_agg(change) FILTER (WHERE is_left), array_agg(change) FILTER (WHERE NOT is_left), greatest(_end.arrivals, max(arrival)),
           min(at), max(at)
    INTO _lefts, _rights, _end.arrivals, _start, _stop
    FROM unnest("overlap_until_next"._with_releases(_partition, _moment, _batch, _lefts || _rights)) change;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "overlap_until_next"._a_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "overlap_until_next"._a_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "overlap_until_next"._b_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "overlap_until_next"._b_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines,
            _serial => _moment.pending_ttl IS DISTINCT FROM _moment.state_ttl, _serial_revisions => true) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "overlap_until_next"._a_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "overlap_until_next"._b_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "overlap_until_next"._a_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
                      AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "overlap_until_next"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "overlap_until_next"._b_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
                      AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "overlap_until_next"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "overlap_until_next"._a_guarded(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "overlap_until_next"._b_guarded(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "overlap_until_next"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'a', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "overlap_until_next"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "overlap_until_next"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "overlap_until_next"._cutoff()) - "overlap_until_next"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_a_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'b', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "overlap_until_next"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "overlap_until_next"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "overlap_until_next"._cutoff()) - "overlap_until_next"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_b_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "overlap_until_next"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "overlap_until_next".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('overlap_until_next', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _expired_lefts "overlap_until_next"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _expired_rights "overlap_until_next"._b_rows[];
BEGIN
    -- The a rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "overlap_until_next"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
          AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "overlap_until_next"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The b rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "overlap_until_next"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "overlap_until_next"._cutoff()) AND isfinite(stored._at)
          AND stored._to - 1 + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.other_clock AND stored._to + greatest("overlap_until_next"._cutoff(), "overlap_until_next"._delay()) <= clocks.own_clock
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "overlap_until_next"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "overlap_until_next"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "overlap_until_next"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "overlap_until_next"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The a rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "overlap_until_next"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"overlap_until_next"._a_rows) FILTER (WHERE (this._matches = 0 OR NOT isempty(int8multirange(int8range(this._t, this._to)) - int8multirange(VARIADIC this._spans))) AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until_next"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "overlap_until_next"._a_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "overlap_until_next"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The b rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "overlap_until_next"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"overlap_until_next"._b_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "overlap_until_next"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "overlap_until_next"._b_expire(_partition, _moment, _keys, _ids);

    -- The a rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "overlap_until_next"._a_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "overlap_until_next"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "overlap_until_next"._b_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "overlap_until_next"._b_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "overlap_until_next"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "overlap_until_next"._outcome;
    _right_rows "overlap_until_next"._b_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "overlap_until_next"._a_rows[];
BEGIN
    _right_rows := (_found ->> '_b_rows')::"overlap_until_next"._b_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "overlap_until_next"._b_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_a_rows')::"overlap_until_next"._a_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "overlap_until_next"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"overlap_until_next"._b_rows AS whole, * FROM "overlap_until_next"._b_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "overlap_until_next".on_b(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The a rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"overlap_until_next"._a_rows AS whole, * FROM "overlap_until_next"._a_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "overlap_until_next".on_a(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._from, _result._key, (NULL::"overlap_until_next"._output).*)::"overlap_until_next"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"overlap_until_next"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "overlap_until_next"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "overlap_until_next"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "overlap_until_next"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "overlap_until_next"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "overlap_until_next"._a_rows[];
    _right_rows "overlap_until_next"._b_rows[];
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('overlap_until_next', _values);
    SELECT array_agg(ROW(stored.*)::"overlap_until_next"._a_rows) INTO _left_rows
    FROM (SELECT * FROM "overlap_until_next"._a_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"overlap_until_next"._b_rows) INTO _right_rows
    FROM (SELECT * FROM "overlap_until_next"._b_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable,
               pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t") AS unit, this._t AS window_from,
               this._to - 1 AS window_to,
               pgjoin._time(this._t + "overlap_until_next"._delay(), (this._fields)."t")::text AS release,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._held AND int8range(this._t, this._to) && int8range(partner._t, partner._to)
                     AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT this._t - (partner._to - 1), partner._t - (this._to - 1)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'ends ' || coalesce(pgjoin._span(nullif(early - 1, 0), pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t")) || ' before', 'just as') || ' it starts'
                                 WHEN late > 0 THEN 'starts ' || coalesce(pgjoin._span(nullif(late - 1, 0), pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t")) || ' after', 'just as') || ' it ends'
                                 WHEN isempty(int8range(this._t, this._to)) OR isempty(int8range(partner._t, partner._to)) THEN 'cannot meet it, as one of their lifetimes is empty' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t") AS unit, this._t AS window_from,
               this._to - 1 AS window_to,
               pgjoin._time(this._t + "overlap_until_next"._delay(), (this._fields)."t")::text AS release,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT this._t - (partner._to - 1), partner._t - (this._to - 1)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'ends ' || coalesce(pgjoin._span(nullif(early - 1, 0), pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t")) || ' before', 'just as') || ' it starts'
                                 WHEN late > 0 THEN 'starts ' || coalesce(pgjoin._span(nullif(late - 1, 0), pgjoin._unit((NULL::"overlap_until_next"._a_fields)."t")) || ' after', 'just as') || ' it ends'
                                 WHEN isempty(int8range(this._t, this._to)) OR isempty(int8range(partner._t, partner._to)) THEN 'cannot meet it, as one of their lifetimes is empty' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('overlap_until_next', 'a', _lefts, 'b', _rights);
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
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND s._matches = 0
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_0, _m.clock_1, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 10) AND isfinite(s._at)
        AND s._to - 1 + 10 <= clocks.other_clock AND s._to + 10 <= clocks.own_clock)
UNION ALL
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "overlap_until_next"._b_pending w
JOIN "overlap_until_next"._b_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'overlap_until_next'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_1, _m.clock_0, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 10) AND isfinite(s._at)
        AND s._to - 1 + 10 <= clocks.other_clock AND s._to + 10 <= clocks.own_clock);

CREATE VIEW "overlap_until_next"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'overlap_until_next';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('overlap_until_next');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "overlap_until_next" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('overlap_until_next', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "a",
        "source": "default",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"}
        ],
        "id": ["id"],
        "time": "t"
      },
      "routes": [{"key": ["k"], "outer": true}],
      "needs_time": true,
      "keep_message": true,
      "rows": "9cc3bfa6f458",
      "uses": ["id", "k", "t", "v"]
    },
    {
      "event": {
        "name": "b",
        "source": "default",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"}
        ],
        "id": ["id"],
        "time": "t"
      },
      "routes": [{"key": ["k"]}],
      "needs_time": true,
      "keep_message": true,
      "rows": "285b2f244891",
      "uses": ["id", "k", "t"]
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
  "clock": {"steps": true},
  "timers": true,
  "tables": [
    {
      "table": "_b_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k"]}],
      "forgets": true
    },
    {
      "table": "_a_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "bigint", "names": ["k"]}],
      "forgets": true
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {
        "id": ["id"],
        "k": ["k"],
        "t": ["t"],
        "v": ["v"],
        "valid_from": ["valid_from"],
        "valid_to": ["valid_to"]
      },
      "outputs": {
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a",
        "valid_from": "69dfa674fbf5",
        "valid_to": "34185575c516"
      }
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('overlap_until_next', 'state', '30 days');
SELECT pgjoin.set_ttl('overlap_until_next', 'changes', '7 days');
SELECT pgjoin.set_ttl('overlap_until_next', 'dead_letters', '30 days');
SELECT pgjoin._distribute('overlap_until_next');
