-- asof_nearest: asof inner join of a (l) and b (r), in 8 partition(s).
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
SELECT pgjoin._use_settings('asof_nearest');
CREATE SCHEMA "asof_nearest";

CREATE TYPE "asof_nearest"._a_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

CREATE TYPE "asof_nearest"._b_fields AS (
    "id" bigint,
    "k" bigint,
    "t" bigint,
    "v" bigint
);

-- Each expression is tried first, so that a mistake is reported under its key in the definition.
SELECT pgjoin._check('joins.asof_nearest.match', 'condition', 'l.v < r.v',
    '(SELECT (NULL::"asof_nearest"._a_fields).*) l, (SELECT (NULL::"asof_nearest"._b_fields).*) r');
SELECT pgjoin._check_repeatable('joins.asof_nearest.match', 'l.v < r.v',
    '(SELECT (NULL::"asof_nearest"._a_fields).*) l, (SELECT (NULL::"asof_nearest"._b_fields).*) r');

-- What a result holds: the select columns, then as _vN whatever else the aggregates read.
SELECT pgjoin._create_type('asof_nearest', '_output', $sql$
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v"
    FROM (SELECT (NULL::"asof_nearest"._a_fields).*) l, (SELECT (NULL::"asof_nearest"._b_fields).*) r
$sql$);

-- _l and _r are the arrival numbers of a result's rows, or 0.
SELECT pgjoin._create_type('asof_nearest', '_delta', $sql$
SELECT 0 AS _diff, NULL::bigint AS _l, NULL::bigint AS _r, NULL::bytea AS _key, (NULL::"asof_nearest"._output).*
$sql$);

CREATE TABLE "asof_nearest"._b_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _seq        bigint NOT NULL,      -- arrival number of the last change
    _at         timestamptz NOT NULL, -- stream time of the last change
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _part       integer NOT NULL,     -- partition
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _fields     "asof_nearest"._b_fields NOT NULL
);
CREATE INDEX ON "asof_nearest"._b_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_nearest"._b_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "asof_nearest"._b_rows (_key, _t, _seq);
CREATE INDEX ON "asof_nearest"._b_rows (_part, _t) WHERE isfinite(_at);

