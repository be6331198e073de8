-- latest_of_stream: latest anti join of e (l) and f (r), in 1 partition(s).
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
SELECT pgjoin._use_settings('latest_of_stream');
CREATE SCHEMA "latest_of_stream";

CREATE TYPE "latest_of_stream"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "latest_of_stream"._f_fields AS (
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
    '(SELECT (NULL::"latest_of_stream"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"latest_of_stream"._f_fields).*) "f"');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('latest_of_stream', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v"
    FROM (SELECT (NULL::"latest_of_stream"._e_fields).*) l, (SELECT (NULL::"latest_of_stream"._f_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('latest_of_stream', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"latest_of_stream"._output).*
$sql$);

CREATE TABLE "latest_of_stream"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "latest_of_stream"._f_fields NOT NULL
);
CREATE INDEX ON "latest_of_stream"._f_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "latest_of_stream"._f_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "latest_of_stream"._f_rows (_seq);
CREATE INDEX ON "latest_of_stream"._f_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "latest_of_stream"._f_rows (_part, _t) WHERE _held;

CREATE TABLE "latest_of_stream"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _held       boolean NOT NULL,     -- waits for its delay
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "latest_of_stream"._e_fields NOT NULL
);
CREATE INDEX ON "latest_of_stream"._e_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "latest_of_stream"._e_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "latest_of_stream"._e_rows (_part, _t) WHERE isfinite(_at);
CREATE INDEX ON "latest_of_stream"._e_rows (_part, _t) WHERE _held;

CREATE TABLE "latest_of_stream"._results (LIKE "latest_of_stream"._delta, _part integer NOT NULL);
ALTER TABLE "latest_of_stream"._results DROP _diff;
CREATE INDEX ON "latest_of_stream"._results (_l, _r);
CREATE INDEX ON "latest_of_stream"._results (_r) WHERE _r > 0;
CREATE INDEX ON "latest_of_stream"._results ("k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('latest_of_stream');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "latest_of_stream"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "latest_of_stream"._e_fields, repeats boolean
);

