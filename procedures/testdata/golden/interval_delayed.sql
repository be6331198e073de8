-- interval_delayed: interval left join of a (l) and b (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('interval_delayed');
CREATE SCHEMA "interval_delayed";

CREATE TYPE "interval_delayed"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "interval_delayed"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('interval_delayed', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v",
           (l.k) AS _v9,
           (r.v) AS _v10
    FROM (SELECT (NULL::"interval_delayed"._a_fields).*) l, (SELECT (NULL::"interval_delayed"._b_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('interval_delayed', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"interval_delayed"._output).*
$sql$);

CREATE TABLE "interval_delayed"._a_rows (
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
    _fields     "interval_delayed"._a_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "interval_delayed"._a_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._a_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "interval_delayed"._a_rows (_key, _t);
CREATE INDEX ON "interval_delayed"._a_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "interval_delayed"._a_rows (_part, _t) WHERE _held;

-- The pending buffer: the a rows that have no partner.
CREATE TABLE "interval_delayed"._a_pending (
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
CREATE INDEX ON "interval_delayed"._a_pending (_row);
CREATE INDEX ON "interval_delayed"._a_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "interval_delayed"._a_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "interval_delayed"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "interval_delayed"._b_rows (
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
    _fields     "interval_delayed"._b_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "interval_delayed"._b_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._b_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "interval_delayed"._b_rows (_key, _t);
CREATE INDEX ON "interval_delayed"._b_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "interval_delayed"._b_rows (_part, _t) WHERE _held;

-- The pending buffer: the b rows that have no partner.
CREATE TABLE "interval_delayed"._b_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "interval_delayed"._b_pending (_row);
CREATE INDEX ON "interval_delayed"._b_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "interval_delayed"._results (LIKE "interval_delayed"._delta, _part integer NOT NULL);
ALTER TABLE "interval_delayed"._results DROP _diff;
CREATE INDEX ON "interval_delayed"._results (_l, _r);
CREATE INDEX ON "interval_delayed"._results (_r) WHERE _r > 0;
CREATE INDEX ON "interval_delayed"._results ("k");

-- When each key last lost a row, for as long as a results TTL. Its groups go after that, unless it has rows.
CREATE TABLE "interval_delayed"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "interval_delayed"._departures (_part, _at) WHERE _at < 'infinity';

-- The groups of totals. The query gives no rows, only the types of the outputs that feed the table.
CREATE TABLE "interval_delayed"._totals_groups WITH (fillfactor = 80) AS
SELECT 0 AS _part, _delta._key, _delta._v9 AS "k", 0::bigint AS _rows, pgjoin._exact(_delta._v10) AS _sum_1,
       0::bigint AS _count_1
FROM unnest(NULL::"interval_delayed"._delta[]) _delta WITH NO DATA;
CREATE INDEX ON "interval_delayed"._totals_groups (_key) WITH (deduplicate_items = off);
CREATE INDEX ON "interval_delayed"._totals_groups ("k") WITH (deduplicate_items = off);

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('interval_delayed');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "interval_delayed"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_delayed"._a_fields, repeats boolean
);

CREATE TYPE "interval_delayed"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "interval_delayed"._b_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "interval_delayed"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean,
    early boolean, t bigint, clock bigint, own_clock bigint, other_clock bigint, seq bigint, ticket bigint,
    key bytea, id bytea, l "interval_delayed"._a_fields, r "interval_delayed"._b_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "interval_delayed"._pair AS (diff integer, l "interval_delayed"._a_rows, r "interval_delayed"._b_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "interval_delayed"._outcome AS (
    deltas "interval_delayed"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "interval_delayed"._project("interval_delayed"._a_fields, "interval_delayed"._b_fields)
RETURNS SETOF "interval_delayed"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v",
           (l.k) AS _v9,
           (r.v) AS _v10
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "interval_delayed"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 20;

CREATE FUNCTION "interval_delayed"._delay() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 5;

CREATE FUNCTION "interval_delayed"._emit_after() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 60000000;

-- Adds deltas to their groups of totals.
CREATE FUNCTION "interval_delayed"._totals_write(_partition integer, _moment pgjoin._moment, _deltas "interval_delayed"._delta[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _new_groups "interval_delayed"._totals_groups[];
    _changed_groups "interval_delayed"._totals_groups[];
    _emptied_groups "interval_delayed"._totals_groups[];
BEGIN
    -- Sums the deltas up by group, and adds each sum to the group's stored row, which keeps its spelling (1.0 or 1.00).
    SELECT array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NULL),
           array_agg(_next) FILTER (WHERE (_next)._rows > 0 AND _group._part IS NOT NULL AND _next <> _group._whole),
           array_agg(_next) FILTER (WHERE NOT (_next)._rows > 0)
    INTO _new_groups, _changed_groups, _emptied_groups
    FROM (
        SELECT _delta._key, _delta._v9 AS "k",
               coalesce(sum(_delta._diff), 0) AS _rows,
               sum(CASE WHEN _delta._diff > 0 THEN pgjoin._exact(_delta._v10) ELSE -pgjoin._exact(_delta._v10) END) AS _sum_1,
               coalesce(sum(_delta._diff) FILTER (WHERE _delta._v10 IS NOT NULL), 0) AS _count_1
        FROM unnest(_deltas) _delta GROUP BY _delta._key, _delta._v9 ORDER BY 1
    ) _sums
    LEFT JOIN LATERAL (
        SELECT ROW(_group.*)::"interval_delayed"._totals_groups AS _whole, * FROM "interval_delayed"._totals_groups _group
        WHERE _group._part = _partition AND _group._key = _sums._key OFFSET 0
    ) _group ON true,
    LATERAL (SELECT ROW(
        _partition, _sums._key, coalesce(_group."k", _sums."k"), coalesce(_group._rows, 0) + _sums._rows,
        coalesce(_group._sum_1 + _sums._sum_1, _group._sum_1, _sums._sum_1),
        coalesce(_group._count_1, 0) + _sums._count_1
    )::"interval_delayed"._totals_groups AS _next OFFSET 0) _merged;
    INSERT INTO "interval_delayed"._totals_groups SELECT * FROM unnest(_new_groups);
    UPDATE "interval_delayed"._totals_groups _group
    SET _rows = _next._rows, _sum_1 = _next._sum_1, _count_1 = _next._count_1
    FROM unnest(_changed_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]);
    DELETE FROM "interval_delayed"._totals_groups _group USING unnest(_emptied_groups) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]);
END
$$;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "interval_delayed"._write(_partition integer, _moment pgjoin._moment, _deltas "interval_delayed"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"interval_delayed"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."t", _result."v",
                            _result."b_id", _result."b_k", _result."b_t", _result."b_v", _result._v9, _result._v10
                 )::"interval_delayed"._delta FROM "interval_delayed"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "interval_delayed"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "interval_delayed"._results (_l, _r, _key, "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v", _v9, _v10, _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id",
           _delta."b_k", _delta."b_t", _delta."b_v", _delta._v9, _delta._v10, _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM "interval_delayed"._totals_write(_partition, _moment, _deltas);
END
$$;

-- Removes the groups of keys that last lost a row a results TTL ago. One that still has a row, if only an expired one, comes
-- here again when that goes.
CREATE FUNCTION "interval_delayed"._end_groups(_partition integer, _moment pgjoin._moment, _keys bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    SELECT array_agg(key) INTO _keys FROM (SELECT unnest(_keys) AS key ORDER BY 1) ended
    WHERE NOT EXISTS (SELECT FROM "interval_delayed"._a_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0)
      AND NOT EXISTS (SELECT FROM "interval_delayed"._b_rows stored WHERE stored._part = _partition AND stored._key = key OFFSET 0);
    DELETE FROM "interval_delayed"._totals_groups WHERE _part = _partition AND _key = ANY (_keys);
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "interval_delayed"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _ended bytea[];
BEGIN
    INSERT INTO "interval_delayed"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key HAVING max(at) > _moment.results_horizon ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);

    -- A loss that is a results TTL old already needs no note.
    SELECT array_agg(key) INTO _ended FROM (SELECT DISTINCT key FROM unnest(_keys, _times) lost (key, at) WHERE at <= _moment.results_horizon) old
    WHERE NOT EXISTS (SELECT FROM "interval_delayed"._departures WHERE _part = _partition AND _key = key AND _at > _moment.results_horizon OFFSET 0);
    PERFORM "interval_delayed"._end_groups(_partition, _moment, _ended);
END
$$;

-- Makes results of unmatched a rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._a_emit(_partition integer, _moment pgjoin._moment, _due_rows "interval_delayed"._a_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "interval_delayed"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, this._row, 0, this._key, result.*)::"interval_delayed"._delta
            FROM unnest(_due_rows) this,
            "interval_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"interval_delayed"._b_fields END) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "interval_delayed"._a_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "interval_delayed"._a_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'a', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "interval_delayed"._a_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
END
$$;

-- Removes those of the given a rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "interval_delayed"._a_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "interval_delayed"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "interval_delayed"._a_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"interval_delayed"._a_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "interval_delayed"._a_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "interval_delayed"._a_emit(_partition, _moment, _left_rows);
    DELETE FROM "interval_delayed"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "interval_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "interval_delayed".on_a(
    _partition integer, _moment pgjoin._moment, _changes "interval_delayed"._change[], INOUT _outcome "interval_delayed"._outcome,
    _old_rows "interval_delayed"._a_rows[] DEFAULT NULL, _new_rows "interval_delayed"._a_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "interval_delayed"._pair[];
    _matched "interval_delayed"._b_rows[];
    _unmatched "interval_delayed"._b_rows[];
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, change.l
               )::"interval_delayed"._a_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"interval_delayed"._a_rows AS whole, * FROM "interval_delayed"._a_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "interval_delayed"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "interval_delayed"._cutoff() <= change.clock) THEN 'late'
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

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"interval_delayed"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"interval_delayed"._b_rows AS whole, * FROM "interval_delayed"._b_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key AND partner._t BETWEEN this._t AND this._t + 10
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._held OFFSET 0) partner
            WHERE NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._held, this._key, this._id,
                             this._fields)::"interval_delayed"._a_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the b rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "interval_delayed"._b_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"interval_delayed"._b_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "interval_delayed"._b_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "interval_delayed"._b_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"interval_delayed"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "interval_delayed"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"interval_delayed"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "interval_delayed"._a_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "interval_delayed"._a_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "interval_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "interval_delayed"._a_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND NOT this._held
          AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "interval_delayed"._a_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT pgjoin._ticks(this._since) + "interval_delayed"._emit_after() AS due) timer WHERE this._matches = 0 AND NOT this._held;

    -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"interval_delayed"._output).*)::"interval_delayed"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"interval_delayed"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._held
          AND pgjoin._ticks(this._since) + "interval_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
        "interval_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"interval_delayed"._b_fields END) result)
    INTO _outcome.deltas;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._a_guarded(
    _partition integer, _moment pgjoin._moment, _changes "interval_delayed"._change[], _outcome "interval_delayed"._outcome
) RETURNS "interval_delayed"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "interval_delayed".on_a(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "interval_delayed"._a_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "interval_delayed"._a_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "interval_delayed"._a_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[change._key || change._id]);
    PERFORM pgjoin._fail(_moment, 'a', jsonb_build_object('k', (l)."k"), to_jsonb(l), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Removes those of the given b rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "interval_delayed"._b_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "interval_delayed"._b_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "interval_delayed"._b_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"interval_delayed"._b_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "interval_delayed"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "interval_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "interval_delayed".on_b(
    _partition integer, _moment pgjoin._moment, _changes "interval_delayed"._change[], INOUT _outcome "interval_delayed"._outcome,
    _old_rows "interval_delayed"._b_rows[] DEFAULT NULL, _new_rows "interval_delayed"._b_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _lost_keys bytea[];
    _lost_at timestamptz[];
    _pairs "interval_delayed"._pair[];
    _matched "interval_delayed"._a_rows[];
    _unmatched "interval_delayed"._a_rows[];
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   dated, CASE WHEN corrects THEN stored._since ELSE dated END, change.t, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   held, change.key, change.id, change.r
               )::"interval_delayed"._b_rows) FILTER (WHERE stays),
               array_agg(change.key) FILTER (WHERE writes AND NOT stays), array_agg(dated) FILTER (WHERE writes AND NOT stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _lost_keys, _lost_at, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"interval_delayed"._b_rows AS whole, * FROM "interval_delayed"._b_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "interval_delayed"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "interval_delayed"._cutoff() <= change.clock) THEN 'late'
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

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"interval_delayed"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"interval_delayed"._a_rows AS whole, * FROM "interval_delayed"._a_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key AND partner._t BETWEEN this._t - 10 AND this._t
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._held OFFSET 0) partner
            WHERE NOT this._held
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._held, this._key, this._id,
                             this._fields)::"interval_delayed"._b_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the a rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "interval_delayed"._a_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
            RETURNING ROW(stored.*)::"interval_delayed"._a_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;

        -- Only a row that had become a result is retracted.
        WITH gone AS (
            DELETE FROM "interval_delayed"._a_pending entry USING unnest(_matched) this
            WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
            RETURNING this, entry._shown
        )
        SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
        INSERT INTO "interval_delayed"._a_pending
        SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
               this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_unmatched) this,
        LATERAL (SELECT pgjoin._ticks(this._since) + "interval_delayed"._emit_after() AS due) timer;

        -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, this._key, (NULL::"interval_delayed"._output).*)::"interval_delayed"._delta
            FROM unnest(_left_rows) this
            UNION ALL
            SELECT ROW(1, this._row, 0, this._key, result.*)::"interval_delayed"._delta
            FROM (SELECT * FROM unnest(_unmatched) this WHERE pgjoin._ticks(this._since) + "interval_delayed"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
            "interval_delayed"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"interval_delayed"._b_fields END) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"interval_delayed"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "interval_delayed"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"interval_delayed"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "interval_delayed"._b_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "interval_delayed"._b_rows SELECT * FROM unnest(_new_rows);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "interval_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, NULL);
    END IF;
    DELETE FROM "interval_delayed"._b_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._held
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "interval_delayed"._b_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._held;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "interval_delayed"._b_guarded(
    _partition integer, _moment pgjoin._moment, _changes "interval_delayed"._change[], _outcome "interval_delayed"._outcome
) RETURNS "interval_delayed"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "interval_delayed".on_b(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "interval_delayed"._b_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "interval_delayed"._b_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "interval_delayed"._b_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[change._key || change._id]);
    PERFORM pgjoin._fail(_moment, 'b', jsonb_build_object('k', (r)."k"), to_jsonb(r), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Adds a change for each held row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "interval_delayed"._with_releases(
    _partition integer, _moment pgjoin._moment, _batch pgjoin._batch, _changes "interval_delayed"._change[]
) RETURNS "interval_delayed"._change[] LANGUAGE plpgsql AS $$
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
            SELECT true AS is_left, coalesce(width_bucket(t + "interval_delayed"._delay() - 1, _left_clocks), 0) + 1 AS step, t, ticket, key, id,
                   fields AS l, NULL::"interval_delayed"._b_fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "interval_delayed"._a_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "interval_delayed"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, l FROM unnest(_changes)
                  WHERE is_left = true AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_0, "interval_delayed"._delay()) END
            ) held (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, coalesce(width_bucket(t + "interval_delayed"._delay() - 1, _right_clocks), 0) + 1 AS step, t, ticket, key, id,
                   NULL::"interval_delayed"._a_fields AS l, fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "interval_delayed"._b_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "interval_delayed"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, r FROM unnest(_changes)
                  WHERE is_left = false AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(_moment.clock_1, "interval_delayed"._delay()) END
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
                   known)::"interval_delayed"._change
        FROM merged);
