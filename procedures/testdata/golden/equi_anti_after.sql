-- equi_anti_after: equi anti join of a (l) and b (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('equi_anti_after');
CREATE SCHEMA "equi_anti_after";

CREATE TYPE "equi_anti_after"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "equi_anti_after"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('equi_anti_after', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v"
    FROM (SELECT (NULL::"equi_anti_after"._a_fields).*) l, (SELECT (NULL::"equi_anti_after"._b_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('equi_anti_after', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"equi_anti_after"._output).*
$sql$);

CREATE TABLE "equi_anti_after"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "equi_anti_after"._a_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_anti_after"._a_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_anti_after"._a_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the a rows that have no partner.
CREATE TABLE "equi_anti_after"._a_pending (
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
CREATE INDEX ON "equi_anti_after"._a_pending (_row);
CREATE INDEX ON "equi_anti_after"._a_pending (_part, _due) WHERE NOT _shown;
CREATE INDEX ON "equi_anti_after"._a_pending (_part, _met, _dated) WHERE NOT _shown;
CREATE INDEX ON "equi_anti_after"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_anti_after"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "equi_anti_after"._b_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "equi_anti_after"._b_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "equi_anti_after"._b_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the b rows that have no partner.
CREATE TABLE "equi_anti_after"._b_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "equi_anti_after"._b_pending (_row);
CREATE INDEX ON "equi_anti_after"._b_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "equi_anti_after"._results (LIKE "equi_anti_after"._delta, _part integer NOT NULL);
ALTER TABLE "equi_anti_after"._results DROP _diff;
CREATE INDEX ON "equi_anti_after"._results (_l, _r);
CREATE INDEX ON "equi_anti_after"._results (_r) WHERE _r > 0;
CREATE INDEX ON "equi_anti_after"._results ("k");

-- When each key last had a row expire.
CREATE TABLE "equi_anti_after"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "equi_anti_after"._departures (_part, _at) WHERE _at < 'infinity';

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('equi_anti_after');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "equi_anti_after"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "equi_anti_after"._a_fields, repeats boolean
);

CREATE TYPE "equi_anti_after"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    message pgjoin._message, fields "equi_anti_after"._b_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "equi_anti_after"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, key bytea,
    id bytea, l "equi_anti_after"._a_fields, r "equi_anti_after"._b_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "equi_anti_after"._pair AS (diff integer, l "equi_anti_after"._a_rows, r "equi_anti_after"._b_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "equi_anti_after"._outcome AS (
    deltas "equi_anti_after"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "equi_anti_after"._project("equi_anti_after"._a_fields, "equi_anti_after"._b_fields)
RETURNS SETOF "equi_anti_after"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "equi_anti_after"._emit_after() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 900000000;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "equi_anti_after"._write(_partition integer, _moment pgjoin._moment, _deltas "equi_anti_after"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"equi_anti_after"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."t", _result."v"
                 )::"equi_anti_after"._delta FROM "equi_anti_after"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "equi_anti_after"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "equi_anti_after"._results (_l, _r, _key, "id", "k", "t", "v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "equi_anti_after"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "equi_anti_after"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);
END
$$;

-- Makes results of unmatched a rows. No event is to blame if one fails, so halving finds it here.
CREATE FUNCTION "equi_anti_after"._a_emit(_partition integer, _moment pgjoin._moment, _due_rows "equi_anti_after"._a_rows[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_due_rows) / 2;
    _success boolean;
BEGIN
    BEGIN
        PERFORM "equi_anti_after"._write(_partition, _moment, ARRAY(
            SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_anti_after"._delta
            FROM unnest(_due_rows) this,
            "equi_anti_after"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_anti_after"._b_fields END) result));
        _success := true;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
        IF _half > 0 THEN
            PERFORM "equi_anti_after"._a_emit(_partition, _moment, _due_rows[:_half]);
            PERFORM "equi_anti_after"._a_emit(_partition, _moment, _due_rows[_half + 1:]);
            RETURN;
        END IF;
        PERFORM pgjoin._fail(_moment, 'a', jsonb_build_object('k', (this._fields)."k"), to_jsonb(this._fields), SQLERRM)
        FROM unnest(_due_rows) this;
    END;
    UPDATE "equi_anti_after"._a_pending entry SET _shown = _success FROM unnest(_due_rows) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
END
$$;

-- Removes those of the given a rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_anti_after"._a_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "equi_anti_after"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "equi_anti_after"._a_rows[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_anti_after"._a_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_anti_after"._a_rows) FILTER (WHERE this._matches = 0), array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "equi_anti_after"._a_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "equi_anti_after"._a_emit(_partition, _moment, _left_rows);
    DELETE FROM "equi_anti_after"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_anti_after"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_anti_after".on_a(
    _partition integer, _moment pgjoin._moment, _changes "equi_anti_after"._change[], INOUT _outcome "equi_anti_after"._outcome,
    _old_rows "equi_anti_after"._a_rows[] DEFAULT NULL, _new_rows "equi_anti_after"._a_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_anti_after"._pair[];
    _matched "equi_anti_after"._b_rows[];
    _unmatched "equi_anti_after"._b_rows[];
    _left_rows "equi_anti_after"._a_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   change.key, change.id, change.l
               )::"equi_anti_after"._a_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_anti_after"._a_rows AS whole, * FROM "equi_anti_after"._a_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"equi_anti_after"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_anti_after"._b_rows AS whole, * FROM "equi_anti_after"._b_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._fields)."k" IS NOT NULL
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._key, this._id, this._fields)::"equi_anti_after"._a_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the b rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_anti_after"._b_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_anti_after"._b_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "equi_anti_after"._b_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "equi_anti_after"._b_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_anti_after"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_anti_after"._a_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_anti_after"._a_rows SELECT * FROM unnest(_new_rows);

    -- Only a row that had become a result is retracted.
    WITH gone AS (
        DELETE FROM "equi_anti_after"._a_pending entry USING unnest(_old_rows) this
        WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
        RETURNING this, entry._shown
    )
    SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
    INSERT INTO "equi_anti_after"._a_pending
    SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
           this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_new_rows) this,
    LATERAL (SELECT pgjoin._ticks(this._since) + "equi_anti_after"._emit_after() AS due) timer WHERE this._matches = 0;

    -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
    SELECT _outcome.deltas || ARRAY(
        SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_anti_after"._output).*)::"equi_anti_after"._delta
        FROM unnest(_left_rows) this
        UNION ALL
        SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_anti_after"._delta
        FROM (SELECT * FROM unnest(_new_rows) this WHERE this._matches = 0
          AND pgjoin._ticks(this._since) + "equi_anti_after"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
        "equi_anti_after"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_anti_after"._b_fields END) result)
    INTO _outcome.deltas;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND (this._fields)."k" IS NOT NULL AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_anti_after"._departures WHERE _part = _partition AND _key = this._key AND _expired & 2 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_anti_after"._b_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given b rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "equi_anti_after"._b_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "equi_anti_after"._b_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "equi_anti_after"._b_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"equi_anti_after"._b_rows) FILTER (WHERE this._matches = 0), array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_anti_after"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_anti_after"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "equi_anti_after".on_b(
    _partition integer, _moment pgjoin._moment, _changes "equi_anti_after"._change[], INOUT _outcome "equi_anti_after"._outcome,
    _old_rows "equi_anti_after"._b_rows[] DEFAULT NULL, _new_rows "equi_anti_after"._b_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "equi_anti_after"._pair[];
    _matched "equi_anti_after"._a_rows[];
    _unmatched "equi_anti_after"._a_rows[];
    _left_rows "equi_anti_after"._a_rows[];
    _returned bytea[];
    _example jsonb;
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   change.key, change.id, change.r
               )::"equi_anti_after"._b_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"equi_anti_after"._b_rows AS whole, * FROM "equi_anti_after"._b_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;

    -- Old rows break their pairs, and new ones make theirs. One key can have millions, so they come in chunks, in which a
    -- partner's pairs stay together, to cancel out.
    FOR _pairs IN
        SELECT array_agg(pair) FILTER (WHERE diff < 0) || array_agg(pair) FILTER (WHERE diff > 0)
        FROM (
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"equi_anti_after"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"equi_anti_after"._a_rows AS whole, * FROM "equi_anti_after"._a_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._key, this._id, this._fields)::"equi_anti_after"._b_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the a rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "equi_anti_after"._a_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"equi_anti_after"._a_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;

        -- Only a row that had become a result is retracted.
        WITH gone AS (
            DELETE FROM "equi_anti_after"._a_pending entry USING unnest(_matched) this
            WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row])
            RETURNING this, entry._shown
        )
        SELECT array_agg(this) INTO _left_rows FROM gone WHERE _shown;
        INSERT INTO "equi_anti_after"._a_pending
        SELECT this._row, this._since, due, CASE WHEN this._met THEN this._at ELSE this._since END, _partition,
               this._met, due <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808), this._key, this._id FROM unnest(_unmatched) this,
        LATERAL (SELECT pgjoin._ticks(this._since) + "equi_anti_after"._emit_after() AS due) timer;

        -- An unmatched a row is a result by itself. The CASE is a null that the planner cannot evaluate ahead of time.
        SELECT _outcome.deltas || ARRAY(
            SELECT ROW(-1, this._row, 0, this._key, (NULL::"equi_anti_after"._output).*)::"equi_anti_after"._delta
            FROM unnest(_left_rows) this
            UNION ALL
            SELECT ROW(1, this._row, 0, this._key, result.*)::"equi_anti_after"._delta
            FROM (SELECT * FROM unnest(_unmatched) this WHERE pgjoin._ticks(this._since) + "equi_anti_after"._emit_after() <= coalesce(pgjoin._ticks(_moment.now), -9223372036854775808)) this,
            "equi_anti_after"._project(this._fields, CASE WHEN this._row IS NULL THEN NULL::"equi_anti_after"._b_fields END) result)
        INTO _outcome.deltas;
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "equi_anti_after"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "equi_anti_after"._b_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "equi_anti_after"._b_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "equi_anti_after"._b_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "equi_anti_after"._b_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "equi_anti_after"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "equi_anti_after"._a_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Emits and retracts the results whose time has come, and says whether there are more.
CREATE FUNCTION "equi_anti_after"._run_timers(_partition integer, _moment pgjoin._moment, OUT _more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit integer := 10000;
    _left_rows "equi_anti_after"._a_rows[];
BEGIN
    -- The unmatched a rows whose timer has run out, or which have expired and so can get no partner.
    SELECT array_agg(stored.whole), _more IS TRUE OR count(*) >= _limit INTO _left_rows, _more
    FROM (
        (SELECT _key, _id FROM "equi_anti_after"._a_pending WHERE _part = _partition AND NOT _shown
         AND _due <= CASE WHEN _moment.final THEN 9223372036854775807 ELSE coalesce(pgjoin._ticks(_moment.now), -9223372036854775808) END ORDER BY _due LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "equi_anti_after"._a_pending WHERE _part = _partition AND NOT _shown
         AND NOT _met AND _dated <= _moment.pending_horizon ORDER BY _dated LIMIT _limit)
        UNION
        (SELECT _key, _id FROM "equi_anti_after"._a_pending WHERE _part = _partition AND NOT _shown
         AND _met AND _dated <= _moment.state_horizon ORDER BY _dated LIMIT _limit)
    ) entry,
    LATERAL (SELECT ROW(stored.*)::"equi_anti_after"._a_rows AS whole, * FROM "equi_anti_after"._a_rows stored
             WHERE stored._part = _partition AND stored._key = entry._key AND stored._id = entry._id OFFSET 0) stored;
    PERFORM "equi_anti_after"._a_emit(_partition, _moment, _left_rows);
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "equi_anti_after"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_anti_after"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_anti_after"._a_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "equi_anti_after"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "equi_anti_after"._b_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, pgjoin._time(min(_due), _timer)) INTO _timer
    FROM (SELECT _due FROM "equi_anti_after"._a_pending WHERE _part = _partition AND NOT _shown ORDER BY _due LIMIT 1) first;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "equi_anti_after".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "equi_anti_after"._a_event[], _b_events "equi_anti_after"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('equi_anti_after', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _lefts "equi_anti_after"._change[];
    _start timestamptz;
    _stop timestamptz;
    _known_lefts integer;
    _rights "equi_anti_after"._change[];
    _known_rights integer;
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _busy_keys bytea[];
    _round record;
    _outcome "equi_anti_after"._outcome;
BEGIN
    IF cardinality(_a_events) > 0 THEN
        -- Turns a events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_anti_after"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _lefts, _start, _stop, _known_lefts
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, event.key, event.id, event.fields AS l,
                   NULL::"equi_anti_after"._b_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "equi_anti_after"._a_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_a_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_b_events) > 0 THEN
        -- Turns b events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"equi_anti_after"._change), least(_start, min(at)), greatest(_stop, max(at)), count(*) FILTER (WHERE known)
        INTO _rights, _start, _stop, _known_rights
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, event.key, event.id,
                   NULL::"equi_anti_after"._a_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "equi_anti_after"._b_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_b_events) event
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
                LATERAL (SELECT * FROM "equi_anti_after"._a_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_anti_after"._a_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "equi_anti_after"._b_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "equi_anti_after"._b_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;
        IF _known_lefts > 2 THEN
            -- Of many versions of one a row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_lefts, _rights, _deadlines);
            IF _busy_keys IS NOT NULL THEN
                SELECT * INTO _lefts, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_lefts, _outcome.applied, _outcome.duplicate, _busy_keys);
            END IF;
        END IF;
        IF _known_rights > 2 THEN
            -- Of many versions of one b row, those in between are only counted.
            _busy_keys := pgjoin._busy_keys(_rights, _lefts, _deadlines);
            IF _busy_keys IS NOT NULL THEN
                SELECT * INTO _rights, _outcome.applied, _outcome.duplicate
                FROM pgjoin._merge_corrections(_rights, _outcome.applied, _outcome.duplicate, _busy_keys);
            END IF;
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "equi_anti_after"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "equi_anti_after"._a_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "equi_anti_after"._b_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "equi_anti_after".on_a(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "equi_anti_after".on_b(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "equi_anti_after"._write(_partition, _end, _outcome.deltas);
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, "equi_anti_after"._run_timers(_partition, _end)::integer,
                 CASE WHEN _forecast THEN "equi_anti_after"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "equi_anti_after".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('equi_anti_after', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "equi_anti_after"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _left_rows "equi_anti_after"._a_rows[];
    _expired_rights "equi_anti_after"._b_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "equi_anti_after"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "equi_anti_after"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_anti_after"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The a rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_anti_after"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(ROW(this.*)::"equi_anti_after"._a_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;

    -- No partner can come any more for a row whose timer is still running.
    SELECT array_agg(this) INTO _left_rows FROM unnest(_expired_lefts) this
    WHERE EXISTS (SELECT FROM "equi_anti_after"._a_pending entry
                  WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND entry._shown IS FALSE OFFSET 0);
    PERFORM "equi_anti_after"._a_emit(_partition, _moment, _left_rows);
    DELETE FROM "equi_anti_after"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "equi_anti_after"._a_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "equi_anti_after"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The b rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "equi_anti_after"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(ROW(this.*)::"equi_anti_after"._b_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "equi_anti_after"._b_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'b', 'a', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "equi_anti_after"._b_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "equi_anti_after"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The a rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_anti_after"._a_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_anti_after"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "equi_anti_after"._b_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "equi_anti_after"._b_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_departures(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "equi_anti_after"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "equi_anti_after"._outcome;
    _right_rows "equi_anti_after"._b_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "equi_anti_after"._a_rows[];
BEGIN
    _right_rows := (_found ->> '_b_rows')::"equi_anti_after"._b_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "equi_anti_after"._b_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_a_rows')::"equi_anti_after"._a_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "equi_anti_after"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_anti_after"._b_rows AS whole, * FROM "equi_anti_after"._b_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "equi_anti_after".on_b(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The a rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"equi_anti_after"._a_rows AS whole, * FROM "equi_anti_after"._a_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "equi_anti_after".on_a(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "equi_anti_after"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"equi_anti_after"._output).*)::"equi_anti_after"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"equi_anti_after"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "equi_anti_after"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "equi_anti_after"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "equi_anti_after"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "equi_anti_after"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "equi_anti_after"._a_rows[];
    _right_rows "equi_anti_after"._b_rows[];
    _partition integer;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('equi_anti_after', _values);
    SELECT array_agg(ROW(stored.*)::"equi_anti_after"._a_rows) INTO _left_rows
    FROM (SELECT * FROM "equi_anti_after"._a_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"equi_anti_after"._b_rows) INTO _right_rows
    FROM (SELECT * FROM "equi_anti_after"._b_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               (this._fields)."k" IS NOT NULL AS matchable,
               (SELECT 'at ' || pgjoin._time(entry._due, now())
                FROM "equi_anti_after"._a_pending entry
                WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]) AND NOT entry._shown) AS emission
        FROM unnest(_left_rows) this) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('equi_anti_after', 'a', _lefts, 'b', _rights);
END
$$;

CREATE VIEW "equi_anti_after"."results" AS
SELECT "id", "k", "t", "v" FROM "equi_anti_after"._results;

CREATE VIEW "equi_anti_after"."pending" AS
SELECT 'a'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_anti_after"._a_pending w
JOIN "equi_anti_after"._a_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_anti_after'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon) AND (s._fields)."k" IS NOT NULL
UNION ALL
SELECT 'b'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "equi_anti_after"._b_pending w
JOIN "equi_anti_after"._b_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'equi_anti_after'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "equi_anti_after"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'equi_anti_after';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('equi_anti_after');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "equi_anti_after" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('equi_anti_after', $sql$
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
      "rows": "6d16153982df",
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
      "rows": "ab18c6df1428",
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
  "timers": true,
  "tables": [
    {
      "table": "_b_rows",
      "role": "rows",
      "input": 1,
      "record": "_fields",
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k"]}]
    },
    {
      "table": "_a_rows",
      "role": "rows",
      "record": "_fields",
      "number": "_l",
      "key": [{"type": "bigint", "names": ["k"]}]
    },
    {
      "table": "_results",
      "role": "results",
      "view": "results",
      "names": {"id": ["id"], "k": ["k"], "t": ["t"], "v": ["v"]},
      "outputs": {"id": "c199e04c52b9", "k": "b00084ec2fc6", "t": "733f3c4c0904", "v": "e4142ea7614a"}
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('equi_anti_after', 'pending', '1 hour');
SELECT pgjoin.set_ttl('equi_anti_after', 'state', '30 days');
SELECT pgjoin.set_ttl('equi_anti_after', 'changes', '7 days');
SELECT pgjoin.set_ttl('equi_anti_after', 'dead_letters', '30 days');
SELECT pgjoin._distribute('equi_anti_after');