CREATE TYPE "latest_of_stream"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "latest_of_stream"._f_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "latest_of_stream"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean,
    early boolean, t bigint, clock bigint, own_clock bigint, other_clock bigint, seq bigint, ticket bigint,
    key bytea, id bytea, l "latest_of_stream"._e_fields, r "latest_of_stream"._f_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "latest_of_stream"._pair AS (diff integer, l "latest_of_stream"._e_rows, r "latest_of_stream"._f_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "latest_of_stream"._outcome AS (
    deltas "latest_of_stream"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "latest_of_stream"._f_passes("latest_of_stream"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f" WHERE (v > 0);
END;

CREATE FUNCTION "latest_of_stream"._e_passes("latest_of_stream"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "latest_of_stream"._project("latest_of_stream"._e_fields, "latest_of_stream"._f_fields)
RETURNS SETOF "latest_of_stream"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "latest_of_stream"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000000;

CREATE FUNCTION "latest_of_stream"._delay() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 60000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "latest_of_stream"._write(_partition integer, _moment pgjoin._moment, _deltas "latest_of_stream"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"latest_of_stream"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."k2", _result."version",
                            _result."at", _result."until", _result."v"
                 )::"latest_of_stream"._delta FROM "latest_of_stream"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "latest_of_stream"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "latest_of_stream"._results (_l, _r, _key, "id", "k", "k2", "version", "at", "until", "v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at",
           _delta."until", _delta."v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Removes those of the given f rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "latest_of_stream"._f_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "latest_of_stream"._f_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND (_forgotten OR NOT ((stored._at > _moment.state_horizon OR stored._row IN (
              SELECT newest._row FROM "latest_of_stream"._f_rows newest
              WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
              ORDER BY newest._seq DESC LIMIT 1))))
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "latest_of_stream".on_f(
    _partition integer, _moment pgjoin._moment, _changes "latest_of_stream"._change[], INOUT _outcome "latest_of_stream"._outcome,
    _old_rows "latest_of_stream"._f_rows[] DEFAULT NULL, _new_rows "latest_of_stream"._f_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
    _superseded "latest_of_stream"._f_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   change.arrival, dated, CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   NOT stays, held, change.key, change.id,
                   CASE WHEN stays OR (change.r)."version" IS NOT NULL THEN change.r ELSE stored._fields END
               )::"latest_of_stream"._f_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"latest_of_stream"._f_rows AS whole, * FROM "latest_of_stream"._f_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "latest_of_stream"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "latest_of_stream"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "latest_of_stream"._f_passes(change.r)) THEN 'filtered'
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
    IF _old_rows IS NOT NULL THEN
        -- When a key's newest row goes, one that expired behind it must not come back as the newest.
        SELECT array_agg(stored._key), array_agg(stored._id) INTO _keys, _ids
        FROM (SELECT * FROM unnest(_old_rows) this
              WHERE ((this._row) IN (SELECT _row FROM unnest(_new_rows))) IS NOT TRUE
                AND (this._row IN (
                    SELECT newest._row FROM "latest_of_stream"._f_rows newest
                    WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
                    ORDER BY newest._seq DESC LIMIT 1)) IS TRUE OFFSET 0) this,
        LATERAL (
            SELECT * FROM "latest_of_stream"._f_rows stored
            WHERE stored._part = _partition AND stored._at <= _moment.state_horizon AND stored._row <> this._row
              -- Those behind a live row that stays are safe.
              AND stored._seq >= coalesce((
                  SELECT live._seq FROM "latest_of_stream"._f_rows live
                  WHERE live._part = _partition AND live._at > _moment.state_horizon AND NOT live._deleted AND NOT live._held
                    AND (live._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
                  ORDER BY live._seq DESC LIMIT 1), -9223372036854775808)
            OFFSET 0
        ) stored;
        PERFORM "latest_of_stream"._f_expire(_partition, _moment, _keys, _ids);
    END IF;

    -- The TTL of a row that was the newest starts when another beats it. The rivals are the best stored row that stays, the new
    -- rows from their turn on, and the old ones until theirs.
    WITH rivals AS (
        SELECT stored.whole, 0 AS turn, true AS stays FROM (SELECT DISTINCT this._part AS scope FROM unnest(_new_rows) this) changed,
        LATERAL (SELECT ROW(stored.*)::"latest_of_stream"._f_rows AS whole, * FROM "latest_of_stream"._f_rows stored
                 WHERE stored._part = _partition AND NOT stored._deleted AND NOT stored._held
                   AND (stored._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
                 ORDER BY stored._seq DESC LIMIT 1) stored
        UNION ALL
        SELECT this, this._seq, true FROM unnest(_new_rows) this
        UNION ALL
        SELECT this, change.arrival, false
        FROM unnest(_old_rows) this FULL JOIN unnest(_changes) change ON change.key = this._key AND change.id = this._id
        WHERE coalesce(this._row, 0) <> 0
    ), ranked AS (
        SELECT whole, turn, stays, this._part AS scope,
               row_number() OVER (PARTITION BY this._part ORDER BY this._seq DESC) AS place
        FROM rivals, LATERAL (SELECT (whole).*) this WHERE NOT this._deleted AND NOT this._held
    ), timeline AS (
        SELECT *, min(place) FILTER (WHERE stays) OVER (PARTITION BY scope ORDER BY turn) AS leader,
               min(place) FILTER (WHERE NOT stays) OVER (PARTITION BY scope ORDER BY turn DESC) AS old_leader
        FROM ranked
    ), leaders AS (
        SELECT whole, lead((whole)._at) OVER turns AS beaten_at, (lead(old_leader) OVER turns < place) IS NOT TRUE AS was_newest
        FROM timeline WHERE stays AND place = leader
        WINDOW turns AS (PARTITION BY scope ORDER BY turn)
    )
    SELECT array_agg(ROW(this._row, this._seq, beaten_at, this._t, this._part, this._deleted, this._held, this._key, this._id,
                         this._fields)::"latest_of_stream"._f_rows) INTO _superseded
    FROM leaders, LATERAL (SELECT (whole).*) this WHERE was_newest AND beaten_at > this._at;

    -- Stores the rows.
    DELETE FROM "latest_of_stream"._f_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "latest_of_stream"._f_rows SELECT * FROM unnest(_new_rows);
    UPDATE "latest_of_stream"._f_rows stored SET _at = this._at FROM unnest(_superseded) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "latest_of_stream"._f_guarded(
    _partition integer, _moment pgjoin._moment, _changes "latest_of_stream"._change[], _outcome "latest_of_stream"._outcome
) RETURNS "latest_of_stream"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "latest_of_stream".on_f(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "latest_of_stream"._f_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "latest_of_stream"._f_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "latest_of_stream"._f_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'f', jsonb_build_object('k', (r)."k"), to_jsonb(r), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "latest_of_stream"._e_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "latest_of_stream"._e_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "latest_of_stream".on_e(
    _partition integer, _moment pgjoin._moment, _changes "latest_of_stream"._change[], INOUT _outcome "latest_of_stream"._outcome,
    _old_rows "latest_of_stream"._e_rows[] DEFAULT NULL, _new_rows "latest_of_stream"._e_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "latest_of_stream"._pair[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE CASE WHEN held THEN -change.ticket ELSE change.arrival END END,
                   change.arrival, dated, CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END, _partition,
                   NOT stays, held, change.key, change.id,
                   CASE WHEN stays OR (change.l)."version" IS NOT NULL THEN change.l ELSE stored._fields END
               )::"latest_of_stream"._e_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"latest_of_stream"._e_rows AS whole, * FROM "latest_of_stream"._e_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.releases THEN CASE WHEN stored._row = -change.ticket THEN 'applied' ELSE 'void' END
            WHEN change.t + "latest_of_stream"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "latest_of_stream"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "latest_of_stream"._e_passes(change.l)) THEN 'filtered'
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

    -- Only a new row makes a result. Without a partner, its pair has no right row.
    SELECT array_agg(ROW(1, this, best.whole)::"latest_of_stream"._pair) INTO _pairs FROM unnest(_new_rows) this
    LEFT JOIN LATERAL (
        SELECT partner.whole
        FROM (SELECT ROW(partner.*)::"latest_of_stream"._f_rows AS whole, * FROM "latest_of_stream"._f_rows partner
              WHERE partner._part = _partition AND partner._seq < this._seq AND NOT partner._deleted AND NOT partner._held
                AND (partner._at > _moment.state_horizon OR partner._row IN (
                  SELECT newest._row FROM "latest_of_stream"._f_rows newest
                  WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
                  ORDER BY newest._seq DESC LIMIT 1))
              ORDER BY partner._seq DESC LIMIT 1) partner
        WHERE partner._key = this._key AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL
    ) best ON true
    WHERE this._row = this._seq AND NOT this._deleted AND NOT this._held AND (best.whole)._row IS NULL;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, coalesce((pair.r)._row, 0), (pair.l)._key, result.*)::"latest_of_stream"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "latest_of_stream"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"latest_of_stream"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "latest_of_stream"._e_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "latest_of_stream"._e_rows SELECT * FROM unnest(_new_rows);
END
$$;

-- No event is to blame if a released row fails, so halving finds it here.
CREATE FUNCTION "latest_of_stream"._e_guarded(
    _partition integer, _moment pgjoin._moment, _changes "latest_of_stream"._change[], _outcome "latest_of_stream"._outcome
) RETURNS "latest_of_stream"._outcome LANGUAGE plpgsql AS $$
DECLARE
    _half integer := cardinality(_changes) / 2;
BEGIN
    RETURN "latest_of_stream".on_e(_partition, _moment, _changes, _outcome);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF NOT EXISTS (SELECT FROM unnest(_changes) WHERE releases) THEN
        RAISE;
    ELSIF _half > 0 THEN
        _changes := ARRAY(SELECT change FROM unnest(_changes) change ORDER BY arrival);
        _outcome := "latest_of_stream"._e_guarded(_partition, _moment, _changes[:_half], _outcome);
        RETURN "latest_of_stream"._e_guarded(_partition, _moment, _changes[_half + 1:], _outcome);
    END IF;
    DELETE FROM "latest_of_stream"._e_rows stored USING (SELECT key AS _key, id AS _id FROM unnest(_changes)) change
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[change._key]) AND stored._id = change._id;
    PERFORM pgjoin._fail(_moment, 'e', jsonb_build_object('k', (l)."k"), to_jsonb(l), SQLERRM) FROM unnest(_changes);
    RETURN _outcome;
END
$$;

-- Adds a change for each held row that the batch's clocks release, and numbers the arrivals afresh.
CREATE FUNCTION "latest_of_stream"._with_releases(
    _partition integer, _moment pgjoin._moment, _batch pgjoin._batch, _changes "latest_of_stream"._change[]
) RETURNS "latest_of_stream"._change[] LANGUAGE plpgsql AS $$
DECLARE
    _seqs bigint[];
    _left_clocks bigint[];
    _right_clocks bigint[];
    _times timestamptz[];
BEGIN
    -- The clocks move in steps, each after so many events. The end of the batch is the last, and takes whatever no earlier one released.
    SELECT array_agg(step.seq) || _batch.events::bigint, array_agg(step.at) || coalesce(_batch.stream_time, _moment.latest),
           array_agg(greatest(pgjoin._slowest(_moment.carries_0, step.clock_0, _moment.others_clock_0),
                              pgjoin._slowest(_moment.carries_1, step.clock_1, _moment.others_clock_1))),
           array_agg(greatest(pgjoin._slowest(_moment.carries_1, step.clock_1, _moment.others_clock_1),
                              pgjoin._slowest(_moment.carries_0, step.clock_0, _moment.others_clock_0)))
    INTO _seqs, _times, _left_clocks, _right_clocks
    FROM unnest(_batch.steps) step;
    RETURN ARRAY(
        WITH due AS (
            SELECT true AS is_left, coalesce(width_bucket(t + "latest_of_stream"._delay() - 1, _left_clocks), 0) + 1 AS step, t, ticket, key, id,
                   fields AS l, NULL::"latest_of_stream"._f_fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "latest_of_stream"._e_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(greatest(_moment.clock_0, _moment.clock_1), "latest_of_stream"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, l FROM unnest(_changes)
                  WHERE is_left = true AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(greatest(_moment.clock_0, _moment.clock_1), "latest_of_stream"._delay()) END
            ) held (t, ticket, key, id, fields)
            UNION ALL
            SELECT false AS is_left, coalesce(width_bucket(t + "latest_of_stream"._delay() - 1, _right_clocks), 0) + 1 AS step, t, ticket, key, id,
                   NULL::"latest_of_stream"._e_fields AS l, fields AS r
            FROM (SELECT stored._t, -stored._row, stored._key, stored._id, stored._fields FROM "latest_of_stream"._f_rows stored
                  WHERE stored._part = _partition AND stored._held
                    AND stored._t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(greatest(_moment.clock_1, _moment.clock_0), "latest_of_stream"._delay()) END
                  UNION ALL
                  SELECT t, ticket, key, id, r FROM unnest(_changes)
                  WHERE is_left = false AND early
                    AND t <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE pgjoin._behind(greatest(_moment.clock_1, _moment.clock_0), "latest_of_stream"._delay()) END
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
                   known)::"latest_of_stream"._change
        FROM merged);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "latest_of_stream"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "latest_of_stream"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "latest_of_stream"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "latest_of_stream"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR EXISTS (
            SELECT FROM "latest_of_stream"._f_rows later
            WHERE later._part = _partition AND NOT later._deleted AND NOT later._held
              AND later._seq > stored._seq AND later._t + "latest_of_stream"._cutoff() <= clocks.own_clock OFFSET 0))
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "latest_of_stream"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR true)
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "latest_of_stream".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "latest_of_stream"._e_event[], _f_events "latest_of_stream"._f_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('latest_of_stream', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _rights "latest_of_stream"._change[];
    _start timestamptz;
    _stop timestamptz;
    _lefts "latest_of_stream"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "latest_of_stream"._outcome;
    _keys bytea[];
    _ids bytea[];
BEGIN
    IF cardinality(_f_events) > 0 THEN
        -- Turns f events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"latest_of_stream"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."at") + "latest_of_stream"._delay()
                       > greatest(least(greatest(event.clock_1, pgjoin._ticks((event.fields)."at")), _moment.others_clock_1),
                                  pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0))) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_1, _moment.late_1 + "latest_of_stream"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, NULL::"latest_of_stream"._e_fields AS l,
                   event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "latest_of_stream"._f_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_f_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"latest_of_stream"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases,
                   (NOT event.deleted AND pgjoin._ticks((event.fields)."at") + "latest_of_stream"._delay()
                       > greatest(least(greatest(event.clock_0, pgjoin._ticks((event.fields)."at")), _moment.others_clock_0),
                                  pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1))) IS TRUE AS early,
                   pgjoin._ticks((event.fields)."at") AS t,
                   greatest(event.clock_0, _moment.late_0 + "latest_of_stream"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.n AS seq,
                   _moment.arrivals + event.n AS ticket, event.key, event.id, event.fields AS l,
                   NULL::"latest_of_stream"._f_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "latest_of_stream"._e_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            OFFSET 0
        ) change;
    END IF;
    SELECT array_agg(change) FILTER (WHERE is_left), array_agg(change) FILTER (WHERE NOT is_left), greatest(_end.arrivals, max(arrival)),
           min(at), max(at)
    INTO _lefts, _rights, _end.arrivals, _start, _stop
    FROM unnest("latest_of_stream"._with_releases(_partition, _moment, _batch, _lefts || _rights)) change;
    IF _start IS NOT NULL THEN
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW('', at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "latest_of_stream"._f_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "latest_of_stream"._e_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                OFFSET 0
            ) ends (key, at);
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _serial_revisions => true, _one_key => true, _picked => true) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "latest_of_stream"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "latest_of_stream"._f_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                PERFORM "latest_of_stream"._e_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "latest_of_stream"._f_rows stored
                    WHERE stored._part = _partition AND stored._key = key AND stored._id = id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR EXISTS (
                        SELECT FROM "latest_of_stream"._f_rows later
                        WHERE later._part = _partition AND NOT later._deleted AND NOT later._held
                          AND later._seq > stored._seq AND later._t + "latest_of_stream"._cutoff() <= clocks.own_clock OFFSET 0)) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "latest_of_stream"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "latest_of_stream"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "latest_of_stream"._e_rows stored
                    WHERE stored._part = _partition AND stored._key = key AND stored._id = id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
                      AND (stored._deleted OR true) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "latest_of_stream"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "latest_of_stream"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "latest_of_stream"._f_guarded(_partition, _moment, _round.rights, _outcome);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "latest_of_stream"._e_guarded(_partition, _moment, _round.lefts, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "latest_of_stream"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "latest_of_stream"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "latest_of_stream"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "latest_of_stream"._cutoff()) - "latest_of_stream"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_e_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'f', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "latest_of_stream"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "latest_of_stream"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "latest_of_stream"._cutoff()) - "latest_of_stream"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_f_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "latest_of_stream"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "latest_of_stream".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('latest_of_stream', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    -- The f rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "latest_of_stream"._f_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR EXISTS (
            SELECT FROM "latest_of_stream"._f_rows later
            WHERE later._part = _partition AND NOT later._deleted AND NOT later._held
              AND later._seq > stored._seq AND later._t + "latest_of_stream"._cutoff() <= clocks.own_clock OFFSET 0))
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "latest_of_stream"._f_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The e rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "latest_of_stream"._e_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "latest_of_stream"._cutoff()) AND isfinite(stored._at)
          AND (stored._deleted OR true)
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "latest_of_stream"._e_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "latest_of_stream"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "latest_of_stream"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "latest_of_stream"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until
            AND NOT (stored._row IN (
                SELECT newest._row FROM "latest_of_stream"._f_rows newest
                WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
                ORDER BY newest._seq DESC LIMIT 1)) LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The f rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "latest_of_stream"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
          AND NOT (stored._row IN (
              SELECT newest._row FROM "latest_of_stream"._f_rows newest
              WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
              ORDER BY newest._seq DESC LIMIT 1))
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "latest_of_stream"._f_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "latest_of_stream"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "latest_of_stream"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "latest_of_stream"._e_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "latest_of_stream"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "latest_of_stream"._outcome;
    _right_rows "latest_of_stream"._f_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "latest_of_stream"._e_rows[];