END
$$;

-- Emits and retracts the results whose time has come, and says whether there are more.
CREATE FUNCTION "interval_delayed"._run_timers(_partition integer, _moment pgjoin._moment, OUT _more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit integer := 10000;
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    -- The unmatched a rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE coalesce(pgjoin._ticks(_moment.now), -9223372036854775808) END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "interval_delayed"._a_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"interval_delayed"._a_rows AS whole, * FROM "interval_delayed"._a_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = entry._key || entry._id OFFSET 0) stored;
    PERFORM "interval_delayed"._a_emit(_partition, _moment, _left_rows);
END
$$;

-- Removes the groups of each given key whose last row went a results TTL ago.
CREATE FUNCTION "interval_delayed"._expire_groups(_partition integer, _moment pgjoin._moment, _given bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
    _ended bytea[];
BEGIN
    SELECT array_agg(key) INTO _given FROM unnest(_given) key
    WHERE NOT EXISTS (SELECT FROM "interval_delayed"._a_rows stored
                      WHERE stored._part = _partition AND stored._key = key
                        AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0)
      AND NOT EXISTS (SELECT FROM "interval_delayed"._b_rows stored
                      WHERE stored._part = _partition AND stored._key = key
                        AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "interval_delayed"._a_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids);
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM "interval_delayed"._b_rows stored WHERE stored._part = _partition AND stored._key = ANY (_given);
    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids);
    WITH due AS (
        DELETE FROM "interval_delayed"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "interval_delayed"._end_groups(_partition, _moment, _ended);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "interval_delayed"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "interval_delayed"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "interval_delayed"._a_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "interval_delayed"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "interval_delayed"._b_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "interval_delayed"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
          AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay()) + 10)
          AND NOT (stored._matches = 0 AND NOT stored._held AND stored._since + "interval_delayed"._emit_after() * interval '1 us' > clocks.at)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "interval_delayed"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
          AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay()))
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, pgjoin._time(min(_due), _timer)) INTO _timer
    FROM (SELECT _due FROM "interval_delayed"._a_pending WHERE _part = _partition AND NOT _shown ORDER BY _due LIMIT 1) first;
    SELECT _at INTO _results FROM "interval_delayed"._departures
    WHERE _part = _partition AND _at < 'infinity' AND _at >= _moment.results_swept ORDER BY _at LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "interval_delayed".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "interval_delayed"._a_event[], _b_events "interval_delayed"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('interval_delayed', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "interval_delayed"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "interval_delayed"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "interval_delayed"._outcome;
    _keys bytea[];
    _ids bytea[];
BEGIN
    IF cardinality(_a_events) > 0 THEN
        -- Turns a events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"interval_delayed"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "interval_delayed"._delay()
                       > least(greatest(event.clock_0, pgjoin._ticks((event.fields)."t")), _moment.others_clock_0)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_0, _moment.late_0 + "interval_delayed"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, event.fields AS l,
                   NULL::"interval_delayed"._b_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "interval_delayed"._a_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_a_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_b_events) > 0 THEN
        -- Turns b events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"interval_delayed"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."t") + "interval_delayed"._delay()
                       > least(greatest(event.clock_1, pgjoin._ticks((event.fields)."t")), _moment.others_clock_1)) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_1, _moment.late_1 + "interval_delayed"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, NULL::"interval_delayed"._a_fields AS l,
                   event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "interval_delayed"._b_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_b_events) event
            OFFSET 0
        ) change;
    END IF;
    SELECT array_agg(change) FILTER (WHERE is_left), array_agg(change) FILTER (WHERE NOT is_left), greatest(_end.arrivals, max(arrival)),
           min(at), max(at)
    INTO _lefts, _rights, _end.arrivals, _start, _stop
    FROM unnest("interval_delayed"._with_releases(_partition, _moment, _batch, _lefts || _rights)) change;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "interval_delayed"._a_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending', _groups => true),
                LATERAL (SELECT * FROM "interval_delayed"._a_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state', _groups => true),
                LATERAL (SELECT * FROM "interval_delayed"._b_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending', _groups => true),
                LATERAL (SELECT * FROM "interval_delayed"._b_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at FROM "interval_delayed"._departures
                WHERE _part = _partition AND _at < 'infinity' AND _at > _moment.results_horizon AND _at <= _last.results_horizon
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines, _groups => true);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "interval_delayed"._a_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "interval_delayed"._b_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "interval_delayed"._a_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
                      AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay()) + 10)
                      AND NOT (stored._matches = 0 AND NOT stored._held AND stored._since + "interval_delayed"._emit_after() * interval '1 us' > clocks.at) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "interval_delayed"._b_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
                      AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay())) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF isfinite(_moment.results_horizon) AND EXISTS (
                    SELECT FROM "interval_delayed"._departures
                    WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
                    UNION ALL
                    SELECT FROM "interval_delayed"._a_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "interval_delayed"._a_pending
                    WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.results_horizon - _moment.pending_ttl
                    UNION ALL
                    SELECT FROM "interval_delayed"._b_rows stored
                    WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _moment.results_horizon - _moment.state_ttl
                    UNION ALL
                    SELECT FROM "interval_delayed"._b_pending
                    WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.results_horizon - _moment.pending_ttl) THEN
                -- A key that returns after its groups expired starts them afresh.
                SELECT array_agg(key) INTO _keys FROM (SELECT DISTINCT key FROM unnest(_round.lefts || _round.rights) ORDER BY key) change;
                PERFORM "interval_delayed"._expire_groups(_partition, _moment, _keys);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "interval_delayed"._a_guarded(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "interval_delayed"._b_guarded(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "interval_delayed"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'a', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "interval_delayed"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "interval_delayed"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "interval_delayed"._cutoff()) - "interval_delayed"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_a_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'b', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "interval_delayed"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "interval_delayed"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "interval_delayed"._cutoff()) - "interval_delayed"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_b_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, "interval_delayed"._run_timers(_partition, _end)::integer,
                 CASE WHEN _forecast THEN "interval_delayed"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "interval_delayed".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('interval_delayed', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _expired_lefts "interval_delayed"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "interval_delayed"._a_rows[];
    _expired_rights "interval_delayed"._b_rows[];
    _given bytea[];
    _ended bytea[];
BEGIN
    -- The a rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "interval_delayed"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
          AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay()) + 10)
          AND NOT (stored._matches = 0 AND NOT stored._held AND stored._since + "interval_delayed"._emit_after() * interval '1 us' > clocks.at)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The b rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "interval_delayed"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "interval_delayed"._cutoff()) AND isfinite(stored._at)
          AND stored._t <= pgjoin._behind(clocks.other_clock, greatest("interval_delayed"._cutoff(), "interval_delayed"._delay()))
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "interval_delayed"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "interval_delayed"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "interval_delayed"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The a rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "interval_delayed"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"interval_delayed"._a_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "interval_delayed"._a_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "interval_delayed"._a_emit(_partition, _moment, _left_rows);
    DELETE FROM "interval_delayed"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "interval_delayed"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The b rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "interval_delayed"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"interval_delayed"._b_rows) FILTER (WHERE this._matches = 0 AND NOT this._held),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "interval_delayed"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "interval_delayed"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The keys that lost a row a results TTL ago.
    SELECT array_agg(_key), _count + count(*) INTO _given, _count
    FROM (SELECT _key FROM "interval_delayed"._departures
          WHERE _part = _partition AND _at < 'infinity' AND _at BETWEEN _moment.results_swept AND _moment.results_horizon
          ORDER BY _at LIMIT _limit) due;
    WITH due AS (
        DELETE FROM "interval_delayed"._departures WHERE _part = _partition AND _key = ANY (_given) AND _at <= _moment.results_horizon
        RETURNING _key
    )
    SELECT array_agg(_key) INTO _ended FROM due;
    PERFORM "interval_delayed"._end_groups(_partition, _moment, _ended);

    -- The a rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "interval_delayed"._a_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "interval_delayed"._b_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "interval_delayed"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "interval_delayed"._outcome;
    _right_rows "interval_delayed"._b_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "interval_delayed"._a_rows[];
