-- chain_self: equi inner join of equi_unstored (l) and equi_unstored (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('chain_self');
CREATE SCHEMA "chain_self";

SELECT pgjoin._create_type('chain_self', '_equi_unstored_fields', $sql$
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM (SELECT (NULL::"equi_unstored"._output).*) o
$sql$);

SELECT pgjoin._check_types('joins.chain_self.key',
    ARRAY[pg_typeof((NULL::"chain_self"._equi_unstored_fields)."k"),
          pg_typeof((NULL::"chain_self"._equi_unstored_fields)."k")],
    '{text,bigint,numeric,float8,boolean,timestamptz,date,uuid}', '{}');

SELECT pgjoin._check_feed('joins.chain_self.left', 'equi_unstored');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('chain_self', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (l."b_id") AS "b_id",
           (l."b_k") AS "b_k",
           (l."b_t") AS "b_t",
           (l."b_v") AS "b_v",
           (r."id") AS "equi_unstored_id",
           (r."k") AS "equi_unstored_k",
           (r."t") AS "equi_unstored_t",
           (r."v") AS "equi_unstored_v",
           (r."b_id") AS "equi_unstored_b_id",
           (r."b_k") AS "equi_unstored_b_k",
           (r."b_t") AS "equi_unstored_b_t",
           (r."b_v") AS "equi_unstored_b_v"
    FROM (SELECT (NULL::"chain_self"._equi_unstored_fields).*) l, (SELECT (NULL::"chain_self"._equi_unstored_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('chain_self', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"chain_self"._output).*
$sql$);

CREATE TABLE "chain_self"._left_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "chain_self"._equi_unstored_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "chain_self"._left_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "chain_self"._left_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the equi_unstored rows that have no partner.
CREATE TABLE "chain_self"._left_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "chain_self"._left_pending (_row);
CREATE INDEX ON "chain_self"._left_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "chain_self"._right_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "chain_self"._equi_unstored_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "chain_self"._right_rows (_key, _id) WITH (deduplicate_items = off);
CREATE INDEX ON "chain_self"._right_rows (_part, _at) WHERE _at < 'infinity';

-- The pending buffer: the equi_unstored rows that have no partner.
CREATE TABLE "chain_self"._right_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "chain_self"._right_pending (_row);
CREATE INDEX ON "chain_self"._right_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "chain_self"._results (LIKE "chain_self"._delta, _part integer NOT NULL);
ALTER TABLE "chain_self"._results DROP _diff;
CREATE INDEX ON "chain_self"._results (_l, _r);
CREATE INDEX ON "chain_self"._results (_r) WHERE _r > 0;
CREATE INDEX ON "chain_self"._results ("k");

-- When each key last had a row expire.
CREATE TABLE "chain_self"._departures (
    _key     bytea NOT NULL,
    _part    integer NOT NULL,
    _at      timestamptz NOT NULL,
    _expired integer NOT NULL DEFAULT 0, -- 1 if a left row has expired, plus 2 if a right one has
    _returns integer NOT NULL DEFAULT 0, -- the rows that have come since, and missed those
    PRIMARY KEY (_key, _part)
);
CREATE INDEX ON "chain_self"._departures (_part, _at) WHERE _at < 'infinity';

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('chain_self');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "chain_self"._equi_unstored_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, second_key bytea, id bytea,
    message pgjoin._message, fields "chain_self"._equi_unstored_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "chain_self"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, key bytea,
    id bytea, l "chain_self"._equi_unstored_fields, r "chain_self"._equi_unstored_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "chain_self"._pair AS (diff integer, l "chain_self"._left_rows, r "chain_self"._right_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "chain_self"._outcome AS (
    deltas "chain_self"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "chain_self"._project("chain_self"._equi_unstored_fields, "chain_self"._equi_unstored_fields)
RETURNS SETOF "chain_self"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (l."b_id") AS "b_id",
           (l."b_k") AS "b_k",
           (l."b_t") AS "b_t",
           (l."b_v") AS "b_v",
           (r."id") AS "equi_unstored_id",
           (r."k") AS "equi_unstored_k",
           (r."t") AS "equi_unstored_t",
           (r."v") AS "equi_unstored_v",
           (r."b_id") AS "equi_unstored_b_id",
           (r."b_k") AS "equi_unstored_b_k",
           (r."b_t") AS "equi_unstored_b_t",
           (r."b_v") AS "equi_unstored_b_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "chain_self"._write(_partition integer, _moment pgjoin._moment, _deltas "chain_self"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"chain_self"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."t", _result."v",
                            _result."b_id", _result."b_k", _result."b_t", _result."b_v", _result."equi_unstored_id",
                            _result."equi_unstored_k", _result."equi_unstored_t", _result."equi_unstored_v",
                            _result."equi_unstored_b_id", _result."equi_unstored_b_k", _result."equi_unstored_b_t",
                            _result."equi_unstored_b_v"
                 )::"chain_self"._delta FROM "chain_self"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "chain_self"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "chain_self"._results (_l, _r, _key, "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v", "equi_unstored_id", "equi_unstored_k",
        "equi_unstored_t", "equi_unstored_v", "equi_unstored_b_id", "equi_unstored_b_k", "equi_unstored_b_t",
        "equi_unstored_b_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id",
           _delta."b_k", _delta."b_t", _delta."b_v", _delta."equi_unstored_id", _delta."equi_unstored_k",
           _delta."equi_unstored_t", _delta."equi_unstored_v", _delta."equi_unstored_b_id",
           _delta."equi_unstored_b_k", _delta."equi_unstored_b_t", _delta."equi_unstored_b_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Notes that keys lost a row at the given times, and on which side if it expired. pgjoin.set_ttl can set the results TTL at any time.
CREATE FUNCTION "chain_self"._depart(_partition integer, _moment pgjoin._moment, _keys bytea[], _times timestamptz[], _sides integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "chain_self"._departures AS known (_key, _part, _at, _expired)
    SELECT key, _partition, max(at), coalesce(bit_or(side), 0) FROM unnest(_keys, _times, _sides) lost (key, at, side)
    GROUP BY key ORDER BY key
    ON CONFLICT (_key, _part) DO UPDATE SET _at = greatest(known._at, excluded._at), _expired = known._expired | excluded._expired
    WHERE known._at < excluded._at OR known._expired <> (known._expired | excluded._expired);
END
$$;

-- Removes those of the given equi_unstored rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "chain_self"._left_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "chain_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "chain_self"._left_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"chain_self"._left_rows) FILTER (WHERE this._matches = 0), array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "chain_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'equi_unstored', 'equi_unstored', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "chain_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to equi_unstored rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "chain_self".on_equi_unstored_left(
    _partition integer, _moment pgjoin._moment, _changes "chain_self"._change[], INOUT _outcome "chain_self"._outcome,
    _old_rows "chain_self"._left_rows[] DEFAULT NULL, _new_rows "chain_self"._left_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "chain_self"._pair[];
    _matched "chain_self"._right_rows[];
    _unmatched "chain_self"._right_rows[];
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
               )::"chain_self"._left_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"chain_self"._left_rows AS whole, * FROM "chain_self"._left_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields *= change.l THEN 'duplicate'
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
            SELECT diff, ROW(diff, changed.whole, partner.whole)::"chain_self"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"chain_self"._right_rows AS whole, * FROM "chain_self"._right_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._id <> partner._id)
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._key, this._id, this._fields)::"chain_self"._left_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the equi_unstored rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "chain_self"._right_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (r)._key, (r)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"chain_self"._right_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "chain_self"._right_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "chain_self"._right_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"chain_self"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "chain_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"chain_self"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "chain_self"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "chain_self"._left_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "chain_self"._left_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "chain_self"._left_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "chain_self"._left_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "chain_self"._departures WHERE _part = _partition AND _key = this._key AND _expired & 2 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "chain_self"._right_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- Removes those of the given equi_unstored rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "chain_self"._right_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_rights "chain_self"._right_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "chain_self"._right_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key = ANY (ARRAY[given._key]) AND stored._id = given._id
          AND NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"chain_self"._right_rows) FILTER (WHERE this._matches = 0), array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "chain_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'equi_unstored', 'equi_unstored', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "chain_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;
END
$$;

-- Applies changes to equi_unstored rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "chain_self".on_equi_unstored_right(
    _partition integer, _moment pgjoin._moment, _changes "chain_self"._change[], INOUT _outcome "chain_self"._outcome,
    _old_rows "chain_self"._right_rows[] DEFAULT NULL, _new_rows "chain_self"._right_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "chain_self"._pair[];
    _matched "chain_self"._left_rows[];
    _unmatched "chain_self"._left_rows[];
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
               )::"chain_self"._right_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"chain_self"._right_rows AS whole, * FROM "chain_self"._right_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key = change.key AND stored._id = change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields *= change.r THEN 'duplicate'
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
            SELECT diff, ROW(diff, partner.whole, changed.whole)::"chain_self"._pair AS pair,
                   rank() OVER (ORDER BY this._key, partner._row) / 20000 AS chunk
            FROM (SELECT -1, unnest(_old_rows) UNION ALL SELECT 1, unnest(_new_rows)) changed (diff, whole),
            LATERAL (SELECT (changed.whole).*) this,
            LATERAL (SELECT ROW(partner.*)::"chain_self"._left_rows AS whole, * FROM "chain_self"._left_rows partner
                     WHERE partner._part = _partition AND partner._key = this._key
                       AND partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon) OFFSET 0) partner
            WHERE (this._id <> partner._id)
        ) pairs
        GROUP BY chunk
    LOOP
        -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
        SELECT array_agg(ROW(this._row, this._at, this._since, this._part, this._matches + coalesce(gain, 0),
                             this._met OR gain IS NOT NULL, this._key, this._id, this._fields)::"chain_self"._right_rows)
        INTO _new_rows FROM unnest(_new_rows) this
        FULL JOIN (SELECT (r)._key, (r)._row, sum(diff) AS gain FROM unnest(_pairs)
                   GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
        WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

        -- Finds the equi_unstored rows that gain their first partner, and those that lose their last.
        WITH recounted AS (
            UPDATE "chain_self"._left_rows stored SET _matches = stored._matches + gain, _met = true
            FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
            WHERE gain <> 0 AND stored._part = _partition AND stored._key = ANY (ARRAY[sums._key]) AND stored._id = sums._id
            RETURNING ROW(stored.*)::"chain_self"._left_rows AS whole, stored._matches, gain
        )
        SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
        INTO _matched, _unmatched FROM recounted;
        DELETE FROM "chain_self"._left_pending entry USING unnest(_matched) this
        WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
        INSERT INTO "chain_self"._left_pending
        SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

        -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
        _outcome.deltas := _outcome.deltas || ARRAY(
            SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"chain_self"._delta
            FROM unnest(_pairs) pair,
            LATERAL (SELECT * FROM "chain_self"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                     UNION ALL SELECT (NULL::"chain_self"._output).* WHERE pair.diff < 0) result);
        IF cardinality(_outcome.deltas) > 20000 THEN
            PERFORM "chain_self"._write(_partition, _moment, _outcome.deltas);
            _outcome.deltas := NULL;
        END IF;
    END LOOP;

    -- Stores the rows.
    DELETE FROM "chain_self"._right_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key = ANY (ARRAY[this._key]) AND stored._id = this._id;
    INSERT INTO "chain_self"._right_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "chain_self"._right_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "chain_self"._right_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;

    -- A new row may have come too late to meet rows of its key.
    IF isfinite(_moment.pending_horizon) THEN
        SELECT array_agg(this._key), (array_agg(jsonb_build_object('k', (this._fields)."k")))[1] INTO _returned, _example
        FROM (SELECT * FROM unnest(_new_rows) this
              WHERE this._row > _moment.arrivals AND this._matches = 0 OFFSET 0) this
        WHERE EXISTS (SELECT FROM "chain_self"._departures WHERE _part = _partition AND _key = this._key AND _expired & 1 > 0 OFFSET 0)
           OR EXISTS (SELECT FROM "chain_self"._left_rows partner
                      WHERE partner._part = _partition AND partner._key = this._key AND NOT (partner._at > _moment.state_horizon AND (partner._met OR partner._since > _moment.pending_horizon)) OFFSET 0);
        IF _returned IS NOT NULL THEN
            PERFORM pgjoin._note_returns(_moment, _returned, _example);
        END IF;
    END IF;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "chain_self"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "chain_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "chain_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "chain_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "chain_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "chain_self".apply(
    _partition integer, _batch pgjoin._batch,
    _equi_unstored_events "chain_self"._equi_unstored_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('chain_self', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _amended int8multirange := pgjoin._amended(_moment, _batch.lane);
    _lefts "chain_self"._change[];
    _start timestamptz;
    _stop timestamptz;
    _rights "chain_self"._change[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "chain_self"._outcome;
BEGIN
    IF cardinality(_equi_unstored_events) > 0 THEN
        -- Turns equi_unstored events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"chain_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted OR (event.seq <@ _amended) IS TRUE AND NOT (row_number() OVER (PARTITION BY event.key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "chain_self"._left_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id
                         AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0)) AS deleted,
                   true AS is_left, false AS releases, event.key, event.id, event.fields AS l,
                   NULL::"chain_self"._equi_unstored_fields AS r,
                   row_number() OVER (PARTITION BY event.key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "chain_self"._left_rows stored
                       WHERE stored._part = _partition AND stored._key = event.key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_equi_unstored_events) event
            WHERE event.key IS NOT NULL
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_equi_unstored_events) > 0 THEN
        -- Turns equi_unstored events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"chain_self"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted OR (event.seq <@ _amended) IS TRUE AND NOT (row_number() OVER (PARTITION BY event.second_key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "chain_self"._right_rows stored
                       WHERE stored._part = _partition AND stored._key = event.second_key AND stored._id = event.id
                         AND stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon) OFFSET 0)) AS deleted,
                   false AS is_left, false AS releases, event.second_key AS key, event.id,
                   NULL::"chain_self"._equi_unstored_fields AS l, event.fields AS r,
                   row_number() OVER (PARTITION BY event.second_key, event.id ORDER BY event.n) > 1 OR EXISTS (
                       SELECT FROM "chain_self"._right_rows stored
                       WHERE stored._part = _partition AND stored._key = event.second_key AND stored._id = event.id OFFSET 0) AS known
            FROM unnest(_equi_unstored_events) event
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
                LATERAL (SELECT * FROM "chain_self"._left_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "chain_self"._left_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "chain_self"._right_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "chain_self"._right_pending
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
                PERFORM "chain_self"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "chain_self"._left_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                PERFORM "chain_self"._right_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "chain_self".on_equi_unstored_left(_partition, _moment, _round.lefts, _outcome);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "chain_self".on_equi_unstored_right(_partition, _moment, _round.rights, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "chain_self"._write(_partition, _end, _outcome.deltas);

    -- An event went to both sides, and counts under one heading.
    _outcome.applied := ARRAY(SELECT unnest(_outcome.applied) EXCEPT SELECT unnest(_outcome.late));
    _outcome.duplicate := ARRAY(SELECT unnest(_outcome.duplicate) EXCEPT SELECT unnest(_outcome.late || _outcome.applied));
    _outcome.filtered := ARRAY(
        SELECT unnest(_outcome.filtered) EXCEPT SELECT unnest(_outcome.late || _outcome.applied || _outcome.duplicate));
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[0, 0,
                 CASE WHEN _forecast THEN "chain_self"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "chain_self".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('chain_self', _partition, _generation, _lane => -1);
    _count integer := 0;
    _until timestamptz;
    _keys bytea[];
    _ids bytea[];
    _expired_lefts "chain_self"._left_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _lost_keys bytea[];
    _lost_sides integer[];
    _lost_at timestamptz[];
    _expired_rights "chain_self"._right_rows[];
BEGIN
    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "chain_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "chain_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "chain_self"._left_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The equi_unstored rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "chain_self"._left_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(ROW(this.*)::"chain_self"._left_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(1),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "chain_self"._left_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'equi_unstored', 'equi_unstored', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "chain_self"._left_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "chain_self"._right_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The equi_unstored rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "chain_self"._right_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(ROW(this.*)::"chain_self"._right_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now)),
           _lost_keys || array_agg(this._key), _lost_sides || array_agg(2),
           _lost_at || array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_rights, _frozen_rows, _frozen_at, _lost_keys, _lost_sides, _lost_at FROM removed this;
    DELETE FROM "chain_self"._right_pending entry USING unnest(_expired_rights) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_rights, 'equi_unstored', 'equi_unstored', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "chain_self"._right_expire(_partition, _moment, _keys, _ids);
    IF _lost_keys IS NOT NULL THEN
        PERFORM "chain_self"._depart(_partition, _moment, _lost_keys, _lost_at, _lost_sides);
    END IF;

    -- The equi_unstored rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "chain_self"._left_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "chain_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The equi_unstored rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "chain_self"._right_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "chain_self"._right_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_departures(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "chain_self"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "chain_self"._outcome;
    _right_rows "chain_self"._right_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "chain_self"._left_rows[];
BEGIN
    _right_rows := (_found ->> '_right_rows')::"chain_self"._right_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "chain_self"._right_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_left_rows')::"chain_self"._left_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "chain_self"._left_expire(_partition, _moment, _keys, _ids);

    -- The equi_unstored rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"chain_self"._right_rows AS whole, * FROM "chain_self"._right_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "chain_self".on_equi_unstored_right(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The equi_unstored rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"chain_self"._left_rows AS whole, * FROM "chain_self"._left_rows stored
             WHERE stored._part = _partition AND stored._key = this._key AND stored._id = this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "chain_self".on_equi_unstored_left(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "chain_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"chain_self"._output).*)::"chain_self"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"chain_self"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "chain_self"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "chain_self"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "chain_self"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "chain_self"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "chain_self"._left_rows[];
    _right_rows "chain_self"._right_rows[];
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('chain_self', _values);
    SELECT array_agg(ROW(stored.*)::"chain_self"._left_rows) INTO _left_rows
    FROM (SELECT * FROM "chain_self"._left_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"chain_self"._right_rows) INTO _right_rows
    FROM (SELECT * FROM "chain_self"._right_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'waiting' AS idle,
               ARRAY(
                   SELECT partner._row FROM unnest(_right_rows) partner
                   WHERE (this._id <> partner._id)) AS candidates, coalesce(miss.nearest, 0) AS nearest, miss.mistimed,
               miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, '#' || (abs(this._row) & (1::bigint << 52) - 1) AS label, 'waiting' AS idle,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_right_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   NULL::text AS unfit
            FROM unnest(_left_rows) partner,
            LATERAL (SELECT NULL::text) timing (mistimed)
            WHERE (this._id <> partner._id)
            ORDER BY partner._row DESC LIMIT 1
        ) miss ON true) facts;
    _rows := pgjoin._explain_rows('chain_self', 'equi_unstored', _lefts, 'equi_unstored', _rights);
END
$$;

-- Reads a partition of an upstream feed as events. A row of a relation that no side reads has no input, and one that
-- could exhaust a worker's memory has no fields.
CREATE FUNCTION "chain_self"._read_feed(_upstream text, _partition integer, _after bigint, _limit integer)
RETURNS TABLE (seq bigint, at timestamptz, stream_time timestamptz, input integer, deleted boolean,
               key bytea, second_key bytea, id bytea, fields bytea, null_field text, key_json jsonb, body jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
BEGIN
    IF _upstream = 'equi_unstored' THEN
        PERFORM pgjoin._read_as(_upstream);
        RETURN QUERY
        SELECT change.seq, change.at, change.stream_time, event.input, change.diff < 0, event.key, event.second_key, change.identity,
               CASE WHEN fits THEN event.fields END, event.null_field, CASE WHEN event.null_field IS NOT NULL THEN event.key_json END,
               CASE WHEN fits THEN pgjoin._shown(change.fields) END
        FROM (SELECT * FROM "equi_unstored"._changes change
              WHERE change._part = _partition AND change.seq > _after ORDER BY change.seq LIMIT _limit) change
        LEFT JOIN LATERAL (
            SELECT 0, CASE WHEN CASE WHEN _event."k" IS NULL THEN 'k' END IS NULL THEN pgjoin._key(_event."k") END,
                   CASE WHEN CASE WHEN _event."k" IS NULL THEN 'k' END IS NULL THEN pgjoin._key(_event."k") END,
                   record_send(_event), CASE WHEN _event."k" IS NULL THEN 'k' END, jsonb_build_object('k', (_event)."k")
            FROM pgjoin._feed_record(NULL::"chain_self"._equi_unstored_fields, change.fields) _event
            WHERE change.relation = 'results'
              AND change.fields ?& ARRAY['k']::text[] -- a row from before the feed had these comes again with them
        ) event (input, key, second_key, fields, null_field, key_json) ON true,
        LATERAL (SELECT length(event.fields) <= 33554432 AS fits) sized
        ORDER BY change.seq;
    END IF;
END
$$;

CREATE VIEW "chain_self"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v", "equi_unstored_id", "equi_unstored_k",
       "equi_unstored_t", "equi_unstored_v", "equi_unstored_b_id", "equi_unstored_b_k", "equi_unstored_b_t",
       "equi_unstored_b_v" FROM "chain_self"._results;

CREATE VIEW "chain_self"."pending" AS
SELECT 'equi_unstored'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "chain_self"._left_pending w
JOIN "chain_self"._left_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'chain_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
UNION ALL
SELECT 'equi_unstored'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "chain_self"._right_pending w
JOIN "chain_self"._right_rows s ON s._part = w._part AND s._key = w._key AND s._id = w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'chain_self'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon);

CREATE VIEW "chain_self"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'chain_self';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('chain_self');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "chain_self" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('chain_self', $sql$
{
  "version": 1,
  "versions": {"functions": 2, "layout": 2, "wire": 2},
  "partitions": 8,
  "inputs": [
    {
      "event": {
        "name": "equi_unstored",
        "source": "",
        "fields": [
          {"name": "id", "type": "bigint"},
          {"name": "k", "type": "bigint"},
          {"name": "t", "type": "bigint"},
          {"name": "v", "type": "bigint"},
          {"name": "b_id", "type": "bigint"},
          {"name": "b_k", "type": "bigint"},
          {"name": "b_t", "type": "bigint"},
          {"name": "b_v", "type": "bigint"}
        ]
      },
      "upstream": {"join": "equi_unstored", "partitions": 8},
      "routes": [{"key": ["k"]}, {"key": ["k"]}],
      "rows": "e2814da920b0",
      "uses": ["id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v"]
    }
  ],
  "lanes": [
    {"upstream": "equi_unstored", "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 1, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 2, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 3, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 4, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 5, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 6, "inputs": [0]},
    {"upstream": "equi_unstored", "partition": 7, "inputs": [0]}
  ],
  "tables": [
    {
      "table": "_right_rows",
      "role": "rows",
      "route": 1,
      "record": "_fields",
      "aliases": {
        "b_id": ["equi_unstored_b_id"],
        "b_k": ["equi_unstored_b_k"],
        "b_t": ["equi_unstored_b_t"],
        "b_v": ["equi_unstored_b_v"],
        "id": ["equi_unstored_id"],
        "k": ["equi_unstored_k"],
        "t": ["equi_unstored_t"],
        "v": ["equi_unstored_v"]
      },
      "number": "_r",
      "key": [{"type": "bigint", "names": ["k", "equi_unstored_k"]}]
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
      "names": {
        "b_id": ["b_id"],
        "b_k": ["b_k"],
        "b_t": ["b_t"],
        "b_v": ["b_v"],
        "equi_unstored_b_id": ["equi_unstored_b_id", "b_id"],
        "equi_unstored_b_k": ["equi_unstored_b_k", "b_k"],
        "equi_unstored_b_t": ["equi_unstored_b_t", "b_t"],
        "equi_unstored_b_v": ["equi_unstored_b_v", "b_v"],
        "equi_unstored_id": ["equi_unstored_id", "id"],
        "equi_unstored_k": ["equi_unstored_k", "k"],
        "equi_unstored_t": ["equi_unstored_t", "t"],
        "equi_unstored_v": ["equi_unstored_v", "v"],
        "id": ["id"],
        "k": ["k"],
        "t": ["t"],
        "v": ["v"]
      },
      "outputs": {
        "b_id": "b93c039e5e5d",
        "b_k": "02d63034d920",
        "b_t": "c53c8083a272",
        "b_v": "eb247c3f472e",
        "equi_unstored_b_id": "d51d9eebb1b5",
        "equi_unstored_b_k": "4c343c778214",
        "equi_unstored_b_t": "c102b461fd9b",
        "equi_unstored_b_v": "d5008c10ddaa",
        "equi_unstored_id": "07650191d9c1",
        "equi_unstored_k": "8b28591fbdba",
        "equi_unstored_t": "59dd3e49c593",
        "equi_unstored_v": "6fe25eab09b5",
        "id": "c199e04c52b9",
        "k": "b00084ec2fc6",
        "t": "733f3c4c0904",
        "v": "e4142ea7614a"
      },
      "all_pairs": true
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('chain_self', 'state', '30 days');
SELECT pgjoin.set_ttl('chain_self', 'changes', '7 days');
SELECT pgjoin.set_ttl('chain_self', 'dead_letters', '30 days');
SELECT pgjoin._distribute('chain_self');