CREATE TABLE "asof_nearest"._a_rows (
    _row        bigint NOT NULL,      -- arrival number; a correction keeps it
    _at         timestamptz NOT NULL, -- stream time of the last change
    _since      timestamptz NOT NULL, -- stream time of the arrival
    _t          bigint,               -- event time, in microseconds unless it is a bigint
    _partner    bigint,               -- _row of the right row that it is joined with
    _partner_t  bigint,
    _part       integer NOT NULL,     -- partition
    _matches    integer NOT NULL,     -- partners, expired ones included
    _met        boolean NOT NULL,     -- has had a partner
    _key        bytea NOT NULL,
    _id         bytea NOT NULL,
    _partner_id bytea,
    _fields     "asof_nearest"._a_fields NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON "asof_nearest"._a_rows ((_key || _id)) WITH (deduplicate_items = off);
CREATE INDEX ON "asof_nearest"._a_rows (_part, _at) WHERE _at < 'infinity';
CREATE INDEX ON "asof_nearest"._a_rows (_key, _t);
CREATE INDEX ON "asof_nearest"._a_rows (_part, _t) WHERE isfinite(_at);

-- The pending buffer: the a rows that have no partner.
CREATE TABLE "asof_nearest"._a_pending (
    _row        bigint NOT NULL,
    _since      timestamptz NOT NULL,
    _part       integer NOT NULL,
    _met        boolean NOT NULL,
    _key        bytea NOT NULL,
    _id         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON "asof_nearest"._a_pending (_row);
CREATE INDEX ON "asof_nearest"._a_pending (_part, _since) WHERE NOT _met;

CREATE TABLE "asof_nearest"._results (LIKE "asof_nearest"._delta, _part integer NOT NULL);
ALTER TABLE "asof_nearest"._results DROP _diff;
CREATE INDEX ON "asof_nearest"._results (_l, _r);
CREATE INDEX ON "asof_nearest"._results (_r) WHERE _r > 0;
CREATE INDEX ON "asof_nearest"._results ("k");

-- Sets replica identities and statistics targets, and on Citus distributes the tables.
SELECT pgjoin._finish_tables('asof_nearest');

-- As the worker sends them: each is the nth event of its batch, with its key and id in their canonical bytes. They come in
-- the order of those, so that their look-ups share the pages of an index, and `repeats` says that the one before may be of the same row.
CREATE TYPE "asof_nearest"._a_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_nearest"._a_fields, repeats boolean
);

CREATE TYPE "asof_nearest"._b_event AS (
    n integer, seq bigint, at timestamptz, deleted boolean, counted boolean, key bytea, id bytea,
    clock_0 bigint, clock_1 bigint, message pgjoin._message, fields "asof_nearest"._b_fields, repeats boolean
);

-- An event on its way to one side. `known` says that a row with its id may be stored.
CREATE TYPE "asof_nearest"._change AS (
    arrival bigint, at timestamptz, n integer, deleted boolean, is_left boolean, releases boolean, t bigint,
    clock bigint, own_clock bigint, other_clock bigint, key bytea, id bytea, l "asof_nearest"._a_fields,
    r "asof_nearest"._b_fields, known boolean
);

-- Two rows that come to be joined (1) or cease to be (-1).
CREATE TYPE "asof_nearest"._pair AS (diff integer, l "asof_nearest"._a_rows, r "asof_nearest"._b_rows);

-- What a batch has done so far: its deltas, and its events (by their n) under each heading of the ledger.
CREATE TYPE "asof_nearest"._outcome AS (
    deltas "asof_nearest"._delta[], applied integer[], duplicate integer[], filtered integer[], late integer[]
);

-- The definition's expressions, which the planner inlines. They are quoted so that the checks come before any syntax error.
SELECT pgjoin._execute($sql$
CREATE FUNCTION "asof_nearest"._match("asof_nearest"._a_fields, "asof_nearest"._b_fields)
RETURNS SETOF boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM (SELECT ($1).*) l, (SELECT ($2).*) r WHERE (l.v < r.v);
END;

CREATE FUNCTION "asof_nearest"._project("asof_nearest"._a_fields, "asof_nearest"._b_fields)
RETURNS SETOF "asof_nearest"._output LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (l."id") AS "id",
           (l."k") AS "k",
           (l."t") AS "t",
           (l."v") AS "v",
           (r."id") AS "b_id",
           (r."k") AS "b_k",
           (r."t") AS "b_t",
           (r."v") AS "b_v"
    FROM (SELECT ($1).*) l, (SELECT ($2).*) r;
END;
$sql$);

CREATE FUNCTION "asof_nearest"._cutoff() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 10;

-- Writes the net effect of deltas, which are in the order in which they arose.
CREATE FUNCTION "asof_nearest"._write(_partition integer, _moment pgjoin._moment, _deltas "asof_nearest"._delta[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0) THEN
        -- What goes is read from the stored result, as it was when it was emitted.
        _deltas := pgjoin._first_and_last(_deltas);
        SELECT array_agg(_whole) INTO _deltas FROM unnest(_deltas) _delta,
        LATERAL (SELECT ROW(_delta.*)::"asof_nearest"._delta WHERE _delta._diff > 0
                 UNION ALL
                 SELECT ROW(-1, _result._l, _result._r, _result._key, _result."id", _result."k", _result."t", _result."v",
                            _result."b_id", _result."b_k", _result."b_t", _result."b_v"
                 )::"asof_nearest"._delta FROM "asof_nearest"._results _result WHERE _delta._diff < 0
                   AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r) _found (_whole);
        _deltas := pgjoin._cancel_out(_deltas);
        DELETE FROM "asof_nearest"._results _result USING unnest(_deltas) _delta
        WHERE _delta._diff < 0 AND _result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r;
    END IF;
    INSERT INTO "asof_nearest"._results (_l, _r, _key, "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v", _part)
    SELECT _delta._l, _delta._r, _delta._key, _delta."id", _delta."k", _delta."t", _delta."v", _delta."b_id",
           _delta."b_k", _delta."b_t", _delta."b_v", _partition
    FROM unnest(_deltas) _delta WHERE _diff > 0;
END
$$;

-- Removes those of the given b rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "asof_nearest"._b_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "asof_nearest"._b_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT ((stored._at > _moment.state_horizon OR stored._row IN (
              SELECT newest._row FROM "asof_nearest"._b_rows newest
              WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
              ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))))
        RETURNING stored.*
    )
    SELECT array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to b rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "asof_nearest".on_b(
    _partition integer, _moment pgjoin._moment, _changes "asof_nearest"._change[], INOUT _outcome "asof_nearest"._outcome,
    _old_rows "asof_nearest"._b_rows[] DEFAULT NULL, _new_rows "asof_nearest"._b_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
    _touched "asof_nearest"._pair[];
    _superseded "asof_nearest"._b_rows[];
    _pairs "asof_nearest"._pair[];
    _matched "asof_nearest"._a_rows[];
    _unmatched "asof_nearest"._a_rows[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, change.arrival, dated, change.t, _partition,
                   change.key, change.id, change.r
               )::"asof_nearest"._b_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "asof_nearest"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "asof_nearest"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.r THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;
    IF _old_rows IS NOT NULL THEN
        -- When a key's newest row goes, one that expired behind it must not come back as the newest.
        SELECT array_agg(stored._key), array_agg(stored._id) INTO _keys, _ids
        FROM (SELECT * FROM unnest(_old_rows) this
              WHERE ((this._row, this._t) IN (SELECT _row, _t FROM unnest(_new_rows))) IS NOT TRUE
                AND (this._row IN (
                    SELECT newest._row FROM "asof_nearest"._b_rows newest
                    WHERE newest._part = _partition AND newest._key = this._key AND newest._t IS NOT NULL
                    ORDER BY newest._t DESC, newest._seq DESC LIMIT 1)) IS TRUE OFFSET 0) this,
        LATERAL (
            SELECT * FROM "asof_nearest"._b_rows stored
            WHERE stored._part = _partition AND stored._key = this._key AND stored._at <= _moment.state_horizon AND stored._row <> this._row
              -- Those behind a live row that stays are safe.
              AND stored._t >= coalesce((
                  SELECT live._t FROM "asof_nearest"._b_rows live
                  WHERE live._part = _partition AND live._key = this._key AND live._at > _moment.state_horizon
                    AND (live._row IN (SELECT _row FROM unnest(_old_rows))) IS NOT TRUE
                  ORDER BY live._t DESC LIMIT 1), -9223372036854775808)
            OFFSET 0
        ) stored;
        PERFORM "asof_nearest"._b_expire(_partition, _moment, _keys, _ids);
    END IF;

    -- Finds the left rows that the changed right rows can matter to, with the partners that they have.
    SELECT array_agg(ROW(-1, this.whole, partner.whole)::"asof_nearest"._pair) INTO _touched
    FROM (
        SELECT changed._key, unnest(range_agg(int8range(
            greatest(changed._t - 5, -9223372036854775808),
            least(changed._t + 5, 9223372036854775807 - 1), '[]'))) AS times
        FROM unnest(_old_rows || _new_rows) changed
        WHERE changed._t IS NOT NULL
        GROUP BY changed._key
    ) stretch
    CROSS JOIN LATERAL (
        SELECT ROW(this.*)::"asof_nearest"._a_rows AS whole, * FROM "asof_nearest"._a_rows this
        WHERE this._part = _partition AND this._key = stretch._key
          AND this._t >= lower(times) AND this._t < upper(times)
          AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
        OFFSET 0
    ) this
    LEFT JOIN LATERAL (
        SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
        WHERE partner._part = _partition AND partner._key || partner._id = this._key || this._partner_id
          AND partner._row = this._partner
          AND (partner._at > _moment.state_horizon OR partner._row IN (
            SELECT newest._row FROM "asof_nearest"._b_rows newest
            WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
            ORDER BY newest._t DESC, newest._seq DESC LIMIT 1)) OFFSET 0
    ) partner ON true
    WHERE this._partner IS NULL OR partner._row IS NOT NULL;

    -- The TTL of a row that was the newest starts when another beats it. The rivals are the best stored row that stays, the new
    -- rows from their turn on, and the old ones until theirs.
    WITH rivals AS (
        SELECT stored.whole, 0 AS turn, true AS stays FROM (SELECT DISTINCT this._key AS scope FROM unnest(_new_rows) this) changed,
        LATERAL (SELECT ROW(stored.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows stored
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
                         this._fields)::"asof_nearest"._b_rows) INTO _superseded
    FROM leaders, LATERAL (SELECT (whole).*) this WHERE was_newest AND beaten_at > this._at;

    -- Stores the rows.
    DELETE FROM "asof_nearest"._b_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "asof_nearest"._b_rows SELECT * FROM unnest(_new_rows);
    UPDATE "asof_nearest"._b_rows stored SET _at = this._at FROM unnest(_superseded) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);

    -- Now that the right rows are stored, those left rows pick again.
    SELECT array_agg(ROW(revision.diff, touched.l, revision.whole)::"asof_nearest"._pair ORDER BY revision.diff) INTO _pairs
    FROM unnest(_touched) touched
    CROSS JOIN LATERAL (SELECT (touched.l).*) this
    LEFT JOIN LATERAL (
        SELECT * FROM (
            (SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
             WHERE partner._part = _partition AND partner._key = this._key
               AND (partner._at > _moment.state_horizon OR partner._row IN (
                 SELECT newest._row FROM "asof_nearest"._b_rows newest
                 WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                 ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
               AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
               AND partner._t <= this._t AND partner._t >= this._t - 5
             ORDER BY partner._t DESC, partner._seq DESC LIMIT 1)
            UNION ALL
            (SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
             WHERE partner._part = _partition AND partner._key = this._key
               AND (partner._at > _moment.state_horizon OR partner._row IN (
                 SELECT newest._row FROM "asof_nearest"._b_rows newest
                 WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                 ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
               AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
               AND partner._t = (
                   SELECT partner._t FROM "asof_nearest"._b_rows partner
                   WHERE partner._part = _partition AND partner._key = this._key
                     AND (partner._at > _moment.state_horizon OR partner._row IN (
                       SELECT newest._row FROM "asof_nearest"._b_rows newest
                       WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                       ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
                     AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
                     AND partner._t >= this._t AND partner._t <= this._t + 5
                   ORDER BY partner._t LIMIT 1)
             ORDER BY partner._t DESC, partner._seq DESC LIMIT 1)
        ) near
        ORDER BY abs(near._t - this._t), near._t LIMIT 1
    ) best ON true
    CROSS JOIN LATERAL (VALUES (-1, touched.r), (1, best.whole)) revision (diff, whole)
    WHERE best._seq IS DISTINCT FROM (touched.r)._seq AND (revision.whole)._row IS NOT NULL;

    -- Gives the a rows their new partners, and finds those that had none or have none now.
    WITH recounted AS (
        UPDATE "asof_nearest"._a_rows stored
        SET _matches = stored._matches + gain, _met = true,
            _partner = (picked)._row, _partner_t = (picked)._t, _partner_id = (picked)._id
        FROM (SELECT (l)._key, (l)._id, sum(diff) AS gain, (array_agg(r) FILTER (WHERE diff > 0))[1] AS picked
              FROM unnest(_pairs) GROUP BY 1, 2 ORDER BY 1, 2) sums
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[sums._key || sums._id])
        RETURNING ROW(stored.*)::"asof_nearest"._a_rows AS whole, stored._matches, gain
    )
    SELECT array_agg(whole) FILTER (WHERE _matches = gain), array_agg(whole) FILTER (WHERE _matches = 0)
    INTO _matched, _unmatched FROM recounted;
    DELETE FROM "asof_nearest"._a_pending entry USING unnest(_matched) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "asof_nearest"._a_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_unmatched) this;

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"asof_nearest"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "asof_nearest"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"asof_nearest"._output).* WHERE pair.diff < 0) result);
END
$$;

-- Removes those of the given a rows that have expired. Their results stay, frozen, for the results TTL.
CREATE FUNCTION "asof_nearest"._a_expire(_partition integer, _moment pgjoin._moment, _keys bytea[], _ids bytea[],
    _forgotten boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _expired_lefts "asof_nearest"._a_rows[];
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
BEGIN
    WITH removed AS (
        DELETE FROM "asof_nearest"._a_rows stored USING unnest(_keys, _ids) given (_key, _id)
        WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[given._key || given._id])
          AND (_forgotten OR NOT (stored._at > _moment.state_horizon AND (stored._met OR stored._since > _moment.pending_horizon)))
        RETURNING stored.*
    )
    SELECT array_agg(ROW(this.*)::"asof_nearest"._a_rows) FILTER (WHERE this._matches = 0), array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "asof_nearest"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'a', 'b', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
END
$$;

-- Applies changes to a rows, no two of them to the same row, and adds what they do to the outcome.
-- Without changes it takes the rows that go and come as they are given: those of an erasure, or of a rebuild.
CREATE FUNCTION "asof_nearest".on_a(
    _partition integer, _moment pgjoin._moment, _changes "asof_nearest"._change[], INOUT _outcome "asof_nearest"._outcome,
    _old_rows "asof_nearest"._a_rows[] DEFAULT NULL, _new_rows "asof_nearest"._a_rows[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _pairs "asof_nearest"._pair[];
BEGIN
    IF _changes IS NOT NULL THEN
        -- Compares each change with its stored row, and gives the rows as they were and as they will be.
        SELECT array_agg(stored.whole) FILTER (WHERE writes AND stored._row IS NOT NULL),
               array_agg(ROW(
                   CASE WHEN corrects THEN stored._row ELSE change.arrival END, dated,
                   CASE WHEN corrects THEN stored._since ELSE dated END, change.t,
                   CASE WHEN corrects THEN stored._partner END, CASE WHEN corrects THEN stored._partner_t END, _partition,
                   CASE WHEN corrects THEN stored._matches ELSE 0 END, CASE WHEN corrects THEN stored._met ELSE false END,
                   change.key, change.id, CASE WHEN corrects THEN stored._partner_id END, change.l
               )::"asof_nearest"._a_rows) FILTER (WHERE stays),
               _outcome.applied || array_agg(change.n) FILTER (WHERE verdict = 'applied'),
               _outcome.duplicate || array_agg(change.n) FILTER (WHERE verdict = 'duplicate'),
               _outcome.late || array_agg(change.n) FILTER (WHERE verdict = 'late')
        INTO _old_rows, _new_rows, _outcome.applied, _outcome.duplicate, _outcome.late
        FROM unnest(_changes) change
        LEFT JOIN LATERAL (
            SELECT ROW(stored.*)::"asof_nearest"._a_rows AS whole, * FROM "asof_nearest"._a_rows stored
            WHERE change.known AND stored._part = _partition AND stored._key || stored._id = change.key || change.id OFFSET 0
        ) stored ON true,
        LATERAL (SELECT CASE
            WHEN change.t + "asof_nearest"._cutoff() <= change.clock
                 OR (stored._row IS NOT NULL AND stored._t + "asof_nearest"._cutoff() <= change.clock) THEN 'late'
            WHEN change.deleted THEN CASE WHEN stored._row IS NOT NULL THEN 'applied' ELSE 'duplicate' END
            WHEN stored._row IS NOT NULL AND stored._fields = change.l THEN 'duplicate'
            ELSE 'applied' END AS verdict OFFSET 0) compared,
        LATERAL (SELECT verdict = 'applied' AS writes,
                        verdict = 'applied' AND NOT change.deleted AS stays) effect,
        LATERAL (SELECT stays AND stored._row IS NOT NULL AS corrects, pgjoin._dated(greatest(change.at, _moment.now)) AS dated) dating;
    END IF;
    IF _old_rows IS NOT NULL THEN
        SELECT array_agg(ROW(-1, this, partner.whole)::"asof_nearest"._pair) INTO _pairs FROM unnest(_old_rows) this,
        LATERAL (SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
                 WHERE partner._part = _partition AND partner._key || partner._id = this._key || this._partner_id
                   AND partner._row = this._partner
                   AND (partner._at > _moment.state_horizon OR partner._row IN (
                     SELECT newest._row FROM "asof_nearest"._b_rows newest
                     WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                     ORDER BY newest._t DESC, newest._seq DESC LIMIT 1)) OFFSET 0) partner;
    END IF;

    -- Each new row picks its partner, unless it had one that has expired, which freezes its result.
    SELECT _pairs || array_agg(ROW(1, this, best.whole)::"asof_nearest"._pair) FILTER (WHERE best._row IS NOT NULL),
           array_agg(CASE WHEN frozen THEN this
                          ELSE ROW(this._row, this._at, this._since, this._t, best._row, best._t, this._part, this._matches, this._met,
                                   this._key, this._id, best._id, this._fields)::"asof_nearest"._a_rows END)
    INTO _pairs, _new_rows
    FROM unnest(_new_rows) this
    CROSS JOIN LATERAL (
        SELECT this._partner IS NOT NULL AND (this._row IN (SELECT (l)._row FROM unnest(_pairs))) IS NOT TRUE AS frozen OFFSET 0
    ) tested
    LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT * FROM (
                (SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
                 WHERE partner._part = _partition AND partner._key = this._key
                   AND (partner._at > _moment.state_horizon OR partner._row IN (
                     SELECT newest._row FROM "asof_nearest"._b_rows newest
                     WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                     ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
                   AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
                   AND partner._t <= this._t AND partner._t >= this._t - 5
                 ORDER BY partner._t DESC, partner._seq DESC LIMIT 1)
                UNION ALL
                (SELECT ROW(partner.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows partner
                 WHERE partner._part = _partition AND partner._key = this._key
                   AND (partner._at > _moment.state_horizon OR partner._row IN (
                     SELECT newest._row FROM "asof_nearest"._b_rows newest
                     WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                     ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
                   AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
                   AND partner._t = (
                       SELECT partner._t FROM "asof_nearest"._b_rows partner
                       WHERE partner._part = _partition AND partner._key = this._key
                         AND (partner._at > _moment.state_horizon OR partner._row IN (
                           SELECT newest._row FROM "asof_nearest"._b_rows newest
                           WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                           ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
                         AND EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields))
                         AND partner._t >= this._t AND partner._t <= this._t + 5
                       ORDER BY partner._t LIMIT 1)
                 ORDER BY partner._t DESC, partner._seq DESC LIMIT 1)
            ) near
            ORDER BY abs(near._t - this._t), near._t LIMIT 1
        ) best
        WHERE NOT frozen OFFSET 0
    ) best ON true;

    -- Each row keeps count of its partners. The join is full only because that rules out a nested loop, which would be quadratic.
    SELECT array_agg(ROW(this._row, this._at, this._since, this._t, this._partner, this._partner_t, this._part,
                         this._matches + coalesce(gain, 0), this._met OR gain IS NOT NULL, this._key, this._id, this._partner_id,
                         this._fields)::"asof_nearest"._a_rows)
    INTO _new_rows FROM unnest(_new_rows) this
    FULL JOIN (SELECT (l)._key, (l)._row, sum(diff) AS gain FROM unnest(_pairs)
               GROUP BY 1, 2 ORDER BY 1, 2) sums USING (_key, _row)
    WHERE coalesce(this._row, 0) <> 0; -- IS NOT NULL would let the planner make it a left join

    -- Only a new pair is evaluated. _write reads what an old one gave from its stored result.
    _outcome.deltas := _outcome.deltas || ARRAY(
        SELECT ROW(pair.diff, (pair.l)._row, (pair.r)._row, (pair.l)._key, result.*)::"asof_nearest"._delta
        FROM unnest(_pairs) pair,
        LATERAL (SELECT * FROM "asof_nearest"._project((pair.l)._fields, (pair.r)._fields) WHERE pair.diff > 0
                 UNION ALL SELECT (NULL::"asof_nearest"._output).* WHERE pair.diff < 0) result);

    -- Stores the rows.
    DELETE FROM "asof_nearest"._a_rows stored USING unnest(_old_rows) this
    WHERE stored._part = _partition AND stored._key || stored._id = ANY (ARRAY[this._key || this._id]);
    INSERT INTO "asof_nearest"._a_rows SELECT * FROM unnest(_new_rows);
    DELETE FROM "asof_nearest"._a_pending entry USING unnest(_old_rows) this
    WHERE this._matches = 0 AND entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);
    INSERT INTO "asof_nearest"._a_pending
    SELECT this._row, this._since, _partition, this._met, this._key, this._id FROM unnest(_new_rows) this WHERE this._matches = 0;
END
$$;

-- Evaluates the definition's expressions on trials, and gives the arrival numbers of those that fail.
CREATE FUNCTION "asof_nearest"._failing(_moment pgjoin._moment, _trials "asof_nearest"._change[]) RETURNS bigint[]
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _half integer := cardinality(_trials) / 2;
BEGIN
    PERFORM count(result.*)
    FROM (SELECT l, r FROM unnest(_trials)
          WHERE CASE WHEN l IS NULL THEN false
                     WHEN r IS NULL THEN false
                     WHEN NOT EXISTS (SELECT FROM "asof_nearest"._match(l, r)) THEN false ELSE true END OFFSET 0) trial,
    "asof_nearest"._project(trial.l, trial.r) result;
    RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    RETURN CASE WHEN _half = 0 THEN ARRAY[(_trials[1]).arrival]
                ELSE "asof_nearest"._failing(_moment, _trials[:_half]) || "asof_nearest"._failing(_moment, _trials[_half + 1:]) END;
END
$$;

-- The milliseconds of stream time until something expires or is emitted. Until then the worker may leave the partition alone.
CREATE FUNCTION "asof_nearest"._forecast(_partition integer, _moment pgjoin._moment, _batch pgjoin._batch)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _pending timestamptz;
    _state timestamptz;
    _results timestamptz;
    _changes timestamptz;
    _timer timestamptz;
BEGIN
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "asof_nearest"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_state, min(_at)) INTO _state
    FROM (SELECT _at FROM "asof_nearest"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept ORDER BY _at LIMIT 1) oldest;
    SELECT least(_pending, min(_since)) INTO _pending
    FROM (SELECT _since FROM "asof_nearest"._a_pending
          WHERE _part = _partition AND NOT _met AND _since >= _moment.pending_swept ORDER BY _since LIMIT 1) oldest;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "asof_nearest"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
          AND (stored._t + 10 <= pgjoin._behind(least(clocks.own_clock, clocks.other_clock), "asof_nearest"._cutoff()))
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    SELECT least(_timer, min(_moment.now)) INTO _timer
    FROM (
        SELECT stored.* FROM "asof_nearest"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
          AND least(stored._t + 5, stored._t + abs(stored._partner_t - stored._t)) + "asof_nearest"._cutoff() <= clocks.other_clock
        ORDER BY stored._t LIMIT 1
    ) forgotten;
    RETURN pgjoin._due_in(_moment, _batch, _pending, _state, _results, _changes, _timer);
END
$$;

-- Applies a batch of events to one partition, exactly once, and counts them in pgjoin.ledger.
-- It returns how many of them it found to fail, 1 if a timer has more to do, and if it is asked, a forecast.
-- It runs with its owner's rights, so that workers need none on the tables; public is for functions that the definition calls.
CREATE FUNCTION "asof_nearest".apply(
    _partition integer, _batch pgjoin._batch,
    _a_events "asof_nearest"._a_event[], _b_events "asof_nearest"._b_event[],
    _wire integer DEFAULT 1, -- so that a worker which sends no version is told to upgrade
    _careful boolean DEFAULT false, _forecast boolean DEFAULT false,
    _counted integer[] DEFAULT '{0,0,0}', -- messages that the worker has found to be applied, duplicate and filtered
    _from_element bigint[] DEFAULT NULL, _to_element bigint[] DEFAULT NULL -- for a batch that starts or ends within a message
) RETURNS integer[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._begin_batch('asof_nearest', _partition, _batch, _from_element, _to_element, _wire, _reads => 2);
    _end pgjoin._moment := pgjoin._end_of(_batch, _moment);
    _rights "asof_nearest"._change[];
    _start timestamptz;
    _stop timestamptz;
    _lefts "asof_nearest"._change[];
    _suspects bigint[];
    _last pgjoin._moment;
    _deadlines pgjoin._deadline[] := '{}';
    _round record;
    _outcome "asof_nearest"._outcome;
    _keys bytea[];
    _ids bytea[];
    _causes text[];
BEGIN
    IF cardinality(_b_events) > 0 THEN
        -- Turns b events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"asof_nearest"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _rights, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, false AS is_left, false AS releases, pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_1, _moment.late_1 + "asof_nearest"._cutoff()) AS clock,
                   least(event.clock_1, _moment.others_clock_1) AS own_clock,
                   pgjoin._slowest(_moment.carries_0, event.clock_0, _moment.others_clock_0) AS other_clock, event.key,
                   event.id, NULL::"asof_nearest"._a_fields AS l, event.fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "asof_nearest"._b_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_b_events) event
            OFFSET 0
        ) change;
    END IF;
    IF cardinality(_a_events) > 0 THEN
        -- Turns a events into changes. Looking each id up once, here, lets a new row skip every later look-up.
        SELECT array_agg(ROW(change.*)::"asof_nearest"._change), least(_start, min(at)), greatest(_stop, max(at))
        INTO _lefts, _start, _stop
        FROM (
            SELECT _moment.arrivals + event.n AS arrival, event.at, CASE WHEN event.counted THEN event.n END AS n,
                   event.deleted, true AS is_left, false AS releases, pgjoin._ticks((event.fields)."t") AS t,
                   greatest(event.clock_0, _moment.late_0 + "asof_nearest"._cutoff()) AS clock,
                   least(event.clock_0, _moment.others_clock_0) AS own_clock,
                   pgjoin._slowest(_moment.carries_1, event.clock_1, _moment.others_clock_1) AS other_clock, event.key,
                   event.id, event.fields AS l, NULL::"asof_nearest"._b_fields AS r,
                   event.repeats OR EXISTS (
                       SELECT FROM "asof_nearest"._a_rows stored
                       WHERE stored._part = _partition AND stored._key || stored._id = event.key || event.id OFFSET 0) AS known
            FROM unnest(_a_events) event
            OFFSET 0
        ) change;
    END IF;
    IF _start IS NOT NULL THEN
        IF _careful THEN
            -- Events have failed lately. Those that may fail now get a round to themselves, and are tried before anything is written.
            SELECT "asof_nearest"._failing(_moment, array_agg(trial)) INTO _suspects
            FROM pgjoin._trials(_lefts || _rights || ARRAY(
                SELECT ROW(0, NULL, NULL, NULL, true, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, stored._fields, NULL, NULL)::"asof_nearest"._change
                FROM (SELECT DISTINCT key FROM unnest(_rights) ORDER BY key) change,
                LATERAL (SELECT * FROM "asof_nearest"._a_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored
                UNION ALL
                SELECT ROW(0, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, stored._key, NULL, NULL, stored._fields, NULL)::"asof_nearest"._change
                FROM (SELECT DISTINCT key FROM unnest(_lefts) ORDER BY key) change,
                LATERAL (SELECT * FROM "asof_nearest"._b_rows stored WHERE stored._part = _partition AND stored._key = change.key LIMIT 16) stored)) trial;
        END IF;
        _moment := pgjoin._advance(_moment, _start);
        _last := pgjoin._advance(_moment, _stop);
        IF _moment.now < _last.now THEN
            -- When something of one of the batch's keys may expire, between its first change and its last.
            SELECT array_agg(DISTINCT ROW(key, at)::pgjoin._deadline) INTO _deadlines
            FROM (
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "asof_nearest"._b_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _at + _moment.state_ttl FROM pgjoin._ending(_moment, _last, 'state'),
                LATERAL (SELECT * FROM "asof_nearest"._a_rows stored
                         WHERE _part = _partition AND _at < 'infinity' AND _at > after AND _at <= until OFFSET 0) stored
                UNION ALL
                SELECT _key, _since + _moment.pending_ttl FROM pgjoin._ending(_moment, _last, 'pending'),
                LATERAL (SELECT * FROM "asof_nearest"._a_pending
                         WHERE _part = _partition AND NOT _met AND _since > after AND _since <= until OFFSET 0) entry
                OFFSET 0
            ) ends (key, at)
            WHERE (key IN (SELECT (unnest(_lefts)).key UNION ALL SELECT (unnest(_rights)).key)) IS TRUE;
            _deadlines := pgjoin._batch_deadlines(_moment, _last, _lefts, _rights, _deadlines);
        END IF;

        -- Within a round, the order of the changes does not matter. Most batches are one round.
        FOR _round IN SELECT * FROM pgjoin._split_batch(_moment, _end, _lefts, _rights, _deadlines, _serial_revisions => true, _picked => true,
            _suspects => _suspects) LOOP
            _moment := _round.moment;
            IF _round.follows_expiry THEN
                -- Expiry looks at the stored results and groups, so those must be current.
                PERFORM "asof_nearest"._write(_partition, _moment, _outcome.deltas);
                _outcome.deltas := NULL;
            END IF;
            IF _round.revisits THEN
                -- An id that returns after its row expired is a new row, so what the sweeper has not removed yet goes now.
                PERFORM "asof_nearest"._b_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.rights) WHERE known;
                PERFORM "asof_nearest"._a_expire(_partition, _moment, array_agg(key), array_agg(id)) FROM unnest(_round.lefts) WHERE known;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.rights) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "asof_nearest"._b_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
                      AND (stored._t + 10 <= pgjoin._behind(least(clocks.own_clock, clocks.other_clock), "asof_nearest"._cutoff())) OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "asof_nearest"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "asof_nearest"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
                SELECT array_agg(key), array_agg(id) INTO _keys, _ids FROM unnest(_round.lefts) clocks
                WHERE known AND EXISTS (
                    SELECT FROM "asof_nearest"._a_rows stored
                    WHERE stored._part = _partition AND stored._key || stored._id = key || id
                      AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
                      AND least(stored._t + 5, stored._t + abs(stored._partner_t - stored._t)) + "asof_nearest"._cutoff() <= clocks.other_clock OFFSET 0);
                IF _keys IS NOT NULL THEN
                    PERFORM "asof_nearest"._write(_partition, _moment, _outcome.deltas);
                    _outcome.deltas := NULL;
                    PERFORM "asof_nearest"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);
                END IF;
            END IF;
            IF _round.alone AND _suspects IS NOT NULL THEN
                SELECT * INTO _round.rights, _causes
                FROM pgjoin._try_suspects(_round.rights, _causes, _moment, 'on_b', _suspects);
                SELECT * INTO _round.lefts, _causes
                FROM pgjoin._try_suspects(_round.lefts, _causes, _moment, 'on_a', _suspects);
            END IF;
            IF _round.rights IS NOT NULL THEN
                _outcome := "asof_nearest".on_b(_partition, _moment, _round.rights, _outcome);
            END IF;
            IF _round.lefts IS NOT NULL THEN
                _outcome := "asof_nearest".on_a(_partition, _moment, _round.lefts, _outcome);
            END IF;
        END LOOP;
    END IF;
    PERFORM "asof_nearest"._write(_partition, _end, _outcome.deltas);
    IF _outcome.late <> '{}' THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'a', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "asof_nearest"._cutoff() <= greatest(event.clock_0, _moment.late_0 + "asof_nearest"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_0, _moment.late_0 + "asof_nearest"._cutoff()) - "asof_nearest"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_a_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'b', 'late', 't', jsonb_build_object('k', (event.fields)."k"),
                       format('%s is not after %s, which is the clock less the cutoff',
                              CASE WHEN pgjoin._ticks((event.fields)."t") + "asof_nearest"._cutoff() <= greatest(event.clock_1, _moment.late_1 + "asof_nearest"._cutoff()) THEN own.time::text
                                   ELSE 'the time of the stored row' END,
                              pgjoin._time(greatest(event.clock_1, _moment.late_1 + "asof_nearest"._cutoff()) - "asof_nearest"._cutoff(), own.time)),
                       event.message)::pgjoin._reject
            FROM unnest(_b_events) event, LATERAL (SELECT (event.fields)."t" AS time) own
            WHERE (event.n IN (SELECT unnest(_outcome.late))) IS TRUE ORDER BY event.n);
    END IF;
    IF _causes IS NOT NULL THEN
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'a', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_a_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
        _batch.rejects := _batch.rejects || ARRAY(
            SELECT ROW(event.seq, event.at, 'b', 'failed', NULL, jsonb_build_object('k', (event.fields)."k"),
                       _causes[event.n], event.message)::pgjoin._reject
            FROM unnest(_b_events) event WHERE _causes[event.n] IS NOT NULL ORDER BY event.n);
    END IF;
    PERFORM pgjoin._end_batch(_end, _batch, _outcome.applied, _outcome.duplicate, _outcome.filtered, _counted);
    RETURN ARRAY[coalesce(cardinality(array_remove(_causes, NULL)), 0), 0,
                 CASE WHEN _forecast THEN "asof_nearest"._forecast(_partition, _end, _batch) ELSE 0 END];
