-- equi_full: equi full join of e (l) and f (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('equi_full');
CREATE SCHEMA "equi_full";

CREATE TYPE "equi_full"._e_fields AS (
    "id" text,
    "k" text,
    "k2" text,
    "version" bigint,
    "at" timestamptz,
    "until" timestamptz,
    "v" numeric
);

CREATE TYPE "equi_full"._f_fields AS (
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
    '(SELECT (NULL::"equi_full"._e_fields).*) "e"');
SELECT pgjoin._check('events.f.where', 'condition', 'v > 0',
    '(SELECT (NULL::"equi_full"._f_fields).*) "f"');
SELECT pgjoin._check('joins.equi_full.left.where', 'condition', 'l.v < 100',
    '(SELECT (NULL::"equi_full"._e_fields).*) l');
SELECT pgjoin._check('joins.equi_full.match', 'condition', 'l.v < r.v',
    '(SELECT (NULL::"equi_full"._e_fields).*) l, (SELECT (NULL::"equi_full"._f_fields).*) r');
SELECT pgjoin._check_repeatable('joins.equi_full.match', 'l.v < r.v',
    '(SELECT (NULL::"equi_full"._e_fields).*) l, (SELECT (NULL::"equi_full"._f_fields).*) r');
SELECT pgjoin._check('joins.equi_full.filter', 'condition', 'l.v IS DISTINCT FROM 7',
    '(SELECT (NULL::"equi_full"._e_fields).*) l, (SELECT (NULL::"equi_full"._f_fields).*) r');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('equi_full', '_output', $sql$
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
    FROM (SELECT (NULL::"equi_full"._e_fields).*) l, (SELECT (NULL::"equi_full"._f_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('equi_full', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"equi_full"._output).*
$sql$);

CREATE TABLE "equi_full"._e_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "equi_full"._e_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_full"._e_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_full"._e_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the e rows that have no partner.
CREATE TABLE "equi_full"._e_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "equi_full"._e_pending (_row);
CREATE INDEX ON "equi_full"._e_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_full"._f_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _deleted    boolean NOT NULL,     -- stays only to remember its version
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "equi_full"._f_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_full"._f_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_full"._f_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the f rows that have no partner.
CREATE TABLE "equi_full"._f_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "equi_full"._f_pending (_row);
CREATE INDEX ON "equi_full"._f_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_full"._results (LIKE "equi_full"._delta, _part integer NOT NULL);
ALTER TABLE "equi_full"._results DROP _diff;
CREATE INDEX ON "equi_full"._results (_l, _r);
CREATE INDEX ON "equi_full"._results (_r) WHERE _r > 0;
CREATE INDEX ON "equi_full"._results ("k", "k2");
CREATE INDEX ON "equi_full"._results ("f_k", "f_k2");

-- When each key last had a row expire.
CREATE TABLE "equi_full"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "equi_full"._departures (_part, _at) WHERE _at < 'infinity';

CREATE TABLE "equi_full"._changes (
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
SELECT pgjoin._finish_tables('equi_full');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "equi_full"._e_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "equi_full"._e_fields, repeats boolean
);

CREATE TYPE "equi_full"._f_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "equi_full"._f_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "equi_full"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, key bytea,
    id bytea, l "equi_full"._e_fields, r "equi_full"._f_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "equi_full"._pair AS (diff integer, l "equi_full"._e_rows, r "equi_full"._f_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "equi_full"._outcome AS (
    deltas "equi_full"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "equi_full"._e_passes("equi_full"._e_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "e" WHERE (v > 0) AND EXISTS (SELECT FROM (SELECT ($1).*) l WHERE (l.v < 100));
END;

CREATE FUNCTION "equi_full"._f_passes("equi_full"._f_fields) RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) "f" WHERE (v > 0);
END;

CREATE FUNCTION "equi_full"._match("equi_full"._e_fields, "equi_full"._f_fields)
RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) l, (SELECT ($2).*) r WHERE (l.v < r.v);
END;

CREATE FUNCTION "equi_full"._project("equi_full"._e_fields, "equi_full"._f_fields)
RETURNS SETOF "equi_full"._output LANGUAGE sql STABLE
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
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r
    WHERE (l.v IS DISTINCT FROM 7);
END;
$sql$);

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "equi_full"._write(_partition integer, _moment pgjoin._moment, _deltas "equi_full"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"equi_full"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."k2", _result."version",
                            _result."at", _result."until", _result."v", _result."f_id", _result."f_k", _result."f_k2",
                            _result."f_version", _result."f_at", _result."f_until", _result."f_v"
                 )::"equi_full"._delta FROM "equi_full"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "equi_full"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "equi_full"._results (_l, _r, _key, "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at",
        "f_until", "f_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at",
           _delta."until", _delta."v", _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version",
           _delta."f_at", _delta."f_until", _delta."f_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
    PERFORM pgjoin._append_feed(_moment, 'results', ARRAY(
        SELECT ROW(_delta._diff, int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown))::pgjoin._feed_row
        FROM unnest(_deltas) _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at", _delta."until", _delta."v",
            _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version", _delta."f_at", _delta."f_until",
            _delta."f_v") _shown
        ORDER BY _delta._diff, _delta._l, _delta._r));
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "equi_full"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "equi_full"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);
END
$$;

-- Removes those of the given e rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_full"._e_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "equi_full"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_full"._e_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_full"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_full"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_full"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to e rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_full".on_e(
    _partition integer, _moment pgjoin._moment, _changes "equi_full"._change[], INOUT _outcome "equi_full"._outcome,
    _old_rows "equi_full"._e_rows[] DEFAULT NULL, _new_rows "equi_full"._e_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_full"._pair[];
    _matched "equi_full"._f_rows[];
    _unmatched "equi_full"._f_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN stays OR (change.l)."version" IS NOT NULL THEN change.l ELSE stored._fields END
               )::"equi_full"._e_rows) FILTER (WHERE writes AND (stays OR coalesce((change.l)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_full"._e_rows AS whole, * FROM "equi_full"._e_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN coalesce((change.l)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.l)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.l THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "equi_full"._e_passes(change.l)) THEN 'filtered'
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
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"equi_full"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_full"._f_rows AS whole, * FROM "equi_full"._f_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AND EXISTS (SELECT FROM "equi_full"._match(this._fields, partner._fields))
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id, this._fields)::"equi_full"._e_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the f rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_full"._f_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_full"._f_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "equi_full"._f_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "equi_full"._f_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, 0, this._row, this._key, (NULL::"equi_full"._output).*)::"equi_full"._delta
            FROM unnest(_matched) this
            UNION ALL
            SELECT ROW(1, 0, this._row, this._key, result.*)::"equi_full"._delta
            FROM unnest(_unmatched) this,
            "equi_full"._project(CASE WHEN this._row IS NULL THEN NULL::"equi_full"._e_fields END, this._fields) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"equi_full"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "equi_full"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"equi_full"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_full"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_full"._e_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_full"._e_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "equi_full"._e_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._deleted
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "equi_full"._e_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted;

    -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_full"._output).*)::"equi_full"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE this._matches = 0 AND NOT this._deleted OFFSET 0) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_full"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted OFFSET 0) this,
        "equi_full"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_full"._f_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k", 'k2', (this._fields)."k2")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted
                AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_full"._departures WHERE _part = _partition AND _key = this._key AND _expired & 2 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_full"._f_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT partner._deleted AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given f rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_full"._f_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "equi_full"._f_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_full"._f_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_full"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_full"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_full"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to f rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_full".on_f(
    _partition integer, _moment pgjoin._moment, _changes "equi_full"._change[], INOUT _outcome "equi_full"._outcome,
    _old_rows "equi_full"._f_rows[] DEFAULT NULL, _new_rows "equi_full"._f_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_full"._pair[];
    _matched "equi_full"._e_rows[];
    _unmatched "equi_full"._e_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END,
                   CASE WHEN corrects THEN stored._met ELSE NOT stays END, NOT stays, change.key, change.id,
                   CASE WHEN stays OR (change.r)."version" IS NOT NULL THEN change.r ELSE stored._fields END
               )::"equi_full"._f_rows) FILTER (WHERE writes AND (stays OR coalesce((change.r)."version", (stored._fields)."version") IS NOT NULL)),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.filtered || array_agg(change.n) FILTER (WHERE verdict = 'filtered')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.filtered
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_full"._f_rows AS whole, * FROM "equi_full"._f_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN coalesce((change.r)."version" < (stored._fields)."version"
                          OR (stored._deleted AND (change.r)."version" = (stored._fields)."version"),
                          NOT change.deleted AND (stored._fields)."version" IS NOT NULL) THEN 'duplicate'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL AND NOT stored._deleted THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND NOT stored._deleted AND stored._fields = change.r THEN 'duplicate'
            WHEN NOT EXISTS (SELECT FROM "equi_full"._f_passes(change.r)) THEN 'filtered'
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
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"equi_full"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_full"._e_rows AS whole, * FROM "equi_full"._e_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                       AND NOT partner._deleted OFFSET 0) partner
            WHERE NOT this._deleted AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AND EXISTS (SELECT FROM "equi_full"._match(partner._fields, this._fields))
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._deleted, this._key, this._id, this._fields)::"equi_full"._f_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the e rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_full"._e_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_full"._e_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "equi_full"._e_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "equi_full"._e_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- An unmatched e row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_full"._output).*)::"equi_full"._delta
            FROM unnest(_matched) this
            UNION ALL
            SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_full"._delta
            FROM unnest(_unmatched) this,
            "equi_full"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_full"._f_fields END) result)
        INTO _outcome.deltas;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"equi_full"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "equi_full"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"equi_full"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_full"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_full"._f_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_full"._f_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "equi_full"._f_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND NOT this._deleted
      AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "equi_full"._f_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted;

    -- An unmatched f row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, 0, this._row, this._key, (NULL::"equi_full"._output).*)::"equi_full"._delta
        FROM (SELECT * FROM unnest(_old_rows) this WHERE this._matches = 0 AND NOT this._deleted OFFSET 0) this
        UNION ALL
        SELECT ROW(1, 0, this._row, this._key, result.*)::"equi_full"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0 AND NOT this._deleted OFFSET 0) this,
        "equi_full"._project(CASE WHEN this._row IS NULL THEN NULL::"equi_full"._e_fields END, this._fields) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k", 'k2', (this._fields)."k2")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND NOT this._deleted
                AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_full"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_full"._e_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT partner._deleted AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "equi_full"._failing(_moment pgjoin._moment, _trials "equi_full"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN NOT (l IS NULL OR EXISTS (SELECT FROM "equi_full"._e_passes(l))) THEN false
                     WHEN NOT (r IS NULL OR EXISTS (SELECT FROM "equi_full"._f_passes(r))) THEN false
                     WHEN r IS NULL THEN true
                     WHEN l IS NULL THEN true
                     WHEN NOT EXISTS (SELECT FROM "equi_full"._match(l, r)) THEN false ELSE true END OFFSET 0) trial,
    "equi_full"._project(trial.l, trial.r) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "equi_full"._failing(_moment, _trials[:_half]) || "equi_full"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "equi_full"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_full"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_full"._e_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_full"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_full"._f_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT at INTO _changes FROM "equi_full"._changes WHERE _part = _partition ORDER BY seq LIMIT 1;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "equi_full".apply(
    _partition integer, _batch pgjoin._batch,
    _e_events "equi_full"._e_event[], _f_events "equi_full"._f_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('equi_full', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "equi_full"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "equi_full"._change[];
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "equi_full"._outcome;
    _causes text[];
BEGIN
    IF cardinality(_e_events) > 0 THEN
        -- Turns e events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_full"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, event.key, event.id, event.fields AS l,
                   NULL::"equi_full"._f_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "equi_full"._e_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_e_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_f_events) > 0 THEN
        -- Turns f events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_full"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, event.key, event.id,
                   NULL::"equi_full"._e_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "equi_full"._f_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_f_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "equi_full"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"equi_full"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "equi_full"._e_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"equi_full"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "equi_full"._f_rows stored WHERE stored._part = _partition AND stored._key = change.key AND NOT stored._deleted LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "equi_full"._e_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_full"._e_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "equi_full"._f_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_full"._f_pending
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
                PERFORM "equi_full"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "equi_full"._e_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "equi_full"._f_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_e', _suspects);
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_f', _suspects);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "equi_full".on_e(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "equi_full".on_f(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "equi_full"._write(_partition, _end, _outcome.deltas);
    IF _causes IS NOT NULL THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'e', 'failed', NULL, jsonb_build_object('k', (event.fields)."k", 'k2', (event.fields)."k2"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_e_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'f', 'failed', NULL, jsonb_build_object('k', (event.fields)."k", 'k2', (event.fields)."k2"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_f_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), 0,
                 CASE WHEN _forecast THEN "equi_full"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "equi_full".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('equi_full', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "equi_full"._e_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _expired_rights "equi_full"._f_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "equi_full"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "equi_full"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_full"._e_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The e rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_full"._e_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"equi_full"._e_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_full"._e_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "equi_full"._e_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_full"._f_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The f rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_full"._f_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*),
           array_agg(ROW(this.*)::"equi_full"._f_rows) FILTER (WHERE this._matches = 0 AND NOT this._deleted),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_full"._f_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "equi_full"._f_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_full"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The e rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_full"._e_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_full"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_full"._f_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_full"._f_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_departures(_moment, _limit) + pgjoin._sweep_feed(_moment, _read, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "equi_full"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "equi_full"._outcome;
    _right_rows "equi_full"._f_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "equi_full"._e_rows[];
BEGIN
    _right_rows := (_found ->> '_f_rows')::"equi_full"._f_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "equi_full"._f_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_e_rows')::"equi_full"._e_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "equi_full"._e_expire(_partition, _moment, _keys, _ids);

    -- The f rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_full"._f_rows AS whole, * FROM "equi_full"._f_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "equi_full".on_f(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The e rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_full"._e_rows AS whole, * FROM "equi_full"._e_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "equi_full".on_e(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "equi_full"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"equi_full"._output).*)::"equi_full"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"equi_full"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "equi_full"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "equi_full"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "equi_full"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "equi_full"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "equi_full"._e_rows[];
    _right_rows "equi_full"._f_rows[];
    _partition integer;
    _moment record;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('equi_full', _values);
    SELECT array_agg(ROW(stored.*)::"equi_full"._e_rows) INTO _left_rows
    FROM (SELECT * FROM "equi_full"._e_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"equi_full"._f_rows) INTO _right_rows
    FROM (SELECT * FROM "equi_full"._f_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT * INTO _moment FROM pgjoin._horizons WHERE join_name = 'equi_full' AND partition = _partition;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AS matchable, true AS filter,
               true AS other_where,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE NOT partner._deleted AND (partner._fields)."k" IS NOT NULL AND (partner._fields)."k2" IS NOT NULL
                     AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AND EXISTS (SELECT FROM "equi_full"._match(this._fields, partner._fields))
                     AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                     AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) AS candidates,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted
                                  AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                                  AND NOT partner._deleted) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "equi_full"._match(this._fields, partner._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL AS matchable, true AS filter,
               true AS other_where, coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND NOT this._deleted AND (this._fields)."k" IS NOT NULL AND (this._fields)."k2" IS NOT NULL
                                  AND this._matches = 0 AND NOT this._deleted
                                  AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)
                                  AND NOT partner._deleted) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "equi_full"._match(partner._fields, this._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('equi_full', 'e', _lefts, 'f', _rights);
END
$$;

-- What the feed adds up to, as far as that is stored. When a successor takes this join's place, the feed gets the difference.
-- A function in SQL would be inlined behind Citus's back, and read the coordinator's empty tables.
CREATE FUNCTION "equi_full"._fed_rows(_partition integer) RETURNS TABLE (relation text, identity bytea, fields jsonb)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT 'results', int8send(_delta._l) || int8send(_delta._r), to_jsonb(_shown)
    FROM "equi_full"._results _delta, LATERAL (SELECT _delta."id", _delta."k", _delta."k2", _delta."version", _delta."at", _delta."until", _delta."v",
        _delta."f_id", _delta."f_k", _delta."f_k2", _delta."f_version", _delta."f_at", _delta."f_until",
        _delta."f_v") _shown
    WHERE _delta._part = _partition;
END
$$;

CREATE VIEW "equi_full"."results" AS
SELECT "id", "k", "k2", "version", "at", "until", "v", "f_id", "f_k", "f_k2", "f_version", "f_at", "f_until",
       "f_v" FROM "equi_full"._results;

CREATE VIEW "equi_full"."pending" AS
SELECT 'e'::text AS event, jsonb_build_object('k', (s._fields)."k", 'k2', (s._fields)."k2") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_full"._e_pending w
JOIN "equi_full"._e_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_full'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND (s._fields)."k2" IS NOT NULL
UNION ALL
SELECT 'f'::text AS event, jsonb_build_object('k', (s._fields)."k", 'k2', (s._fields)."k2") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_full"._f_pending w
JOIN "equi_full"._f_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_full'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND (s._fields)."k" IS NOT NULL AND (s._fields)."k2" IS NOT NULL;

CREATE VIEW "equi_full"."changes" AS
SELECT _part AS partition, seq, relation, diff, pgjoin._shown(fields) AS fields, at FROM "equi_full"._changes;

CREATE VIEW "equi_full"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'equi_full';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('equi_full');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "equi_full" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('equi_full', $sql$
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
      "routes": [{"key": ["k", "k2"], "outer": true}],
      "rows": "de53ff345755",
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
      "routes": [{"key": ["k", "k2"], "outer": true}],
      "rows": "21f2fe2f1a3c",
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
  "feed": true,
  "publish": {"subject": "changes.equi"},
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
      "key": [{"type": "text", "names": ["k", "f_k"]}, {"type": "text", "names": ["k2", "f_k2"]}]
    },
    {
      "table": "_e_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "text", "names": ["k"]}, {"type": "text", "names": ["k2"]}]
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
SELECT pgjoin.set_ttl('equi_full', 'state', '30 days');
SELECT pgjoin.set_ttl('equi_full', 'changes', '7 days');
SELECT pgjoin.set_ttl('equi_full', 'dead_letters', '30 days');
SELECT pgjoin._distribute('equi_full');