BEGIN
    _right_rows := (_found ->> '_b_rows')::"interval_delayed"._b_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "interval_delayed"._b_expire(_partition, _moment, _keys, _ids);
    PERFORM "interval_delayed"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);
    _left_rows := (_found ->> '_a_rows')::"interval_delayed"._a_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "interval_delayed"._a_expire(_partition, _moment, _keys, _ids);
    PERFORM "interval_delayed"._depart(_partition, _moment, _keys, ARRAY(SELECT pgjoin._dated(_moment.latest) FROM unnest(_keys)), NULL);

    -- The b rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"interval_delayed"._b_rows AS whole, * FROM "interval_delayed"._b_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "interval_delayed".on_b(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The a rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"interval_delayed"._a_rows AS whole, * FROM "interval_delayed"._a_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "interval_delayed".on_a(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"interval_delayed"._output).*)::"interval_delayed"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"interval_delayed"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "interval_delayed"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "interval_delayed"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "interval_delayed"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- What is left of groups of totals, whose results are no longer stored.
    DELETE FROM "interval_delayed"._totals_groups _group USING unnest((_found ->> '_totals_groups')::"interval_delayed"._totals_groups[]) _next
    WHERE _group._part = _partition AND _group._key = ANY (ARRAY[_next._key]);
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "interval_delayed"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "interval_delayed"._a_rows[];
    _right_rows "interval_delayed"._b_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('interval_delayed', _values);
    SELECT array_agg(ROW(stored.*)::"interval_delayed"._a_rows) INTO _left_rows
    FROM (SELECT * FROM "interval_delayed"._a_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"interval_delayed"._b_rows) INTO _right_rows
    FROM (SELECT * FROM "interval_delayed"._b_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable,
               pgjoin._unit((NULL::"interval_delayed"._a_fields)."t") AS unit, this._t AS window_from,
               this._t + 10 AS window_to,
               pgjoin._time(this._t + "interval_delayed"._delay(), (this._fields)."t")::text AS release,
               (SELECT 'at ' || pgjoin._time(entry._due, now())
                FROM "interval_delayed"._a_pending entry
                WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND NOT entry._shown) AS emission,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._held AND partner._t BETWEEN this._t AND this._t + 10
                     AND NOT this._held AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT this._t - partner._t, partner._t - (this._t + 10)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'is ' || pgjoin._span(early, pgjoin._unit((NULL::"interval_delayed"._a_fields)."t")) || ' too early for the window'
                                 WHEN late > 0 THEN 'is ' || pgjoin._span(late, pgjoin._unit((NULL::"interval_delayed"._a_fields)."t")) || ' too late for the window' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               pgjoin._unit((NULL::"interval_delayed"._a_fields)."t") AS unit, this._t - 10 AS window_from,
               this._t AS window_to,
               pgjoin._time(this._t + "interval_delayed"._delay(), (this._fields)."t")::text AS release,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT this._t - 10 - partner._t, partner._t - (this._t)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'is ' || pgjoin._span(early, pgjoin._unit((NULL::"interval_delayed"._a_fields)."t")) || ' too early for the window'
                                 WHEN late > 0 THEN 'is ' || pgjoin._span(late, pgjoin._unit((NULL::"interval_delayed"._a_fields)."t")) || ' too late for the window' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('interval_delayed', 'a', _lefts, 'b', _rights);
END
$$;

CREATE VIEW "interval_delayed"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM "interval_delayed"._results;

CREATE VIEW "interval_delayed"."totals" AS
SELECT _g."k",
       CASE WHEN _g._count_1 > 0 THEN pgjoin._like(_g._sum_1, (NULL::"interval_delayed"._output)._v10) END AS "total"
FROM "interval_delayed"._totals_groups _g;

CREATE VIEW "interval_delayed"."pending" AS
SELECT 'a'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_delayed"._a_pending w
JOIN "interval_delayed"._a_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_delayed'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_0, _m.clock_1, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 20) AND isfinite(s._at)
        AND s._t <= pgjoin._behind(clocks.other_clock, 30)
        AND NOT (s._matches = 0 AND NOT s._held AND s._since + '1 minute' > clocks.at))