END
$$;

-- Frees about _limit expired rows of each sort, and returns how many it looked at. Every other statement passes over
-- expired rows by itself, so results do not depend on when this runs.
CREATE FUNCTION "asof_nearest".sweep(_partition integer, _generation bigint, _limit integer, _read bigint)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _moment pgjoin._moment := pgjoin._lock('asof_nearest', _partition, _generation, _lane => -1);
    _count integer := 0;
    _keys bytea[];
    _ids bytea[];
    _until timestamptz;
    _frozen_rows bigint[];
    _frozen_at timestamptz[];
    _expired_lefts "asof_nearest"._a_rows[];
BEGIN
    -- The b rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "asof_nearest"._b_rows stored,
        (SELECT _moment.clock_1, _moment.clock_0, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
          AND (stored._t + 10 <= pgjoin._behind(least(clocks.own_clock, clocks.other_clock), "asof_nearest"._cutoff()))
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "asof_nearest"._b_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- The a rows that the clocks have passed.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (
        SELECT stored.* FROM "asof_nearest"._a_rows stored,
        (SELECT _moment.clock_0, _moment.clock_1, _moment.now) clocks (own_clock, other_clock, at)
        WHERE stored._part = _partition AND stored._t <= pgjoin._behind(clocks.own_clock, "asof_nearest"._cutoff()) AND isfinite(stored._at)
          AND least(stored._t + 5, stored._t + abs(stored._partner_t - stored._t)) + "asof_nearest"._cutoff() <= clocks.other_clock
        ORDER BY stored._t LIMIT _limit
    ) forgotten;
    PERFORM "asof_nearest"._a_expire(_partition, _moment, _keys, _ids, _forgotten => true);

    -- Both sides are swept up to one date, so that most keys lose all their rows at once.
    _until := _moment.state_horizon;
    _until := least(_until, (
        SELECT _at FROM "asof_nearest"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));
    _until := least(_until, (
        SELECT _at FROM "asof_nearest"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept AND stored._at <= _until ORDER BY _at OFFSET _limit LIMIT 1));

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "asof_nearest"._b_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until
            AND NOT (stored._row IN (
                SELECT newest._row FROM "asof_nearest"._b_rows newest
                WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
                ORDER BY newest._t DESC, newest._seq DESC LIMIT 1)) LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The b rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "asof_nearest"._b_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
          AND NOT (stored._row IN (
              SELECT newest._row FROM "asof_nearest"._b_rows newest
              WHERE newest._part = _partition AND newest._key = stored._key AND newest._t IS NOT NULL
              ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(this._row), array_agg(least(this._at + _moment.state_ttl, _moment.now))
    INTO _count, _frozen_rows, _frozen_at FROM removed this;
    PERFORM pgjoin._freeze_results(_moment, 'right', _frozen_rows, _frozen_at);
    PERFORM "asof_nearest"._b_expire(_partition, _moment, _keys, _ids);

    -- One date can have any number of rows. If the last has too many, some of them go by their ids, and the range stops short of it.
    SELECT array_agg(_key), array_agg(_id) INTO _keys, _ids
    FROM (SELECT _key, _id FROM "asof_nearest"._a_rows stored
          WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _until AND stored._at <= _until LIMIT _limit) last
    HAVING count(*) = _limit;
    _count := _count + coalesce(cardinality(_keys), 0);

    -- The a rows whose state TTL has run out.
    WITH removed AS (
        DELETE FROM "asof_nearest"._a_rows stored
        WHERE stored._part = _partition AND stored._at < 'infinity' AND stored._at >= _moment.state_swept
          AND stored._at <= CASE WHEN _keys IS NULL THEN _until ELSE _until - interval '1 us' END
        RETURNING stored.*
    )
    SELECT _count + count(*), array_agg(ROW(this.*)::"asof_nearest"._a_rows) FILTER (WHERE this._matches = 0),
           array_agg(this._row),
           array_agg(least(CASE WHEN this._met THEN this._at + _moment.state_ttl ELSE this._since + _moment.pending_ttl END, _moment.now))
    INTO _count, _expired_lefts, _frozen_rows, _frozen_at FROM removed this;
    DELETE FROM "asof_nearest"._a_pending entry USING unnest(_expired_lefts) this
    WHERE entry._part = _partition AND entry._row = ANY (ARRAY[this._row]);

    -- A row that never had a partner becomes a dead letter.
    PERFORM pgjoin._report_expired(_moment, _expired_lefts, 'a', 'b', ARRAY['k']::text[]);
    PERFORM pgjoin._freeze_results(_moment, 'left', _frozen_rows, _frozen_at);
    PERFORM "asof_nearest"._a_expire(_partition, _moment, _keys, _ids);

    -- The a rows that have waited for longer than the pending TTL.
    SELECT array_agg(_key), array_agg(_id), _count + count(*) INTO _keys, _ids, _count
    FROM (SELECT * FROM "asof_nearest"._a_pending
          WHERE _part = _partition AND NOT _met AND _since BETWEEN _moment.pending_swept AND _moment.pending_horizon
          ORDER BY _since LIMIT _limit) overdue;
    PERFORM "asof_nearest"._a_expire(_partition, _moment, _keys, _ids);
    _count := pgjoin._mark_swept(_moment, _until, _count, _limit);
    RETURN _count + pgjoin._sweep_results(_moment, _limit) + pgjoin._sweep_dead_letters(_moment, _limit);
END
$$;

-- Removes rows, results and groups for `pgjoin erase`. `_found` has an array of each table's, as text. It returns the rows' numbers.
CREATE FUNCTION "asof_nearest"._erase(_partition integer, _moment pgjoin._moment, _found jsonb, OUT _numbers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    _outcome "asof_nearest"._outcome;
    _right_rows "asof_nearest"._b_rows[];
    _keys bytea[];
    _ids bytea[];
    _left_rows "asof_nearest"._a_rows[];
BEGIN
    _right_rows := (_found ->> '_b_rows')::"asof_nearest"._b_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_right_rows);
    PERFORM "asof_nearest"._b_expire(_partition, _moment, _keys, _ids);
    _left_rows := (_found ->> '_a_rows')::"asof_nearest"._a_rows[];
    SELECT array_agg(_key), array_agg(_id), _numbers || array_agg(_row) INTO _keys, _ids, _numbers FROM unnest(_left_rows);
    PERFORM "asof_nearest"._a_expire(_partition, _moment, _keys, _ids);

    -- The b rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _right_rows FROM unnest(_right_rows) this,
    LATERAL (SELECT ROW(stored.*)::"asof_nearest"._b_rows AS whole, * FROM "asof_nearest"._b_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _right_rows IS NOT NULL THEN
        _outcome := "asof_nearest".on_b(_partition, _moment, NULL, _outcome, _old_rows => _right_rows);
    END IF;

    -- The a rows that had not expired go as if they were deleted.
    SELECT array_agg(stored.whole) INTO _left_rows FROM unnest(_left_rows) this,
    LATERAL (SELECT ROW(stored.*)::"asof_nearest"._a_rows AS whole, * FROM "asof_nearest"._a_rows stored
             WHERE stored._part = _partition AND stored._key || stored._id = this._key || this._id OFFSET 0) stored;
    IF _left_rows IS NOT NULL THEN
        _outcome := "asof_nearest".on_a(_partition, _moment, NULL, _outcome, _old_rows => _left_rows);
    END IF;
    PERFORM "asof_nearest"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;

    -- The results that no delete would reach, such as the frozen ones.
    SELECT ARRAY(
        SELECT ROW(-1, _result._l, _result._r, _result._key, (NULL::"asof_nearest"._output).*)::"asof_nearest"._delta
        FROM (SELECT * FROM unnest((_found ->> '_results')::"asof_nearest"._results[])
              UNION ALL
              SELECT _result.* FROM unnest(_numbers) _given (_number), LATERAL (
                  SELECT * FROM "asof_nearest"._results _result WHERE _part = _partition AND _l = _number
                  UNION ALL
                  SELECT * FROM "asof_nearest"._results _result WHERE _part = _partition AND _r = _number AND _r > 0 OFFSET 0) _result) _result
    ) INTO _outcome.deltas;
    PERFORM "asof_nearest"._write(_partition, _moment, _outcome.deltas);
    _outcome.deltas := NULL;
END
$$;

-- This join's part of pgjoin.explain: a key as its dead letters spell it, and what is stored under it.
CREATE FUNCTION "asof_nearest"._explain(_values text[], OUT _spellings jsonb[], OUT _rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _keys bytea[];
    _left_rows "asof_nearest"._a_rows[];
    _right_rows "asof_nearest"._b_rows[];
    _partition integer;
    _moment record;
    _lefts jsonb;
    _rights jsonb;
BEGIN
    SELECT * INTO _spellings, _keys FROM pgjoin._spell_key('asof_nearest', _values);
    SELECT array_agg(ROW(stored.*)::"asof_nearest"._a_rows) INTO _left_rows
    FROM (SELECT * FROM "asof_nearest"._a_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    SELECT array_agg(ROW(stored.*)::"asof_nearest"._b_rows) INTO _right_rows
    FROM (SELECT * FROM "asof_nearest"._b_rows stored WHERE _key = ANY (_keys) ORDER BY abs(_row) DESC LIMIT 500) stored;
    _partition := coalesce(_left_rows[1]._part, _right_rows[1]._part, 0);
    SELECT * INTO _moment FROM pgjoin._horizons WHERE join_name = 'asof_nearest' AND partition = _partition;
    SELECT jsonb_agg(facts) INTO _lefts FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'waiting' AS idle,
               pgjoin._unit((NULL::"asof_nearest"._a_fields)."t") AS unit, this._t - 5 AS window_from,
               this._t + 5 AS window_to,
               ARRAY(
                   SELECT this._partner WHERE this._partner IS NOT NULL) AS partners,
               coalesce(miss.nearest, 0) AS nearest, miss.mistimed, miss.unfit
        FROM unnest(_left_rows) this
        LEFT JOIN LATERAL (
            SELECT partner._row AS nearest, mistimed,
                   CASE WHEN NOT (mistimed IS NULL
                                  AND this._at > _moment.state_horizon AND (this._met OR this._since > _moment.pending_horizon)
                                  AND this._matches = 0
                                  AND (partner._at > _moment.state_horizon OR partner._row IN (
                                    SELECT newest._row FROM "asof_nearest"._b_rows newest
                                    WHERE newest._part = _partition AND newest._key = partner._key AND newest._t IS NOT NULL
                                    ORDER BY newest._t DESC, newest._seq DESC LIMIT 1))) THEN NULL
                        WHEN NOT EXISTS (SELECT FROM "asof_nearest"._match(this._fields, partner._fields)) THEN 'fails the match condition' ELSE NULL::text END AS unfit
            FROM unnest(_right_rows) partner,
            LATERAL (SELECT this._t - 5 - partner._t, partner._t - (this._t + 5)) distances (early, late),
            LATERAL (SELECT CASE WHEN early > 0 THEN 'is ' || pgjoin._span(early, pgjoin._unit((NULL::"asof_nearest"._a_fields)."t")) || ' too early for the window'
                                 WHEN late > 0 THEN 'is ' || pgjoin._span(late, pgjoin._unit((NULL::"asof_nearest"._a_fields)."t")) || ' too late for the window' ELSE NULL::text END) timing (mistimed)
            ORDER BY partner._t IS NULL, greatest(early, late, 0), partner._row DESC LIMIT 1
        ) miss ON true) facts;
    SELECT jsonb_agg(facts) INTO _rights FROM (
        SELECT this.*, concat_ws('/', (this._fields)."id") AS label, 'stored' AS idle,
               this._row IN (
                   SELECT newest._row FROM "asof_nearest"._b_rows newest
                   WHERE newest._part = _partition AND newest._key = this._key AND newest._t IS NOT NULL
                   ORDER BY newest._t DESC, newest._seq DESC LIMIT 1) AS newest,
               pgjoin._unit((NULL::"asof_nearest"._a_fields)."t") AS unit
        FROM unnest(_right_rows) this) facts;
    _rows := pgjoin._explain_rows('asof_nearest', 'a', _lefts, 'b', _rights);
END
$$;

CREATE VIEW "asof_nearest"."results" AS
SELECT "id", "k", "t", "v", "b_id", "b_k", "b_t", "b_v" FROM "asof_nearest"._results;

CREATE VIEW "asof_nearest"."pending" AS
SELECT 'a'::text AS event, jsonb_build_object('k', (s._fields)."k") AS key, to_jsonb(s._fields) AS fields,
       s._since AS since, CASE WHEN s._met THEN s._at + _m.state_ttl ELSE s._since + _m.pending_ttl END AS expires_at
FROM "asof_nearest"._a_pending w
JOIN "asof_nearest"._a_rows s ON s._part = w._part AND s._key || s._id = w._key || w._id
JOIN pgjoin._horizons _m ON _m.partition = w._part AND _m.join_name = 'asof_nearest'
WHERE s._at > _m.state_horizon AND (s._met OR s._since > _m.pending_horizon)
  AND NOT EXISTS (
      SELECT FROM (SELECT _m.clock_0, _m.clock_1, _m.stream_time) clocks (own_clock, other_clock, at)
      WHERE s._t <= pgjoin._behind(clocks.own_clock, 10) AND isfinite(s._at)
        AND least(s._t + 5, s._t + abs(s._partner_t - s._t)) + 10 <= clocks.other_clock);

CREATE VIEW "asof_nearest"."dead_letters" AS
SELECT at, event, reason, field, key, detail, stream, seq, subject, headers, body, fields
FROM pgjoin._dead_letters WHERE join_name = 'asof_nearest';

-- Within apply and sweep: only index scans and nested loops, generic plans, no JIT and 32 MB of work_mem.
SELECT pgjoin._tune_functions('asof_nearest');
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA "asof_nearest" FROM PUBLIC;

-- Tells the workers what to read, and how.
SELECT pgjoin._register('asof_nearest', $sql$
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
      "routes": [{"key": ["k"]}],
      "needs_time": true,
      "keep_message": true,
      "rows": "f8b36e337eb7",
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
      "rows": "ef27d0c1892c",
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
  "clock": {},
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
    }
  ]
}
$sql$);
SELECT pgjoin.set_ttl('asof_nearest', 'state', '30 days');
SELECT pgjoin.set_ttl('asof_nearest', 'changes', '7 days');
SELECT pgjoin.set_ttl('asof_nearest', 'dead_letters', '30 days');
SELECT pgjoin._distribute('asof_nearest');
