-- asof_unrevised: asof left join of c (l) and d (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('asof_unrevised');
CREATE SCHEMA "asof_unrevised";

CREATE TYPE "asof_unrevised"._c_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "asof_unrevised"._d_fields AS (
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('asof_unrevised', '_output', $sql$
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "d_k",
           (r."t") AS "d_t",
           (r."v") AS "d_v"
    FROM (SELECT (NULL::"asof_unrevised"._c_fields).*) l, (SELECT (NULL::"asof_unrevised"._d_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('asof_unrevised', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"asof_unrevised"._output).*
$sql$);

CREATE TABLE "asof_unrevised"._d_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_unrevised"._d_fields NOT NULL
);
CREATE INDEX ON "asof_unrevised"._d_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_unrevised"._d_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "asof_unrevised"._d_rows (_key, _t, _seq);
CREATE INDEX ON "asof_unrevised"._d_rows (_part, _t) WHERE isfinite(_at);

CREATE TABLE "asof_unrevised"._c_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_unrevised"._c_fields NOT NULL
);
CREATE INDEX ON "asof_unrevised"._c_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_unrevised"._c_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "asof_unrevised"._c_rows (_part, _t) WHERE isfinite(_at);

CREATE TABLE "asof_unrevised"._results (LIKE "asof_unrevised"._delta, _part integer NOT NULL);
ALTER TABLE "asof_unrevised"._results DROP _diff;
CREATE INDEX ON "asof_unrevised"._results (_l, _r);
CREATE INDEX ON "asof_unrevised"._results (_r) WHERE _r > 0;
CREATE INDEX ON "asof_unrevised"._results ("k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('asof_unrevised');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "asof_unrevised"._c_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_unrevised"._c_fields, repeats boolean
);

CREATE TYPE "asof_unrevised"._d_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_unrevised"._d_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "asof_unrevised"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, t bigint,
    clock bigint, own_clock bigint, other_clock bigint, key bytea, id bytea, l "asof_unrevised"._c_fields,
    r "asof_unrevised"._d_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "asof_unrevised"._pair AS (diff integer, l "asof_unrevised"._c_rows, r "asof_unrevised"._d_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "asof_unrevised"._outcome AS (
    deltas "asof_unrevised"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "asof_unrevised"._project("asof_unrevised"._c_fields, "asof_unrevised"._d_fields)
RETURNS SETOF "asof_unrevised"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."k") AS "d_k",
           (r."t") AS "d_t",
           (r."v") AS "d_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "asof_unrevised"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 10;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "asof_unrevised"._write(_partition integer, _moment pgjoin._moment, _deltas "asof_unrevised"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"asof_unrevised"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."k", _result."t", _result."v", _result."d_k",
                            _result."d_t", _result."d_v"
                 )::"asof_unrevised"._delta FROM "asof_unrevised"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "asof_unrevised"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "asof_unrevised"._results (_l, _r, _key, "k", "t", "v", "d_k", "d_t", "d_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."k", _delta."t", _delta."v", _delta."d_k", _delta."d_t",
           _delta."d_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Removes those of the given d rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "asof_unrevised"._d_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "asof_unrevised"._d_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT ((stored._at > _moment.state_horizon OR stored._row IN (
              SELECT newest._row FROM "asof_unrevised"._d_rows newest
              WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
              ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))))
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to d rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "asof_unrevised".on_d(
    _partition integer, _moment pgjoin._moment, _changes "asof_unrevised"._change[], INOUT _outcome "asof_unrevised"._outcome,
    _old_rows "asof_unrevised"._d_rows[] DEFAULT NULL, _new_rows "asof_unrevised"._d_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _superseded "asof_unrevised"._d_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, change.arrival, dated, change.t, _partition,
                   change.key, change.id, change.r
               )::"asof_unrevised"._d_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"asof_unrevised"._d_rows AS whole, * FROM "asof_unrevised"._d_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "asof_unrevised"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "asof_unrevised"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- The TTL of a row that was the newest starts when another beats it. The rivals are the best stored row that stays, the new
    -- rows from their turn on, and the old ones until theirs.
    WITH rivals AS (
        SELECT stored.whole, 0 AS turn, true AS stays FROM (SELECT DISTINCT this._key AS scope FROM unnest(_new_rows) this) changed,
        LATERAL (SELECT ROW(stored.*)::"asof_unrevised"._d_rows AS whole, * FROM "asof_unrevised"._d_rows stored
                 WHERE stored._part = _partition AND stored._key = changed.scope
                   AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
                 ORDER BY stored._t DESC, stored._seq DESC LIMIT 1) stored
        UNION ALL
        SELECT this, this._seq, true FROM unnest(_new_rows) this
        UNION ALL
        SELECT this, change.arrival, false
        FROM unnest(_old_rows) this FULL JOIN unnest(_changes) change ON change.key = this._key AND change.id = this._id
        WHERE coalesce(this._row, 0) <> 0
    ), ranked AS (
        SELECT whole, turn, stays, this._key AS scope,
               row_number() OVER (PARTITION BY this._key ORDER BY this._t DESC, this._seq DESC) AS place
        FROM rivals, LATERAL (SELECT (whole).*) this
    ), timeline AS (
        SELECT *, min(place) FILTER (WHERE stays) OVER (PARTITION BY scope ORDER BY turn) AS leader,
               min(place) FILTER (WHERE NOT stays) OVER (PARTITION BY scope ORDER BY turn DESC) AS old_leader
        FROM ranked
    ), leaders AS (
        SELECT whole, lead((whole)._at) OVER turns AS beaten_at, (lead(old_leader) OVER turns < place) IS NOT TRUE AS was_newest
        FROM timeline WHERE stays AND place = leader
        WINDOW turns AS (PARTITION BY scope ORDER BY turn)
    )
    SELECT array_agg(ROW(this._row, this._seq, beaten_at, this._t, this._part, this._key, this._id,
                         this._fields)::"asof_unrevised"._d_rows) INTO _superseded
    FROM leaders, LATERAL (SELECT (whole).*) this WHERE was_newest AND beaten_at > this._at;

    -- Stores the rows.
    DELETE FROM "asof_unrevised"._d_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "asof_unrevised"._d_rows SELECT * FROM unnest(_new_rows);
    UPDATE "asof_unrevised"._d_rows stored SET _at = this._at FROM unnest(_superseded) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