UNION ALL
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "interval_delayed"._b_pending w
JOIN "interval_delayed"._b_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'interval_delayed'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_1, _m.clock_0, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 20) AND isfinite(s._at)
        AND s._t <= pgjoin._behind(clocks.other_clock, 20));

CREATE VIEW "interval_delayed"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'interval_delayed';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('interval_delayed');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "interval_delayed" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('interval_delayed', $sql$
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
      "rows": "465222c0841f",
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
      "rows": "bcec792365ed",
      "uses": ["id", "k", "t", "v"]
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
      "aliases": {"id": ["b_id"], "k": ["b_k"], "t": ["b_t"], "v": ["b_v"]},
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k", "b_k"]}],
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
        "_v10": ["v"],
        "_v9": ["k"],
        "b_id": ["b_id", "id"],
        "b_k": ["b_k", "k"],
        "b_t": ["b_t", "t"],
        "b_v": ["b_v", "v"],
        "id": ["id"],
        "k": ["k"],
        "t": ["t"],
        "v": ["v"]
      },
      "outputs": {
        "_v10": "24e0fe0f95e7",
        "_v9": "7b0c6a52bd89",
        "b_id": "07650191d9c1",
        "b_k": "8b28591fbdba",
        "b_t": "59dd3e49c593",
        "b_v": "6fe25eab09b5",
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a"
      },
      "all_pairs": true
    },
    {"table": "_totals_groups", "role": "groups", "view": "totals", "names": {"k": ["k"]}}
  ]
}
$sql$);
SELECT pgjoin.set_ttl('interval_delayed', 'state', '30 days');
SELECT pgjoin.set_ttl('interval_delayed', 'changes', '7 days');
SELECT pgjoin.set_ttl('interval_delayed', 'dead_letters', '30 days');
SELECT pgjoin._distribute('interval_delayed');