BEGIN
    _right_rows := (_found ->> '_f_rows')::"latest_of_stream"._f_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "latest_of_stream"._f_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_e_rows')::"latest_of_stream"._e_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "latest_of_stream"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"latest_of_stream"._f_rows AS whole, * FROM "latest_of_stream"._f_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "latest_of_stream".on_f(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"latest_of_stream"._e_rows AS whole, * FROM "latest_of_stream"._e_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "latest_of_stream".on_e(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "latest_of_stream"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"latest_of_stream"._output).*)::"latest_of_stream"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"latest_of_stream"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "latest_of_stream"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "latest_of_stream"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "latest_of_stream"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "latest_of_stream"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "latest_of_stream"._e_rows[];
    _right_rows "latest_of_stream"._f_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('latest_of_stream', _values);
    SELECT array_agg(ROW(stored.*)::"latest_of_stream"._e_rows) INTO _left_rows
    FROM (SELECT * FROM "latest_of_stream"._e_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"latest_of_stream"._f_rows) INTO _right_rows
    FROM (SELECT * FROM "latest_of_stream"._f_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'unmatched' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"latest_of_stream"._e_fields)."at") AS unit,
               pgjoin._time(this._t + "latest_of_stream"._delay(), (this._fields)."at")::text AS release,
               ARRAY(
                   SELECT _r FROM "latest_of_stream"._results WHERE _part = _partition AND _l = this._row AND _r > 0) AS partners,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   'had been displaced by a row of another key, or their result was not kept' AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT CASE WHEN NOT partner._deleted AND NOT partner._held AND partner._seq > this._row THEN 'came, or was last changed, after it' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._seq > this._row, partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'stored' AS idle,
               this._row IN (
                   SELECT newest._row FROM "latest_of_stream"._f_rows newest
                   WHERE newest._part = _partition AND NOT newest._deleted AND NOT newest._held
                   ORDER BY newest._seq DESC LIMIT 1) AS newest, true AS other_where,
               pgjoin._unit((NULL::"latest_of_stream"._e_fields)."at") AS unit,
               pgjoin._time(this._t + "latest_of_stream"._delay(), (this._fields)."at")::text AS release
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('latest_of_stream', 'e', _lefts, 'f', _rights);
END
$$;

