-- once_self: once inner join of c (l) and c (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('once_self');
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

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('once_self', '_output', $sql$
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "c_k",
           (r."t") AS "c_t",
           (r."v") AS "c_v"
    FROM (SELECT (NULL::"once_self"._c_fields).*) l, (SELECT (NULL::"once_self"._c_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('once_self', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"once_self"._output).*
$sql$);

CREATE TABLE "once_self"._left_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "once_self"._c_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "once_self"._left_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_self"._left_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "once_self"._left_rows (_part, _t) WHERE _held;

-- The pending buffer: the c rows that have no partner.
CREATE TABLE "once_self"._left_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "once_self"._left_pending (_key, _row);
CREATE INDEX ON "once_self"._left_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "once_self"._right_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "once_self"._c_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "once_self"._right_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "once_self"._right_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "once_self"._right_rows (_part, _t) WHERE _held;

-- The pending buffer: the c rows that have no partner.
CREATE TABLE "once_self"._right_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "once_self"._right_pending (_key, _row);
CREATE INDEX ON "once_self"._right_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "once_self"._results (LIKE "once_self"._delta, _part integer NOT NULL);
ALTER TABLE "once_self"._results DROP _diff;
CREATE INDEX ON "once_self"._results (_l, _r);
CREATE INDEX ON "once_self"._results (_r) WHERE _r > 0;
CREATE INDEX ON "once_self"._results ("k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('once_self');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "once_self"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "once_self"._c_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "once_self"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean,
    early boolean, t bigint, clock bigint, own_clock bigint, other_clock bigint, seq bigint, ticket bigint,
    key bytea, id bytea, l "once_self"._c_fields, r "once_self"._c_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "once_self"._pair AS (diff integer, l "once_self"._left_rows, r "once_self"._right_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "once_self"._outcome AS (
    deltas "once_self"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "once_self"._left_passes("once_self"._c_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "c" WHERE EXISTS (SELECT FROM (SELECT ($1).*) l WHERE (l.v > 0));
END;

CREATE FUNCTION "once_self"._right_passes("once_self"._c_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "c" WHERE EXISTS (SELECT FROM (SELECT ($1).*) r WHERE (r.v < 0));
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

CREATE FUNCTION "once_self"._delay() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 5;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "once_self"._write(_partition integer, _moment pgjoin._moment, _deltas "once_self"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"once_self"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."k", _result."t", _result."v", _result."c_k",
                            _result."c_t", _result."c_v"
                 )::"once_self"._delta FROM "once_self"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "once_self"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "once_self"._results (_l, _r, _key, "k", "t", "v", "c_k", "c_t", "c_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."k", _delta."t", _delta."v", _delta."c_k", _delta."c_t",
           _delta."c_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Removes those of the given c rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "once_self"._left_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "once_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "once_self"._left_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"once_self"._left_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "once_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'c', 'c', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "once_self".on_c_left(
    _partition integer, _moment pgjoin._moment, _changes "once_self"._change[], INOUT _outcome "once_self"._outcome,
    _old_rows "once_self"._left_rows[] DEFAULT NULL, _new_rows "once_self"._left_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "once_self"._pair[];
    _matched "once_self"._right_rows[];
    _unmatched "once_self"._right_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, change.l
               )::"once_self"._left_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"once_self"._left_rows AS whole, * FROM "once_self"._left_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_self"._left_passes(change.l)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' OR (verdict = 'filtered' AND stored._row IS NOT NULL) AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- A key's nth unmatched row takes the nth in the other side's pending buffer.
    SELECT array_agg(ROW(1, taker, taken)::"once_self"._pair) INTO _pairs
    FROM (SELECT this._key, array_agg(this ORDER BY this._row) AS arrivals FROM unnest(_new_rows) this
          WHERE this._matches = 0 AND NOT this._held
          GROUP BY this._key) queue,
    LATERAL (SELECT (queue.arrivals[1]).*) this,
    LATERAL (
        SELECT unnest(queue.arrivals) AS taker, unnest(ARRAY(
            SELECT partner.whole
            FROM (SELECT * FROM "once_self"._right_pending WHERE _part = _partition AND _key = queue._key ORDER BY _row OFFSET 0) entry,
            LATERAL (SELECT ROW(partner.*)::"once_self"._right_rows AS whole, * FROM "once_self"._right_rows partner
                     WHERE partner._part = _partition AND partner._key = entry._key AND partner._id = entry._id
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._id <> partner._id)
            LIMIT cardinality(queue.arrivals))) AS taken
    ) ranked
    WHERE (taken)._row IS NOT NULL;

    -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
    SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                         this._met OR gain IS NOT NULL, this._held, this._key, this._id, this._fields)::"once_self"._left_rows)
    INTO _new_rows FROM unnest(_new_rows) this
    FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
               GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
    WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

    -- Finds the c rows that gain their first partner, and those that lose their last.
    WITH recounted AS (
        UPDATE "once_self"._right_rows stored SET _matches = stored._matches + gain, _met = true
        FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
        RETURNING ROW(stored.*)::"once_self"._right_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;
    DELETE FROM "once_self"._right_pending entry USING unnest(_matched) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    INSERT INTO "once_self"._right_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"once_self"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "once_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"once_self"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "once_self"._left_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "once_self"._left_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "once_self"._left_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._held
      AND entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    INSERT INTO "once_self"._left_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._held;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "once_self"._left_guarded(
    _partition integer, _moment pgjoin._moment, _changes "once_self"._change[], _outcome "once_self"._outcome
) RETURNS "once_self"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "once_self".on_c_left(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "once_self"._left_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "once_self"._left_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "once_self"._left_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'c', jsonb_build_object('k', (l)."k"), to_jsonb(l), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Removes those of the given c rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "once_self"._right_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "once_self"._right_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "once_self"._right_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"once_self"._right_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "once_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'c', 'c', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "once_self".on_c_right(
    _partition integer, _moment pgjoin._moment, _changes "once_self"._change[], INOUT _outcome "once_self"._outcome,
    _old_rows "once_self"._right_rows[] DEFAULT NULL, _new_rows "once_self"._right_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "once_self"._pair[];
    _matched "once_self"._left_rows[];
    _unmatched "once_self"._left_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, change.r
               )::"once_self"._right_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"once_self"._right_rows AS whole, * FROM "once_self"._right_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "once_self"._right_passes(change.r)) THEN 'filtered'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' OR (verdict = 'filtered' AND stored._row IS NOT NULL) AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        -- A held row leaves no trace: it arrives anew when it is corrected, and when it is released.
        LATERAL (SELECT stays AND stored._row IS NOT NULL AND NOT stored._held AS corrects,
                        stays AND change.early AND (NOT (stored._row IS NOT NULL) OR stored._held) AS held) holding,
        LATERAL (SELECT CASE WHEN held THEN 'infinity' ELSE pgjoin._dated(greatest(change.at, _moment.now)) END AS dated) dating;
    END IF;

    -- A key's nth unmatched row takes the nth in the other side's pending buffer.
    SELECT array_agg(ROW(1, taken, taker)::"once_self"._pair) INTO _pairs
    FROM (SELECT this._key, array_agg(this ORDER BY this._row) AS arrivals FROM unnest(_new_rows) this
          WHERE this._matches = 0 AND NOT this._held
          GROUP BY this._key) queue,
    LATERAL (SELECT (queue.arrivals[1]).*) this,
    LATERAL (
        SELECT unnest(queue.arrivals) AS taker, unnest(ARRAY(
            SELECT partner.whole
            FROM (SELECT * FROM "once_self"._left_pending WHERE _part = _partition AND _key = queue._key ORDER BY _row OFFSET 0) entry,
            LATERAL (SELECT ROW(partner.*)::"once_self"._left_rows AS whole, * FROM "once_self"._left_rows partner
                     WHERE partner._part = _partition AND partner._key = entry._key AND partner._id = entry._id
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._id <> partner._id)
            LIMIT cardinality(queue.arrivals))) AS taken
    ) ranked
    WHERE (taken)._row IS NOT NULL;

    -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
    SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                         this._met OR gain IS NOT NULL, this._held, this._key, this._id, this._fields)::"once_self"._right_rows)
    INTO _new_rows FROM unnest(_new_rows) this
    FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
               GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
    WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

    -- Finds the c rows that gain their first partner, and those that lose their last.
    WITH recounted AS (
        UPDATE "once_self"._left_rows stored SET _matches = stored._matches + gain, _met = true
        FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
        RETURNING ROW(stored.*)::"once_self"._left_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;
    DELETE FROM "once_self"._left_pending entry USING unnest(_matched) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    INSERT INTO "once_self"._left_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"once_self"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "once_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"once_self"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "once_self"._right_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "once_self"._right_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "once_self"._right_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._held
      AND entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;
    INSERT INTO "once_self"._right_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._held;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "once_self"._right_guarded(
    _partition integer, _moment pgjoin._moment, _changes "once_self"._change[], _outcome "once_self"._outcome
) RETURNS "once_self"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "once_self".on_c_right(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "once_self"._right_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "once_self"._right_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "once_self"._right_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'c', jsonb_build_object('k', (r)."k"), to_jsonb(r), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Adds a change for each held row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "once_self"._with_releases(
    _partition integer, _moment pgjoin._moment, _batch pgjoin._batch, _changes "once_self"._change[]
) RETURNS "once_self"._change[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[];
    _left_clocks bigint[];
    _right_clocks bigint[];
    _times timestamptz[];
BEGIN
    -- The clocks move in steps, each after so many events. The end of the batch is the last, and takes whatever no earlier one released.
    SELECT array_agg(step.seq) || _batch.events::bigint, array_agg(step.at) || coalesce(_batch.stream_time, _moment.latest),
           array_agg(pgjoin._slowest(_moment.carries_0, step.clock_0, _moment.others_clock_0)),
           array_agg(pgjoin._slowest(_moment.carries_0, step.clock_0, _moment.others_clock_0))
    INTO _seqs, _times, _left_clocks, _right_clocks
    FROM unnest(_batch.steps) step;
    RETURN ARRAY(
        WITH due AS (
            SELECT true AS is_left, coalesce(width_bucket(t + "once_self"._delay() - 1, _left_clocks), 0) + 1 AS step, t, ticket, key, id,
                   fields AS l, NULL::"once_self"._c_fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "once_self"._left_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "once_self"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, l FROM unnest(_changes)
                  WHERE is_left = true AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "once_self"._delay()) END
            ) held (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, coalesce(width_bucket(t + "once_self"._delay() - 1, _right_clocks), 0) + 1 AS step, t, ticket, key, id,
                   NULL::"once_self"._c_fields AS l, fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "once_self"._right_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "once_self"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, r FROM unnest(_changes)
                  WHERE is_left = false AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "once_self"._delay()) END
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
                   known)::"once_self"._change
        FROM merged);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "once_self"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "once_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "once_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "once_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "once_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "once_self".apply(
    _partition integer, _batch pgjoin._batch,
    _c_events "once_self"._c_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('once_self', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "once_self"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "once_self"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "once_self"._outcome;
BEGIN
    IF cardinality(_c_events) > 0 THEN
        -- Turns c events into changes.
        SELECT array_agg(ROW(change.*)::"once_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "once_self"._delay()
                       > least(greatest(event.clock_0, pgjoin._ticks((event.fields)."t")), _moment.others_clock_0)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t, event.clock_0 AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, row_id AS id, event.fields AS l,
                   NULL::"once_self"._c_fields AS r, false AS known
            FROM unnest(_c_events) event,
            LATERAL (SELECT int8send(_moment.arrivals + event.n)) own (row_id)
            WHERE event.key IS NOT NULL
            ORDER BY key
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_c_events) > 0 THEN
        -- Turns c events into changes.
        SELECT array_agg(ROW(change.*)::"once_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "once_self"._delay()
                       > least(greatest(event.clock_0, pgjoin._ticks((event.fields)."t")), _moment.others_clock_0)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t, event.clock_0 AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.second_key AS key, row_id AS id,
                   NULL::"once_self"._c_fields AS l, event.fields AS r, false AS known
            FROM unnest(_c_events) event,
            LATERAL (SELECT int8send(_moment.arrivals + event.n)) own (row_id)
            WHERE event.second_key IS NOT NULL
            ORDER BY key
            OFFSET 0
        ) change;
    END IF;
    SELECT array_agg(change) FILTER (WHERE is_left), array_agg(change) FILTER (WHERE NOT is_left), greatest(_end.arrivals, max(arrival)),
           min(at), max(at)
    INTO _lefts, _rights, _end.arrivals, _start, _stop
    FROM unnest("once_self"._with_releases(_partition, _moment, _batch, _lefts || _rights)) change;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "once_self"._left_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "once_self"._left_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "once_self"._right_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "once_self"._right_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _serial => true) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "once_self"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "once_self"._left_guarded(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "once_self"._right_guarded(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "once_self"._write(_partition, _end, _outcome.deltas);

    -- An event went to both sides, and counts under one heading.
    _outcome.applied := ARRAY(SELECT unnest(_outcome.applied) EXCEPT SELECT unnest(_outcome.late));
    _outcome.duplicate := ARRAY(SELECT unnest(_outcome.duplicate) EXCEPT SELECT unnest(_outcome.late || _outcome.applied));
    _outcome.filtered := ARRAY(
        SELECT unnest(_outcome.filtered) EXCEPT SELECT unnest(_outcome.late || _outcome.applied || _outcome.duplicate));
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "once_self"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "once_self".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('once_self', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "once_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _expired_rights "once_self"._right_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "once_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "once_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "once_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The c rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "once_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"once_self"._left_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "once_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'c', 'c', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "once_self"._left_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "once_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The c rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "once_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"once_self"._right_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "once_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._key = ANY (ARRAY[this._key]) AND entry._row = this._row;

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'c', 'c', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "once_self"._right_expire(_partition, _moment, _keys, _ids);

    -- The c rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "once_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "once_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The c rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "once_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "once_self"._right_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "once_self"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "once_self"._outcome;
    _right_rows "once_self"._right_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "once_self"._left_rows[];
BEGIN
    _right_rows := (_found ->> '_right_rows')::"once_self"._right_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "once_self"._right_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_left_rows')::"once_self"._left_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "once_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The c rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"once_self"._right_rows AS whole, * FROM "once_self"._right_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "once_self".on_c_right(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The c rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"once_self"._left_rows AS whole, * FROM "once_self"._left_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "once_self".on_c_left(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "once_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"once_self"._output).*)::"once_self"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"once_self"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "once_self"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "once_self"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "once_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "once_self"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "once_self"._left_rows[];
    _right_rows "once_self"._right_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('once_self', _values);
    SELECT array_agg(ROW(stored.*)::"once_self"._left_rows) INTO _left_rows
    FROM (SELECT * FROM "once_self"._left_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"once_self"._right_rows) INTO _right_rows
    FROM (SELECT * FROM "once_self"._right_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'waiting' AS idle, true AS other_where,
               pgjoin._unit((NULL::"once_self"._c_fields)."t") AS unit,
               pgjoin._time(this._t + "once_self"._delay(), (this._fields)."t")::text AS release,
               ARRAY(
                   SELECT _r FROM "once_self"._results WHERE _part = _partition AND _l = this._row AND _r > 0) AS partners,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN partner._matches > 0 THEN 'has been used by another row' ELSE NULL::text END AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'waiting' AS idle, true AS other_where,
               pgjoin._unit((NULL::"once_self"._c_fields)."t") AS unit,
               pgjoin._time(this._t + "once_self"._delay(), (this._fields)."t")::text AS release,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN partner._matches > 0 THEN 'has been used by another row' ELSE NULL::text END AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('once_self', 'c', _lefts, 'c', _rights);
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
FROM pgjoin._dead_letters WHERE join_name = 'once_self';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('once_self');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "once_self" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('once_self', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "c",
        "source": "default",
        "fields": [{"name": "k", "type": "bigint"}, {"name": "t", "type": "bigint"}, {"name": "v", "type": "bigint"}],
        "time": "t"
      },
      "routes": [{"key": ["k"]}, {"key": ["k"]}],
      "needs_time": true,
      "uses": ["k", "t", "v"]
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0]}],
  "clock": {"steps": true},
  "timers": true,
  "tables": [
    {
      "table": "_right_rows",
      "role": "rows",
      "route": 1,
      "record": "_fields",
      "aliases": {"k": ["c_k"], "t": ["c_t"], "v": ["c_v"]},
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k", "c_k"]}]
    },
    {
      "table": "_left_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "bigint", "names": ["k"]}]
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {"c_k": ["c_k", "k"], "c_t": ["c_t", "t"], "c_v": ["c_v", "v"], "k": ["k"], "t": ["t"], "v": ["v"]},
      "outputs": {
        "c_k": "8b28591fbdba",
        "c_t": "59dd3e49c593",
        "c_v": "6fe25eab09b5",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a"
      },
      "all_pairs": true
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('once_self', 'state', '30 days');
SELECT pgjoin.set_ttl('once_self', 'changes', '7 days');
SELECT pgjoin.set_ttl('once_self', 'dead_letters', '30 days');
SELECT pgjoin._distribute('once_self');
