-- equi_self: equi left join of e (l) and e (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('equi_self');
CREATE SCHEMA "equi_self";

CREATE TYPE "equi_self"._e_fields AS (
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
    '(SELECT (NULL::"equi_self"._e_fields).*) "e"');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('equi_self', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v",
           (r."id") AS "e_id",
           (r."k") AS "e_k",
           (r."k2") AS "e_k2",
           (r."version") AS "e_version",
           (r."at") AS "e_at",
           (r."until") AS "e_until",
           (r."v") AS "e_v"
    FROM (SELECT (NULL::"equi_self"._e_fields).*) l, (SELECT (NULL::"equi_self"._e_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('equi_self', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"equi_self"._output).*
$sql$);

CREATE TABLE "equi_self"._left_rows (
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
    _fields     "equi_self"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_self"._left_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_self"._left_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "equi_self"._left_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "equi_self"._left_pending (_row);
CREATE INDEX ON "equi_self"._left_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_self"._right_rows (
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
    _fields     "equi_self"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_self"._right_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_self"._right_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "equi_self"._right_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "equi_self"._right_pending (_row);
CREATE INDEX ON "equi_self"._right_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_self"._results (LIKE "equi_self"._delta, _part integer NOT NULL);
ALTER TABLE "equi_self"._results DROP _diff;
CREATE INDEX ON "equi_self"._results (_l, _r);
CREATE INDEX ON "equi_self"._results (_r) WHERE _r > 0;
CREATE INDEX ON "equi_self"._results ("k");

-- When each key last had a row expire.
CREATE TABLE "equi_self"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "equi_self"._departures (_part, _at) WHERE _at < 'infinity';

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('equi_self');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "equi_self"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "equi_self"._e_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "equi_self"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, t bigint,
    clock bigint, own_clock bigint, other_clock bigint, key bytea, id bytea, l "equi_self"._e_fields,
    r "equi_self"._e_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "equi_self"._pair AS (diff integer, l "equi_self"._left_rows, r "equi_self"._right_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "equi_self"._outcome AS (
    deltas "equi_self"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "equi_self"._left_passes("equi_self"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "equi_self"._right_passes("equi_self"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0);
END;

CREATE FUNCTION "equi_self"._project("equi_self"._e_fields, "equi_self"._e_fields)
RETURNS SETOF "equi_self"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."k2") AS "k2",
           (l."version") AS "version",
           (l."at") AS "at",
           (l."until") AS "until",
           (l."v") AS "v",
           (r."id") AS "e_id",
           (r."k") AS "e_k",
           (r."k2") AS "e_k2",
           (r."version") AS "e_version",
           (r."at") AS "e_at",
           (r."until") AS "e_until",
           (r."v") AS "e_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "equi_self"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "equi_self"._write(_partition integer, _moment pgjoin._moment, _deltas "equi_self"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"equi_self"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."k2", _result."version",
                            _result."at", _result."until", _result."v", _result."e_id", _result."e_k", _result."e_k2",
                            _result."e_version", _result."e_at", _result."e_until", _result."e_v"
                 )::"equi_self"._delta FROM "equi_self"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "equi_self"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "equi_self"._results (_l, _r, _key, "id", "k", "k2", "version", "at", "until", "v", "e_id", "e_k", "e_k2", "e_version", "e_at",
        "e_until", "e_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at",
           _delta."until", _delta."v", _delta."e_id", _delta."e_k", _delta."e_k2", _delta."e_version",
           _delta."e_at", _delta."e_until", _delta."e_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "equi_self"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "equi_self"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_self"._left_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "equi_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_self"._left_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_self"._left_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_self".on_e_left(
    _partition integer, _moment pgjoin._moment, _changes "equi_self"._change[], INOUT _outcome "equi_self"._outcome,
    _old_rows "equi_self"._left_rows[] DEFAULT NULL, _new_rows "equi_self"._left_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_self"._pair[];
    _matched "equi_self"._right_rows[];
    _unmatched "equi_self"._right_rows[];
    _returned bytea[];
    _example jsonb;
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
               )::"equi_self"._left_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_self"._left_rows AS whole, * FROM "equi_self"._left_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "equi_self"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "equi_self"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "equi_self"._left_passes(change.l)) THEN 'filtered'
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
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"equi_self"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_self"._right_rows AS whole, * FROM "equi_self"._right_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key AND partner._t IS NOT NULL
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND (this._id <> partner._id OR (this._fields)."k" IS DISTINCT FROM (partner._fields)."k")
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id, this._fields)::"equi_self"._left_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the e rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_self"._right_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_self"._right_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "equi_self"._right_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "equi_self"._right_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"equi_self"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "equi_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"equi_self"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_self"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_self"._left_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_self"._left_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "equi_self"._left_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._deleted
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "equi_self"._left_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_self"._output).*)::"equi_self"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE this._matches = 0 AND NOT this._deleted) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_self"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted) this,
        "equi_self"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_self"._e_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted
                AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_self"._departures WHERE _part = _partition AND _key = this._key AND _expired & 2 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_self"._right_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT partner._deleted AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_self"._right_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "equi_self"._right_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_self"._right_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_self"._right_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'e', 'e', ARRAY['k2']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_self".on_e_right(
    _partition integer, _moment pgjoin._moment, _changes "equi_self"._change[], INOUT _outcome "equi_self"._outcome,
    _old_rows "equi_self"._right_rows[] DEFAULT NULL, _new_rows "equi_self"._right_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_self"._pair[];
    _matched "equi_self"._left_rows[];
    _unmatched "equi_self"._left_rows[];
    _returned bytea[];
    _example jsonb;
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
               )::"equi_self"._right_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_self"._right_rows AS whole, * FROM "equi_self"._right_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "equi_self"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND NOT stored._deleted AND stored._t + "equi_self"._cutoff() <= change.clock) THEN 'late'
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "equi_self"._right_passes(change.r)) THEN 'filtered'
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
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"equi_self"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_self"._left_rows AS whole, * FROM "equi_self"._left_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key AND partner._t IS NOT NULL
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted AND (this._id <> partner._id OR (this._fields)."k" IS DISTINCT FROM (partner._fields)."k")
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id,
                             this._fields)::"equi_self"._right_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the e rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_self"._left_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_self"._left_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "equi_self"._left_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "equi_self"._left_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_self"._output).*)::"equi_self"._delta
            FROM unnest(_matched) this
            UNION ALL
            SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_self"._delta
            FROM unnest(_unmatched) this,
            "equi_self"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_self"._e_fields END) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"equi_self"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "equi_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"equi_self"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_self"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_self"._right_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_self"._right_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "equi_self"._right_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._deleted
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "equi_self"._right_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k2', (this._fields)."k2")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_self"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_self"._left_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT partner._deleted AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "equi_self"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "equi_self".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "equi_self"._e_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('equi_self', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "equi_self"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "equi_self"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "equi_self"._outcome;
BEGIN
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, pgjoin._ticks((event.fields)."at") AS t,
                   event.clock_0 AS clock, least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.key,
                   event.id, event.fields AS l, NULL::"equi_self"._e_fields AS r,
                   row_number() OVER (PARTITION BY event.key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "equi_self"._left_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            WHERE event.key IS NOT NULL
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at,
                   CASE WHEN event.counted AND event.key IS NULL THEN event.n END AS n, event.deleted, false AS is_left,
                   false AS releases, pgjoin._ticks((event.fields)."at") AS t, event.clock_0 AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock,
                   event.second_key AS key, event.id, NULL::"equi_self"._e_fields AS l, event.fields AS r,
                   row_number() OVER (PARTITION BY event.second_key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "equi_self"._right_rows stored
                       WHERE stored._part = _partition AND stored._key = event.second_key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            WHERE event.second_key IS NOT NULL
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
                LATERAL (SELECT * FROM "equi_self"._left_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_self"._left_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "equi_self"._right_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_self"._right_pending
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
                PERFORM "equi_self"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "equi_self"._left_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "equi_self"._right_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "equi_self".on_e_left(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "equi_self".on_e_right(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "equi_self"._write(_partition, _end, _outcome.deltas);

    -- An event went to both sides, and counts under one heading.
    _outcome.applied := ARRAY(SELECT unnest(_outcome.applied) EXCEPT SELECT unnest(_outcome.late));
    _outcome.duplicate := ARRAY(SELECT unnest(_outcome.duplicate) EXCEPT SELECT unnest(_outcome.late || _outcome.applied));
    _outcome.filtered := ARRAY(
        SELECT unnest(_outcome.filtered) EXCEPT SELECT unnest(_outcome.late || _outcome.applied || _outcome.duplicate));
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'late', 'at', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."at") + "equi_self"._cutoff() <= event.clock_0 THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(event.clock_0 - "equi_self"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_e_events) event, LATERAL (SELECT (event.fields)."at" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "equi_self"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "equi_self".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('equi_self', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "equi_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _expired_rights "equi_self"._right_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "equi_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "equi_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"equi_self"._left_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "equi_self"._left_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"equi_self"._right_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'e', 'e', ARRAY['k2']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "equi_self"._right_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The e rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The e rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_self"._right_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_departures(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "equi_self"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "equi_self"._outcome;
    _right_rows "equi_self"._right_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "equi_self"._left_rows[];
BEGIN
    _right_rows := (_found ->> '_right_rows')::"equi_self"._right_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "equi_self"._right_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_left_rows')::"equi_self"._left_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "equi_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_self"._right_rows AS whole, * FROM "equi_self"._right_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "equi_self".on_e_right(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_self"._left_rows AS whole, * FROM "equi_self"._left_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "equi_self".on_e_left(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "equi_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"equi_self"._output).*)::"equi_self"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"equi_self"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "equi_self"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "equi_self"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "equi_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "equi_self"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "equi_self"._left_rows[];
    _right_rows "equi_self"._right_rows[];
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('equi_self', _values);
    SELECT array_agg(ROW(stored.*)::"equi_self"._left_rows) INTO _left_rows
    FROM (SELECT * FROM "equi_self"._left_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"equi_self"._right_rows) INTO _right_rows
    FROM (SELECT * FROM "equi_self"._right_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AS matchable, true AS other_where,
               pgjoin._unit((NULL::"equi_self"._e_fields)."at") AS unit,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._deleted
                     AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND this._t IS NOT NULL AND (this._id <> partner._id OR (this._fields)."k" IS DISTINCT FROM (partner._fields)."k")) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id OR (this._fields)."k" IS DISTINCT FROM (partner._fields)."k")
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle, true AS other_where,
               pgjoin._unit((NULL::"equi_self"._e_fields)."at") AS unit, coalesce(miss.nearest, 0) AS nearest,
               miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id OR (this._fields)."k" IS DISTINCT FROM (partner._fields)."k")
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('equi_self', 'e', _lefts, 'e', _rights);
END
$$;

CREATE VIEW "equi_self"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "e_id", "e_k", "e_k2", "e_version", "e_at", "e_until",
       "e_v" FROM "equi_self"._results;

CREATE VIEW "equi_self"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_self"._left_pending w
JOIN "equi_self"._left_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND s._t IS NOT NULL
UNION ALL
SELECT 'e'::text AS event, jsonb_build_object('k2', (s._fields)."k2") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_self"._right_pending w
JOIN "equi_self"._right_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "equi_self"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'equi_self';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('equi_self');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "equi_self" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('equi_self', $sql$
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
      "routes": [{"key": ["k"], "outer": true}, {"key": ["k2"]}],
      "needs_time": true,
      "keep_message": true,
      "rows": "b5fac9ac3b9e",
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
  "lanes": [{"source": "default", "subjects": ["events.>"], "inputs": [0]}],
  "clock": {"max_ahead": 3600000000000},
  "tables": [
    {
      "table": "_right_rows",
      "role": "rows",
      "route": 1,
      "record": "_fields",
      "aliases": {
        "at": ["e_at"],
        "id": ["e_id"],
        "k": ["e_k"],
        "k2": ["e_k2"],
        "until": ["e_until"],
        "v": ["e_v"],
        "version": ["e_version"]
      },
      "number": "_r",
      "key": [{"type": "text", "names": ["k2", "e_k2"]}]
    },
    {
      "table": "_left_rows",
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
        "e_at": ["e_at", "at"],
        "e_id": ["e_id", "id"],
        "e_k": ["e_k", "k"],
        "e_k2": ["e_k2", "k2"],
        "e_until": ["e_until", "until"],
        "e_v": ["e_v", "v"],
        "e_version": ["e_version", "version"],
        "id": ["id"],
        "k": ["k"],
        "k2": ["k2"],
        "until": ["until"],
        "v": ["v"],
        "version": ["version"]
      },
      "outputs": {
        "at": "c9d6c21cb355",
        "e_at": "611d71c92b08",
        "e_id": "07650191d9c1",
        "e_k": "8b28591fbdba",
        "e_k2": "2b8a136de8db",
        "e_until": "d34e847af735",
        "e_v": "6fe25eab09b5",
        "e_version": "f5e5a79335d7",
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
SELECT pgjoin.set_ttl('equi_self', 'state', '30 days');
SELECT pgjoin.set_ttl('equi_self', 'changes', '7 days');
SELECT pgjoin.set_ttl('equi_self', 'dead_letters', '30 days');
SELECT pgjoin._distribute('equi_self');