END
$$;

-- Removes those of the given c rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "asof_unrevised"._c_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "asof_unrevised"._c_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to c rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "asof_unrevised".on_c(
    _partition integer, _moment pgjoin._moment, _changes "asof_unrevised"._change[], INOUT _outcome "asof_unrevised"._outcome,
    _old_rows "asof_unrevised"._c_rows[] DEFAULT NULL, _new_rows "asof_unrevised"._c_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "asof_unrevised"._pair[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, change.arrival, dated, change.t, _partition,
                   change.key, change.id, change.l
               )::"asof_unrevised"._c_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"asof_unrevised"._c_rows AS whole, * FROM "asof_unrevised"._c_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "asof_unrevised"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "asof_unrevised"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- Only a new row makes a result. Without a partner, its pair has no right row.
    SELECT array_agg(ROW(1, this, best.whole)::"asof_unrevised"._pair) INTO _pairs FROM unnest(_new_rows) this
    LEFT JOIN LATERAL (
        SELECT ROW(partner.*)::"asof_unrevised"._d_rows AS whole, * FROM "asof_unrevised"._d_rows partner
        WHERE partner._part = _partition AND partner._key = this._key AND partner._seq < this._seq
          AND (partner._at > _moment.state_horizon OR partner._row IN (
            SELECT newest._row FROM "asof_unrevised"._d_rows newest
            WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
            ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
          AND partner._t <= this._t
        ORDER BY partner._t DESC, partner._seq DESC LIMIT 1
    ) best ON true
    WHERE this._row = this._seq;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, coalesce((pair.r)._row, 0), (pair.l)._key, result.*)::"asof_unrevised"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "asof_unrevised"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"asof_unrevised"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "asof_unrevised"._c_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "asof_unrevised"._c_rows SELECT * FROM unnest(_new_rows);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "asof_unrevised"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "asof_unrevised"._d_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "asof_unrevised"._c_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "asof_unrevised"._d_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_unrevised"._cutoff()) AND isfinite(stored._at)
          AND (false OR EXISTS (
            SELECT FROM "asof_unrevised"._d_rows later
            WHERE later._part = _partition AND later._key = stored._key
              AND later._t > stored._t AND later._t < pgjoin._behind(least(clocks.own_clock, clocks.other_clock), "asof_unrevised"._cutoff()) AND later._at >= stored._at OFFSET 0))
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "asof_unrevised"._c_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_unrevised"._cutoff()) AND isfinite(stored._at)
          AND true
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "asof_unrevised".apply(
    _partition integer, _batch pgjoin._batch,
    _c_events "asof_unrevised"._c_event[], _d_events "asof_unrevised"._d_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('asof_unrevised', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _rights "asof_unrevised"._change[];
    _start timestamptz;
    _stop timestamptz;
    _lefts "asof_unrevised"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "asof_unrevised"._outcome;
BEGIN
    IF cardinality(_d_events) > 0 THEN
        -- Turns d events into changes.
        SELECT array_agg(ROW(change.*)::"asof_unrevised"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_1, _moment.late_1 + "asof_unrevised"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.key,
                   row_id AS id, NULL::"asof_unrevised"._c_fields AS l, event.fields AS r, false AS known
            FROM unnest(_d_events) event,
            LATERAL (SELECT int8send(_moment.arrivals + event.n)) own (row_id)
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_c_events) > 0 THEN
        -- Turns c events into changes.
        SELECT array_agg(ROW(change.*)::"asof_unrevised"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_0, _moment.late_0 + "asof_unrevised"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.key,
                   row_id AS id, event.fields AS l, NULL::"asof_unrevised"._d_fields AS r, false AS known
            FROM unnest(_c_events) event,
            LATERAL (SELECT int8send(_moment.arrivals + event.n)) own (row_id)
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "asof_unrevised"._d_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "asof_unrevised"._c_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _serial_revisions => true, _picked => true) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "asof_unrevised"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "asof_unrevised".on_d(_partition, _moment, _round.rights, _outcome);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "asof_unrevised".on_c(_partition, _moment, _round.lefts, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "asof_unrevised"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'c', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "asof_unrevised"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "asof_unrevised"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "asof_unrevised"._cutoff()) - "asof_unrevised"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_c_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'd', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "asof_unrevised"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "asof_unrevised"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "asof_unrevised"._cutoff()) - "asof_unrevised"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_d_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "asof_unrevised"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "asof_unrevised".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('asof_unrevised', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    -- The d rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "asof_unrevised"._d_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_unrevised"._cutoff()) AND isfinite(stored._at)
          AND (false OR EXISTS (
            SELECT FROM "asof_unrevised"._d_rows later
            WHERE later._part = _partition AND later._key = stored._key
              AND later._t > stored._t AND later._t < pgjoin._behind(least(clocks.own_clock, clocks.other_clock), "asof_unrevised"._cutoff()) AND later._at >= stored._at OFFSET 0))
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "asof_unrevised"._d_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The c rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "asof_unrevised"._c_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_unrevised"._cutoff()) AND isfinite(stored._at)
          AND true
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "asof_unrevised"._c_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "asof_unrevised"._d_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "asof_unrevised"._c_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "asof_unrevised"._d_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until
            AND NOT (stored._row IN (
                SELECT newest._row FROM "asof_unrevised"._d_rows newest
                WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
                ORDER BY newest._t DESC, newest._seq DESC LIMIT 1)) LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The d rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "asof_unrevised"._d_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
          AND NOT (stored._row IN (
              SELECT newest._row FROM "asof_unrevised"._d_rows newest
              WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
              ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "asof_unrevised"._d_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "asof_unrevised"._c_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The c rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "asof_unrevised"._c_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "asof_unrevised"._c_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "asof_unrevised"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "asof_unrevised"._outcome;
    _right_rows "asof_unrevised"._d_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "asof_unrevised"._c_rows[];
BEGIN
    _right_rows := (_found ->> '_d_rows')::"asof_unrevised"._d_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "asof_unrevised"._d_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_c_rows')::"asof_unrevised"._c_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "asof_unrevised"._c_expire(_partition, _moment, _keys, _ids);

    -- The d rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"asof_unrevised"._d_rows AS whole, * FROM "asof_unrevised"._d_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "asof_unrevised".on_d(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The c rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"asof_unrevised"._c_rows AS whole, * FROM "asof_unrevised"._c_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "asof_unrevised".on_c(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "asof_unrevised"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"asof_unrevised"._output).*)::"asof_unrevised"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"asof_unrevised"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "asof_unrevised"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "asof_unrevised"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "asof_unrevised"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "asof_unrevised"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "asof_unrevised"._c_rows[];
    _right_rows "asof_unrevised"._d_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('asof_unrevised', _values);
    SELECT array_agg(ROW(stored.*)::"asof_unrevised"._c_rows) INTO _left_rows
    FROM (SELECT * FROM "asof_unrevised"._c_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"asof_unrevised"._d_rows) INTO _right_rows
    FROM (SELECT * FROM "asof_unrevised"._d_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'unmatched' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable,
               pgjoin._unit((NULL::"asof_unrevised"._c_fields)."t") AS unit, NULL::bigint AS window_from,
               this._t AS window_to,
               ARRAY(
                   SELECT _r FROM "asof_unrevised"._results WHERE _part = _partition AND _l = this._row AND _r > 0) AS partners,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::bigint - partner._t, partner._t - (this._t)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'is ' || pgjoin._span(early, pgjoin._unit((NULL::"asof_unrevised"._c_fields)."t")) || ' too early for the window'
                                 WHEN late > 0 THEN 'is ' || pgjoin._span(late, pgjoin._unit((NULL::"asof_unrevised"._c_fields)."t")) || ' too late for the window'
                                 WHEN partner._seq > this._row THEN 'came, or was last changed, after it' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._seq > this._row, partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'stored' AS idle,
               this._row IN (
                   SELECT newest._row FROM "asof_unrevised"._d_rows newest
                   WHERE newest._part = _partition AND newest._key = this._key AND newest._t IS NOT NULL
                   ORDER BY newest._t DESC, newest._seq DESC LIMIT 1) AS newest,
               pgjoin._unit((NULL::"asof_unrevised"._c_fields)."t") AS unit
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('asof_unrevised', 'c', _lefts, 'd', _rights);
END
$$;

CREATE VIEW "asof_unrevised"."results" AS
SELECT "k", "t", "v", "d_k", "d_t", "d_v" FROM "asof_unrevised"._results;

CREATE VIEW "asof_unrevised"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "asof_unrevised"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'asof_unrevised';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('asof_unrevised');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "asof_unrevised" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('asof_unrevised', $sql$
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
      "routes": [{"key": ["k"], "outer": true}],
      "needs_time": true,
      "keep_message": true,
      "uses": ["k", "t", "v"]
    },
    {
      "event": {
        "name": "d",
        "source": "default",
        "fields": [{"name": "k", "type": "bigint"}, {"name": "t", "type": "bigint"}, {"name": "v", "type": "bigint"}],
        "time": "t"
      },
      "routes": [{"key": ["k"]}],
      "needs_time": true,
      "keep_message": true,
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0, 1]}],
  "clock": {},
  "tables": [
    {
      "table": "_d_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "aliases": {"k": ["d_k"], "t": ["d_t"], "v": ["d_v"]},
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k", "d_k"]}],
      "forgets": true
    },
    {
      "table": "_c_rows",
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
      "names": {"d_k": ["d_k", "k"], "d_t": ["d_t", "t"], "d_v": ["d_v", "v"], "k": ["k"], "t": ["t"], "v": ["v"]},
      "outputs": {
        "d_k": "8b28591fbdba",
        "d_t": "59dd3e49c593",
        "d_v": "6fe25eab09b5",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a"
      },
      "all_pairs": true
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('asof_unrevised', 'state', '30 days');
SELECT pgjoin.set_ttl('asof_unrevised', 'changes', '7 days');
SELECT pgjoin.set_ttl('asof_unrevised', 'dead_letters', '30 days');
SELECT pgjoin._distribute('asof_unrevised');