CREATE VIEW "latest_of_stream"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v" FROM "latest_of_stream"._results;

CREATE VIEW "latest_of_stream"."pending" AS
SELECT NULL::text AS event, NULL::jsonb AS key, NULL::jsonb AS fields, NULL::timestamptz AS since, NULL::timestamptz AS expires_at
WHERE false;

CREATE VIEW "latest_of_stream"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'latest_of_stream';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('latest_of_stream');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "latest_of_stream" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('latest_of_stream', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 1,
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
      "routes": [{"key": ["k"]}],
      "needs_time": true,
      "keep_message": true,
      "uses": ["id", "k", "version", "at", "v"]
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
      "number": "_r",
      "key": [{"type": "text", "names": ["k"]}],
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
        "id": ["id"],
        "k": ["k"],
        "k2": ["k2"],
        "until": ["until"],
        "v": ["v"],
        "version": ["version"]
      },
      "outputs": {
        "at": "c9d6c21cb355",
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "k2": "a29bf177f635",
        "until": "90411352f094",
        "v": "e4142ea7614a",
        "version": "cf766a7178c7"
      }
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('latest_of_stream', 'state', '30 days');
SELECT pgjoin.set_ttl('latest_of_stream', 'changes', '7 days');
SELECT pgjoin.set_ttl('latest_of_stream', 'dead_letters', '30 days');
SELECT pgjoin._distribute('latest_of_stream');
