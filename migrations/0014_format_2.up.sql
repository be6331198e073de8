-- Versions and upgrades: a worker that is older than the schema is refused, and a join's functions can be replaced.

-- What this file creates belongs to the owner of the rest, also if a superuser runs it.
SELECT set_config('role', tableowner, true) FROM pg_tables
WHERE schemaname = 'pgjoin' AND tablename = '_joins' AND tableowner <> current_user;

-- Workers wait from here until the commit. The locks are taken in the order in which workers and readers take theirs, and a
-- table's comes before its rows', since a worker that waits for a row holds off an ALTER TABLE. LOCK on the view would take its
-- tables too, in another order. On Citus only the coordinator is locked here, since it would lock the nodes first.
SELECT pgjoin._lock_leases();
SET LOCAL citus.enable_ddl_propagation = off;
ALTER VIEW pgjoin.lanes RESET (security_barrier);
LOCK pgjoin._joins, pgjoin._partitions;
SET LOCAL citus.enable_ddl_propagation TO DEFAULT;
SELECT pgjoin._lock_join(name) FROM pgjoin._joins ORDER BY name;

-- What an upgrade replaced, so that it can be undone. A row outlives its join, which a down migration may create again.
CREATE TABLE pgjoin._replaced_functions (
    join_name  text NOT NULL,
    version    integer NOT NULL,
    spec       jsonb NOT NULL,
    -- They create the join's types, functions and views as they were.
    statements text[] NOT NULL,
    grants     jsonb,
    PRIMARY KEY (join_name, version)
);

-- The messages that have since moved to another heading of the ledger. With them, its counts only ever rise.
-- It stands in a block because Citus would otherwise send its nodes the whole file.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions ADD once_applied bigint NOT NULL DEFAULT 0, ADD once_rejected bigint NOT NULL DEFAULT 0;
END $$;

-- How far the sweeper has got: nothing that is dated before one of these is still due under that TTL. A scan for what is due
-- starts there, and so passes over the index entries that wait for a vacuum.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions
        ADD pending_swept timestamptz NOT NULL DEFAULT '-infinity',
        ADD state_swept   timestamptz NOT NULL DEFAULT '-infinity',
        ADD results_swept timestamptz NOT NULL DEFAULT '-infinity';
END $$;

-- While someone holds a snapshot, every version of a row is kept, and a look-up by a key that stays the same reads them all.
-- So a partition and its positions move on to a new era every few calls, and a call looks only at the last.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions ADD calls bigint NOT NULL DEFAULT 0, ADD era bigint NOT NULL DEFAULT 0;
    ALTER TABLE pgjoin._partitions DROP CONSTRAINT _partitions_pkey;
    ALTER TABLE pgjoin._partitions ADD CONSTRAINT _partitions_pkey PRIMARY KEY (join_name, partition, era);
    ALTER TABLE pgjoin._positions ADD era bigint NOT NULL DEFAULT 0;
    ALTER TABLE pgjoin._positions DROP CONSTRAINT _positions_pkey;
    ALTER TABLE pgjoin._positions ADD CONSTRAINT _positions_pkey PRIMARY KEY (join_name, partition, era, lane);
    ALTER TYPE pgjoin._moment
        ADD ATTRIBUTE pending_swept timestamptz, ADD ATTRIBUTE state_swept timestamptz, ADD ATTRIBUTE results_swept timestamptz,
        ADD ATTRIBUTE changes_ttl interval, ADD ATTRIBUTE dead_letters_ttl interval, ADD ATTRIBUTE era bigint;
END $$;

-- The steps of a query pass rows from partition to partition, in parcels that each sender numbers. A partition has `sent` so
-- many and `freed` so many again, and has `taken` so many of each sender. Its nth `hop_time` is the stream time up to which it
-- has applied all that has passed n - 1 exchanges.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions
        ADD sent bigint NOT NULL DEFAULT 0, ADD freed bigint NOT NULL DEFAULT 0, ADD taken bigint[], ADD hop_times timestamptz[];
END $$;

-- The events that came after rows of their key had expired, with the time and the key of the last.
-- An event of an input is late if its time is not after `late_0` or `late_1`, which a change of the cutoff sets.
-- A partition `has_forgotten` once it has removed the last trace of an expired row, so that only totals may still show it.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions
        ADD after_expiry bigint NOT NULL DEFAULT 0, ADD after_expiry_at timestamptz, ADD after_expiry_key jsonb, ADD late_0 bigint, ADD late_1 bigint,
        ADD has_forgotten boolean NOT NULL DEFAULT false;
    ALTER TYPE pgjoin._moment ADD ATTRIBUTE late_0 bigint, ADD ATTRIBUTE late_1 bigint;
END $$;

-- The first release left no trace of a row that expired from a join without stored results, or whose results have expired too.
DO $$
DECLARE
    _unstored text[] := ARRAY(SELECT name FROM pgjoin._joins WHERE to_regclass(format('%I._results', name)) IS NULL);
BEGIN
    UPDATE pgjoin._partitions SET has_forgotten = true
    WHERE read > 0 AND (isfinite(results_horizon) OR isfinite(pending_horizon) AND join_name = ANY (_unstored));
END
$$;

-- The places in a chain's lane at which rows come again only because the feed's columns have changed.
DO $$ BEGIN
    ALTER TABLE pgjoin._positions ADD amended int8multirange;
END $$;

CREATE VIEW pgjoin.after_expiry AS
SELECT join_name, sum(after_expiry)::bigint AS events, max(after_expiry_at) AS last_at,
       (array_agg(after_expiry_key ORDER BY after_expiry_at DESC NULLS LAST, partition))[1] AS last_key
FROM pgjoin._partitions GROUP BY join_name;

-- A partition that has had only some elements of the next message is `within` that: it has its sequence, and their count.
DO $$ BEGIN
    ALTER TABLE pgjoin._positions ADD within bigint[];
END $$;

-- What a call of a query's apply knows of all partitions. Arrays by partition count from 0.
CREATE TYPE pgjoin._progress AS (
    -- This is the first call of the first partition.
    starts    boolean,
    sent      bigint[],
    taken     bigint[],
    -- The partition's own parcels after `freed` and up to `delivered` can go.
    freed     bigint,
    delivered bigint,
    -- Its hop_times as they are, and as they will be if it takes all that has been sent.
    old_times timestamptz[],
    new_times timestamptz[],
    -- The stream time up to which every event has passed every step.
    settled   timestamptz
);

-- A row that a step of a query leaves out.
CREATE TYPE pgjoin._failure AS (id bytea, key jsonb, fields jsonb, cause text);

-- What `pgjoin verify` found in one of a query's tables.
CREATE TYPE pgjoin._verdict AS (title text, skipped text, missing bigint, unexpected bigint, rows text[]);

-- A stream time at which something of a key may expire.
CREATE TYPE pgjoin._deadline AS (key bytea, at timestamptz);

-- An idle partition saves its stream time only now and then, which is no lag.
CREATE OR REPLACE VIEW pgjoin.lanes AS
SELECT j.name AS join_name,
       (d.n - 1)::integer AS lane,
       (SELECT s ->> 'stream' FROM jsonb_array_elements(j.spec -> 'sources') s
        WHERE s ->> 'name' = d.lane ->> 'source') AS stream,
       ARRAY(SELECT jsonb_array_elements_text(d.lane -> 'subjects')) AS subjects,
       w.id AS owner,
       p.epoch,
       p.seq AS position,
       l.lag_events,
       CASE WHEN w.id IS NOT NULL AND l.last_error IS NULL AND l.lag_events = 0 THEN 0
            ELSE round(extract(epoch FROM greatest(now(), reached.time) - reached.time), 3)
       END::double precision AS lag_seconds,
       p.stream_time,
       p.clock_0 AS left_clock,
       p.clock_1 AS right_clock,
       coalesce(l.lost, 0) AS messages_lost,
       l.last_loss,
       l.last_error,
       d.lane ->> 'upstream' AS upstream,
       CASE WHEN d.lane ? 'upstream' THEN coalesce((d.lane ->> 'partition')::integer, 0) END AS upstream_partition
FROM pgjoin._joins j
CROSS JOIN jsonb_array_elements(j.spec -> 'lanes') WITH ORDINALITY d (lane, n)
LEFT JOIN (
    SELECT join_name, lane,
           min(epoch) AS epoch,
           (array_agg(seq ORDER BY epoch, seq))[1] AS seq,
           nullif(min(stream_time), '-infinity') AS stream_time,
           nullif(min(clock_0), -9223372036854775808) AS clock_0,
           nullif(min(clock_1), -9223372036854775808) AS clock_1
    FROM pgjoin._all_positions()
    GROUP BY join_name, lane
) p ON p.join_name = j.name AND p.lane = d.n - 1
LEFT JOIN pgjoin._leases l ON l.join_name = j.name AND l.lane = d.n - 1
LEFT JOIN pgjoin._workers w ON w.id = l.owner AND w.expires_at >= now(),
LATERAL (SELECT greatest(p.stream_time, (l.audit ->> 'reached')::timestamptz)) reached (time);

-- Where data goes missing though no message is rejected, as of each lane's last report.
CREATE VIEW pgjoin.warnings AS
SELECT join_name, lane, warning FROM pgjoin._leases, jsonb_array_elements_text(audit -> 'warnings') warning;

-- A mirror follows one of the user's tables for the joins that read it. Its rows are in pgjoin._mirror_<id>, as a log of
-- versions from which those are removed that every join has passed.
CREATE TABLE pgjoin._mirrors (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    -- The table's name in SQL, and for each field its `field`, `column`, `type` and `is_id`.
    relation   text NOT NULL,
    columns    jsonb NOT NULL,
    -- The last version, and the last whose predecessor has been removed.
    head       bigint NOT NULL DEFAULT 0,
    compacted  bigint NOT NULL DEFAULT 0,
    -- It changes when the table's rows may have done so without the trigger.
    signature  text,
    -- A scan goes through the table's ids, and then through the versions up to scan_until, which is null between scans.
    scan_until bigint,
    scan_id    jsonb,
    scan_seq   bigint,
    scanned    bigint NOT NULL DEFAULT 0
);

-- The ids of the rows that have been written, in no order. A null asks for a scan. The users' transactions insert here, so
-- nothing may lock it: not even a vacuum that shortens it.
CREATE TABLE pgjoin._written_ids (mirror integer NOT NULL, id jsonb)
WITH (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX ON pgjoin._written_ids (mirror);
ALTER TABLE pgjoin._written_ids REPLICA IDENTITY FULL;

-- Each lane that reads a table. The last two columns are null unless the whole table is being read.
CREATE VIEW pgjoin.tables AS
SELECT j.name AS join_name, (d.n - 1)::integer AS lane, m.relation AS table_name,
       CASE WHEN m.scan_until IS NOT NULL THEN m.scanned END AS rows_read,
       CASE WHEN m.scan_until IS NOT NULL THEN (
           SELECT greatest(sum(greatest(c.reltuples, pg_stat_get_live_tuples(c.oid)))::bigint, m.scanned)
           FROM pg_class c JOIN pg_trigger t ON t.tgrelid = c.oid
           WHERE t.tgname = 'pgjoin_capture_' || m.id AND c.relkind = 'r') END AS rows_estimate
FROM pgjoin._joins j
CROSS JOIN jsonb_array_elements(j.spec -> 'lanes') WITH ORDINALITY d (lane, n)
JOIN pgjoin._mirrors m ON m.name = d.lane ->> 'mirror';

-- A target is one of the user's tables that is kept equal to a view of a join.
CREATE TABLE pgjoin._targets (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    join_name  text NOT NULL REFERENCES pgjoin._joins ON DELETE CASCADE,
    relation   text NOT NULL,
    -- The table's name in SQL.
    table_name text NOT NULL,
    key        text[] NOT NULL,
    -- The type of each of the view's columns, by its name.
    types      jsonb,
    moves      boolean NOT NULL,
    -- Nothing is written until the join's stream time has passed this.
    starts_at  timestamptz,
    -- A scan goes through the keys of the view, and then through those of the table. It is null between scans.
    scanning   text CHECK (scanning IN ('view', 'table')),
    scan_after json,
    -- When the refused keys are next tried.
    retry_at   timestamptz NOT NULL DEFAULT '-infinity',
    last_error text,
    UNIQUE (join_name, relation)
);

-- The keys under which a target's view may have changed, as a JSON array for each statement that wrote to its table.
CREATE TABLE pgjoin._stale_keys (
    target integer NOT NULL, id bigint GENERATED ALWAYS AS IDENTITY, size integer NOT NULL, keys json NOT NULL, PRIMARY KEY (target, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
ALTER TABLE pgjoin._stale_keys ALTER keys SET STORAGE EXTERNAL;

-- The keys that could not be written. One with a cause was refused `at` that time. One without may be on its way between two
-- partitions, and waits until stream time has passed `at`.
CREATE TABLE pgjoin._held_keys (
    target integer NOT NULL REFERENCES pgjoin._targets ON DELETE CASCADE, key jsonb NOT NULL, at timestamptz NOT NULL, cause text
);
CREATE INDEX ON pgjoin._held_keys USING hash (key);
CREATE INDEX ON pgjoin._held_keys (target, (cause IS NULL), at);
ALTER TABLE pgjoin._held_keys REPLICA IDENTITY FULL;

CREATE TYPE pgjoin._target_pieces AS (view text, columns text, "values" text, assignments text, differs text, key text, typed_key text);

CREATE VIEW pgjoin.into_tables AS
SELECT join_name, relation, table_name, scanning IS NOT NULL AS comparing,
       (SELECT coalesce(sum(size), 0) FROM pgjoin._stale_keys WHERE target = t.id) + held.waiting AS backlog, held.refused, last_error
FROM pgjoin._targets t,
LATERAL (SELECT count(*) - count(cause) AS waiting, count(cause) AS refused FROM pgjoin._held_keys WHERE target = t.id) held;

CREATE VIEW pgjoin.refused_rows AS
SELECT join_name, relation, table_name, h.key, cause FROM pgjoin._targets t JOIN pgjoin._held_keys h ON target = t.id WHERE cause IS NOT NULL;

-- The indexes and triggers that a join's own migration made, as pgjoin._additions labels them.
ALTER TABLE pgjoin._joins ADD own_objects text[] NOT NULL DEFAULT '{}';

-- A successor that is to start from its join's stored rows has `wanted` them, has `copied` them, or is `done` with them.
ALTER TABLE pgjoin._joins ADD seeding text CHECK (seeding IN ('wanted', 'copied', 'done'));

-- Whether rows have been erased from the join whose messages may still be in its streams.
ALTER TABLE pgjoin._joins ADD erased boolean NOT NULL DEFAULT false;

-- A row of one of a join's tables, which is the nth that its spec describes.
CREATE TYPE pgjoin._found AS (holding integer, part integer, place tid);

-- The stretches of a feed that an erasure has written, with the numbers of the rows that it took, until their history is found.
CREATE TABLE pgjoin._erased_ranges (
    join_name text NOT NULL REFERENCES pgjoin._joins ON DELETE CASCADE, partition integer NOT NULL,
    after bigint NOT NULL, until bigint NOT NULL, rows bigint[]
);

-- The rows of a feed that are to be blanked, once they are `due` and its readers have passed the `last`.
CREATE TABLE pgjoin._erased_changes (
    join_name text NOT NULL REFERENCES pgjoin._joins ON DELETE CASCADE, partition integer NOT NULL,
    seqs bigint[] NOT NULL, last bigint NOT NULL, due timestamptz NOT NULL
);
ALTER TABLE pgjoin._erased_ranges REPLICA IDENTITY FULL;
ALTER TABLE pgjoin._erased_changes REPLICA IDENTITY FULL;

-- The messages that an erasure has deleted, which no lane and no rebuild should miss.
CREATE TABLE pgjoin._erased_messages (stream text, seq bigint, PRIMARY KEY (stream, seq));

-- `pgjoin status` reads these beside pgjoin.lanes, so the roles that may read that may read them.
DO $$
DECLARE
    _role text;
BEGIN
    FOR _role IN
        SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'pgjoin.lanes'::regclass AND privilege_type = 'SELECT' AND grantee <> relowner
    LOOP
        EXECUTE 'GRANT SELECT ON pgjoin.warnings, pgjoin.tables, pgjoin.into_tables, pgjoin.after_expiry, pgjoin._erased_messages TO ' || _role;
    END LOOP;
END
$$;

-- BEGIN FUNCTIONS. `go test ./migrations -update` writes this part from the files in functions/.
SET LOCAL check_function_bodies = off;

-- Adds the columns of a query to a join's results. Its readers wait from here until the commit.
CREATE OR REPLACE FUNCTION pgjoin._add_outputs(_join text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _column text;
BEGIN
    -- A reader locks the view and then its table, and so does this.
    EXECUTE coalesce('LOCK ' || to_regclass(format('%I.results', _join)), '');
    FOREACH _column IN ARRAY pgjoin._columns_of(_join, _query) LOOP
        EXECUTE format('ALTER TYPE %1$I._output ADD ATTRIBUTE %2$s', _join, _column);
        EXECUTE format('ALTER TYPE %1$I._delta ADD ATTRIBUTE %2$s', _join, _column);
        EXECUTE format('ALTER TABLE IF EXISTS %1$I._results ADD %2$s', _join, _column);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._add_outputs FROM PUBLIC;

-- The indexes, triggers and places in publications that a join's schema holds, but for those that pgjoin adds after the join has
-- been made. Two with one `shape` do the same.
CREATE OR REPLACE FUNCTION pgjoin._additions(_join text) RETURNS TABLE (relation name, label text, shape text)
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH relations AS (SELECT oid, relname FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(_join)))
    SELECT r.relname, 'index ' || quote_ident(c.relname), concat(indisunique, regexp_replace(definition, ' WITH \(.*?\)|__next', '', 'g'))
    FROM relations r JOIN pg_index ON indrelid = r.oid JOIN pg_class c ON c.oid = indexrelid,
    regexp_replace(pg_get_indexdef(indexrelid), '^.*? USING ', '') definition
    WHERE definition !~ '^btree \(+(_part, _at\)|~ _hash|hash_record_extended)' AND definition !~ '^btree \(_part, (.+)\) WHERE isfinite\(\1\)$'
    UNION ALL
    SELECT r.relname, 'trigger ' || quote_ident(tgname), replace(pg_get_triggerdef(t.oid), '__next', '')
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal AND tgfoid <> 'pgjoin._note_keys'::regproc
    UNION ALL
    SELECT r.relname, 'publication ' || quote_ident(pubname), pubname
    FROM relations r JOIN pg_publication_rel ON prrelid = r.oid JOIN pg_publication p ON p.oid = prpubid
    UNION ALL
    -- The catalog of published schemas came with PostgreSQL 15.
    SELECT NULL, 'publication ' || quote_ident(pubname), pubname
    FROM pg_depend ours JOIN pg_depend theirs USING (classid, objid) JOIN pg_publication p ON p.oid = theirs.refobjid
    WHERE ours.refclassid = 'pg_namespace'::regclass AND ours.refobjid = to_regnamespace(quote_ident(_join))
      AND theirs.refclassid = 'pg_publication'::regclass
$$;

-- Refuses the heartbeat of a worker that is older than the schema. Only a heartbeat tells a worker a join's generation,
-- and every batch must name that, so such a worker applies nothing.
-- It is a trigger because a heartbeat that waited for a migration still runs the text of _heartbeat from before it.
CREATE OR REPLACE FUNCTION pgjoin._admit_worker() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _schema bigint := (SELECT max(version) FROM pgjoin._own_migrations);
    -- The workers of version 13 do not name theirs.
    _worker bigint := coalesce(nullif(current_setting('pgjoin.worker_schema', true), ''), '13');
BEGIN
    IF _worker < _schema THEN
        RAISE EXCEPTION 'the database is at version % of pgjoin''s schema, newer than this worker''s %: upgrade pgjoin', _schema, _worker
            USING ERRCODE = 'PJ003';
    END IF;
    RETURN NEW;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._admit_worker FROM PUBLIC;

-- Puts a join's new functions to work: it gives them the join's owner and the grants that _drop_functions returned, and
-- tells the workers.
CREATE OR REPLACE FUNCTION pgjoin._adopt_functions(_join text, _spec jsonb, _grants jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _sql text;
BEGIN
    -- They run with their owner's rights, which must not become those of a superuser who happens to run the migration.
    FOR _sql IN
        SELECT format('ALTER %s OWNER TO %s', o.object, n.nspowner::regrole)
        FROM (SELECT 'FUNCTION ' || f::text FROM pgjoin._generated_functions(_join) f
              UNION ALL
              SELECT 'TYPE ' || t::text FROM pgjoin._generated_types(_join) t) o (object), pg_namespace n
        WHERE n.nspname = _join AND pg_get_userbyid(n.nspowner) <> current_user
    LOOP
        EXECUTE _sql;
    END LOOP;
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', (SELECT string_agg(f::text, ', ') FROM pgjoin._generated_functions(_join) f));
    PERFORM pgjoin._distribute(_join);
    -- By name, since a function's arguments may have changed. Whoever applies events may need to look rows up.
    FOR _sql IN
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s%s', f, g.grantee, CASE WHEN g.grantable THEN ' WITH GRANT OPTION' END)
        FROM pgjoin._generated_functions(_join) f
        JOIN pg_proc p ON p.oid = f
        JOIN jsonb_to_recordset(_grants) g (function name, grantee text, grantable boolean)
            ON g.function = p.proname OR g.function = 'apply' AND p.proname IN ('_locate', '_truncate')
    LOOP
        EXECUTE _sql;
    END LOOP;

    -- _set_spec keeps the versions that it finds.
    UPDATE pgjoin._joins SET spec = _spec WHERE name = _join;
    PERFORM pgjoin._set_spec(_join, _spec);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._adopt_functions FROM PUBLIC;

-- Makes a table that an upgrade has added the join's own, whoever runs the migration.
CREATE OR REPLACE FUNCTION pgjoin._adopt_table(_join text, _name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    EXECUTE format('ALTER TABLE %I.%I OWNER TO %s', _join, _name, (SELECT nspowner::regrole FROM pg_namespace WHERE nspname = _join));
    UPDATE pgjoin._joins SET own_objects = own_objects || ARRAY(SELECT label FROM pgjoin._additions(_join) WHERE relation = _name) WHERE name = _join;
    PERFORM pgjoin._distribute_tables(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._adopt_table FROM PUBLIC;

-- The time at which `now() - at` equals a span. Intervals compare as if a month had 30 days and a day 24 hours.
CREATE OR REPLACE FUNCTION pgjoin._after(at timestamptz, span interval) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN at + (span - date_trunc('month', span) + (extract(year FROM span) * 12 + extract(month FROM span)) * interval '30 days');
-- The last time at which `now() - span` is no later than `at`. Months go by the calendar, which may lack the day.
CREATE OR REPLACE FUNCTION pgjoin._after(span interval, at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN extract(day FROM base + months) < extract(day FROM base)
                    THEN date_trunc('month', base + months) + interval '1 month -1 microsecond' ELSE base + months END
        FROM date_trunc('month', span) months, LATERAL (SELECT at + (span - months) AS base) moved);

-- Adds to a join's feed the rows that differ from those that _save_feed has kept.
CREATE OR REPLACE FUNCTION pgjoin._amend_feed(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._feed_difference(_join, partition, feed_seq, stream_time, 'relation, identity, fields FROM pgjoin._saved_feed WHERE part = $1', true)
    FROM pgjoin._all_partitions() WHERE join_name = _join;
    DROP TABLE pgjoin._saved_feed;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._amend_feed FROM PUBLIC;

-- The places in a lane's feed at which rows come again only because the feed's columns have changed.
CREATE OR REPLACE FUNCTION pgjoin._amended(_m pgjoin._moment, _lane integer) RETURNS int8multirange
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _part integer := _m.part;
    _amended int8multirange;
BEGIN
    SELECT amended INTO _amended FROM pgjoin._positions WHERE join_name = _m.join_name AND partition = _part AND lane = _lane AND era >= _m.era;
    RETURN coalesce(_amended, '{}');
END
$$;

-- Adds changes of one relation to a partition's feed.
CREATE OR REPLACE FUNCTION pgjoin._append_feed(_moment pgjoin._moment, _relation text, _rows pgjoin._feed_row[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _rows <> '{}' THEN
        EXECUTE format('INSERT INTO %I._changes SELECT $1 + ordinality, $2, $3, $4, diff, $5, identity, fields FROM unnest($6) WITH ORDINALITY',
                       _moment.join_name)
        USING pgjoin._claim(_moment, cardinality(_rows)), _moment.latest, _moment.now, _moment.part, _relation, _rows;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._append_feed FROM PUBLIC;

-- The stream times between a batch's first and last change at which something of one of its keys may expire. Between two of
-- them, one set of horizons serves every change. `_ends` are those of the keys' stored rows, to which it adds the batch's own.
-- With `_groups`, a key's groups may go one results TTL after each end.
CREATE OR REPLACE FUNCTION pgjoin._batch_deadlines(
    _first pgjoin._moment, _last pgjoin._moment, _lefts anyarray, _rights anyarray, _ends pgjoin._deadline[], _groups boolean DEFAULT false
) RETURNS pgjoin._deadline[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _results_ttl interval := CASE WHEN _groups THEN _first.results_ttl END;
    _outlasts_rows boolean := _first.now + _first.pending_ttl <= _last.now;
BEGIN
    IF _outlasts_rows OR _first.now + _results_ttl <= _last.now THEN
        _ends := _ends || ARRAY(
            SELECT ROW(own.key, own.at + ttl)::pgjoin._deadline
            FROM (SELECT DISTINCT (c).key, pgjoin._dated(greatest((c).at, _first.now)), (c).known
                  FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c)
                  WHERE _outlasts_rows OR (c).known) own (key, at, known),
            -- A change to a stored row may end it at once.
            LATERAL (VALUES (_first.pending_ttl), (_first.state_ttl), (CASE WHEN known AND _groups THEN interval '0' END)) ttls (ttl)
            WHERE ttl > '0' OR own.at + ttl + _results_ttl <= _last.now);
    END IF;
    RETURN ARRAY(
        SELECT DISTINCT ROW(ended.key, deadline)::pgjoin._deadline
        FROM unnest(_ends) ended, LATERAL (VALUES (ended.at), (ended.at + _results_ttl)) deadlines (deadline)
        WHERE deadline > _first.now AND deadline <= _last.now);
END
$$;

-- Holds back a join's workers for a change in place.
CREATE OR REPLACE FUNCTION pgjoin._begin_alter(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._require_rebuilt(_join);
    PERFORM pgjoin._lock_join(_join);
    -- Whoever writes to a target locks its row, and then the view.
    PERFORM FROM pgjoin._targets WHERE join_name = _join ORDER BY id FOR UPDATE;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_alter FROM PUBLIC;

-- Locks the partition and moves the lane's position. It refuses a batch in another wire form than the join's functions read.
CREATE OR REPLACE FUNCTION pgjoin._begin_batch(
    _join text, _partition integer, _batch pgjoin._batch, _from bigint[], _to bigint[], _sent integer, _reads integer
) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    IF _sent IS DISTINCT FROM _reads THEN
        RAISE EXCEPTION '% reads version % of the wire form, and this program sent version %: upgrade pgjoin', _join, _reads, _sent
            USING ERRCODE = 'PJ003';
    END IF;
    RETURN pgjoin._open(_join, _partition, _batch, _from, _to);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_batch FROM PUBLIC;

-- Opens a generated migration, which needs at least version `_schema` of pgjoin's schema. The settings are those that
-- `pgjoin migrate` makes, for the sake of other migration tools.
CREATE OR REPLACE FUNCTION pgjoin._begin_migration(_schema integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _found bigint := (SELECT max(version) FROM pgjoin._own_migrations);
BEGIN
    IF _found < _schema THEN
        RAISE EXCEPTION 'this migration needs version % of pgjoin''s schema, and the database has %: '
                        'run `pgjoin migrate up` from the release that generated it', _schema, _found
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    PERFORM set_config('standard_conforming_strings', 'on', true), set_config('quote_all_identifiers', 'off', true);
    IF current_setting('lock_timeout') = '0' THEN
        PERFORM set_config('lock_timeout', '10s', true);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_migration FROM PUBLIC;

-- _begin_batch for a query, which may also be called with no lane, to go on with its later steps.
CREATE OR REPLACE FUNCTION pgjoin._begin_query(
    _join text, _partition integer, _batch pgjoin._batch, _from bigint[], _to bigint[], _sent integer, _reads integer
) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    IF _batch.lane < 0 THEN
        RETURN pgjoin._lock(_join, _partition, _batch.generation, _batch.lane);
    END IF;
    RETURN pgjoin._begin_batch(_join, _partition, _batch, _from, _to, _sent, _reads);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_query FROM PUBLIC;

-- Drops a locked join's generated functions, so that a migration can create new ones. Their text is saved for
-- _undo_upgrade, because a later release cannot generate it.
CREATE OR REPLACE FUNCTION pgjoin._begin_upgrade(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _version integer := pgjoin._version_of(_spec, 'functions');
    _statements text[];
BEGIN
    _statements := ARRAY(
        SELECT format('CREATE TYPE %s AS (%s)', t, (
            SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = t))
        FROM pgjoin._generated_types(_join) t
    ) || ARRAY(SELECT pg_get_functiondef(f) FROM pgjoin._generated_functions(_join) f);

    DELETE FROM pgjoin._replaced_functions WHERE join_name = _join AND version >= _version;
    INSERT INTO pgjoin._replaced_functions (join_name, version, spec, statements, grants)
    VALUES (_join, _version, _spec, _statements, pgjoin._drop_functions(_join));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_upgrade FROM PUBLIC;

-- Blanks the marked rows of the feeds whose readers have had them, and lists the joins in which others still wait. A blank row keeps
-- its place, since a reader would take a gap for a loss.
CREATE OR REPLACE FUNCTION pgjoin._blank_history() RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    _mark record;
BEGIN
    FOR _mark IN SELECT ctid AS place, * FROM pgjoin._erased_changes WHERE due <= now() FOR UPDATE SKIP LOCKED LOOP
        CONTINUE WHEN _mark.last > pgjoin._feed_read(_mark.join_name, _mark.partition);
        BEGIN
            IF to_regclass(format('%I._changes', _mark.join_name)) IS NOT NULL THEN
                EXECUTE format($sql$UPDATE %I._changes SET diff = 0, relation = '_erased', identity = '', fields = '{}'
                                    WHERE _part = $1 AND seq = ANY ($2)$sql$, _mark.join_name) USING _mark.partition, _mark.seqs;
            END IF;
            DELETE FROM pgjoin._erased_changes WHERE ctid = _mark.place;
        EXCEPTION WHEN lock_not_available THEN
            -- A migration or a sweep has the rows, and a later call will do.
            EXIT;
        END;
    END LOOP;
    RETURN QUERY SELECT DISTINCT join_name FROM pgjoin._erased_changes ORDER BY 1;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._blank_history FROM PUBLIC;

-- The keys in which one side's changes correct a row again and again, for _merge_corrections. It leaves out a key that has a
-- deadline, since a result would then freeze with some version in between, and one in which a change is suspected of failing,
-- so that the change is tried with the version that it really meets.
CREATE OR REPLACE FUNCTION pgjoin._busy_keys(
    _changes anyarray, _others anyarray, _deadlines pgjoin._deadline[], _suspects bigint[] DEFAULT NULL
) RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT array_agg(key)
        FROM (SELECT (c).key FROM (SELECT unnest(_changes)) changes (c) WHERE (c).known GROUP BY (c).key, (c).id HAVING count(*) > 2
              EXCEPT
              SELECT key FROM unnest(_deadlines)
              EXCEPT
              SELECT (c).key FROM (SELECT unnest(_changes || _others) WHERE _suspects IS NOT NULL) changes (c)
              WHERE ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE) busy);
END
$$;

-- Calls a join's apply where a locked partition stands, and says whether it has more to do. `_events` has a query for each
-- input that has some, and `_further` has named arguments, after a comma, which may use `_texts` as $4.
CREATE OR REPLACE FUNCTION pgjoin._call_apply(
    _join text, _partition integer, _events text[] DEFAULT '{}', _count integer DEFAULT 0, _further text DEFAULT '', _texts text[] DEFAULT NULL
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _j pgjoin._joins := (SELECT j FROM pgjoin._joins j WHERE name = _join);
    _p pgjoin._positions;
    _outcome integer[];
BEGIN
    SELECT * INTO _p FROM pgjoin._positions WHERE join_name = _join AND partition = _partition AND lane = 0;
    EXECUTE format('SELECT %I.apply($1, $2, %s, _wire => %s, _careful => true, _from_element => $3, _to_element => $3%s)', _join,
                   (SELECT string_agg(coalesce(_events[n], 'NULL'), ', ' ORDER BY n) FROM generate_series(1, jsonb_array_length(_j.spec -> 'inputs')) n),
                   pgjoin._version_of(_j.spec, 'wire'), _further)
    INTO _outcome
    USING _partition, ROW(_j.generation, CASE WHEN _j.spec ? 'query' THEN -1 ELSE 0 END, NULL, _p.epoch, _p.seq, _p.epoch, _p.seq, _p.stored_at,
                          nullif(_p.stream_time, '-infinity'), _p.clock_0, _p.clock_1, _p.quiet, _count, 0, 0, false, '{}', '{}')::pgjoin._batch,
          _p.within, _texts;
    RETURN _outcome[2] > 0;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._call_apply FROM PUBLIC;

-- Leaves out a retraction and an emission that differ only in their sign. `_deltas` hold at most one of each for a result.
CREATE OR REPLACE FUNCTION pgjoin._cancel_out(_deltas anyarray) RETURNS anyarray
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT delta
        FROM (SELECT delta, count(*) OVER (PARTITION BY l, r, CASE WHEN rivals > 1 THEN ltrim(delta::text, '(-1') END) AS alike
              FROM (SELECT delta, (delta)._l, (delta)._r, count(*) OVER (PARTITION BY (delta)._l, (delta)._r)
                    FROM (SELECT unnest(_deltas)) deltas (delta)) counted (delta, l, r, rivals)) compared
        WHERE alike = 1);
END
$$;

-- Brings a mirror a step nearer to its table. If it is `complete`, the versions up to `head` hold all that was committed before
-- `at`. With `_thorough` it also looks for what the trigger cannot see, and removes the versions that every join has passed.
CREATE OR REPLACE FUNCTION pgjoin._capture(_name text, _thorough boolean, OUT head bigint, OUT complete boolean, OUT at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO'
SET intervalstyle = 'postgres' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    _limit CONSTANT integer := 5000;
    _seen record;
    _mirror pgjoin._mirrors;
    _rescans boolean;
    _signature text;
    _passed bigint;
    _ids jsonb[];
BEGIN
    at := clock_timestamp();
    -- One snapshot, so that no id is on its way from the queue to the mirror.
    SELECT m AS mirror, m.scan_until IS NULL AND NOT EXISTS (SELECT FROM pgjoin._written_ids WHERE mirror = m.id) AS idle INTO _seen
    FROM pgjoin._mirrors m WHERE name = _name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the definition has changed, and no longer has the table of %', _name USING ERRCODE = 'PJ002';
    END IF;
    _mirror := _seen.mirror;
    IF _thorough OR _mirror.signature IS NULL THEN
        _signature := pgjoin._check_table(_mirror, _has_trigger => true);
    END IF;
    head := _mirror.head;
    complete := _seen.idle AND coalesce(_signature, _mirror.signature) IS NOT DISTINCT FROM _mirror.signature;
    IF complete AND (NOT _thorough OR pgjoin._mirror_passed(_mirror) <= _mirror.compacted) THEN
        RETURN;
    END IF;

    SELECT * INTO _mirror FROM pgjoin._mirrors WHERE name = _name FOR UPDATE;
    -- To wait for one partition while holding another could make the application's transaction the victim of a deadlock.
    IF NOT pgjoin._lock_briefly(ARRAY[format('LOCK %s IN ACCESS SHARE MODE', _mirror.relation)], '0') THEN
        complete := false;
        RETURN;
    END IF;
    -- An id of an extension's type, such as citext, must be compared as its index does.
    PERFORM set_config('search_path', concat_ws(', ', 'pg_catalog', string_agg(DISTINCT opcnamespace::regnamespace::text, ', '), 'pg_temp'), true)
    FROM pg_index JOIN pg_opclass ON pg_opclass.oid = ANY (indclass) WHERE indrelid = to_regclass(_mirror.relation) AND indisunique;
    WITH taken AS (
        DELETE FROM pgjoin._written_ids WHERE ctid = ANY (ARRAY(SELECT ctid FROM pgjoin._written_ids WHERE mirror = _mirror.id LIMIT _limit))
        RETURNING id)
    SELECT array_agg(id) FILTER (WHERE is_whole), count(*) < _limit, bool_or(NOT is_whole) INTO _ids, complete, _rescans
    FROM taken, LATERAL (SELECT (id = jsonb_strip_nulls(id)) IS TRUE AS is_whole) checked;
    IF _rescans OR _signature <> coalesce(_mirror.signature, '') THEN
        -- The scan reads every row, and so stands for the ids too.
        SELECT _mirror.head, NULL, NULL, 0, coalesce(_signature, _mirror.signature), NULL
        INTO _mirror.scan_until, _mirror.scan_id, _mirror.scan_seq, _mirror.scanned, _mirror.signature, _ids;
    END IF;
    IF _ids IS NOT NULL THEN
        _mirror.head := pgjoin._refresh_mirror(_mirror, _ids);
    END IF;
    IF _mirror.scan_until IS NOT NULL THEN
        _mirror := pgjoin._scan_table(_mirror, _limit);
    END IF;

    IF _thorough OR NOT complete THEN
        _passed := least(pgjoin._mirror_passed(_mirror), _mirror.compacted + 20 * _limit);
    END IF;
    IF _passed > _mirror.compacted THEN
        EXECUTE format('DELETE FROM pgjoin._mirror_%1$s WHERE seq = ANY (ARRAY(
                            SELECT unnest(ARRAY[replaces, CASE WHEN fields IS NULL THEN seq END])
                            FROM pgjoin._mirror_%1$s WHERE seq > $1 AND seq <= $2 AND replaces IS NOT NULL))', _mirror.id)
        USING _mirror.compacted, _passed;
        _mirror.compacted := _passed;
    END IF;

    UPDATE pgjoin._mirrors
    SET head = _mirror.head, compacted = _mirror.compacted, signature = _mirror.signature,
        scan_until = _mirror.scan_until, scan_seq = _mirror.scan_seq, scanned = _mirror.scanned,
        scan_id = CASE WHEN _mirror.scan_until IS NOT NULL THEN _mirror.scan_id END -- it is a value of the user's, which may be erased
    WHERE id = _mirror.id;
    head := _mirror.head;
    complete := complete AND _mirror.scan_until IS NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._capture FROM PUBLIC;

-- The statement that creates a mirror's trigger function. That names no column in a way that Postgres would guard or could fail
-- on, so the table can be altered freely. An id that it cannot read has a null, which asks for a scan.
CREATE OR REPLACE FUNCTION pgjoin._capture_sql(_mirror pgjoin._mirrors) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $outer$
SELECT format(
    'CREATE OR REPLACE FUNCTION pgjoin._capture_%s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp '
    'SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 1 AS %L',
    _mirror.id, format($body$
DECLARE
    _old jsonb;
    _new jsonb;
BEGIN
    BEGIN
        _old := jsonb_build_object(%2$s);
        _new := jsonb_build_object(%3$s);
    EXCEPTION WHEN OTHERS THEN
        BEGIN
            _old := jsonb_build_object(%4$s);
            _new := jsonb_build_object(%5$s);
        EXCEPTION WHEN OTHERS THEN
            _old := NULL;
            _new := NULL;
        END;
    END;
    INSERT INTO pgjoin._written_ids VALUES (%1$s, CASE WHEN TG_OP = 'DELETE' THEN _old ELSE _new END);
    IF TG_OP = 'UPDATE' AND _old <> _new THEN
        INSERT INTO pgjoin._written_ids VALUES (%1$s, _old);
    END IF;
    RETURN NULL;
END
$body$, _mirror.id,
        string_agg(format('%L, OLD.%I', field, "column"), ', '), string_agg(format('%L, NEW.%I', field, "column"), ', '),
        string_agg(format('%L, to_jsonb(OLD) -> %L', field, "column"), ', '), string_agg(format('%L, to_jsonb(NEW) -> %L', field, "column"), ', ')))
FROM jsonb_to_recordset(_mirror.columns) c (field text, "column" text, is_id boolean) WHERE is_id
$outer$;
REVOKE ALL ON FUNCTION pgjoin._capture_sql FROM PUBLIC;

-- Gives a successor its join's place in the stream, and the rows of the named tables. Columns are matched by name, and
-- one that is new gets its default.
CREATE OR REPLACE FUNCTION pgjoin._carry_over(_join text, _tables text[]) RETURNS void
LANGUAGE plpgsql SET extra_float_digits = 1 SET datestyle = 'ISO' SET intervalstyle = 'postgres' AS $$
DECLARE
    _next text := _join || '__next';
    _table text;
    _from regclass;
    _to regclass;
BEGIN
    PERFORM pgjoin._keep_additions(_join, _next);
    PERFORM pgjoin._lock_join(_join);
    FOREACH _table IN ARRAY _tables LOOP
        _from := format('%I.%I', _join, _table);
        _to := format('%I.%I', _next, _table);
        EXECUTE (
            SELECT format('INSERT INTO %s (%s) SELECT %s FROM %s _old', _to,
                          string_agg(quote_ident(c.column_name), ', ' ORDER BY c.place), string_agg(c.sql, ', ' ORDER BY c.place), _from)
            FROM pgjoin._columns_by_name('_old', _from, _to) c WHERE c.sql IS NOT NULL);
    END LOOP;
    DELETE FROM pgjoin._positions WHERE join_name = _next;
    UPDATE pgjoin._positions SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._expiry SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._dead_letters SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._partitions n
    SET (arrivals, read, applied, duplicate, filtered, ignored, rejected, once_applied, once_rejected,
         stream_time, pending_horizon, state_horizon, results_horizon, calls, era,
         after_expiry, after_expiry_at, after_expiry_key, late_0, late_1, has_forgotten) =
        (o.arrivals, o.read, o.applied, o.duplicate, o.filtered, o.ignored, o.rejected, o.once_applied, o.once_rejected,
         o.stream_time, o.pending_horizon, o.state_horizon, o.results_horizon, o.calls, o.era,
         o.after_expiry, o.after_expiry_at, o.after_expiry_key, o.late_0, o.late_1, o.has_forgotten)
    FROM pgjoin._partitions o
    WHERE n.join_name = _next AND o.join_name = _join AND o.partition = n.partition;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._carry_over FROM PUBLIC;

-- Fails, naming the definition's key, unless `_sql` can be put to `_use` over the rows of `_scope`.
CREATE OR REPLACE FUNCTION pgjoin._check(_key text, _use text, _sql text, _scope text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _value text := E'(\n' || _sql || E'\n)';
    _hint text;
BEGIN
    -- A WHERE clause admits neither aggregates nor set-returning functions.
    EXECUTE format('SELECT FROM %s WHERE %s LIMIT 0', _scope, _value || CASE _use WHEN 'condition' THEN '' ELSE ' IS NULL' END);
    IF _use = 'group' THEN
        EXECUTE format('SELECT hash_record_extended(ROW(v), 0) FROM (SELECT (SELECT %s FROM %s LIMIT 0)) s (v) ORDER BY v',
                       _value, _scope);
    ELSIF _use IN ('sum', 'avg', 'min', 'max') THEN
        EXECUTE format('SELECT %s(v) FROM (SELECT %s FROM %s) s (v) LIMIT 0', _use, _value, _scope);
    END IF;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS _hint = PG_EXCEPTION_HINT;
    -- The user wrote no WHERE.
    RAISE EXCEPTION '%: %', _key, replace(replace(SQLERRM, 'argument of WHERE', 'the condition'), 'not allowed in WHERE', 'not allowed here')
        USING ERRCODE = SQLSTATE, DETAIL = 'The expression is: ' || _sql, HINT = _hint;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check FROM PUBLIC;

-- A chain equals the join of its upstream's rows only if it reads the feed from the start.
CREATE OR REPLACE FUNCTION pgjoin._check_feed(_key text, _upstream text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_upstream);
    IF NOT pgjoin._has_whole_feed(_upstream) THEN
        RAISE EXCEPTION '%: the start of the feed of % has expired, so a new chain would miss rows', _key, _upstream
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Create the upstream join again along with the chain.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_feed FROM PUBLIC;

-- Has PostgreSQL read a query over stand-ins for its inputs, checks what the planner assumed of its functions, and creates
-- the type _output with its columns. `_inputs` gives the primary key of each input, and `_scalars` names the functions that
-- were taken to give one value for one row.
CREATE OR REPLACE FUNCTION pgjoin._check_query(_join text, _key text, _inputs jsonb, _scalars text[], _query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _input record;
    _function record;
BEGIN
    FOR _input IN SELECT key AS name, ARRAY(SELECT quote_ident(jsonb_array_elements_text(value))) AS id FROM jsonb_each(_inputs) LOOP
        EXECUTE format('CREATE TABLE %1$I.%2$I (LIKE %1$I.%3$I%4$s)', _join, _input.name, '_' || _input.name || '_fields',
                       ', PRIMARY KEY (' || nullif(array_to_string(_input.id, ', '), '') || ')');
    END LOOP;
    PERFORM set_config('search_path', format('%I, pg_catalog, public', _join), true);
    EXECUTE format('CREATE VIEW %I._query AS %s', _join, _query);

    -- Built-in functions have no entries in pg_depend, so the parse tree is the only place that names them.
    SELECT * INTO _function FROM (
        SELECT f.oid::regprocedure AS name, CASE
            WHEN f.provolatile = 'v' OR f.provolatile = 's' AND (f.pronamespace <> 'pg_catalog'::regnamespace
                                                                 OR f.proname ~ '^(pg_(?!typeof)|has_|to_reg|txid_|current_|.*_to_xml)')
            THEN ARRAY['is not immutable, so its results could not be retracted',
                       'If its result depends on its arguments alone, declare it IMMUTABLE. Otherwise call it when you read the results.']
            WHEN f.proname = ANY (_scalars) AND f.prokind = 'a'
            THEN ARRAY['is an aggregate, which was not known', 'Mark it as one: add FILTER (WHERE true) to the call.']
            WHEN f.proname = ANY (_scalars) AND f.proretset
            THEN ARRAY['returns rows, which was not known', 'Call it in FROM, and name its columns.']
        END AS fault
        FROM pg_rewrite r, regexp_matches(r.ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') id
        JOIN pg_proc f ON f.oid = id[1]::oid
        WHERE r.ev_class = format('%I._query', _join)::regclass) called
    WHERE fault IS NOT NULL LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION '%: % %', _key, _function.name, _function.fault[1]
            USING ERRCODE = 'invalid_object_definition', HINT = _function.fault[2];
    END IF;

    -- Planning works out the constants, and one that fails would do so for every row.
    EXECUTE format('EXPLAIN TABLE %I._query', _join);
    PERFORM pgjoin._create_type(_join, '_output', format('TABLE %I._query', _join));
    EXECUTE format('DROP VIEW %I._query', _join);
    FOR _input IN SELECT jsonb_object_keys(_inputs) AS name LOOP
        EXECUTE format('DROP TABLE %I.%I', _join, _input.name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_query FROM PUBLIC;

-- Fails unless a query's results have the columns that PostgreSQL gives the query itself.
CREATE OR REPLACE FUNCTION pgjoin._check_results(_join text, _place text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _planned text;
    _wanted text;
BEGIN
    SELECT string_agg(typed, ', ' ORDER BY attnum) FILTER (WHERE relname = 'results'),
           string_agg(typed, ', ' ORDER BY attnum) FILTER (WHERE relname = '_output')
    INTO _planned, _wanted
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, format('%I %s', attname, atttypid::regtype) typed
    WHERE relnamespace = quote_ident(_join)::regnamespace AND relname IN ('results', '_output');
    IF _planned <> _wanted THEN
        RAISE EXCEPTION '%: the query has the columns (%), but was planned with (%)', _place, _wanted, _planned
            USING ERRCODE = 'invalid_object_definition',
                  HINT = 'Name each column with AS, and name the columns of any function of your own in FROM.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_results FROM PUBLIC;

-- Fails unless a trigger can see all that is written to a mirror's table. It returns what changes when rows come or go without
-- one: by TRUNCATE, a rewrite, a partition, another column under a name, or a trigger that was off for a while.
CREATE OR REPLACE FUNCTION pgjoin._check_table(_mirror pgjoin._mirrors, _has_trigger boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_mirror.relation);
    _signature text;
    _fault text;
    _is_distributed boolean;
BEGIN
    SELECT string_agg(number || ' ' || column_type, ' '), min(format('its id column %I may be null: make it NOT NULL', name)) FILTER (WHERE is_id AND NOT attnotnull)
    INTO _signature, _fault
    FROM pgjoin._mirror_columns(_mirror.relation, _mirror.columns) LEFT JOIN pg_attribute ON attrelid = _table AND attnum = number;

    -- This takes no lock, unlike pg_partition_tree.
    WITH RECURSIVE tree (oid) AS (SELECT _table::oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT _signature || string_agg(format(' %s:%s:%s', c.oid, c.relfilenode, t.xmin), '' ORDER BY c.oid), coalesce(min(CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN format('%s is not an ordinary or a partitioned table', c.oid::regclass)
        WHEN c.relpersistence <> 'p' THEN format('a crash would empty it unseen: ALTER TABLE %s SET LOGGED', c.oid::regclass)
        WHEN c.oid <> _table AND NOT c.relispartition THEN format('%s inherits from it: declare each table by itself', c.oid::regclass)
        WHEN NOT has_table_privilege(_table, 'SELECT') OR NOT _has_trigger AND NOT has_table_privilege(c.oid, 'TRIGGER')
        THEN format('%I lacks a privilege: GRANT SELECT, TRIGGER ON %s TO %1$I', current_user, c.oid::regclass)
        WHEN row_security_active(_table) THEN format('row security would hide rows from %I: give that role BYPASSRLS', current_user)
        WHEN NOT _has_trigger THEN NULL
        WHEN t.oid IS NULL THEN 'its trigger is gone: run `pgjoin resync`'
        WHEN t.tgenabled IN ('D', 'R') OR t.tgenabled = 'O' AND EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (c.oid, _table))
        THEN format('its trigger misses writes: ALTER TABLE %s ENABLE ALWAYS TRIGGER %s', c.oid::regclass, t.tgname)
    END), _fault)
    INTO _signature, _fault
    FROM tree JOIN pg_class c USING (oid) LEFT JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = 'pgjoin_capture_' || _mirror.id;

    IF to_regclass('pg_dist_partition') IS NOT NULL THEN
        EXECUTE 'SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = $1)' INTO _is_distributed USING _table;
    END IF;
    IF _is_distributed THEN
        _fault := 'Citus keeps its rows in shards, which have no triggers: send its changes through NATS';
    END IF;
    IF _fault IS NOT NULL THEN
        RAISE EXCEPTION '% cannot be followed, since %', _mirror.relation, _fault USING ERRCODE = 'invalid_table_definition';
    END IF;
    PERFORM pgjoin._mirror_sql(_mirror);
    RETURN _signature;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_table FROM PUBLIC;

-- Locks a join, and fails unless an upgrade from `_from_layout` to these versions fits it.
CREATE OR REPLACE FUNCTION pgjoin._check_upgrade(_join text, _from_layout integer, _layout integer, _functions integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._require_rebuilt(_join);
    SELECT spec INTO _spec FROM pgjoin._joins WHERE name = _join;
    IF pgjoin._version_of(_spec, 'layout') NOT IN (_from_layout, _layout) OR pgjoin._version_of(_spec, 'functions') > _functions THEN
        RAISE EXCEPTION '% has functions % and layout %, and this migration upgrades layout % to functions % and layout %',
            _join, pgjoin._version_of(_spec, 'functions'), pgjoin._version_of(_spec, 'layout'), _from_layout, _functions, _layout
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Run `pgjoin migrate status` to see whether this directory is the one that made the join.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._check_upgrade FROM PUBLIC;

-- Sums up the check of one of a query's tables. Each difference has how many copies of a row are missing, and the row.
CREATE OR REPLACE FUNCTION pgjoin._checked(_title text, _differences jsonb[] DEFAULT NULL, _skipped text DEFAULT '') RETURNS pgjoin._verdict
LANGUAGE sql STABLE AS $$
    SELECT _title, _skipped, coalesce(sum(greatest(copies, 0)), 0)::bigint, coalesce(sum(greatest(-copies, 0)), 0)::bigint,
           (array_agg(CASE WHEN copies > 0 THEN 'missing:    ' ELSE 'unexpected: ' END || (difference -> 1)::text ORDER BY difference -> 1))[:100]
    FROM unnest(_differences) difference, LATERAL (SELECT (difference -> 0)::bigint AS copies) counted
$$;

-- Gives out the next `_count` places in a partition's feed, and returns the one before them.
CREATE OR REPLACE FUNCTION pgjoin._claim(_m pgjoin._moment, _count integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _last bigint;
BEGIN
    UPDATE pgjoin._partitions SET feed_seq = feed_seq + _count
    WHERE join_name = _m.join_name AND partition = _part AND era >= coalesce(_m.era, 0)
    RETURNING feed_seq INTO _last;
    RETURN _last - _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._claim FROM PUBLIC;

-- Writes the batch's dead letters and counts, and keeps the moment reached.
CREATE OR REPLACE FUNCTION pgjoin._close(
    _m pgjoin._moment, _batch pgjoin._batch, _applied integer, _duplicate integer, _filtered integer
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _rejected integer := coalesce(cardinality(_batch.rejects), 0);
BEGIN
    IF _rejected > 0 THEN
        INSERT INTO pgjoin._dead_letters
            (join_name, partition, at, event, reason, field, key, detail, lane, stream, epoch, seq, subject, headers, body)
        SELECT _m.join_name, _part, r.at, r.event, r.reason, r.field, r.key, r.detail,
               _batch.lane, _batch.stream, _batch.epoch, r.seq, (r.message).subject, (r.message).headers, (r.message).body
        FROM unnest(_batch.rejects) r;
        -- One that is late by a cutoff names its time field.
        PERFORM pgjoin._note_late(_m, array_agg(r.key)) FROM unnest(_batch.rejects) r WHERE r.reason = 'late' AND r.field IS NULL;
    END IF;

    UPDATE pgjoin._partitions
    SET arrivals = _m.arrivals,
        read = read + coalesce(_batch.read, 0),
        applied = applied + coalesce(_applied, 0),
        duplicate = duplicate + coalesce(_duplicate, 0),
        filtered = filtered + coalesce(_filtered, 0),
        ignored = ignored + coalesce(_batch.ignored, 0),
        rejected = rejected + _rejected,
        stream_time = _m.now,
        pending_horizon = _m.pending_horizon,
        state_horizon = _m.state_horizon,
        results_horizon = _m.results_horizon
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._close FROM PUBLIC;

-- For each column of the table or type `_to`, the SQL that takes its value from the column of that name in `_row`, which
-- is a row of `_from`. The SQL is null if `_from` has no such column. Composite columns are matched by name in turn.
CREATE OR REPLACE FUNCTION pgjoin._columns_by_name(_row text, _from regclass, _to regclass)
RETURNS TABLE (place smallint, column_name name, sql text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.attnum, t.attname, CASE
        WHEN f.attname IS NULL THEN NULL
        WHEN f.atttypid = t.atttypid THEN v.value
        -- IS NULL would also be true of a row whose fields are all null.
        WHEN from_type.typrelid <> 0 AND to_type.typrelid <> 0 THEN format(
            'CASE WHEN num_nulls(%s) = 0 THEN ROW(%s)::%s END', v.value,
            (SELECT string_agg(coalesce(c.sql, 'NULL'), ', ' ORDER BY c.place)
             FROM pgjoin._columns_by_name('(' || v.value || ')', from_type.typrelid, to_type.typrelid) c),
            t.atttypid::regtype)
        ELSE format('%s::text::%s', v.value, t.atttypid::regtype) END
    FROM pg_attribute t
    JOIN pg_type to_type ON to_type.oid = t.atttypid
    LEFT JOIN pg_attribute f ON f.attrelid = _from AND f.attname = t.attname
    LEFT JOIN pg_type from_type ON from_type.oid = f.atttypid,
    LATERAL (SELECT format('%s.%I', _row, t.attname) AS value) v
    WHERE t.attrelid = _to AND t.attnum > 0 AND NOT t.attisdropped;
END
$$;

-- The columns of a query, as a table or a type would declare them.
CREATE OR REPLACE FUNCTION pgjoin._columns_of(_schema text, _query text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    _columns text[];
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _schema, _query);
    SELECT array_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                            ' COLLATE ' || nullif(attcollation, typcollation)::regcollation) ORDER BY attnum)
    INTO _columns
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = format('%I._probe', _schema)::regclass;
    EXECUTE format('DROP VIEW %I._probe', _schema);
    RETURN _columns;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._columns_of FROM PUBLIC;

-- A text as a constant of a type, or null if it is no value of that type that can be compared.
CREATE OR REPLACE FUNCTION pgjoin._constant(_value text, _type text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _constant text := quote_literal(_value) || '::' || _type;
BEGIN
    EXECUTE format('SELECT %1$s = %1$s', _constant);
    RETURN _constant;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR undefined_function THEN
    RETURN NULL;
END
$$;

-- Gives a successor its join's feed, followed by the rows in which the two differ.
CREATE OR REPLACE FUNCTION pgjoin._continue_feed(_join text) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _join || '__next';
    _had boolean := to_regclass(format('%I._changes', _join)) IS NOT NULL;
    -- A chain knows a row by its identity, so for it a row with a new identity is a change too.
    _chained boolean := EXISTS (SELECT FROM pgjoin._feed_readers WHERE upstream = _join);
    _count bigint;
    _view text;
BEGIN
    IF to_regclass(format('%I._changes', _next)) IS NULL THEN
        IF _chained THEN
            RAISE EXCEPTION 'another join still reads the feed of %', _join
                USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Keep changes: true until that join has been rebuilt.';
        END IF;
        SELECT backlog INTO _count FROM pgjoin.feeds WHERE join_name = _join;
        IF _count > 0 THEN
            RAISE EXCEPTION 'turning off the feed of % would discard changes that are still to be published: %', _join, _count
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Publish them with pgjoin worker --drain, and try again. To give them up, '
                             'first change to changes: true, with no subject.';
        END IF;
        RETURN;
    END IF;
    IF _had THEN
        IF (SELECT count(DISTINCT spec -> 'partitions') FROM pgjoin._joins WHERE name IN (_join, _next)) > 1 THEN
            RAISE EXCEPTION 'the feed of % cannot go on with another number of partitions', _join
                USING ERRCODE = 'feature_not_supported', HINT = 'Add the join under a new name.';
        END IF;
        _view := pgjoin._view_query(format('%I.changes', _next)::regclass);
        EXECUTE format('DROP VIEW %1$I.changes; DROP TABLE %1$I._changes;
                        ALTER VIEW %2$I.changes SET SCHEMA %1$I; ALTER TABLE %2$I._changes SET SCHEMA %1$I', _next, _join);
        -- The view may be the first release's.
        PERFORM pgjoin._upgrade_view(_next, 'changes', _view);
    ELSE
        EXECUTE format('TRUNCATE %I._changes', _next);
    END IF;

    PERFORM pgjoin._feed_difference(_next, n.partition, CASE WHEN _had THEN o.feed_seq ELSE 0 END, n.stream_time,
                                    CASE WHEN _had THEN format('* FROM %I._fed_rows($1)', _join) END, _chained)
    FROM pgjoin._all_partitions() n LEFT JOIN pgjoin._all_partitions() o ON o.join_name = _join AND o.partition = n.partition
    WHERE n.join_name = _next;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._continue_feed FROM PUBLIC;

-- Puts by a join's frozen results, with the columns of its successor's, and returns how many there are. A column whose expression
-- is new is null.
CREATE OR REPLACE FUNCTION pgjoin._copy_frozen(_join text, _old jsonb, _new jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _seed text := format('%I._seed_results', _join || '__next');
    _results jsonb := pgjoin._holding(_old, 'results');
    _self integer := (jsonb_array_length(_old -> 'inputs') = 1)::integer;
    _count bigint := 0;
BEGIN
    EXECUTE format('CREATE TABLE %s (_n bigint, _part integer, LIKE %I._delta, PRIMARY KEY (_part, _n))', _seed, _join || '__next');
    IF _results IS NULL THEN
        RETURN 0;
    END IF;
    EXECUTE (
        SELECT format('INSERT INTO %s (_n, _part, %s) SELECT row_number() OVER (ORDER BY _part, _l), _part, %s FROM (
                       SELECT DISTINCT ON (_l, _r%7$s) * FROM (
                           SELECT * FROM %4$I._results r WHERE _l > 0 AND NOT EXISTS (SELECT 1 FROM %4$I.%5$I WHERE _part = r._part AND _row = r._l)
                           UNION ALL
                           SELECT * FROM %4$I._results r WHERE _r > 0 AND NOT EXISTS (SELECT 1 FROM %4$I.%6$I WHERE _part = r._part AND _row = r._r)
                       ) either) frozen',
                      _seed, string_agg(quote_ident(name), ', '), string_agg(source, ', '), _join,
                      pgjoin._holding(_old, 'rows') ->> 'table', pgjoin._holding(_old, 'rows', 1 - _self, _self) ->> 'table',
                      CASE WHEN pgjoin._has_column(format('%I._results', _join)::regclass, '_from') THEN ', _from' END)
        -- Without its times, a result is taken to be past any cutoff.
        FROM (SELECT name, CASE WHEN pgjoin._has_column(format('%I._results', _join)::regclass, name) THEN name ELSE '-9223372036854775808' END
              FROM unnest('{_l,_r,_from,_lt,_rt,_key}'::text[]) name WHERE pgjoin._has_column(_seed::regclass, name)
              UNION ALL
              SELECT new.key, quote_ident(min(old.key))
              FROM jsonb_each(pgjoin._holding(_new, 'results') -> 'outputs') new JOIN jsonb_each(_results -> 'outputs') old USING (value)
              GROUP BY new.key) columns (name, source));
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_frozen FROM PUBLIC;

-- Gives a table or a view the grants of another, and each column those of the one with its name.
CREATE OR REPLACE FUNCTION pgjoin._copy_grants(_from regclass, _to regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _grant text;
BEGIN
    FOR _grant IN
        SELECT pgjoin._grant_statements(format('ON %s', _to), relacl, relowner) FROM pg_class WHERE oid = _from
        UNION ALL
        SELECT pgjoin._grant_statements(format('(%I) ON %s', attname, _to), o.attacl, relowner)
        FROM pg_class JOIN pg_attribute o ON o.attrelid = oid JOIN pg_attribute n USING (attname) WHERE oid = _from AND n.attrelid = _to
    LOOP
        EXECUTE _grant;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_grants FROM PUBLIC;

-- Puts by the rows of one of a join's inputs on a route, with the fields that its successor has for them. They are numbered by
-- partition and key. A kind's row counts only its expired partners, and a query's gets the key by which the successor routes it.
CREATE OR REPLACE FUNCTION pgjoin._copy_input(_join text, _old jsonb, _new jsonb, _source integer, _input integer, _route integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _next text := _join || '__next';
    _holding jsonb := pgjoin._holding(_old, 'rows', _source, _route);
    _table regclass := format('%I.%I', _join, _holding ->> 'table');
    _seed text := format('%I._seed_%s_%s', _next, _input, _route);
    _wanted jsonb := _new -> 'inputs' -> _input;
    _type regclass := format('%I.%I', _next, '_' || (_wanted #>> '{event,name}') || '_fields');
    _is_left boolean := _input = 0 AND _route = 0;
    _columns text;
    _bytes text;
    _rows text;
BEGIN
    SELECT format('ROW(%s)::%s AS _fields', string_agg(format('%s::%s', coalesce((
               SELECT CASE WHEN type = atttypid THEN value ELSE value || '::text' END FROM pgjoin._held_columns(_join, _holding) WHERE names[1] = attname LIMIT 1
           ), 'NULL'), atttypid::regtype), ', ' ORDER BY attnum), _type)
    INTO _columns FROM pg_attribute WHERE attrelid = _type AND NOT attisdropped;
    SELECT concat(_columns, ', ', string_agg(CASE WHEN pgjoin._has_column(_table, name) THEN 'stored.' || name ELSE otherwise END || ' AS ' || name, ', '))
    INTO _columns
    FROM (VALUES ('_deleted', 'false', true), ('_seq', 'stored._row', false), ('_since', 'stored._at', false), ('_t', 'NULL::bigint', false),
                 ('_met', 'true', false), ('_held', 'false', false), ('_partner_t', 'NULL', false), ('_partner_id', 'NULL', false),
                 ('_partner', 'NULL::bigint', false), ('_matches', '0', false), ('_row', '', false), ('_at', '', false)) c (name, otherwise, of_query)
    WHERE of_query OR NOT _new ? 'query';
    _rows := format('(SELECT _part, _key, _id, %s FROM %s stored) stored', _columns, _table);

    IF _new ? 'query' THEN
        SELECT string_agg(format('pgjoin._key((_fields).%I)', name), ' || ') INTO _bytes FROM jsonb_array_elements_text(_wanted #> '{routes,0,key}') name;
        -- The keys of a feed's rows and of copies have a part that only the stored ones show.
        IF _wanted ? 'locate' OR _bytes IS NULL AND _wanted ? 'upstream' THEN
            _rows := 'SELECT * FROM ' || _rows;
        ELSE
            _rows := format('SELECT _part, pgjoin._locator(_bytes, _part) AS _key, _id, _deleted, _fields
                             FROM (SELECT %s AS _bytes, _id, _deleted, _fields FROM %s) keyed, pgjoin._partition_of(_bytes, %s) _part',
                            coalesce(_bytes, '_id'), _rows, _new -> 'partitions');
        END IF;
    ELSE
        -- A pair that the filter hid has left no result, but a row that is matched in a key without others has had one.
        _rows := format($sql$
            SELECT _part, _key, _id, _row, _seq, _at, _since, _t, _met, _deleted, _held, _fields, gone AS _matches,
                   CASE WHEN gone > 0 THEN _partner END AS _partner, CASE WHEN gone > 0 THEN _partner_t::bigint END AS _partner_t,
                   CASE WHEN gone > 0 THEN _partner_id::bytea END AS _partner_id
            FROM %s
            LEFT JOIN (SELECT %2$I AS _row, count(*) AS pairs FROM %3$I._seed_results WHERE _l > 0 AND _r > 0 GROUP BY 1) frozen USING (_row)
            LEFT JOIN (SELECT DISTINCT _part, _key, true AS present FROM %4$I.%5$I) others USING (_part, _key),
            LATERAL (SELECT coalesce(pairs, (_matches > 0 AND present IS NULL)::integer)::integer AS gone) counted$sql$,
            _rows, CASE WHEN _is_left THEN '_l' ELSE '_r' END, _next, _join,
            (SELECT h ->> 'table' FROM jsonb_array_elements(_old -> 'tables') h WHERE h ->> 'role' = 'rows' AND h <> _holding));
    END IF;
    EXECUTE format('CREATE TABLE %s AS SELECT row_number() OVER (ORDER BY _part, _key, _id) AS _n, * FROM (%s) seeds', _seed, _rows);
    EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (_part, _n)', _seed);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_input FROM PUBLIC;

-- Tells the lanes of a successor what those of its join know of their streams, so that they take no discarded message for a loss
-- which the join has read. `_lanes` is as for _copy_rows.
CREATE OR REPLACE FUNCTION pgjoin._copy_leases(_join text, _lanes integer[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_leases();
    DELETE FROM pgjoin._leases WHERE join_name = _join || '__next';
    INSERT INTO pgjoin._leases (join_name, lane, lost, last_loss, audit)
    SELECT _join || '__next', n - 1, lost, last_loss, audit FROM pgjoin._leases JOIN unnest(_lanes) WITH ORDINALITY lanes (lane, n) USING (lane)
    WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_leases FROM PUBLIC;

-- Gives a successor its join's positions, ledger and dead letters. With other numbers of partitions, all of the join's stand at
-- one place. The `failed` dead letters of the `_retries`, which are names of events, are left out, since their rows are tried again.
CREATE OR REPLACE FUNCTION pgjoin._copy_progress(_join text, _lanes integer[], _from_count integer, _to_count integer, _retries text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _next text := _join || '__next';
    _o record;
    _retried bigint;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, field, key, detail, lane, stream, epoch, seq, subject, headers, body, fields)
    SELECT _next, partition % _to_count, at, event, reason, field, key, detail, array_position(_lanes, lane) - 1, stream, epoch, seq, subject, headers, body, fields
    FROM pgjoin._dead_letters
    WHERE join_name = _join AND (lane IS NULL OR lane = ANY (_lanes)) AND (reason = 'failed' AND (event = ANY (_retries) OR _retries IS NOT NULL AND body IS NULL)) IS NOT TRUE
    ORDER BY id;

    FOR _o IN SELECT * FROM pgjoin._partitions WHERE join_name = _join LOOP
        SELECT count(body) INTO _retried FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND event = ANY (_retries) AND reason = 'failed';
        UPDATE pgjoin._partitions
        SET read = read + _o.read, applied = applied + _o.applied + _retried, duplicate = duplicate + _o.duplicate, filtered = filtered + _o.filtered,
            ignored = ignored + _o.ignored, rejected = rejected + _o.rejected - _retried, once_applied = once_applied + _o.once_applied,
            once_rejected = once_rejected + _o.once_rejected + _retried, after_expiry = after_expiry + _o.after_expiry
        WHERE join_name = _next AND partition = _o.partition % _to_count;
    END LOOP;
    FOR _part IN 0 .. _to_count - 1 LOOP
        SELECT * INTO _o FROM pgjoin._partitions WHERE join_name = _join AND partition = _part % _from_count;
        UPDATE pgjoin._partitions
        SET (arrivals, stream_time, pending_horizon, state_horizon, results_horizon, after_expiry_at, after_expiry_key, late_0, late_1) =
            (CASE WHEN _part < _from_count THEN _o.arrivals ELSE arrivals END, _o.stream_time, _o.pending_horizon, _o.state_horizon,
             _o.results_horizon, _o.after_expiry_at, _o.after_expiry_key, _o.late_0, _o.late_1)
        WHERE join_name = _next AND partition = _part;
        FOR _o IN
            SELECT p.*, n - 1 AS new_lane FROM (SELECT * FROM pgjoin._positions WHERE join_name = _join AND partition = _part % _from_count) p
            JOIN unnest(_lanes) WITH ORDINALITY lanes (lane, n) USING (lane)
        LOOP
            UPDATE pgjoin._positions SET (epoch, seq, within, stored_at, stream_time, clock_0, clock_1, quiet, amended) =
                (_o.epoch, _o.seq, _o.within, _o.stored_at, _o.stream_time, _o.clock_0, _o.clock_1, _o.quiet, _o.amended)
            WHERE join_name = _next AND partition = _part AND lane = _o.new_lane;
        END LOOP;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_progress FROM PUBLIC;

-- Puts by, for a successor, what its join has stored, and gives it the join's place in the stream. Call it in one snapshot.
-- `_inputs` and `_lanes` have the number of the join's for each of the successor's, or -1. It returns how many frozen results there are.
CREATE OR REPLACE FUNCTION pgjoin._copy_rows(_join text, _inputs integer[], _lanes integer[], _keeps_frozen boolean) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog SET extra_float_digits = 1 SET datestyle = 'ISO' SET intervalstyle = 'postgres' AS $$
DECLARE
    _next text := _join || '__next';
    _old jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _new jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _next);
    _frozen bigint;
BEGIN
    UPDATE pgjoin._joins SET seeding = 'copied' WHERE name = _next AND seeding = 'wanted' AND paused;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% was resumed, replaced or filled meanwhile', _next USING ERRCODE = 'PJ002';
    END IF;
    IF NOT _new ? 'query' THEN
        _frozen := pgjoin._copy_frozen(_join, _old, _new);
    END IF;
    PERFORM pgjoin._copy_input(_join, _old, _new, source, (input - 1)::integer, route)
    FROM unnest(_inputs) WITH ORDINALITY inputs (source, input),
    generate_series(0, jsonb_array_length(_new #> ARRAY['inputs', (input - 1)::text, 'routes']) - 1) route
    WHERE source >= 0;
    IF _frozen > 0 AND _keeps_frozen THEN
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows) SELECT _next, partition, subject, at, rows FROM pgjoin._expiry WHERE join_name = _join;
    ELSIF _frozen > 0 THEN
        EXECUTE format('TRUNCATE %I._seed_results', _next);
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL AND to_regclass(format('%I._departures', _next)) IS NOT NULL THEN
        EXECUTE format('INSERT INTO %I._departures SELECT * FROM %I._departures', _next, _join);
    END IF;
    -- A query stores a row that fails, unless it fails its `where`.
    PERFORM pgjoin._copy_progress(_join, _lanes, (_old ->> 'partitions')::integer, (_new ->> 'partitions')::integer, CASE WHEN _new ? 'query' THEN ARRAY(
        SELECT jsonb_path_query(_old, '$.inputs[*].event ? (!exists(@.where)).name') #>> '{}') END);
    RETURN coalesce(_frozen, 0);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._copy_rows FROM PUBLIC;

-- Counts a join's pending rows at a bounded cost. If its tables hold more than `_exact` rows, Postgres's running
-- estimate of those stands in. A custom join has only its view, so its count stops at `_exact`.
CREATE OR REPLACE FUNCTION pgjoin._count_pending(_join text, _exact integer) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    _view regclass := (SELECT to_regclass(format('%I.pending', name)) FROM pgjoin._joins WHERE name = _join);
    _table regclass;
    _count bigint;
    _held bigint := 0;
BEGIN
    IF _view IS NULL THEN
        RETURN NULL;
    END IF;
    FOR _table IN
        SELECT oid FROM pg_class
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'r' AND relname ~ '^_.*_pending$'
    LOOP
        EXECUTE format('SELECT count(*) FROM (SELECT 1 FROM %s LIMIT $1 + 1) t', _table) INTO _count USING _exact;
        _held := _held + CASE WHEN _count > _exact THEN greatest(_count, pg_stat_get_live_tuples(_table)) ELSE _count END;
    END LOOP;
    IF _held > _exact THEN
        RETURN _held;
    END IF;
    EXECUTE format('SELECT count(*) FROM (SELECT 1 FROM %s LIMIT $1) t', _view) INTO _count USING _exact;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._count_pending FROM PUBLIC;

-- Creates a composite type with the columns of a query.
CREATE OR REPLACE FUNCTION pgjoin._create_type(_schema text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TYPE %I.%I AS (%s)', _schema, _name, array_to_string(pgjoin._columns_of(_schema, _query), ', '));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._create_type FROM PUBLIC;

-- Gives a table of the values of a min or max the dates by which the sweeper folds it, unless it has them. A value's date is
-- not before the last time that a result brought it, and is infinite once it stands for the folded ones.
CREATE OR REPLACE FUNCTION pgjoin._date_values(_join text, _name text) RETURNS void
LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
DECLARE
    _table text := format('%I.%I', _join, _name);
BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table::regclass AND attname = '_at') THEN
        RETURN;
    END IF;
    EXECUTE format('ALTER TABLE %s ADD _at timestamptz NOT NULL DEFAULT %L', _table, (
        SELECT pgjoin._dated(greatest(max(stream_time), max(stored_at), 'epoch')) FROM pgjoin._positions WHERE join_name = _join));
    -- For the rows that a reshape copies from a table without dates.
    EXECUTE format('ALTER TABLE %s ALTER _at SET DEFAULT now() + ''1 hour''', _table);
    EXECUTE format('CREATE INDEX ON %s (_part, _at) WHERE isfinite(_at)', _table);
    -- The complement, so that a search for a group's folded values cannot take the index of all its values.
    EXECUTE format('CREATE INDEX ON %s ((~_hash)) WHERE NOT isfinite(_at)', _table);
    PERFORM pgjoin._on_undo(_join, format('ALTER TABLE %s DROP _at', _table));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._date_values FROM PUBLIC;

-- Gives each of a batch's `_count` events its round, so that a key's events keep their order and no call has an id twice.
CREATE OR REPLACE FUNCTION pgjoin._delivery_rounds(_deliveries pgjoin._delivery[], _count integer) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _rounds integer[] := array_fill(1, ARRAY[_count]);
    _d record;
    _round integer;
    _start integer;
BEGIN
    PERFORM pgjoin._limit_versions(max(changes))
    FROM (SELECT count(*) FROM unnest(_deliveries) WHERE id IS NOT NULL GROUP BY key, call, id) counts (changes);
    FOR _d IN
        SELECT d.n, d.call,
               lag(d.call) OVER (PARTITION BY d.key ORDER BY d.n) AS last_call,
               CASE WHEN d.id IS NOT NULL THEN lag(d.n) OVER (PARTITION BY d.key, d.call, d.id ORDER BY d.n) END AS same_id
        FROM unnest(_deliveries) d
        ORDER BY d.key, d.n
    LOOP
        IF _d.last_call IS NULL OR _d.call < _d.last_call OR _d.same_id >= _start THEN
            _round := CASE WHEN _d.last_call IS NULL THEN 1 ELSE _round + 1 END;
            _start := _d.n;
        END IF;
        _rounds[_d.n] := _round;
    END LOOP;
    RETURN _rounds;
END
$$;

-- Drops the indexes that layout 2 adds to a join's tables.
CREATE OR REPLACE FUNCTION pgjoin._drop_date_indexes(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET quote_all_identifiers = off AS $$
DECLARE
    _index regclass;
BEGIN
    FOR _index IN
        SELECT indexrelid FROM pg_index
        WHERE indrelid = ANY (pgjoin._tables_of(_join))
          AND (pg_get_expr(indpred, indrelid) LIKE '(_at < _infinity%' OR pg_get_expr(indexprs, indrelid) LIKE 'hash_record_extended(ROW((_fields)%')
    LOOP
        EXECUTE format('DROP INDEX %s', _index);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_date_indexes FROM PUBLIC;

-- Drops those of a join's functions whose parsed bodies depend on the attributes of its types.
CREATE OR REPLACE FUNCTION pgjoin._drop_expressions(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _functions text := (SELECT string_agg(f::text, ', ') FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f
                        WHERE prosqlbody IS NOT NULL AND pronargs > 0);
BEGIN
    EXECUTE coalesce('DROP FUNCTION ' || _functions, '');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_expressions FROM PUBLIC;

-- Drops a join's generated functions and their types, and returns the grants that the functions had.
CREATE OR REPLACE FUNCTION pgjoin._drop_functions(_join text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _grants jsonb := pgjoin._function_grants(_join);
    _functions text;
BEGIN
    -- A hand-written join's own functions may depend on emit and expire, so those are only ever replaced.
    SELECT string_agg(f::text, ', ') INTO _functions
    FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f
    WHERE p.proname NOT IN ('emit', 'expire');
    EXECUTE 'DROP FUNCTION ' || _functions;
    EXECUTE 'DROP TYPE ' || (SELECT string_agg(t::text, ', ') FROM pgjoin._generated_types(_join) t);
    RETURN _grants;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_functions FROM PUBLIC;

-- Drops columns of a join's results, unless an index of the user's would go with them.
CREATE OR REPLACE FUNCTION pgjoin._drop_outputs(_join text, _names text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _name text;
BEGIN
    PERFORM pgjoin._keep_additions(_join, _labels => ARRAY(
        SELECT 'index ' || quote_ident(relname)
        FROM pg_attribute JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum) JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
        WHERE attrelid = to_regclass(format('%I._results', _join)) AND attname = ANY (_names)));
    FOREACH _name IN ARRAY _names LOOP
        EXECUTE format('ALTER TABLE IF EXISTS %I._results DROP %I', _join, _name);
        EXECUTE format('ALTER TYPE %I._delta DROP ATTRIBUTE %I', _join, _name);
        EXECUTE format('ALTER TYPE %I._output DROP ATTRIBUTE %I', _join, _name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._drop_outputs FROM PUBLIC;

-- The milliseconds of stream time from a batch's end until something of its partition expires or is emitted, which are negative
-- if that is overdue. It takes the earliest date under each TTL, and the first `_timer`.
CREATE OR REPLACE FUNCTION pgjoin._due_in(
    _m pgjoin._moment, _batch pgjoin._batch, _pending timestamptz, _state timestamptz, _results timestamptz, _changes timestamptz,
    _timer timestamptz
) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _longest CONSTANT interval := '20 days';
    _part integer := _m.part;
    _now timestamptz := greatest(_batch.stream_time, _m.now);
    _letter timestamptz;
    _due timestamptz;
BEGIN
    IF NOT isfinite(_now) THEN
        RETURN 0;
    END IF;
    SELECT (SELECT at FROM pgjoin._dead_letters WHERE join_name = _m.join_name AND partition = _part ORDER BY at LIMIT 1),
           least(_results, (
               SELECT min(first.at) FROM unnest('{left_results,right_results}'::text[]) s,
               LATERAL (SELECT at FROM pgjoin._expiry WHERE join_name = _m.join_name AND partition = _part AND subject = s
                        ORDER BY at LIMIT 1) first
               WHERE isfinite(_m.results_horizon)))
    INTO _letter, _results;
    _due := least(_pending + _m.pending_ttl, _state + _m.state_ttl, _results + _m.results_ttl, _changes + _m.changes_ttl,
                  _letter + _m.dead_letters_ttl, _timer, _now + _longest);
    -- A TTL that has been lengthened revives nothing.
    IF _pending <= _m.pending_horizon OR _state <= _m.state_horizon OR _results <= _m.results_horizon THEN
        _due := least(_due, _now);
    END IF;
    RETURN ceil(extract(epoch FROM greatest(_due, _now - _longest) - _now) * 1000);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._due_in FROM PUBLIC;

-- A handler's result as a count of duplicates. It comes as text, which void casts to as well.
CREATE OR REPLACE FUNCTION pgjoin._duplicates(_function text, _result text, _events integer) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _count integer := coalesce(nullif(_result, '')::integer, 0);
BEGIN
    IF _count NOT BETWEEN 0 AND _events THEN
        -- Not a data error: the fault is the function's, and no dead letter would fix it.
        RAISE EXCEPTION '% counted % duplicates among % events', _function, _count, _events
            USING ERRCODE = 'invalid_function_definition';
    END IF;
    RETURN _count;
END
$$;

-- Enters a batch in the ledger. A null in a list is a change that no message stands for: the release of a held row, or the
-- delete that comes with a row's move to another key. `_counted` is what the worker adds under each heading.
CREATE OR REPLACE FUNCTION pgjoin._end_batch(
    _end pgjoin._moment, _batch pgjoin._batch, _applied integer[], _duplicate integer[], _filtered integer[], _counted integer[]
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._close(_end, _batch, coalesce(cardinality(array_remove(_applied, NULL)), 0) + _counted[1],
                          coalesce(cardinality(array_remove(_duplicate, NULL)), 0) + _counted[2],
                          coalesce(cardinality(array_remove(_filtered, NULL)), 0) + _counted[3]);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_batch FROM PUBLIC;

-- The moment that a batch leads to.
CREATE OR REPLACE FUNCTION pgjoin._end_of(_batch pgjoin._batch, _moment pgjoin._moment) RETURNS pgjoin._moment
LANGUAGE plpgsql STABLE AS $$
BEGIN
    _moment.arrivals := _moment.arrivals + _batch.events;
    RETURN pgjoin._advance(_moment, _batch.stream_time);
END
$$;

-- Notes how far a sweep of a query got. `_results` is the horizon that it went by for those. A date that is finite also tells
-- apply that rows may have gone.
CREATE OR REPLACE FUNCTION pgjoin._end_query_sweep(_m pgjoin._moment, _results timestamptz, _is_complete boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part CONSTANT integer := _m.part;
    _bound CONSTANT timestamptz := CASE WHEN NOT _is_complete THEN '0001-01-01 00:00+00' END;
    _state CONSTANT timestamptz := least(_m.state_horizon, _bound);
BEGIN
    _results := least(_results, _bound);
    IF _state > _m.state_swept OR _results > _m.results_swept THEN
        UPDATE pgjoin._partitions SET state_swept = greatest(state_swept, _state), results_swept = greatest(results_swept, _results)
        WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_query_sweep FROM PUBLIC;

-- Removes what a successor needed in order to start from stored rows.
CREATE OR REPLACE FUNCTION pgjoin._end_seeding(_next text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('DROP FUNCTION IF EXISTS %I._seed', _next);
    EXECUTE coalesce('DROP TABLE ' || (SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
                                       WHERE oid = ANY (pgjoin._tables_of(_next)) AND relname ~ '^_seed_(results|\d+_\d)$'), '');
    UPDATE pgjoin._joins SET seeding = CASE WHEN seeding <> 'wanted' THEN 'done' END WHERE name = _next;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_seeding FROM PUBLIC;

-- The ranges of dates of the rows that a TTL ends between two moments. With `_groups`, it adds that of the rows which the
-- sweeper has not reached, and whose keys' groups may go between the two.
CREATE OR REPLACE FUNCTION pgjoin._ending(_first pgjoin._moment, _last pgjoin._moment, _ttl text, _groups boolean DEFAULT false)
RETURNS TABLE (after timestamptz, until timestamptz)
LANGUAGE plpgsql STABLE ROWS 2 AS $$
DECLARE
    _span interval := CASE _ttl WHEN 'pending' THEN _first.pending_ttl ELSE _first.state_ttl END;
    _swept timestamptz := CASE _ttl WHEN 'pending' THEN _first.pending_swept ELSE _first.state_swept END;
BEGIN
    after := CASE _ttl WHEN 'pending' THEN _first.pending_horizon ELSE _first.state_horizon END;
    until := CASE _ttl WHEN 'pending' THEN _last.pending_horizon ELSE _last.state_horizon END;
    RETURN NEXT;
    IF _groups AND _swept <= _last.results_horizon - _span THEN
        until := least(after, _last.results_horizon - _span);
        after := greatest(_swept - interval '1 us', _first.results_horizon - _span);
        RETURN NEXT;
    END IF;
END
$$;

-- Erases a chunk of what _find_value has found, and what came of it, and lists how many rows that took from other joins.
-- It gives up on a lock well within deadlock_timeout, so that it holds no partition for long, and loses any deadlock.
CREATE OR REPLACE FUNCTION pgjoin._erase(_join text, _chunk text, _field text, _value text, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off
SET lock_timeout = '400ms' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
BEGIN
    RETURN QUERY SELECT * FROM pgjoin._erase_found(_join, _chunk::pgjoin._found[], _field, _value, _stays_in_stream);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase FROM PUBLIC;

-- The work of _erase. Without a field it takes the rows as they are given, and lists them too.
CREATE OR REPLACE FUNCTION pgjoin._erase_found(_join text, _found pgjoin._found[], _field text, _value text, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _parts integer[] := pgjoin._lock_found(_join, _found);
    _heads bigint[] := ARRAY(SELECT feed_seq FROM pgjoin._all_partitions() WHERE join_name = _join ORDER BY partition);
    _part integer;
    _conditions text[];
    _numbers bigint[];
    _range pgjoin._erased_ranges;
BEGIN
    -- The write also makes a rebuild start again whose copy of the rows has an earlier snapshot.
    UPDATE pgjoin._joins SET erased = erased OR _stays_in_stream WHERE name IN (_join, _join || '__next');
    IF EXISTS (SELECT FROM pgjoin._joins WHERE name = _join || '__next' AND seeding = 'copied') THEN
        RAISE EXCEPTION '% is being rebuilt from a copy of its rows; let `pgjoin rebuild %` finish first', _join, _join
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;

    FOR _part IN SELECT DISTINCT part FROM unnest(_found) ORDER BY 1 LOOP
        -- A row may have changed since it was found, and another may have taken its place.
        SELECT array_agg(format('stored.ctid = ANY (%L::tid[])%s AND (%s)', ARRAY(SELECT place FROM unnest(_found) f WHERE (f.holding, part) = (number, _part)),
                                CASE WHEN h.holding ->> 'role' <> 'own' THEN ' AND stored._part + 0 = ' || _part END,
                                CASE WHEN _field IS NULL THEN 'true' ELSE coalesce(pgjoin._row_test(_join, h.holding, _field, _value), 'false') END)
                         ORDER BY number)
        INTO _conditions FROM pgjoin._holdings(_join) h;
        IF _spec ? 'query' OR NOT _spec ? 'tables' THEN
            PERFORM pgjoin._erase_from_tables(_join, _part, _conditions, ARRAY(SELECT DISTINCT holding FROM unnest(_found) WHERE part = _part));
        ELSE
            _numbers := _numbers || pgjoin._erase_from_sides(_join, _part, _conditions);
        END IF;
    END LOOP;
    RETURN QUERY SELECT _join, label, count(*) FROM unnest(_found) f JOIN pgjoin._holdings(_join) ON number = f.holding WHERE _field IS NULL GROUP BY label;
    IF NOT _spec ? 'feed' THEN
        RETURN;
    END IF;

    PERFORM pgjoin._settle(_join);
    FOR _range IN
        SELECT _join, partition, _heads[partition + 1], feed_seq, _numbers FROM pgjoin._all_partitions()
        WHERE join_name = _join AND partition = ANY (_parts) ORDER BY partition
    LOOP
        IF _range.until > _range.after OR _numbers IS NOT NULL THEN
            INSERT INTO pgjoin._erased_ranges SELECT _range.*;
            RETURN QUERY SELECT * FROM pgjoin._erase_from_chains(_range, _stays_in_stream);
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_found FROM PUBLIC;

-- Erases, from the joins that read a feed, the rows that a stretch of it retracts. They would delete those by themselves, but only
-- an erasure also takes their frozen results and their history. It is refused while a chain has yet to read what came before.
CREATE OR REPLACE FUNCTION pgjoin._erase_from_chains(_range pgjoin._erased_ranges, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _chain record;
    _lags boolean;
    _found pgjoin._found[];
BEGIN
    FOR _chain IN
        SELECT name, paused, (SELECT min(seq) FROM pgjoin._all_positions() p WHERE (p.join_name, p.lane) = (r.join_name, r.lane)) AS seq
        FROM pgjoin._feed_readers r JOIN pgjoin._joins ON name = r.join_name
        WHERE (upstream, partition) = (_range.join_name, _range.partition) AND spec ? 'tables' ORDER BY name
    LOOP
        IF NOT _chain.paused THEN
            EXECUTE format('SELECT EXISTS (SELECT 1 FROM %I._changes WHERE _part = $1 AND seq > $2 AND seq <= $3 AND identity = ANY ($4))', _range.join_name)
            INTO _lags USING _range.partition, _chain.seq, _range.after, ARRAY(SELECT identity FROM pgjoin._gone_from_feed(_range));
            IF _lags THEN
                RAISE EXCEPTION '% has yet to read rows that are to be erased', _chain.name USING ERRCODE = 'PJ001';
            END IF;
        END IF;
        _found := pgjoin._find_fed(_chain.name, _range);
        CONTINUE WHEN _found IS NULL;
        -- The rows may move within their tables until they are locked.
        PERFORM pgjoin._lock_found(_chain.name, _found);
        RETURN QUERY SELECT * FROM pgjoin._erase_found(_chain.name, pgjoin._find_fed(_chain.name, _range), NULL, NULL, _stays_in_stream);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_from_chains FROM PUBLIC;

-- Has a join of one of the kinds erase the rows of each of its tables that meet a condition, and returns their numbers.
CREATE OR REPLACE FUNCTION pgjoin._erase_from_sides(_join text, _part integer, _conditions text[]) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    _found jsonb;
    _numbers bigint[];
BEGIN
    EXECUTE (SELECT format('SELECT jsonb_build_object(%s)', string_agg(
                        format('%L, (SELECT array_agg(ROW(stored.*)::text)::text FROM %s stored WHERE %s)', holding ->> 'table', relation, _conditions[number]), ', '))
             FROM pgjoin._holdings(_join))
    INTO _found;
    EXECUTE format('SELECT %I._erase($1, $2, $3)', _join) INTO _numbers USING _part, pgjoin._lock_now(_join, _part), _found;
    RETURN _numbers;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_from_sides FROM PUBLIC;

-- Erases the rows that meet a condition from some tables of a query, or of a hand-written join. An input's rows are deleted by events.
CREATE OR REPLACE FUNCTION pgjoin._erase_from_tables(_join text, _part integer, _conditions text[], _numbers integer[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _h record;
    _keys bytea[];
    _ids bytea[];
    _events text[];
    _count integer := 0;
    _leftovers text[] := '{}';
    _sql text;
    _changes text[];
BEGIN
    FOR _h IN SELECT *, coalesce((holding ->> 'input')::integer, 0) AS input FROM pgjoin._holdings(_join) WHERE number = ANY (_numbers) ORDER BY number LOOP
        IF _h.holding ? 'record' THEN
            EXECUTE format('SELECT array_agg(_key), array_agg(_id) FROM %s stored WHERE %s', _h.relation, _conditions[_h.number]) INTO _keys, _ids;
            _sql := format('unnest(%L::bytea[], %L::bytea[]) given (key, id)', _keys, _ids);
            _events[_h.input + 1] := format(
                'ARRAY(SELECT ROW(%s + row_number() OVER (ORDER BY key, id), NULL, %L, true, false, key, id, NULL, NULL, false)::%I.%I FROM %s ORDER BY key, id)',
                _count, (pgjoin._lock_now(_join, _part)).latest, _join, '_' || (
                    SELECT spec #>> ARRAY['inputs', _h.input::text, 'event', 'name'] FROM pgjoin._joins WHERE name = _join) || '_event', _sql);
            _count := _count + coalesce(cardinality(_keys), 0);
            -- A delete leaves a row's version behind, and is refused if it needs expired rows.
            _leftovers := _leftovers || format('DELETE FROM %s USING %s WHERE _part = %s AND _key = ANY (ARRAY[key]) AND _id = ANY (ARRAY[id])',
                                               _h.relation, _sql, _part);
        ELSIF _h.holding ->> 'role' = 'own' THEN
            EXECUTE format('DELETE FROM %s stored WHERE %s', _h.relation, _conditions[_h.number]);
        ELSE
            -- A change has the table's columns, but for the date and the partition.
            EXECUTE format('WITH gone AS (DELETE FROM %s stored WHERE %s RETURNING stored.*) SELECT array_agg(ROW(-1, %s)::text) FROM gone',
                           _h.relation, _conditions[_h.number],
                           (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = _h.relation AND attnum > 2))
            INTO _changes;
            -- The mark says that the table has lost rows. Its id tells it from that of an expiry.
            EXECUTE format($sql$INSERT INTO %1$I._forgotten SELECT 'infinity', $1, $2, '', ''
                                WHERE NOT EXISTS (SELECT FROM %1$I._forgotten WHERE _part = $1 AND node = $2 AND _key = '')$sql$, _join)
            USING _part, (_h.holding ->> 'node')::integer;
            IF _h.holding ? 'retracts' THEN
                PERFORM pgjoin._call_apply(_join, _part, _further => format(', _erased_node => %s, _erased => $4', _h.holding -> 'node'), _texts => _changes);
            END IF;
        END IF;
    END LOOP;
    IF _count > 0 THEN
        PERFORM pgjoin._call_apply(_join, _part, _events, _count);
        FOREACH _sql IN ARRAY _leftovers LOOP
            EXECUTE _sql;
        END LOOP;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_from_tables FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._erase_letters(_ids bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM pgjoin._dead_letters WHERE id = ANY (_ids)
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_letters FROM PUBLIC;

-- Removes a value from what a join notes about keys and faults: the keys whose rows have gone, the last late key, and its lanes' errors.
CREATE OR REPLACE FUNCTION pgjoin._erase_traces(_join text, _field text, _value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _notes regclass := to_regclass(format('%I.%s', _join, CASE WHEN _spec ? 'query' THEN '_forgotten' ELSE '_departures' END));
    _test text;
BEGIN
    SELECT string_agg(concat('(', test, ')', ' AND node = ' || (holding ->> 'node')), ' OR ') INTO _test
    FROM pgjoin._holdings(_join), LATERAL (
        SELECT pgjoin._key_test(holding -> 'key', _field, _value)
        UNION ALL
        SELECT 'position(pgjoin._key(' || pgjoin._constant(_value, type::text) || ') IN _id) > 0'
        FROM pgjoin._held_columns(_join, holding)
        WHERE _spec ? 'query' AND holding ? 'record' AND _field = ANY (names)
          AND _spec #> ARRAY['inputs', coalesce(holding ->> 'input', '0'), 'event', 'id'] ? names[1]) tests (test)
    WHERE test IS NOT NULL;
    IF _notes IS NOT NULL AND _test IS NOT NULL THEN
        EXECUTE format('DELETE FROM %s stored WHERE %s', _notes, _test);
    END IF;
    UPDATE pgjoin._partitions SET after_expiry_key = NULL
    WHERE join_name = _join AND (after_expiry_key ->> _field = _value OR pgjoin._mentions(after_expiry_key::text, btrim(to_json(_value)::text, '"')));
    UPDATE pgjoin._leases SET last_error = replace(last_error, _value, '(erased)') WHERE join_name = _join AND pgjoin._mentions(last_error, _value);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_traces FROM PUBLIC;

-- What pgjoin.explain can say of a key's rows that have expired: that there were some, and which results they have left.
-- `_listed` has the numbers of the rows that it has found alive.
CREATE OR REPLACE FUNCTION pgjoin._explain_expired(_join text, _values text[], _listed bigint[]) RETURNS SETOF pgjoin.explanation
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _keys bytea[] := (pgjoin._spell_key(_join, _values)).keys;
    _results jsonb := pgjoin._holding(_spec, 'results');
    _lookup text;
    _row pgjoin.explanation;
    _note record;
BEGIN
    IF NOT _spec ? 'tables' THEN
        RETURN;
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL THEN
        FOR _note IN EXECUTE format('SELECT * FROM %I._departures WHERE _key = ANY ($1) AND (_expired > 0 OR _returns > 0)', _join) USING _keys LOOP
            _row.at := _note._at;
            _row.status := 'expired';
            SELECT string_agg(DISTINCT _spec #>> ARRAY['inputs', least(side, jsonb_array_length(_spec -> 'inputs') - 1)::text, 'event', 'name'], ' and ')
            INTO _row.event FROM generate_series(0, 1) side WHERE _note._expired & (side + 1) > 0;
            _row.detail := concat('rows of this key have expired', CASE WHEN _note._returns > 0 THEN
                format('; %s event(s) came afterwards, too late to meet them', _note._returns) END);
            RETURN NEXT _row;
        END LOOP;
    END IF;

    -- Only a column that shows the key has an index to lead to the results.
    SELECT string_agg(test, ' AND ') INTO _lookup
    FROM jsonb_array_elements_text(nullif(_spec #> '{inputs,0,routes,0,key}', 'null')) WITH ORDINALITY parts (field, n), LATERAL (
        SELECT pgjoin._value_test(value, type, _values[n]) FROM pgjoin._held_columns(_join, _results) WHERE field = ANY (names) LIMIT 1) shown (test)
    WHERE _results IS NOT NULL;
    IF _lookup IS NOT NULL AND cardinality(_listed) < 500 THEN
        _row := NULL;
        _row.event := 'result';
        _row.status := 'frozen';
        _row.detail := 'a row of this result has expired, so no later event changes it';
        FOR _row.fields IN EXECUTE format(
            $sql$SELECT (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(stored)) WHERE key NOT LIKE '\_%%') FROM %I._results stored
                 WHERE %s AND _key = ANY ($1) AND NOT ARRAY[_l, _r] <@ (0::bigint || $2) ORDER BY _l, _r LIMIT 50$sql$, _join, _lookup) USING _keys, _listed
        LOOP
            RETURN NEXT _row;
        END LOOP;
    END IF;
END
$$;

-- Puts into words what a join's _explain found out about a key's rows. Each side is a JSON array of facts, which are a stored
-- row's own columns and those below. A fact that does not apply to a join is left out.
CREATE OR REPLACE FUNCTION pgjoin._explain_rows(_join text, _left_event text, _lefts jsonb, _right_event text, _rights jsonb)
RETURNS pgjoin.explanation[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _partition integer := coalesce(_lefts -> 0 ->> '_part', _rights -> 0 ->> '_part', '0');
    _now pgjoin._horizons;
    _unshown bigint[];
BEGIN
    SELECT * INTO _now FROM pgjoin._horizons WHERE join_name = _join AND partition = _partition;
    IF coalesce(_lefts -> 0, _rights -> 0) ? 'filter' THEN
        _unshown := pgjoin._unshown_rows(_join, ARRAY(SELECT jsonb_path_query(_lefts, '$[*]._row')::bigint),
                                         ARRAY(SELECT jsonb_path_query(_rights, '$[*]._row')::bigint));
    END IF;
    RETURN ARRAY(
        WITH facts AS MATERIALIZED (
            SELECT s.side, s.event, s.other_event, f.*,
                   (_at > _now.state_horizon OR newest IS TRUE) AND (_met IS NOT FALSE OR _since > _now.pending_horizon) AS alive,
                   CASE WHEN newest OR NOT isfinite(_at) THEN NULL
                        WHEN NOT _met THEN _since + _now.pending_ttl ELSE _at + _now.state_ttl END AS until,
                   (_deleted OR _held OR NOT matchable) IS NOT TRUE AS takes_part
            FROM (VALUES ('left', _left_event, _right_event, _lefts), ('right', _right_event, _left_event, _rights)) s (side, event, other_event, rows),
            jsonb_to_recordset(s.rows) f (
                _row bigint, _at timestamptz, _since timestamptz, _t bigint, _matches integer, _met boolean, _deleted boolean,
                _held boolean, _fields jsonb, label text, matchable boolean, newest boolean,
                -- A left row's partners, or else the rows that are those if both are alive. Without either, all are candidates.
                partners bigint[], candidates bigint[],
                -- Its status while it has no partner.
                idle text,
                unit text, window_from bigint, window_to bigint,
                -- When a held row is released, and when an unmatched one becomes a result.
                release text, emission text,
                -- Whether the join has a filter, and the other side a where.
                filter boolean, other_where boolean,
                -- The other side's row that came closest, if not its newest, and what is wrong with its time or with the rest of it.
                nearest bigint, mistimed text, unfit text)
        ), pairs (l, r) AS MATERIALIZED (
            SELECT _row, unnest(partners) FROM facts
            UNION ALL
            SELECT l._row, r._row
            FROM facts l, unnest(coalesce(l.candidates, ARRAY(SELECT _row FROM facts WHERE side = 'right'))) candidate, facts r
            WHERE l.side = 'left' AND l.partners IS NULL AND l.alive AND l.takes_part
              AND r.side = 'right' AND r._row = candidate AND r.alive AND r.takes_part
        ), found AS (
            SELECT link.side, link._row, array_agg(link.partner ORDER BY link.partner) AS rows,
                   array_to_string((array_agg(listed.label ORDER BY listed._row) FILTER (WHERE listed._row IS NOT NULL))[:10], ', ')
                   || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS labels
            FROM (SELECT 'left', l, r FROM pairs UNION ALL SELECT 'right', r, l FROM pairs) link (side, _row, partner)
            LEFT JOIN facts listed ON listed.side <> link.side AND listed._row = link.partner
            GROUP BY link.side, link._row
        )
        SELECT ROW(
            nullif(coalesce(this._since, this._at), 'infinity'), this.event, this.label, status,
            concat_ws('; ',
                CASE status
                    WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                    WHEN 'held' THEN 'held until its side''s clock reaches ' || this.release
                    WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                    WHEN 'joined' THEN coalesce('matched ' || this.other_event || ' ' || found.labels,
                                                format('matched a %s that is no longer listed', this.other_event))
                    WHEN 'stored' THEN format('no listed %s has picked it', this.other_event)
                    ELSE coalesce(miss.reason, format('no %s is stored for this key', this.other_event)
                        || CASE WHEN this.other_where THEN '; one that failed its where would have left no trace' ELSE '' END)
                END,
                CASE WHEN status = 'joined' AND this._row = ANY (_unshown) THEN 'the filter has refused its pairs, so it is in no result'
                     WHEN status = 'joined' AND this.filter THEN 'a pair is a result only if it passes the filter' END,
                'it becomes an unmatched result ' || this.emission,
                CASE WHEN this._at > this._since AND isfinite(this._at) THEN 'corrected at ' || this._at END),
            this.until, this._fields, this.side, this._row,
            CASE WHEN this.side = 'left' THEN found.rows END, this.unit, this._t, this.window_from, this.window_to
        )::pgjoin.explanation
        FROM facts this
        LEFT JOIN found USING (side, _row)
        CROSS JOIN LATERAL (
            SELECT CASE WHEN this._deleted THEN 'deleted'
                        WHEN this._held THEN 'held'
                        WHEN NOT this.alive THEN 'expired'
                        WHEN found.rows IS NOT NULL OR this._matches > 0 THEN 'joined'
                        ELSE this.idle END
        ) decided (status)
        LEFT JOIN LATERAL (
            SELECT concat_ws(' ', other.event, other.label,
                CASE WHEN NOT this.matchable THEN 'cannot match a null key or time'
                     WHEN other._deleted THEN 'was deleted or filtered out'
                     WHEN this.mistimed IS NOT NULL THEN this.mistimed
                     WHEN other._held THEN 'is still held by the delay'
                     WHEN NOT other.alive THEN 'has expired'
                     ELSE coalesce(this.unfit, 'suits it, but no result of the two is kept') END) AS reason
            FROM facts other
            WHERE other.side <> this.side AND other._row = coalesce(this.nearest, other._row)
            ORDER BY other._row DESC LIMIT 1
        ) miss ON true);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._explain_rows FROM PUBLIC;

-- A query's part of pgjoin.explain. It looks in each of the `_tables` under the given key, and under the keys that the rows found
-- so far have there. Each part of a table's key has the names of the columns that hold it.
CREATE OR REPLACE FUNCTION pgjoin._explain_steps(_join text, _values text[], _tables jsonb[], OUT spellings jsonb[], OUT rows pgjoin.explanation[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _most CONSTANT integer := 50;
    _partitions CONSTANT integer := (SELECT (spec ->> 'partitions')::integer FROM pgjoin._joins WHERE name = _join);
    _ttls record;
    _table jsonb;
    _keys bytea[];
    _row record;
    _found jsonb[] := '{}';
BEGIN
    SELECT state_ttl AS state, state_ttl + results_ttl AS results INTO _ttls FROM pgjoin._all_partitions() WHERE join_name = _join LIMIT 1;
    FOREACH _table IN ARRAY _tables LOOP
        SELECT spellings || array_agg(DISTINCT spelling), array_agg(stored || coalesce((_table ->> 'suffix')::bytea, '')) INTO spellings, _keys
        FROM (
            SELECT DISTINCT * FROM (
                SELECT _values
                UNION ALL
                SELECT ARRAY(SELECT (SELECT fields ->> name FROM jsonb_array_elements_text(part -> 'names') name WHERE fields ? name LIMIT 1)
                             FROM jsonb_array_elements(_table -> 'key') part
                             WHERE fields ?| ARRAY(SELECT jsonb_array_elements_text(part -> 'names')))
                FROM unnest(_found) fields) candidates (key)
            WHERE cardinality(key) = jsonb_array_length(_table -> 'key') LIMIT _most) keys,
        pgjoin._spell_step_key(_join, _table, key), unnest(pgjoin._stored_keys(bytes, _partitions)) stored
        WHERE bytes IS NOT NULL;
        CONTINUE WHEN _keys IS NULL;

        FOR _row IN EXECUTE format(
            'SELECT _at, to_jsonb(stored) AS fields FROM (SELECT * FROM %I.%I WHERE _key%s = ANY ($1) LIMIT $2) stored ORDER BY _at, _id',
            _join, _table ->> 'table', ' || ' || quote_literal(_table ->> 'suffix') || '::bytea') USING _keys, _most
        LOOP
            _found := _found || _row.fields;
            rows := rows || ROW(
                _row._at, _table ->> 'event', NULL, CASE WHEN _row.fields -> '_deleted' = 'true' THEN 'deleted' ELSE _table ->> 'status' END,
                _table ->> 'detail', _row._at + CASE _table ->> 'ttl' WHEN 'state' THEN _ttls.state WHEN 'results' THEN _ttls.results END,
                (SELECT jsonb_object_agg(label, _row.fields -> name) FROM jsonb_each_text(_table -> 'columns') columns (name, label)),
                NULL, cardinality(_found), NULL, NULL, NULL, NULL, NULL)::pgjoin.explanation;
        END LOOP;

        FOR _row IN EXECUTE format('SELECT max(_at) AS _at FROM %I._forgotten WHERE _key = ANY ($1) AND node = $2 HAVING count(*) > 0', _join)
            USING ARRAY(SELECT substr(key, 1, length(key) - (_table ? 'suffix')::integer) FROM unnest(_keys) key), substring(_table ->> 'table' FROM '\d+')::integer
        LOOP
            rows := rows || ROW(
                _row._at, _table ->> 'event', NULL, 'expired', (_table ->> 'detail') || ': rows of this key have expired, so what came of them is frozen',
                NULL, NULL, NULL, cardinality(_found), NULL, NULL, NULL, NULL, NULL)::pgjoin.explanation;
        END LOOP;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._explain_steps FROM PUBLIC;

-- Sets aside a row that Postgres refused when its timer ran out. Its event had been counted as applied.
CREATE OR REPLACE FUNCTION pgjoin._fail(_m pgjoin._moment, _event text, _key jsonb, _fields jsonb, _cause text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    VALUES (_m.join_name, _part, _m.latest, _event, 'failed', _key, left(_cause, 1000), _fields);
    UPDATE pgjoin._partitions SET applied = applied - 1, once_applied = once_applied + 1, rejected = rejected + 1
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fail FROM PUBLIC;

-- Has a partition's feed go on after `_last` with the rows in which the join differs from those `_before`, which is a query without
-- its first word, or null. With `_by_identity`, a row that has only another identity differs too.
CREATE OR REPLACE FUNCTION pgjoin._feed_difference(
    _join text, _partition integer, _last bigint, _stream_time timestamptz, _before text, _by_identity boolean
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _count bigint;
    _widened bigint;
    _reader record;
BEGIN
    -- The rows that have only gained or lost columns come first.
    EXECUTE format($sql$
        WITH differing AS MATERIALIZED (
            SELECT *, count(*) OVER same = 2 AND sum(diff) OVER same = 0
                      AND (first_value(fields) OVER same <@ last_value(fields) OVER same OR first_value(fields) OVER same @> last_value(fields) OVER same) AS widened
            FROM (
                SELECT *, count(*) OVER (PARTITION BY relation, fields, tie, nth) AS copies
                FROM (SELECT *, row_number() OVER (PARTITION BY relation, fields, tie, diff) AS nth
                      FROM (SELECT 1 AS diff, * FROM %1$I._fed_rows($1) %2$s) every,
                      LATERAL (SELECT CASE WHEN $4 THEN identity END AS tie) t) numbered
            ) compared
            WHERE copies = 1 WINDOW same AS (PARTITION BY relation, identity)
        ), added AS (
            INSERT INTO %1$I._changes
            SELECT $2 + row_number() OVER (ORDER BY NOT widened, diff, relation, identity), greatest($3, now()), $3, $1, diff, relation, identity, fields
            FROM differing)
        SELECT count(*), count(*) FILTER (WHERE widened) FROM differing$sql$, _join, 'UNION ALL SELECT -1, ' || _before)
    INTO _count, _widened USING _partition, _last, _stream_time, _by_identity;
    UPDATE pgjoin._partitions SET feed_seq = _last + _count WHERE join_name = _join AND partition = _partition;

    FOR _reader IN
        SELECT * FROM pgjoin._feed_readers WHERE _join IN (upstream, upstream || '__next') AND partition = _partition AND _widened > 0 ORDER BY join_name
    LOOP
        PERFORM pgjoin._lock_join(_reader.join_name);
        UPDATE pgjoin._positions SET amended = coalesce(amended, '{}') + int8multirange(int8range(_last, _last + _widened, '(]'))
        WHERE join_name = _reader.join_name AND lane = _reader.lane;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._feed_difference FROM PUBLIC;

-- A row of a feed as a value of the type of `_row`, which is null.
CREATE OR REPLACE FUNCTION pgjoin._feed_record(_row anyelement, _fields jsonb) RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _nulls jsonb := _fields -> '_json_nulls';
BEGIN
    IF _nulls IS NOT NULL THEN
        -- jsonb_populate_record would read them as SQL's null, but leaves alone a column that it is not given.
        _row := (SELECT '(' || string_agg(CASE WHEN _nulls ? attname THEN 'null' ELSE '' END, ',' ORDER BY attnum) || ')'
                 FROM pg_attribute WHERE NOT attisdropped AND attrelid = (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(_row)));
        _fields := _fields - ARRAY(SELECT jsonb_array_elements_text(_nulls));
    END IF;
    RETURN jsonb_populate_record(_row, _fields);
END
$$;

-- Runs when pgjoin's schema gets a new version. New generations refuse every batch that a worker has yet to commit, and
-- each worker must be admitted again before it learns of them.
CREATE OR REPLACE FUNCTION pgjoin._fence_workers() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _join record;
BEGIN
    FOR _join IN SELECT name, spec FROM pgjoin._joins ORDER BY name LOOP
        PERFORM pgjoin._set_spec(_join.name, _join.spec);
    END LOOP;
    PERFORM pgjoin._lock_leases();
    DELETE FROM pgjoin._workers;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fence_workers FROM PUBLIC;

-- The names of all the fields and columns that a join has.
CREATE OR REPLACE FUNCTION pgjoin._field_names(_join text) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(names) FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding)
    UNION
    SELECT jsonb_path_query(spec, '$.inputs[*].event.fields[*].name') #>> '{}' FROM pgjoin._joins WHERE name = _join
$$;
REVOKE ALL ON FUNCTION pgjoin._field_names FROM PUBLIC;

-- Counts the rows that still have a value after an erasure, by the `place` in which they are: the join, its 'feed', a 'source' table
-- of the user's or an 'into' table.
CREATE OR REPLACE FUNCTION pgjoin._find_elsewhere(_join text, _field text, _value text) RETURNS TABLE (place text, label text, field text, rows bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
#variable_conflict use_column
DECLARE
    _texts CONSTANT regtype[] := '{text,varchar,uuid,text[],json,jsonb}';
    _known record := pgjoin._spellings(_join, _field, _value);
    _spellings text[] := _known.spellings || _value;
    _search record;
    _counts bigint[];
BEGIN
    FOR _search IN
        SELECT place, label, relation, array_agg(name ORDER BY name, test) AS names, array_agg(test ORDER BY name, test) AS tests FROM (
            SELECT 'join', label, relation::text, names[1], format('%1$s::text = ANY ($1) OR pgjoin._mentions(%1$s::text, $1[1])', value)
            FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) WHERE type = ANY (_texts)
            UNION ALL
            SELECT 'source', m.relation, 'pgjoin._mirror_' || m.id, known, format('fields::json ->> %L = ANY ($1)', known)
            FROM pgjoin._mirrors m, pgjoin._joins j, unnest(_known.names) known
            WHERE j.name = _join AND j.spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('mirror', m.name))
              AND m.columns @> jsonb_build_array(jsonb_build_object('field', known))
            UNION ALL
            SELECT 'into', table_name, table_name, attname, format('%1$I::text = ANY ($1) OR pgjoin._mentions(%1$I::text, $1[1])', attname)
            FROM pgjoin._targets JOIN pg_attribute ON attrelid = to_regclass(table_name) AND attnum > 0 AND NOT attisdropped
            WHERE join_name = _join AND (attname = _field OR atttypid = ANY (_texts))
              AND NOT pgjoin._has_column(format('%I.%I', _join, relation)::regclass, attname)
            UNION ALL
            SELECT 'feed', _join, format('(SELECT * FROM %I._changes WHERE (_part, seq) NOT IN (
                                               SELECT partition, unnest(seqs) FROM pgjoin._erased_changes WHERE join_name = %1$L))', _join),
                   _field, format('fields ->> %L = ANY ($1)', _field)
            WHERE to_regclass(format('%I._changes', _join)) IS NOT NULL AND _known.names IS NULL
        ) searches (place, label, relation, name, test) GROUP BY place, label, relation
    LOOP
        EXECUTE format('SELECT ARRAY[count(*) FILTER (WHERE %s)] FROM %s stored', array_to_string(_search.tests, '), count(*) FILTER (WHERE '), _search.relation)
        INTO _counts USING _spellings;
        RETURN QUERY SELECT _search.place, _search.label, name, count FROM unnest(_search.names, _counts) found (name, count) WHERE count > 0;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_elsewhere FROM PUBLIC;

-- Finds a chain's copies of the rows that a stretch of a feed retracts for good.
CREATE OR REPLACE FUNCTION pgjoin._find_fed(_join text, _range pgjoin._erased_ranges) RETURNS pgjoin._found[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    _found pgjoin._found[];
BEGIN
    -- An id is stored as the worker shortens it. Some tables have an index on the key and the id as one value.
    EXECUTE (
        SELECT format($sql$
            WITH gone AS MATERIALIZED (
                SELECT input, key, second_key, CASE WHEN length(id) > 13 THEN '\x02'::bytea || substr(sha256(id), 1, 12) ELSE id END AS id
                FROM %I._read_feed(($1).join_name, ($1).partition, ($1).after, (($1).until - ($1).after)::integer)
                WHERE seq IN (SELECT seq FROM pgjoin._gone_from_feed($1)))
            SELECT array_agg(found) FROM (%s) every$sql$, _join, string_agg(format(
                'SELECT ROW(%s, _part, place)::pgjoin._found AS found FROM gone, unnest(pgjoin._stored_keys(%s, $2)) stored_key, LATERAL (
                     SELECT _part, ctid AS place FROM %s WHERE _key = stored_key AND _id = id AND _key || _id = stored_key || id OFFSET 0) stored
                 WHERE input = %s',
                number, CASE WHEN holding ? 'route' THEN 'second_key' ELSE 'key' END, relation, coalesce(holding ->> 'input', '0')), ' UNION ALL '))
        FROM pgjoin._holdings(_join) WHERE holding ? 'record')
    INTO _found USING _range, (SELECT (spec ->> 'partitions')::integer FROM pgjoin._joins WHERE name = _join);
    RETURN _found;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_fed FROM PUBLIC;

-- Finds, in a partition of a feed, the unmarked rows that have one of a value's `_spellings` in the `_field`. It adds the retractions
-- that have it under one of the `_names` or mention it anywhere, and the earlier versions of what an erasure took in the `_ranges`.
-- Each of those goes with an addition of its row, so that the feed adds up as before.
CREATE OR REPLACE FUNCTION pgjoin._find_history(
    _join text, _part integer, _field text, _names text[], _spellings text[], _ranges pgjoin._erased_ranges[]
) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _has CONSTANT text := 'fields ->> %1$L::text = ANY ($2) OR fields -> %1$L::text @> to_jsonb($2[1])';
    _seqs bigint[];
BEGIN
    -- The identity of a kind's result starts with the numbers of its two rows. A group that stays may have lost a text, such as its max.
    EXECUTE format($sql$
        WITH changes AS NOT MATERIALIZED (
            SELECT *, %2$s AS has_value FROM %1$I._changes WHERE _part = $1 AND seq NOT IN (SELECT unnest($3))
        ), lost AS MATERIALIZED (
            SELECT identity, key, value FROM unnest($4) r JOIN %1$I._changes ON _part = $1 AND seq > after AND seq <= until, jsonb_each(fields)
            WHERE jsonb_typeof(value) IN ('string', 'array', 'object') GROUP BY 1, 2, 3 HAVING sum(diff) < 0
        ), suspects AS MATERIALIZED (
            SELECT seq, relation, fields, diff, has_value FROM changes
            WHERE has_value OR %3$s
               OR strpos(fields::text, btrim(to_json($2[1])::text, '"')) > 0 AND EXISTS (SELECT FROM jsonb_each_text(fields) WHERE pgjoin._mentions(value, $2[1]))
               OR seq <= (SELECT max(until) FROM unnest($4)) AND (
                   identity IN (SELECT identity FROM unnest($4) r, pgjoin._gone_from_feed(r))
                   OR identity IN (SELECT identity FROM lost) AND EXISTS (SELECT FROM lost WHERE lost.identity = changes.identity AND fields -> key = value)
                   OR relation = 'results' AND (substr(identity, 1, 8) IN (SELECT int8send(unnest(rows)) FROM unnest($4))
                                                OR substr(identity, 9, 8) IN (SELECT int8send(unnest(rows)) FROM unnest($4))))
        ), retracted AS MATERIALIZED (
            SELECT relation, fields, count(*) AS copies, max(seq) AS last FROM suspects WHERE diff < 0 AND has_value IS NOT TRUE GROUP BY 1, 2
        )
        SELECT array_agg(seq) FROM (
            SELECT seq FROM suspects WHERE diff < 0 OR has_value
            UNION ALL
            SELECT seq FROM (
                SELECT seq, copies, row_number() OVER (PARTITION BY relation, fields ORDER BY seq IN (SELECT seq FROM suspects) DESC, seq) AS nth
                FROM changes JOIN retracted USING (relation, fields) WHERE diff > 0 AND seq < last) added
            WHERE nth <= copies) marked$sql$,
        _join, format(_has, _field), (SELECT string_agg(DISTINCT format(_has, name), ' OR ') FROM unnest(_names) name))
    INTO _seqs USING _part, _spellings, ARRAY(SELECT unnest(seqs) FROM pgjoin._erased_changes WHERE join_name = _join AND partition = _part), _ranges;
    RETURN _seqs;
END
$$;

-- The stored keys and ids of the rows of a join's inputs that have a value in a field.
CREATE OR REPLACE FUNCTION pgjoin._find_ids(_join text, _field text, _value text) RETURNS TABLE (input integer, key bytea, id bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _search text;
BEGIN
    FOR _search IN
        SELECT format('SELECT %s, _key, _id FROM %s stored WHERE %s', coalesce(holding ->> 'input', '0'), relation, test)
        FROM pgjoin._holdings(_join), pgjoin._row_test(_join, holding, _field, _value) test WHERE holding ? 'record' AND test IS NOT NULL
    LOOP
        RETURN QUERY EXECUTE _search;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_ids FROM PUBLIC;

-- Finds a join's rows that have a value in a field, and takes no lock. It gives them in chunks for _erase, with the label of each row.
-- Only the lowest `stage` should be erased before the next search, since a query's later rows mostly go with its inputs. A row that
-- has no stage cannot be erased: it is worked out from stored rows, and goes only with those.
CREATE OR REPLACE FUNCTION pgjoin._find_value(_join text, _field text, _value text) RETURNS TABLE (stage integer, labels text[], chunk text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _limit CONSTANT integer := 200;
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _is_whole boolean := _spec ? 'query' AND NOT pgjoin._has_lost_rows(_join)
        AND jsonb_array_length(jsonb_path_query_array(_spec, '$.tables[*].record')) = jsonb_array_length(_spec -> 'inputs');
    -- A kind that stores no results cannot tell which rows have made a group, unless those have the field.
    _is_blind boolean := _spec ? 'tables' AND NOT _spec ? 'query' AND pgjoin._holding(_spec, 'results') IS NULL
        AND NOT EXISTS (SELECT FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) WHERE holding ? 'record' AND _field = ANY (names));
    _searches text;
BEGIN
    SELECT string_agg(format('SELECT %L::integer, %s, %L::text, %s, %s, ctid FROM %s stored WHERE %s',
               CASE WHEN _is_blind THEN NULL WHEN NOT _spec ? 'query' OR holding ? 'record' THEN 0 WHEN NOT _is_whole THEN number END, number, label,
               CASE WHEN holding ->> 'role' = 'own' THEN '0' ELSE '_part' END,
               CASE WHEN holding ->> 'role' <> 'own' AND pgjoin._has_column(relation, '_key') THEN '_key' ELSE 'NULL::bytea' END, relation, test),
           ' UNION ALL ')
    INTO _searches FROM pgjoin._holdings(_join), pgjoin._row_test(_join, holding, _field, _value) test WHERE test IS NOT NULL;
    IF _searches IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT stage, array_agg(label), array_agg(ROW(holding, part, place)::pgjoin._found)::text
             FROM (SELECT *, (row_number() OVER (PARTITION BY stage, part ORDER BY key, holding) - 1) / $1 AS chunk
                   FROM (%s) found (stage, holding, label, part, key, place)) numbered
             GROUP BY stage, part, chunk ORDER BY stage, chunk, part', _searches) USING _limit;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._find_value FROM PUBLIC;

-- Puts the functions to work that a change in place has replaced.
CREATE OR REPLACE FUNCTION pgjoin._finish_alter(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    PERFORM pgjoin._adopt_functions(_join, _spec, pgjoin._function_grants(_join));
    -- A cached plan does not notice that a type has another attribute. Any write to a schema's entry makes every session plan afresh.
    EXECUTE (SELECT format('GRANT USAGE ON SCHEMA %I TO %s', _join, nspowner::regrole) FROM pg_namespace WHERE nspname = _join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_alter FROM PUBLIC;

-- Fails unless rows can be sent to their partitions by a hash of the fields of `_key`, which is a type.
-- It makes a varchar a bpchar, since a comparison with one of those takes no notice of trailing spaces.
CREATE OR REPLACE FUNCTION pgjoin._finish_key(_place text, _key regtype) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _field name;
    _type regtype;
    _collation regcollation;
BEGIN
    FOR _field, _type, _collation IN
        SELECT attname, atttypid, attcollation FROM pg_attribute WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = _key)
    LOOP
        IF _type = 'varchar'::regtype THEN
            EXECUTE format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE bpchar COLLATE %s', _key, _field, _collation);
        END IF;
        -- The hash of an enum is that of an OID, which a restore changes.
        IF EXISTS (SELECT FROM pg_type t, pg_type part WHERE t.oid = _type AND part.oid IN (t.oid, t.typelem, t.typbasetype) AND part.typtype = 'e') THEN
            RAISE undefined_function;
        END IF;
        EXECUTE format('SELECT hash_record_extended(ROW(NULL::%s), 0)', _type);
    END LOOP;
EXCEPTION WHEN undefined_function THEN
    RAISE EXCEPTION '%: rows cannot be joined or grouped by a value of type %', _place, _type
        USING ERRCODE = 'invalid_object_definition', HINT = 'Cast it to text.';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_key FROM PUBLIC;

-- Gives a built-in join's new tables what all such tables need, and on Citus distributes them. That comes before the types
-- and functions that name the tables, which then go to the nodes as they are created.
CREATE OR REPLACE FUNCTION pgjoin._finish_tables(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table regclass;
BEGIN
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    -- Rows are only ever looked up, so ANALYZE can make do with a small sample.
    FOR _table IN SELECT oid FROM pg_class WHERE oid = ANY (pgjoin._tables_of(_join)) AND relname ~ '^_.*_rows$' LOOP
        EXECUTE (SELECT format('ALTER TABLE %s %s', _table, string_agg(format('ALTER %I SET STATISTICS 5', attname), ', '))
                 FROM pg_attribute WHERE attrelid = _table AND attnum > 0);
    END LOOP;
    PERFORM pgjoin._distribute_tables(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_tables FROM PUBLIC;

-- Ends what _begin_upgrade began, once the new functions exist.
CREATE OR REPLACE FUNCTION pgjoin._finish_upgrade(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _grants jsonb;
BEGIN
    SELECT r.grants INTO STRICT _grants
    FROM pgjoin._joins j JOIN pgjoin._replaced_functions r ON r.join_name = j.name AND r.version = pgjoin._version_of(j.spec, 'functions')
    WHERE j.name = _join;
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    PERFORM pgjoin._adopt_functions(_join, _spec, _grants);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_upgrade FROM PUBLIC;

-- Of each result's deltas, given in the order in which they arose, keeps a first retraction and a last emission. A result is
-- known by its two rows and, where one row can have several unmatched results, by its entry in `_gaps`.
CREATE OR REPLACE FUNCTION pgjoin._first_and_last(_deltas anyarray, _gaps bigint[] DEFAULT NULL) RETURNS anyarray
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT delta
        FROM (SELECT delta, CASE WHEN (delta)._diff < 0 THEN lag(n) OVER result ELSE lead(n) OVER result END AS neighbour
              FROM (SELECT unnest(_deltas), unnest(_gaps), generate_subscripts(_deltas, 1)) numbered (delta, gap, n)
              WINDOW result AS (PARTITION BY (delta)._l, (delta)._r, gap ORDER BY n)) ordered
        WHERE neighbour IS NULL);
END
$$;

-- Creates a target's table with the columns of its view, or adds those that it lacks. A column's type, and the primary key, follow a
-- change if they are as the view and the key were `_before`.
CREATE OR REPLACE FUNCTION pgjoin._fit_target(_target pgjoin._targets, _before pgjoin._targets) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_target.table_name);
    _owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'pgjoin._targets'::regclass);
    _key text := (SELECT string_agg(quote_ident(name), ', ') FROM unnest(_target.key) name);
    _missing text[];
    _changes text[];
BEGIN
    SELECT array_agg(format('%I %s', v.attname, type) ORDER BY v.attnum) FILTER (WHERE t.attnum IS NULL),
           array_agg(format('ALTER %I TYPE %s USING %1$I::%2$s', v.attname, type))
               FILTER (WHERE format_type(t.atttypid, t.atttypmod) = _before.types ->> v.attname AND type <> _before.types ->> v.attname),
           jsonb_object_agg(v.attname, type)
    INTO _missing, _changes, _target.types
    FROM pg_attribute v LEFT JOIN pg_attribute t ON t.attrelid = _table AND t.attname = v.attname, format_type(v.atttypid, v.atttypmod) type
    WHERE v.attrelid = format('%I.%I', _target.join_name, _target.relation)::regclass AND v.attnum > 0;
    UPDATE pgjoin._targets SET types = _target.types WHERE id = _target.id;

    IF _table IS NULL THEN
        EXECUTE format('CREATE TABLE %s (%s, PRIMARY KEY (%s)); ALTER TABLE %1$s OWNER TO %4$s', _target.table_name, array_to_string(_missing, ', '), _key, _owner);
        RETURN;
    END IF;
    _changes := _changes || ARRAY(SELECT 'ADD ' || unnest(_missing)) || ARRAY(
        SELECT format('DROP CONSTRAINT %I, ADD PRIMARY KEY (%s)', conname, _key) FROM pg_constraint,
        LATERAL (SELECT array_agg(attname::text) FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)) had (key)
        WHERE conrelid = _table AND contype = 'p' AND key @> _before.key AND key <@ _before.key AND NOT (key @> _target.key AND key <@ _target.key));
    IF _changes <> '{}' AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = _table) THEN
        EXECUTE format('ALTER TABLE %s %s', _table, array_to_string(_changes, ', '));
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fit_target FROM PUBLIC;

-- Fails if a value is too long for an index, which would otherwise refuse the whole batch.
CREATE OR REPLACE FUNCTION pgjoin._fits(value text, bytes integer) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF octet_length(value) > bytes THEN
        RAISE EXCEPTION 'a value that the query sorts by has % bytes; the limit is %', octet_length(value), bytes
            USING ERRCODE = 'program_limit_exceeded';
    END IF;
    RETURN true;
END
$$;

-- Fails for a text that a cast would read as the time of the call, since its row could not be retracted.
CREATE OR REPLACE FUNCTION pgjoin._fixed_moment(value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF value ~* '(?<![a-z/])(now|today|tomorrow|yesterday)(?![a-z])' THEN
        RAISE EXCEPTION '"%" is no fixed time', value USING ERRCODE = 'invalid_datetime_format';
    END IF;
    RETURN value;
END
$$;
CREATE OR REPLACE FUNCTION pgjoin._fixed_moment(value anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE AS 'SELECT value';

-- Gives each table that a join reads a mirror and a trigger, and removes those that none reads. It locks the users' tables
-- until the commit, so call it last.
CREATE OR REPLACE FUNCTION pgjoin._follow_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'pgjoin._mirrors'::regclass);
    _wanted record;
    _mirror pgjoin._mirrors;
    _names text[] := '{}';
    _trigger text;
    _function regprocedure;
    _creates text[];
    _drops text[];
BEGIN
    -- A new reader must not start while versions are being removed.
    PERFORM FROM pgjoin._mirrors ORDER BY id FOR UPDATE;
    FOR _wanted IN
        SELECT DISTINCT ON (lane ->> 'mirror') lane ->> 'mirror' AS name,
               format('%I.%I', event #>> '{table,schema}', event #>> '{table,name}') AS relation,
               (SELECT jsonb_agg(jsonb_build_object('field', f ->> 'name', 'column', coalesce(f #>> '{from,0}', f ->> 'name'),
                                                    'type', f ->> 'type', 'is_id', event -> 'id' ? (f ->> 'name')))
                FROM jsonb_array_elements(event -> 'fields') f) AS columns
        FROM pgjoin._joins, jsonb_array_elements(spec -> 'lanes') lane,
             jsonb_extract_path(spec, 'inputs', lane #>> '{inputs,0}', 'event') event
        WHERE lane ? 'mirror' ORDER BY lane ->> 'mirror', name LIKE '%\_\_next' DESC
    LOOP
        UPDATE pgjoin._mirrors SET relation = _wanted.relation, columns = _wanted.columns WHERE name = _wanted.name RETURNING * INTO _mirror;
        IF NOT FOUND THEN
            INSERT INTO pgjoin._mirrors (name, relation, columns, scan_until) VALUES (_wanted.name, _wanted.relation, _wanted.columns, 0)
            RETURNING * INTO _mirror;
            EXECUTE format('CREATE TABLE pgjoin._mirror_%s (seq bigint PRIMARY KEY, replaces bigint, identity bytea NOT NULL, fields text);
                            CREATE INDEX ON pgjoin._mirror_%1$s (identity, seq); ALTER TABLE pgjoin._mirror_%1$s OWNER TO %s', _mirror.id, _owner);
        END IF;
        _names := _names || _mirror.name;
        _trigger := 'pgjoin_capture_' || _mirror.id;
        -- A table that is broken must not stop the migrations of other joins, nor that of the successor which will replace its join.
        CONTINUE WHEN NOT EXISTS (
            SELECT FROM pgjoin._joins j WHERE spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('mirror', _mirror.name))
               AND (age(j.xmin) <= 0 OR _mirror.signature IS NULL) AND NOT EXISTS (SELECT FROM pgjoin._joins WHERE name = j.name || '__next'));

        PERFORM pgjoin._check_table(_mirror, _has_trigger => false);
        EXECUTE pgjoin._capture_sql(_mirror);
        EXECUTE format('REVOKE ALL ON FUNCTION pgjoin._capture_%s FROM PUBLIC; ALTER FUNCTION pgjoin._capture_%1$s OWNER TO %s', _mirror.id, _owner);
        _creates := _creates || ARRAY(
            SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
            WHERE tgname = _trigger AND tgparentid = 0 AND tgrelid <> _mirror.relation::regclass);
        IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgname = _trigger AND tgrelid = _mirror.relation::regclass) THEN
            _creates := _creates || format('CREATE TRIGGER %s AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION pgjoin._capture_%s()',
                                           _trigger, _mirror.relation, _mirror.id);
            IF pg_has_role((SELECT relowner FROM pg_class WHERE oid = _mirror.relation::regclass), 'USAGE') THEN
                -- This lock stops no writer, and waiting for it makes an autovacuum give way.
                EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', _mirror.relation);
                _creates := _creates || format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %s', _mirror.relation, _trigger);
            END IF;
        END IF;
    END LOOP;

    FOR _mirror IN DELETE FROM pgjoin._mirrors WHERE name <> ALL (_names) RETURNING * LOOP
        EXECUTE format('DROP TABLE pgjoin._mirror_%s', _mirror.id);
    END LOOP;
    DELETE FROM pgjoin._written_ids WHERE mirror NOT IN (SELECT id FROM pgjoin._mirrors);
    FOR _function IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'pgjoin'::regnamespace AND proname ~ '^_capture_\d+$'
           AND proname NOT IN (SELECT '_capture_' || id FROM pgjoin._mirrors)
    LOOP
        -- A trigger that cannot be dropped now does nothing until the next call does that.
        EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L', _function, 'BEGIN RETURN NULL; END');
        _drops := _drops || format('DROP FUNCTION %s CASCADE', _function);
    END LOOP;

    -- A drop waits for readers too, so it may be left for later.
    IF _drops IS NOT NULL AND pgjoin._lock_briefly(_creates || _drops, '2 seconds') THEN
        RETURN;
    END IF;
    IF cardinality(_creates) > 0 AND NOT pgjoin._lock_briefly(_creates, '30 seconds') THEN
        RAISE EXCEPTION 'a trigger could not be created, since a transaction that has written to its table is still open'
            USING ERRCODE = 'object_in_use', DETAIL = array_to_string(_creates, E';\n'), HINT = 'Try again once that transaction has ended.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._follow_tables FROM PUBLIC;

-- Starts and stops keeping the tables that a join's spec names, and has each compared with its view as a whole.
-- It creates a table that is missing, and adds the columns that one lacks.
CREATE OR REPLACE FUNCTION pgjoin._follow_targets(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _before pgjoin._targets[] := ARRAY(SELECT t FROM pgjoin._targets t WHERE join_name = _join);
    _starts_at timestamptz := (SELECT max(starts_at) FROM unnest(_before));
    _wanted record;
    _target pgjoin._targets;
    _sql pgjoin._target_pieces;
    _statement text;
    _rival text;
    _has_rows boolean;
BEGIN
    DELETE FROM pgjoin._stale_keys WHERE target IN (SELECT id FROM pgjoin._targets WHERE join_name = _join ORDER BY id FOR UPDATE);
    DELETE FROM pgjoin._targets WHERE join_name = _join;
    FOR _statement IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = 'pgjoin._note_keys'::regproc AND tgrelid = ANY (pgjoin._tables_of(_join))
    LOOP
        EXECUTE _statement;
    END LOOP;

    FOR _wanted IN
        SELECT *, "table" ->> 'schema' AS schema, format('%I.%I', "table" ->> 'schema', "table" ->> 'name') AS table_name
        FROM jsonb_to_recordset(_spec -> 'into') t (relation text, "table" jsonb, key text[], source text, columns text[], moves boolean)
    LOOP
        IF pgjoin._is_distributed('pgjoin._partitions') THEN
            RAISE EXCEPTION 'joins.%: into needs triggers on the join''s tables, which Citus does not allow', _join
                USING ERRCODE = 'feature_not_supported', HINT = 'Read the view, or follow the join''s feed.';
        END IF;
        SELECT join_name INTO _rival FROM pgjoin._targets WHERE table_name = _wanted.table_name;
        IF FOUND THEN
            RAISE EXCEPTION 'joins.%: % still writes to %', _join, _rival, _wanted.table_name
                USING ERRCODE = 'object_in_use', HINT = format('First remove into from %s, and finish any rebuild of that.', _rival);
        END IF;
        INSERT INTO pgjoin._targets (join_name, relation, table_name, key, moves, scanning)
        VALUES (_join, _wanted.relation, _wanted.table_name, _wanted.key, _wanted.moves IS TRUE, 'view') RETURNING * INTO _target;
        IF to_regnamespace(quote_ident(_wanted.schema)) IS NULL THEN
            EXECUTE format('CREATE SCHEMA %I', _wanted.schema);
        END IF;
        BEGIN
            PERFORM pgjoin._fit_target(_target, (SELECT b FROM unnest(_before) b WHERE table_name = _target.table_name));
            _sql := pgjoin._target_sql(_target);
            EXECUTE format('EXPLAIN INSERT INTO %s (%s) SELECT %s FROM %s _v', _target.table_name, _sql.columns, _sql.values, _sql.view);
        EXCEPTION WHEN cannot_coerce OR datatype_mismatch OR generated_always OR data_exception OR integrity_constraint_violation THEN
            RAISE EXCEPTION '% does not fit %.%: %', _target.table_name, _join, _target.relation, SQLERRM
                USING ERRCODE = SQLSTATE, HINT = 'Give the table the columns and the key of the view, or empty it, and try again.';
        END;

        -- A join that has yet to read its stream would empty the table, only to fill it again.
        EXECUTE format('SELECT EXISTS (TABLE %s)', _target.table_name) INTO _has_rows;
        UPDATE pgjoin._targets SET starts_at = coalesce(_starts_at, (SELECT now() FROM pgjoin.ledger WHERE join_name = _join AND read = 0))
        WHERE id = _target.id AND _has_rows;

        FOR _statement IN
            SELECT format('CREATE TRIGGER %I AFTER %s ON %I.%I REFERENCING %s FOR EACH STATEMENT EXECUTE FUNCTION pgjoin._note_keys(%s, %s)',
                          '_into_' || operation, operation, _join, _wanted.source, tables, _target.id,
                          (SELECT string_agg(format('%L, %L', stored, shown), ', ') FROM unnest(_wanted.columns, _wanted.key) k (stored, shown)))
            FROM (VALUES ('insert', 'NEW TABLE _new'), ('update', 'OLD TABLE _old NEW TABLE _new'), ('delete', 'OLD TABLE _old')) o (operation, tables)
        LOOP
            EXECUTE _statement;
        END LOOP;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._follow_targets FROM PUBLIC;

-- Deletes the rows of a query's table that are dated between two dates, and returns how many went. `_marks` says what is remembered of
-- each in the table _forgotten, under the number of its `_node`: its 'id', its 'key' or 'nothing'.
CREATE OR REPLACE FUNCTION pgjoin._free_rows(
    _moment pgjoin._moment, _table text, _node integer, _marks text, _from timestamptz, _until timestamptz
) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _keys bytea[];
    _ids bytea[];
BEGIN
    IF _until IS NULL THEN
        RETURN 0;
    END IF;
    EXECUTE format($sql$
        WITH gone AS (DELETE FROM %I.%I WHERE _part = $1 AND _at < 'infinity' AND _at BETWEEN $2 AND $3 RETURNING _key, _id)
        SELECT array_agg(_key), array_agg(_id) FROM gone$sql$, _moment.join_name, _table)
    INTO _keys, _ids USING _moment.part, _from, _until;

    IF _marks = 'key' THEN
        EXECUTE format('DELETE FROM %I._forgotten WHERE _part = $1 AND node = $2 AND _key = ANY ($3)', _moment.join_name)
        USING _moment.part, _node, _keys;
    END IF;
    -- The mark without a key stays, and says that the table has lost rows.
    EXECUTE format($sql$
        INSERT INTO %1$I._forgotten
        SELECT DISTINCT $6, $1, $2, key, CASE WHEN $5 = 'id' THEN id END FROM unnest($3, $4) gone (key, id) WHERE $5 <> 'nothing'
        UNION ALL
        SELECT 'infinity', $1, $2, '', NULL
        WHERE $3 IS NOT NULL AND NOT EXISTS (SELECT FROM %1$I._forgotten WHERE _part = $1 AND node = $2 AND _key = '' AND _id IS NULL)$sql$, _moment.join_name)
    USING _moment.part, _node, _keys, _ids, _marks, pgjoin._dated(_moment.now);
    RETURN coalesce(cardinality(_keys), 0);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._free_rows FROM PUBLIC;

-- Notes when a side's rows expired, so that _sweep_results removes their stored results one results TTL later.
CREATE OR REPLACE FUNCTION pgjoin._freeze_results(_moment pgjoin._moment, _side text, _rows bigint[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    -- The index on _r holds only results that have a right row, hence the test for more than 0.
    EXECUTE format($sql$
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
        SELECT $1, $2, $3, expired.at, array_agg(expired.n)
        FROM unnest($4, $5) expired (n, at)
        WHERE EXISTS (SELECT FROM %I._results r WHERE r._part = $2 AND r.%I = expired.n AND r.%2$I > 0 OFFSET 0)
        GROUP BY expired.at$sql$, _moment.join_name, '_' || left(_side, 1))
    USING _moment.join_name, _moment.part, _side || '_results', _rows, _times;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._freeze_results FROM PUBLIC;

-- The grants on a join's generated functions, as _adopt_functions takes them.
CREATE OR REPLACE FUNCTION pgjoin._function_grants(_join text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_agg(jsonb_build_object(
        'function', p.proname, 'grantable', a.is_grantable, 'grantee', coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')))
    FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f, aclexplode(p.proacl) a
    WHERE a.grantee <> p.proowner
$$;

-- The functions in a join's schema that pgjoin wrote, in any release. The others are the user's.
CREATE OR REPLACE FUNCTION pgjoin._generated_functions(_join text) RETURNS SETOF regprocedure
LANGUAGE sql STABLE AS $$
    SELECT oid FROM pg_proc
    WHERE pronamespace = quote_ident(_join)::regnamespace
      AND ('pgjoin._moment'::regtype = ANY (proargtypes)
           OR proname IN ('apply', 'sweep', 'emit', 'expire', '_explain', '_verify', '_fed_rows', '_read_feed', '_locate', '_truncate', '_project', '_match',
                         '_cutoff', '_delay', '_emit_after')
           OR proname ~ '^_.*_(passes|rest)$')
    ORDER BY oid
$$;

-- The types that only a join's generated functions use, and no table or view. Each comes after those that it is made of.
CREATE OR REPLACE FUNCTION pgjoin._generated_types(_join text) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT oid FROM pg_class
    WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'c'
      AND (relname IN ('_change', '_pair', '_outcome') OR relname LIKE '\_%\_event')
    ORDER BY oid
$$;

-- The rows that a stretch of a feed retracts for good.
CREATE OR REPLACE FUNCTION pgjoin._gone_from_feed(_range pgjoin._erased_ranges) RETURNS TABLE (identity bytea, seq bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT identity, max(seq) FROM %I._changes WHERE _part = $1 AND seq > $2 AND seq <= $3
         GROUP BY relation, identity HAVING max(seq) = max(seq) FILTER (WHERE diff < 0)', _range.join_name)
    USING _range.partition, _range.after, _range.until;
END
$$;

-- The statements that grant on an object what another has granted to anyone but its owner.
CREATE OR REPLACE FUNCTION pgjoin._grant_statements(_object text, _acl aclitem[], _owner oid) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT format('GRANT %s %s TO %s%s', privilege_type, _object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM aclexplode(_acl) WHERE grantee <> _owner
$$;

CREATE OR REPLACE FUNCTION pgjoin._has_column(_table regclass, _name text) RETURNS boolean
LANGUAGE sql STABLE RETURN EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = _name);

-- Says whether a join may have had rows that it no longer stores, other than those that were deleted or erased.
CREATE OR REPLACE FUNCTION pgjoin._has_lost_rows(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _lost boolean := false;
BEGIN
    IF _spec ? 'query' THEN
        EXECUTE format($sql$SELECT EXISTS (SELECT 1 FROM %I._forgotten WHERE _key = '' AND _id IS NULL AND node = ANY ($1))$sql$, _join) INTO _lost
        USING ARRAY(SELECT jsonb_path_query(_spec, '$.tables[*] ? (@.role == "rows").node')::integer);
        RETURN _lost;
    END IF;
    IF to_regclass(format('%I._departures', _join)) IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT 1 FROM %I._departures WHERE _expired > 0)', _join) INTO _lost;
    END IF;
    RETURN _lost OR pgjoin._has_lost_totals(_join) OR _spec @? '$.tables[*].forgets'
        OR EXISTS (SELECT 1 FROM pgjoin._expiry WHERE join_name = _join)
        OR EXISTS (SELECT 1 FROM pgjoin._dead_letters WHERE join_name = _join AND reason = 'expired');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_lost_rows FROM PUBLIC;

-- Says whether a join's aggregates may count results that it no longer stores.
CREATE OR REPLACE FUNCTION pgjoin._has_lost_totals(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT spec @? '$.tables[*] ? (@.role == "groups")' FROM pgjoin._joins WHERE name = _join)
        AND EXISTS (SELECT 1 FROM pgjoin._partitions WHERE join_name = _join AND has_forgotten);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_lost_totals FROM PUBLIC;

-- Says whether every partition of a join's feed still has its first row.
CREATE OR REPLACE FUNCTION pgjoin._has_whole_feed(_join text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _started bigint;
    _kept bigint;
BEGIN
    SELECT count(*) INTO _started FROM pgjoin._partitions WHERE join_name = _join AND feed_seq > 0;
    EXECUTE format('SELECT count(*) FROM %I._changes WHERE seq = 1', _join) INTO _kept;
    RETURN _kept >= _started;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._has_whole_feed FROM PUBLIC;

-- Renews a worker's leases, takes or gives up lanes until it has its share, and lists every lane.
CREATE OR REPLACE FUNCTION pgjoin._heartbeat(_worker text, _lease interval, _connected boolean, _reports jsonb)
RETURNS TABLE (join_name text, generation bigint, lane integer, owned boolean)
LANGUAGE plpgsql SECURITY DEFINER
SET lock_timeout = '1s' SET jit = off SET plan_cache_mode = force_generic_plan SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    _lanes integer;
    _held integer;
    _wanted integer;
BEGIN
    -- A heartbeat that a crash loses is repeated, so it need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
    IF EXISTS (SELECT FROM pgjoin._erased_changes) THEN
        PERFORM pgjoin._blank_history();
    END IF;
    PERFORM pgjoin._lock_leases();

    INSERT INTO pgjoin._workers (id, expires_at, connected) VALUES (_worker, clock_timestamp() + _lease, _connected)
    ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, connected = excluded.connected;
    DELETE FROM pgjoin._workers WHERE expires_at < now();
    IF _reports <> '[]' THEN
        PERFORM pgjoin._report(_worker, _reports);
    END IF;

    DELETE FROM pgjoin._leases l USING pgjoin._joins j
    WHERE j.name = l.join_name AND l.lane >= jsonb_array_length(j.spec -> 'lanes');
    INSERT INTO pgjoin._leases (join_name, lane)
    SELECT j.name, n FROM pgjoin._joins j, generate_series(0, jsonb_array_length(j.spec -> 'lanes') - 1) n
    WHERE NOT EXISTS (SELECT FROM pgjoin._leases l WHERE l.join_name = j.name AND l.lane = n);

    SELECT count(*), count(*) FILTER (WHERE owner = _worker) INTO _lanes, _held FROM pgjoin._leases;
    _wanted := pgjoin._share(_worker, _lanes) - _held;
    IF _wanted > 0 THEN
        UPDATE pgjoin._leases SET owner = _worker, stuck = false
        WHERE (join_name, lane) IN (
            SELECT join_name, lane FROM pgjoin._leases WHERE owner IS NULL ORDER BY join_name, lane LIMIT _wanted);
    ELSIF _wanted < 0 THEN
        UPDATE pgjoin._leases SET owner = NULL
        WHERE (join_name, lane) IN (
            SELECT join_name, lane FROM pgjoin._leases WHERE owner = _worker ORDER BY lane DESC, join_name LIMIT -_wanted);
    END IF;

    RETURN QUERY
    SELECT l.join_name, j.generation, l.lane, l.owner IS NOT DISTINCT FROM _worker
    FROM pgjoin._leases l JOIN pgjoin._joins j ON j.name = l.join_name;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._heartbeat FROM PUBLIC;

-- The values in a row `stored` of one of the tables that a join's spec describes, each with its type and the user's names for it.
-- If a field comes twice, the first has its value.
CREATE OR REPLACE FUNCTION pgjoin._held_columns(_join text, _holding jsonb) RETURNS TABLE (value text, type regtype, names text[])
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH columns AS (SELECT * FROM pg_attribute WHERE attrelid = format('%I.%I', _join, _holding ->> 'table')::regclass)
    SELECT format('stored.%I', attname), atttypid, ARRAY(SELECT jsonb_array_elements_text(names.value))
    FROM columns JOIN jsonb_each(_holding -> 'names') names ON key = attname
    UNION ALL
    SELECT format('(stored.%I).%I', record.attname, field.attname), field.atttypid,
           field.attname::text || ARRAY(SELECT jsonb_array_elements_text(_holding -> 'aliases' -> field.attname::text))
    FROM columns record JOIN pg_type t ON t.oid = record.atttypid JOIN pg_attribute field ON field.attrelid = t.typrelid AND NOT field.attisdropped
    WHERE record.attname = _holding ->> 'record'
$$;

-- The description of a join's table of one role, which for 'rows' has those of an input on a route.
CREATE OR REPLACE FUNCTION pgjoin._holding(_spec jsonb, _role text, _input integer DEFAULT 0, _route integer DEFAULT 0) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN (SELECT h FROM jsonb_array_elements(_spec -> 'tables') h
        WHERE h ->> 'role' = _role AND coalesce((h ->> 'input')::integer, 0) = _input AND coalesce((h ->> 'route')::integer, 0) = _route LIMIT 1);

-- The tables in which a join may have a field, as its spec describes them, each with a label for a person. A hand-written join has
-- all its own.
CREATE OR REPLACE FUNCTION pgjoin._holdings(_join text) RETURNS TABLE (number integer, holding jsonb, relation regclass, label text)
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT n::integer, h, format('%I.%I', _join, h ->> 'table')::regclass,
           coalesce(h ->> 'view', CASE WHEN h ->> 'role' = 'rows' THEN spec #>> ARRAY['inputs', coalesce(h ->> 'input', '0'), 'event', 'name']
                                       ELSE 'other steps' END)
    FROM pgjoin._joins, jsonb_array_elements(spec -> 'tables') WITH ORDINALITY holdings (h, n) WHERE name = _join
    UNION ALL
    SELECT (row_number() OVER (ORDER BY c.oid DESC))::integer,
           jsonb_build_object('table', relname, 'role', 'own', 'names',
                              (SELECT jsonb_object_agg(attname, ARRAY[attname]) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)),
           c.oid, relname
    FROM pgjoin._joins JOIN pg_class c ON relnamespace = quote_ident(name)::regnamespace
    WHERE name = _join AND NOT spec ? 'tables' AND relkind = 'r' AND relname NOT IN ('_changes', '_expiring')
$$;

-- Without a replica identity, a table that is in a publication would refuse every UPDATE and DELETE.
CREATE OR REPLACE FUNCTION pgjoin._identify_replicas(_tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table regclass;
BEGIN
    FOR _table IN
        SELECT oid FROM pg_class
        WHERE oid = ANY (_tables) AND relkind IN ('r', 'p') AND relreplident = 'd' AND pg_get_replica_identity_index(oid) IS NULL
          AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', _table);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._identify_replicas FROM PUBLIC;

-- Gives a query's tables the index by which they are swept, once they have a TTL. Until then it would only slow their writes.
CREATE OR REPLACE FUNCTION pgjoin._index_dates(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _names text;
    _table name;
BEGIN
    SELECT CASE WHEN state_ttl IS NULL THEN NULL WHEN results_ttl IS NULL THEN '_rows$' ELSE '_(rows|kept|forgotten)$' END
    INTO _names FROM pgjoin._partitions WHERE join_name = _join AND partition = 0;
    FOR _table IN
        SELECT relname FROM pg_class
        WHERE relnamespace = to_regnamespace(quote_ident(_join)) AND relkind = 'r' AND starts_with(relname, '_') AND relname ~ _names
          AND to_regclass(format('%I.%I', _join, relname || '_dates')) IS NULL
          AND EXISTS (SELECT FROM pgjoin._joins WHERE name = _join AND spec ? 'query')
    LOOP
        EXECUTE format($sql$CREATE INDEX %I ON %I.%I (_part, _at) WHERE _at < 'infinity'$sql$, _table || '_dates', _join, _table);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._index_dates FROM PUBLIC;

-- Gives a successor its join's grants and the TTLs in force.
CREATE OR REPLACE FUNCTION pgjoin._inherit(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _next text := _join || '__next';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _grant text;
    _p pgjoin._partitions;
BEGIN
    FOR _grant IN
        SELECT pgjoin._grant_statements(format('ON SCHEMA %I', _next), nspacl, nspowner) FROM pg_namespace WHERE oid = _old
        UNION ALL
        SELECT pgjoin._grant_statements(format('ON FUNCTION %s', n.oid::regprocedure), o.proacl, o.proowner)
        FROM pg_proc o JOIN pg_proc n ON n.proname = o.proname OR o.proname = 'apply' AND n.proname IN ('_locate', '_truncate')
        WHERE o.pronamespace = _old AND n.pronamespace = _new
    LOOP
        EXECUTE _grant;
    END LOOP;
    PERFORM pgjoin._copy_grants(o.oid, n.oid)
    FROM pg_class o JOIN pg_class n USING (relname) WHERE o.relnamespace = _old AND n.relnamespace = _new;

    SELECT * INTO _p FROM pgjoin._partitions WHERE join_name = _join AND partition = 0;
    PERFORM pgjoin._lock_join(_next);
    UPDATE pgjoin._partitions
    SET pending_ttl = _p.pending_ttl, state_ttl = _p.state_ttl, results_ttl = _p.results_ttl,
        changes_ttl = _p.changes_ttl, dead_letters_ttl = _p.dead_letters_ttl
    WHERE join_name = _next;
    PERFORM pgjoin._index_dates(_next);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._inherit FROM PUBLIC;

-- Says whether every partition of a join's successor, which has this generation, has read at least as far as any of the join's.
CREATE OR REPLACE FUNCTION pgjoin._is_level(_join text, _generation bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _next text := _join || '__next';
BEGIN
    RETURN EXISTS (SELECT FROM pgjoin._joins WHERE name = _next AND generation = _generation) AND NOT EXISTS (
        SELECT FROM pgjoin.lanes n
        WHERE n.join_name = _next AND CASE
            -- Stream time compares also where the subjects have changed, or the last message read has been discarded.
            WHEN n.upstream IS NULL THEN coalesce(n.stream_time, '-infinity') <=
                (SELECT max(stream_time) FROM pgjoin._all_positions() WHERE join_name = _join)
            ELSE n.position < (
                SELECT max(p.seq) FROM pgjoin._feed_readers r JOIN pgjoin._all_positions() p USING (join_name, lane)
                WHERE r.join_name = _join AND r.upstream = n.upstream AND r.partition = n.upstream_partition)
        END);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._is_level FROM PUBLIC;

-- The member that _shown takes out again, given the names of the columns that hold JSON's null, among nulls.
CREATE OR REPLACE FUNCTION pgjoin._json_nulls(_columns text[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN coalesce(jsonb_set('{}', '{_json_nulls}', to_jsonb(nullif(array_remove(_columns, NULL), '{}'))), '{}');

-- Fails if the user has added something to a join that would go with its tables and views, unless the `_successor` has the same.
-- With `_labels`, only those would go.
CREATE OR REPLACE FUNCTION pgjoin._keep_additions(_join text, _successor text DEFAULT NULL, _labels text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _lost text;
BEGIN
    SELECT string_agg(format('%s on %I%s', label, _join, '.' || quote_ident(relation)), ', ' ORDER BY label, relation) INTO _lost
    FROM pgjoin._additions(_join) own, pgjoin._joins j
    WHERE j.name = _join AND label <> ALL (j.own_objects) AND label !~ '^index _index_' AND (_labels IS NULL OR label = ANY (_labels))
      AND NOT EXISTS (SELECT FROM pgjoin._additions(_successor) next WHERE (next.relation, next.shape) IS NOT DISTINCT FROM (own.relation, own.shape))
      -- A successor takes the feed's table over.
      AND (relation IN ('_changes', 'changes') AND to_regclass(quote_ident(_successor) || '._changes') IS NOT NULL) IS NOT TRUE;
    IF _lost IS NOT NULL THEN
        RAISE EXCEPTION 'this change would drop what you have added to %: %', _join, _lost
            USING ERRCODE = 'dependent_objects_still_exist',
                  HINT = 'Declare an index under `indexes`, and put a trigger or a publication on an `into` table. Those last through every change. '
                         'Then remove yours from the join, and try again.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._keep_additions FROM PUBLIC;

-- Notes up to which time each input's events are late now, so that they stay late if the join's cutoff is raised.
CREATE OR REPLACE FUNCTION pgjoin._keep_cutoff(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _cutoff bigint;
    _m pgjoin._moment;
    _late bigint[];
BEGIN
    IF to_regproc(format('%I._cutoff', _join)) IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT %I._cutoff()', _join) INTO _cutoff;
    FOR _part IN 0 .. (SELECT (spec ->> 'partitions')::integer - 1 FROM pgjoin._joins WHERE name = _join) LOOP
        _m := pgjoin._lock_now(_join, _part);
        _late := ARRAY[greatest(_m.late_0, pgjoin._behind(_m.clock_0, _cutoff)), greatest(_m.late_1, pgjoin._behind(_m.clock_1, _cutoff))];
        UPDATE pgjoin._partitions SET late_0 = _late[1], late_1 = _late[2] WHERE join_name = _join AND partition = _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._keep_cutoff FROM PUBLIC;

-- The same for two types if a key keeps its meaning when it goes from one to the other.
CREATE OR REPLACE FUNCTION pgjoin._key_family(_type regtype) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN _type = ANY ('{smallint,integer,bigint}'::regtype[]) THEN 'integer' WHEN _type = 'varchar'::regtype THEN 'text' ELSE _type::text END;

-- The condition that the key of a row `stored` holds a field's value. For a key of several parts it may also hold where another
-- part has that value. It is null if the key has no such field.
CREATE OR REPLACE FUNCTION pgjoin._key_test(_key jsonb, _field text, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT string_agg(format(CASE jsonb_array_length(_key) WHEN 1 THEN 'stored._key = pgjoin._locator(pgjoin._key(%s), stored._part)'
                                                           ELSE 'position(pgjoin._key(%s) IN substr(stored._key, 2)) > 0' END, constant), ' OR ')
    FROM jsonb_array_elements(_key) part, pgjoin._constant(_value, coalesce(part ->> 'type', 'text')) constant
    WHERE part -> 'names' ? _field AND constant IS NOT NULL
$$;

-- Each change of a row within one transaction has to step over the versions that the earlier ones left. A worker answers this
-- error by halving the batch.
CREATE OR REPLACE FUNCTION pgjoin._limit_versions(_changes bigint) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _changes > 200 THEN
        RAISE EXCEPTION 'a batch changes one row % times, and will be split', _changes USING ERRCODE = '54PJ1';
    END IF;
END
$$;

-- A key's canonical bytes as a partition stores them: its low byte, then the key, or a long one's start and digest.
CREATE OR REPLACE FUNCTION pgjoin._locator(b bytea, partition integer) RETURNS bytea
LANGUAGE sql IMMUTABLE
RETURN set_byte('\x00', 0, partition) || CASE WHEN length(b) <= 20 THEN b ELSE '\x02'::bytea || substr(b, 1, 7) || substr(sha256(b), 1, 12) END;

-- Locks a partition. Call it in a statement of its own: one that waited for a lock keeps its old snapshot.
CREATE OR REPLACE FUNCTION pgjoin._lock(_join text, _part integer, _generation bigint, _lane integer) RETURNS pgjoin._moment
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _calls_in_era CONSTANT integer := 32;
    _era bigint;
    _p pgjoin._partitions;
    _m pgjoin._moment;
BEGIN
    SELECT era INTO _era FROM pgjoin._partitions WHERE join_name = _join AND partition = _part ORDER BY era DESC LIMIT 1;
    -- A write, because Citus would move the shard from under a FOR UPDATE and leave the lock behind. The era may rise while it waits.
    UPDATE pgjoin._partitions SET calls = calls + 1, era = (calls + 1) / _calls_in_era
    WHERE join_name = _join AND partition = _part AND era >= _era RETURNING * INTO _p;
    IF _p.generation IS DISTINCT FROM _generation THEN
        RAISE EXCEPTION 'the definition of % has changed', _join USING ERRCODE = 'PJ002';
    END IF;
    IF _p.calls % _calls_in_era = 0 THEN
        UPDATE pgjoin._positions SET era = _p.era WHERE join_name = _join AND partition = _part AND era = _p.era - 1;
    END IF;

    SELECT _join, _part, _p.arrivals, false, _p.stream_time, max(greatest(stream_time, stored_at)),
           least(_p.pending_ttl, _p.state_ttl), _p.state_ttl, _p.results_ttl,
           _p.pending_horizon, _p.state_horizon, _p.results_horizon,
           min(stream_time) FILTER (WHERE lane <> _lane),
           min(clock_0) FILTER (WHERE lane <> _lane AND 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE lane <> _lane AND 1 = ANY (inputs)),
           bool_or(lane = _lane AND 0 = ANY (inputs)),
           bool_or(lane = _lane AND 1 = ANY (inputs)),
           min(clock_0) FILTER (WHERE 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE 1 = ANY (inputs)),
           _p.pending_swept, _p.state_swept, _p.results_swept, _p.changes_ttl, _p.dead_letters_ttl, _p.era, _p.late_0, _p.late_1
    INTO _m
    FROM pgjoin._positions
    WHERE join_name = _join AND partition = _part AND era = _p.era;
    RETURN _m;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock FROM PUBLIC;

-- Runs statements that lock the users' tables, and reports whether it could. A statement that waits for a lock makes every
-- later writer wait too, so each try is short, and lets go of all that it has.
CREATE OR REPLACE FUNCTION pgjoin._lock_briefly(_statements text[], _patience interval) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '20ms' SET client_min_messages = warning AS $$
DECLARE
    _until timestamptz := clock_timestamp() + _patience;
BEGIN
    LOOP
        BEGIN
            EXECUTE array_to_string(_statements, '; ');
            RETURN true;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > _until THEN
                RETURN false;
            END IF;
        END;
        PERFORM pg_sleep(0.2);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_briefly FROM PUBLIC;

-- Locks the partitions whose feeds erasing some of a join's rows may write to, and returns them. A query that passes rows between
-- partitions is brought to rest, so that what its feed gets next is the erasure's alone.
CREATE OR REPLACE FUNCTION pgjoin._lock_found(_join text, _found pgjoin._found[]) RETURNS integer[]
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _parts integer[] := ARRAY(SELECT DISTINCT part FROM unnest(_found) ORDER BY 1);
BEGIN
    IF _spec @? '$.query.hops ? (@ > 0)' AND _spec ? 'feed' OR NOT _spec ? 'tables' THEN
        _parts := ARRAY(SELECT generate_series(0, (_spec ->> 'partitions')::integer - 1));
    END IF;
    PERFORM pgjoin._lock_now(_join, part) FROM unnest(_parts) part;
    IF _spec ? 'feed' THEN
        PERFORM pgjoin._settle(_join);
    END IF;
    RETURN _parts;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_found FROM PUBLIC;

-- Locks a partition of a join, whatever its generation.
CREATE OR REPLACE FUNCTION pgjoin._lock_now(_join text, _partition integer) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgjoin._lock(_join, _partition, (SELECT generation FROM pgjoin._joins WHERE name = _join), _lane => -1);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_now FROM PUBLIC;

-- What a sum cannot undo by subtraction: the scale that a value gives it, and a NaN or an infinity. A sum of marks counts the
-- values of each sort in twelve digits of its own: scale n at 10^(-12n), NaN at 10^12, and the infinities at 10^24 and 10^36.
CREATE OR REPLACE FUNCTION pgjoin._mark(x numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN scale(x) = 0 THEN 1 WHEN scale(x) = 1 THEN 1e-12 WHEN scale(x) = 2 THEN 1e-24
            WHEN scale(x) > 2 THEN ('1e-' || (12 * least(scale(x), 1000))::text)::numeric
            WHEN x = 'NaN' THEN 1e12 WHEN x > 0 THEN 1e24 WHEN x < 0 THEN 1e36 END;
CREATE OR REPLACE FUNCTION pgjoin._mark(x double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x <> 0 THEN pgjoin._mark(x::numeric) END;
CREATE OR REPLACE FUNCTION pgjoin._mark(x interval) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN NULL::numeric;
CREATE OR REPLACE FUNCTION pgjoin._mark(x money) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN NULL::numeric;

-- Finds the rows of a join's feed that have a value, and the history of the rows that have been erased, and returns how many are new.
-- Unless `_is_trial`, it marks them to be blanked after the `_grace`.
CREATE OR REPLACE FUNCTION pgjoin._mark_history(_join text, _field text, _value text, _grace interval, _is_trial boolean) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _known record := pgjoin._spellings(_join, _field, _value);
    _ranges pgjoin._erased_ranges[];
    _seqs bigint[];
    _count bigint := 0;
BEGIN
    FOR _part IN 0 .. CASE WHEN _spec ? 'feed' THEN (_spec ->> 'partitions')::integer ELSE 0 END - 1 LOOP
        WITH taken AS (DELETE FROM pgjoin._erased_ranges r WHERE join_name = _join AND partition = _part AND NOT _is_trial RETURNING r)
        SELECT array_agg(r) INTO _ranges FROM taken;
        -- Where no stored row has the field, a row of the feed that has it may not have been retracted.
        _seqs := pgjoin._find_history(_join, _part, CASE WHEN _known.names IS NOT NULL THEN _field END, _known.names || _field,
                                      _known.spellings || _value, _ranges);
        _count := _count + coalesce(cardinality(_seqs), 0);
        INSERT INTO pgjoin._erased_changes SELECT _join, _part, _seqs, max(seq), clock_timestamp() + _grace FROM unnest(_seqs) seq
        HAVING count(*) > 0 AND NOT _is_trial;
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mark_history FROM PUBLIC;

-- Notes how far a sweep got, and returns what it has to report. `_until` is the last date of the stored rows that it
-- reached, and `_count` is how much it freed. It may have left something if that is `_limit` or more.
CREATE OR REPLACE FUNCTION pgjoin._mark_swept(_m pgjoin._moment, _until timestamptz, _count integer, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _complete boolean := _count < _limit;
    _state timestamptz := CASE WHEN _complete THEN _until + '1 us' ELSE _until END;
BEGIN
    UPDATE pgjoin._partitions
    SET state_swept = greatest(state_swept, _state),
        pending_swept = CASE WHEN _complete THEN _m.pending_horizon ELSE pending_swept END,
        results_swept = CASE WHEN _complete THEN _m.results_horizon ELSE results_swept END
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    -- The rows that it passed may all have been their keys' newest, which stay.
    RETURN CASE WHEN _until < _m.state_horizon THEN greatest(_count, _limit) ELSE _count END;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mark_swept FROM PUBLIC;

-- An average from its sum. That of doubles is zero where a division would underflow, as PostgreSQL's is.
CREATE OR REPLACE FUNCTION pgjoin._mean(total numeric, count bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN total / count;
CREATE OR REPLACE FUNCTION pgjoin._mean(total interval, count bigint) RETURNS interval LANGUAGE sql IMMUTABLE RETURN total / count;
CREATE OR REPLACE FUNCTION pgjoin._mean(total double precision, count bigint) RETURNS double precision
LANGUAGE sql IMMUTABLE RETURN CASE WHEN abs(total) < 5e-324::double precision * count THEN 0 ELSE total / count END;

-- Says whether a value stands by itself in a text, and not as part of a longer word, number or address. A bare number could mean
-- anything there, so it never counts.
CREATE OR REPLACE FUNCTION pgjoin._mentions(_text text, _value text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN strpos(_text COLLATE "default", _value) > 0 AND _value !~ '^[-+.0-9]+$'
   AND _text COLLATE "default" ~ (E'(?<![[:alnum:]])(?<![[:alnum:]][-._@+])' || regexp_replace(_value, '[[:punct:]]', E'\\\\\\&', 'g') || '(?![-._@+]?[[:alnum:]])');

-- Leaves out the versions of a row that lie between its first and its last in the batch, and enters them in the ledger's
-- lists. Each would take a round of its own, and leave no trace. `_stale` and `_unfit` hold arrival numbers: of changes whose
-- version is behind, and of those that can leave a trace, whose rows keep all their changes.
CREATE OR REPLACE FUNCTION pgjoin._merge_corrections(
    INOUT _changes anyarray, INOUT _applied integer[], INOUT _duplicate integer[], _keys bytea[],
    _unfit bigint[] DEFAULT NULL, _stale bigint[] DEFAULT NULL,
    -- Fields are compared by their bytes, since their types may lack equality.
    _by_image boolean DEFAULT false
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _left_out bigint[];
BEGIN
    WITH busy AS (
        SELECT c.arrival, c.n, c.key, c.id, c.l, c.r, (c.arrival IN (SELECT unnest(_stale))) IS TRUE AS stale,
               bool_or(c.deleted OR (c.arrival IN (SELECT unnest(_unfit))) IS TRUE) OVER (PARTITION BY c.key, c.id) AS unfit
        FROM unnest(_changes) c
        WHERE (c.key IN (SELECT unnest(_keys))) IS TRUE
    ), compared AS (
        SELECT *, stale OR (CASE WHEN _by_image THEN coalesce(l *= lag(l) OVER versions, r *= lag(r) OVER versions)
                                 ELSE coalesce(l = lag(l) OVER versions, r = lag(r) OVER versions) END) IS TRUE AS repeats
        FROM busy
        WHERE NOT unfit
        WINDOW versions AS (PARTITION BY key, id, stale ORDER BY arrival)
    ), placed AS (
        SELECT arrival, n, repeats, row_number() OVER versions AS place, lead(arrival, 2) OVER versions IS NULL AS among_last_two,
               lead(arrival) OVER versions IS NULL AS is_last,
               CASE WHEN _by_image THEN coalesce(first_value(l) OVER versions *= lead(l) OVER versions,
                                                 first_value(r) OVER versions *= lead(r) OVER versions)
                    ELSE coalesce(first_value(l) OVER versions = lead(l) OVER versions,
                                  first_value(r) OVER versions = lead(r) OVER versions) END AS next_is_as_first
        FROM compared
        WINDOW versions AS (PARTITION BY key, id, repeats ORDER BY arrival)
    )
    SELECT array_agg(arrival), _applied || array_agg(n) FILTER (WHERE NOT repeats), _duplicate || array_agg(n) FILTER (WHERE repeats)
    INTO _left_out, _applied, _duplicate
    FROM placed
    -- Where the last version equals the first, the one before it stays, or the last would pass for a repeat.
    WHERE repeats OR NOT (place = 1 OR is_last OR among_last_two AND next_is_as_first);

    SELECT array_agg(c) INTO _changes FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_left_out))) IS NOT TRUE;
END
$$;

-- A mirror's fields, each with its column's type and the SQL that reads it from the row `t`. It fails, naming the cause, unless
-- the table has them all.
CREATE OR REPLACE FUNCTION pgjoin._mirror_columns(_relation text, _columns jsonb)
RETURNS TABLE (field text, name text, is_id boolean, number smallint, column_type text, value text, key_type text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_relation);
    _type text;
    _base pg_type;
    _suits text[];
BEGIN
    IF _table IS NULL THEN
        RAISE EXCEPTION 'there is no table %', _relation USING ERRCODE = 'undefined_table', HINT = 'Create it, or correct the event''s `table`.';
    END IF;
    FOR field, name, _type, is_id IN SELECT * FROM jsonb_to_recordset(_columns) c (field text, "column" text, type text, is_id boolean) LOOP
        SELECT attnum, format_type(atttypid, atttypmod), atttypid INTO number, column_type, _base.oid
        FROM pg_attribute WHERE attrelid = _table AND attname = name AND attnum > 0 AND NOT attisdropped;
        IF NOT FOUND THEN
            RAISE EXCEPTION '% has no column %', _relation, quote_ident(name)
                USING ERRCODE = 'undefined_column', HINT = format('Give the field %s a `from` that names its column, or remove it.', field);
        END IF;
        LOOP
            SELECT * INTO _base FROM pg_type WHERE oid = coalesce(nullif(_base.typbasetype, 0), _base.oid);
            EXIT WHEN _base.typbasetype = 0;
        END LOOP;
        _suits := CASE
            WHEN _base.typname IN ('int2', 'int4', 'int8') THEN '{bigint,numeric}'
            WHEN _base.typname IN ('float4', 'float8') THEN '{double}'
            WHEN _base.typname IN ('timestamptz', 'timestamp') THEN '{timestamptz}'
            WHEN _base.typname IN ('json', 'jsonb') OR _base.typcategory IN ('A', 'C') THEN '{jsonb}'
            WHEN _base.typname IN ('numeric', 'date') THEN ARRAY[_base.typname::text]
            WHEN _base.typname = 'bool' THEN '{boolean}'
            WHEN _base.typname = 'uuid' THEN '{uuid,text}'
            ELSE '{text}' END;
        IF _type <> ALL (_suits) THEN
            RAISE EXCEPTION '%.% has the type %, but the field % is declared as %', _relation, quote_ident(name), column_type, field, _type
                USING ERRCODE = 'datatype_mismatch', HINT = format('Declare it as %s.', array_to_string(_suits, ' or '));
        END IF;
        -- As a text, JSON's null differs from SQL's.
        value := format(CASE _type WHEN 'text' THEN 't.%I::text' WHEN 'jsonb' THEN 'to_json(t.%I)::text' ELSE 't.%I' END, name);
        key_type := replace(_type, 'double', 'float8');
        RETURN NEXT;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_columns FROM PUBLIC;

-- The version up to which every partition of every join has read a mirror.
CREATE OR REPLACE FUNCTION pgjoin._mirror_passed(_mirror pgjoin._mirrors) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _mirror.compacted = _mirror.head THEN
        RETURN _mirror.head;
    END IF;
    RETURN (SELECT min(p.seq) FROM pgjoin._all_positions() p JOIN pgjoin._joins j ON j.name = p.join_name
            WHERE j.spec -> 'lanes' -> p.lane ->> 'mirror' = _mirror.name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_passed FROM PUBLIC;

-- The pieces of the statements that compare a mirror with its table, whose row is `t`. The fields of an id are in `k`.
CREATE OR REPLACE FUNCTION pgjoin._mirror_sql(
    _mirror pgjoin._mirrors,
    OUT id_columns text, OUT id_of_row text, OUT identity_of_id text, OUT identity_of_row text, OUT row_has_id text, OUT fields_of_row text,
    OUT unique_columns text, OUT unique_fields text
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH fields AS (
        SELECT * FROM pgjoin._mirror_columns(_mirror.relation, _mirror.columns) WITH ORDINALITY
    ), key AS (
        SELECT numbers FROM pg_index, LATERAL (SELECT (indkey::smallint[])[0:indnkeyatts - 1] AS numbers) keyed
        WHERE indrelid = _mirror.relation::regclass AND indisunique AND indisvalid AND indpred IS NULL
          AND numbers <@ ARRAY(SELECT number FROM fields WHERE is_id)
        ORDER BY indisprimary DESC, indexrelid LIMIT 1
    )
    SELECT string_agg(format('%I %s', field, column_type), ', ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('%L, t.%I', field, name), ', ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('pgjoin._key(k.%I::%s)', field, key_type), ' || ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('pgjoin._key(t.%I::%s)', name, key_type), ' || ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('t.%I = k.%I', name, field), ' AND ' ORDER BY ordinality) FILTER (WHERE is_id),
           string_agg(format('%s AS %I', value, field), ', ' ORDER BY ordinality),
           string_agg(format('t.%I', name), ', ' ORDER BY place) FILTER (WHERE is_id AND place IS NOT NULL),
           string_agg(format('k.%I', field), ', ' ORDER BY place) FILTER (WHERE is_id AND place IS NOT NULL)
    INTO id_columns, id_of_row, identity_of_id, identity_of_row, row_has_id, fields_of_row, unique_columns, unique_fields
    FROM fields, array_position((TABLE key), number) place;
    id_of_row := format('jsonb_build_object(%s)', id_of_row);
    fields_of_row := format('(SELECT to_json(_fields)::text FROM (SELECT %s) _fields)', fields_of_row);
    IF unique_columns IS NULL THEN
        RAISE EXCEPTION '% has no primary key or unique index within the event''s id', _mirror.relation
            USING ERRCODE = 'invalid_table_definition', HINT = 'Name its primary key in `id`, or add a unique index on those columns.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_sql FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._note_erased_messages(_stream text, _seqs bigint[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgjoin._erased_messages SELECT _stream, unnest(_seqs) ON CONFLICT DO NOTHING
$$;
REVOKE ALL ON FUNCTION pgjoin._note_erased_messages FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._note_forgetting(_m pgjoin._moment) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    UPDATE pgjoin._partitions SET has_forgotten = true WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era AND NOT has_forgotten;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_forgetting FROM PUBLIC;

-- The trigger on the table behind a target's view. Its arguments are the target, and then for each column of the key its name
-- in the table and in the view.
CREATE OR REPLACE FUNCTION pgjoin._note_keys() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    _key text := (SELECT string_agg(format('%I AS %I', TG_ARGV[i], TG_ARGV[i + 1]), ', ') FROM generate_series(1, TG_NARGS - 1, 2) i);
    _keys text := concat_ws(' UNION ', CASE WHEN TG_OP <> 'INSERT' THEN 'SELECT %1$s FROM _old' END,
                                       CASE WHEN TG_OP <> 'DELETE' THEN 'SELECT %1$s FROM _new' END);
BEGIN
    EXECUTE format('INSERT INTO pgjoin._stale_keys (target, size, keys) SELECT $1, count(*), json_agg(_key)
                    FROM (SELECT _key, row_number() OVER () / 5000 AS chunk FROM (%s) _key) numbered GROUP BY chunk', format(_keys, _key))
    USING TG_ARGV[0]::integer;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_keys FROM PUBLIC;

-- Counts rows that needed expired ones. `_keys` has an entry for each, of which the first spells its key.
CREATE OR REPLACE FUNCTION pgjoin._note_late(_m pgjoin._moment, _keys jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    IF _keys IS NOT NULL THEN
        UPDATE pgjoin._partitions SET after_expiry = after_expiry + cardinality(_keys), after_expiry_at = _m.latest, after_expiry_key = _keys[1]
        WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_late FROM PUBLIC;

-- Takes all the indexes and triggers of a new join to be its own.
CREATE OR REPLACE FUNCTION pgjoin._note_own_objects(_join text) RETURNS void
LANGUAGE sql AS $$
    UPDATE pgjoin._joins SET own_objects = ARRAY(SELECT label FROM pgjoin._additions(_join)) WHERE name = _join
$$;
REVOKE ALL ON FUNCTION pgjoin._note_own_objects FROM PUBLIC;

-- Counts rows that came after others of their key had expired. `_keys` has the key of each, and `_example` spells one.
CREATE OR REPLACE FUNCTION pgjoin._note_returns(_m pgjoin._moment, _keys bytea[], _example jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    -- The sweeper may have yet to reach the expired rows, and to note them.
    EXECUTE format('INSERT INTO %I._departures AS known (_key, _part, _at, _returns) SELECT key, $1, $2, count(*) FROM unnest($3) key GROUP BY key
                    ON CONFLICT (_key, _part) DO UPDATE SET _returns = known._returns + excluded._returns', _m.join_name)
    USING _part, pgjoin._dated(_m.now), _keys;
    PERFORM pgjoin._note_late(_m, array_fill(_example, ARRAY[cardinality(_keys)]));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_returns FROM PUBLIC;

-- The earliest date in a table that expires.
CREATE OR REPLACE FUNCTION pgjoin._oldest_in_table(_partition integer, _t pgjoin._expiring, OUT _oldest timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    -- A later migration may have dropped it.
    IF to_regclass(_t.relation) IS NOT NULL THEN
        EXECUTE format('SELECT %2$I FROM %1$s WHERE _part = $1 AND isfinite(%2$I) ORDER BY %2$I LIMIT 1', _t.relation, _t.time_column)
        INTO _oldest USING _partition;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._oldest_in_table FROM PUBLIC;

-- The date up to which one sweep frees the rows of a query's table: that of the `_limit`th between two dates. It is null if there are none.
CREATE OR REPLACE FUNCTION pgjoin._oldest_rows(_moment pgjoin._moment, _table text, _from timestamptz, _to timestamptz, _limit integer)
RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    _until timestamptz;
BEGIN
    IF _to > '-infinity' THEN
        EXECUTE format($sql$
            SELECT max(_at) FROM (
                SELECT _at FROM %I.%I WHERE _part = $1 AND _at < 'infinity' AND _at BETWEEN $2 AND $3 ORDER BY _at LIMIT $4) oldest$sql$,
            _moment.join_name, _table)
        INTO _until USING _moment.part, _from, _to, _limit;
    END IF;
    RETURN _until;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._oldest_rows FROM PUBLIC;

-- Adds a statement to those that undo the upgrade of a join that is under way, if one is.
CREATE OR REPLACE FUNCTION pgjoin._on_undo(_join text, _sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pgjoin._replaced_functions r SET statements = statements || _sql
    FROM pgjoin._joins j
    WHERE r.join_name = _join AND j.name = _join AND r.version = pgjoin._version_of(j.spec, 'functions');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._on_undo FROM PUBLIC;

-- Fails as a subquery that stands for a value does, if that has so many rows.
CREATE OR REPLACE FUNCTION pgjoin._one_row(rows bigint) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF rows > 1 THEN
        RAISE EXCEPTION 'more than one row returned by a subquery used as an expression' USING ERRCODE = 'cardinality_violation';
    END IF;
    RETURN true;
END
$$;

-- Locks the partition and moves the lane's position, or refuses a batch that does not start where the last one ended.
-- This check, not the lease, is what makes delivery exactly once. `_from` and `_to` are the places within a message, if any.
CREATE OR REPLACE FUNCTION pgjoin._open(_join text, _part integer, _batch pgjoin._batch, _from bigint[], _to bigint[]) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
DECLARE
    _m pgjoin._moment := pgjoin._lock(_join, _part, _batch.generation, _batch.lane);
    _own pgjoin._positions;
BEGIN
    UPDATE pgjoin._positions
    SET epoch = _batch.epoch,
        seq = _batch.seq,
        within = _to,
        stored_at = _batch.stored_at,
        stream_time = greatest(stream_time, _batch.stream_time),
        clock_0 = greatest(clock_0, _batch.clock_0),
        clock_1 = greatest(clock_1, _batch.clock_1),
        quiet = _batch.quiet
    WHERE join_name = _join AND partition = _part AND era = _m.era AND lane = _batch.lane
      AND epoch = _batch.from_epoch AND seq = _batch.from_seq AND within IS NOT DISTINCT FROM _from
    RETURNING * INTO _own;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'partition % of % is not at message % of lane %', _part, _join, _batch.from_seq, _batch.lane
            USING ERRCODE = 'PJ001';
    END IF;

    _m.final := _batch.final;
    -- Events from a feed can be dated later than their lane has got.
    _m.latest := greatest(_m.latest, _own.stream_time, _own.stored_at);
    _m.others_time := least(_m.others_time, _own.stream_time);
    _m.clock_0 := pgjoin._slowest(_m.carries_0, _own.clock_0, _m.others_clock_0);
    _m.clock_1 := pgjoin._slowest(_m.carries_1, _own.clock_1, _m.others_clock_1);
    RETURN _m;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._open(text, integer, pgjoin._batch, bigint[], bigint[]) FROM PUBLIC;
-- The first release's functions call this one.
CREATE OR REPLACE FUNCTION pgjoin._open(_join text, _part integer, _batch pgjoin._batch) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgjoin._open(_join, _part, _batch, NULL, NULL);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._open(text, integer, pgjoin._batch) FROM PUBLIC;

-- The partition of a key of a query, from its canonical bytes. The worker computes the same, so it must never change.
CREATE OR REPLACE FUNCTION pgjoin._partition_of(b bytea, partitions integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN ('x' || encode(substr(sha256(b), 1, 3), 'hex'))::bit(24)::integer % partitions;

-- The value of a setting within a join's apply function, or null if that leaves it to the session.
CREATE OR REPLACE FUNCTION pgjoin._pinned(_join text, _setting text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT substr(pin, length(_setting) + 2) FROM pg_proc, unnest(proconfig) pin
    WHERE pronamespace = to_regnamespace(quote_ident(_join)) AND proname = 'apply' AND starts_with(pin, _setting || '=')
$$;

-- Checks a table that is to expire, and indexes it for the sweeper.
CREATE OR REPLACE FUNCTION pgjoin._prepare_expiry(_join text, _table regclass, _column text, _ttl text, _event text)
RETURNS pgjoin._expiring
LANGUAGE plpgsql AS $$
DECLARE
    _key text[];
BEGIN
    IF _ttl IS NULL OR _ttl NOT IN ('pending', 'state', 'results') THEN
        RAISE EXCEPTION 'rows cannot expire under %', quote_nullable(_ttl)
            USING ERRCODE = 'undefined_object', HINT = 'Name pending, state or results.';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = _table AND relkind = 'r') THEN
        RAISE EXCEPTION '% cannot expire: it is not a plain table', _table USING ERRCODE = 'wrong_object_type';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = '_part' AND atttypid = 'integer'::regtype) THEN
        RAISE EXCEPTION '% cannot expire: it has no integer column _part', _table
            USING ERRCODE = 'undefined_column', HINT = 'Add one, and fill it with the function''s first argument.';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table AND attname = _column AND atttypid = 'timestamptz'::regtype) THEN
        RAISE EXCEPTION '% cannot expire: it has no timestamptz column %', _table, _column
            USING ERRCODE = 'undefined_column', HINT = 'Add one, and fill it with an event''s _at.';
    END IF;

    SELECT array_agg(DISTINCT k) FILTER (WHERE k IS NOT NULL) INTO _key
    FROM pgjoin._joins j, jsonb_array_elements(j.spec -> 'inputs') i
    LEFT JOIN LATERAL jsonb_array_elements_text(nullif(i #> '{routes,0,key}', 'null')) k ON true
    WHERE j.name = _join AND (i #>> '{event,name}' = _event OR _event IS NULL)
    HAVING count(*) > 0;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% cannot expire: the join takes no event named %', _table, _event USING ERRCODE = 'undefined_object';
    END IF;

    -- The condition keeps the index from the user's statements, which would take it for any `_part = part`.
    EXECUTE format('CREATE INDEX ON %s (_part, %2$I) WHERE isfinite(%2$I)', _table, _column);
    -- _run_file sees to the join's own tables, which may yet get a primary key.
    IF _table <> ALL (pgjoin._tables_of(_join)) THEN
        PERFORM pgjoin._identify_replicas(ARRAY[_table]);
    END IF;
    RETURN (_table::text, _column, _ttl, _event, _key);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._prepare_expiry FROM PUBLIC;

-- Puts in force the formats in which a join prints the values of its feed, since one from the first release may have its own.
-- The caller's SET clauses end that on the way out.
CREATE OR REPLACE FUNCTION pgjoin._read_as(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- One that is not pinned is null, which stands for the session's default.
    PERFORM set_config(s.name, pgjoin._pinned(_join, s.name), true) FROM pgjoin._settings() s WHERE s.loose;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_as FROM PUBLIC;

-- The versions after one and up to another, each with the one that it replaces. A row that has gone has a null.
CREATE OR REPLACE FUNCTION pgjoin._read_mirror(_name text, _after bigint, _until bigint, _limit integer)
RETURNS TABLE (seq bigint, before text, after text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT seq, (SELECT fields FROM pgjoin._mirror_%1$s WHERE seq = version.replaces), fields
         FROM pgjoin._mirror_%1$s version WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3', (SELECT id FROM pgjoin._mirrors WHERE name = _name))
    USING _after, _until, _limit;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_mirror FROM PUBLIC;

-- Looks at what every partition of a query has sent and taken. `_hops` is the greatest number of exchanges that a row passes.
CREATE OR REPLACE FUNCTION pgjoin._read_progress(_moment pgjoin._moment, _partitions integer, _hops integer) RETURNS pgjoin._progress
LANGUAGE plpgsql AS $$
DECLARE
    _own CONSTANT integer := _moment.part;
    _never CONSTANT timestamptz := '-infinity';
    _other record;
    _p pgjoin._progress;
BEGIN
    _p.new_times := array_fill('infinity'::timestamptz, ARRAY[_hops + 1]);
    FOR _partition IN 0 .. _partitions - 1 LOOP
        SELECT sent, freed, taken, hop_times INTO _other FROM pgjoin._partitions
        WHERE join_name = _moment.join_name AND partition = _partition ORDER BY era DESC LIMIT 1;
        _p.sent[_partition] := _other.sent;
        _p.delivered := least(_p.delivered, coalesce(_other.taken[_own], 0));
        FOR _hop IN 1 .. _hops LOOP
            _p.new_times[_hop + 1] := least(_p.new_times[_hop + 1], coalesce(_other.hop_times[_hop], _never));
        END LOOP;
        _p.settled := least(_p.settled, coalesce(_other.hop_times[_hops + 1], _never));
        IF _partition = _own THEN
            _p.starts := _own = 0 AND _other.taken IS NULL;
            _p.taken := coalesce(_other.taken, array_fill(0::bigint, ARRAY[_partitions], '{0}'));
            _p.freed := _other.freed;
            _p.old_times := _other.hop_times;
        END IF;
    END LOOP;
    _p.new_times[1] := _moment.others_time;
    RETURN _p;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._read_progress FROM PUBLIC;

-- Writes the rows of some keys to a target's table, whether or not those were held.
CREATE OR REPLACE FUNCTION pgjoin._refresh_keys(_target pgjoin._targets, _sql pgjoin._target_pieces, _keys jsonb[], _wait timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _nulls boolean;
BEGIN
    IF EXISTS (SELECT FROM pgjoin._held_keys WHERE target = _target.id) THEN
        DELETE FROM pgjoin._held_keys WHERE target = _target.id AND key = ANY (_keys);
    END IF;
    -- Values that are equal may be spelt differently, so the keys are told apart in their own types.
    FOR _nulls, _keys IN EXECUTE format(
        'SELECT _nulls, array_agg(_key) FROM (
             SELECT DISTINCT ON (%1$s) _given._key, num_nulls(%1$s) > 0 AS _nulls FROM unnest($1) _given (_key), jsonb_to_record(_given._key) _k (%2$s)
             ORDER BY %1$s) keys GROUP BY 1', _sql.key, _sql.typed_key) USING _keys
    LOOP
        EXECUTE format('SELECT pgjoin._write_keys($1, $2, $3, $4, $5, NULL::%s[])', _sql.view) USING _target, _sql, _keys, _nulls, _wait;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_keys FROM PUBLIC;

-- Adds a version for each of the ids whose row is not what the mirror last saw, and returns the new head. Since it reads the rows
-- as they are now, it does not matter in which order, or how often, an id comes. An id from the mirror has its `_identity`, since
-- its column may have changed its type since.
CREATE OR REPLACE FUNCTION pgjoin._refresh_mirror(_mirror pgjoin._mirrors, _ids jsonb[]) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    _sql record := pgjoin._mirror_sql(_mirror);
    _parse text := format('SELECT count(k) FROM unnest($1) ids (id), jsonb_to_record(ids.id) k (%s)', _sql.id_columns);
    _count bigint;
    _id jsonb;
    _valid jsonb[];
BEGIN
    BEGIN
        EXECUTE _parse USING _ids;
    EXCEPTION WHEN data_exception OR check_violation THEN
        -- No row can have an id that its column no longer takes.
        FOREACH _id IN ARRAY _ids LOOP
            BEGIN
                EXECUTE _parse USING ARRAY[_id];
                _valid := _valid || _id;
            EXCEPTION WHEN data_exception OR check_violation THEN
                IF NOT _id ? '_identity' THEN
                    INSERT INTO pgjoin._written_ids VALUES (_mirror.id, NULL);
                END IF;
                EXECUTE format('INSERT INTO pgjoin._mirror_%1$s SELECT $1 + 1, seq, identity
                                FROM (SELECT * FROM pgjoin._mirror_%1$s WHERE identity = $2 ORDER BY seq DESC LIMIT 1) last WHERE fields IS NOT NULL',
                               _mirror.id)
                USING _mirror.head, (_id ->> '_identity')::bytea;
                GET DIAGNOSTICS _count = ROW_COUNT;
                _mirror.head := _mirror.head + _count;
            END;
        END LOOP;
        _ids := _valid;
    END;

    EXECUTE format($sql$
        INSERT INTO pgjoin._mirror_%1$s
        SELECT $1 + row_number() OVER (), last.seq, named.identity, live.fields
        FROM (SELECT DISTINCT ON (1) coalesce((ids.id ->> '_identity')::bytea, %4$s) AS identity, ids.id
              FROM unnest($2) ids (id), jsonb_to_record(ids.id) k (%3$s) ORDER BY 1) named
        LEFT JOIN LATERAL (
            SELECT %7$s AS fields FROM jsonb_to_record(named.id) k (%3$s), LATERAL (SELECT * FROM %2$s t WHERE %6$s OFFSET 0) t
            WHERE %5$s = named.identity OFFSET 0) live ON true
        LEFT JOIN LATERAL (SELECT seq, fields FROM pgjoin._mirror_%1$s WHERE identity = named.identity ORDER BY seq DESC LIMIT 1) last ON true
        WHERE live.fields IS DISTINCT FROM last.fields$sql$,
        _mirror.id, _mirror.relation, _sql.id_columns, _sql.identity_of_id, _sql.identity_of_row, _sql.row_has_id, _sql.fields_of_row)
    USING _mirror.head, _ids;
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _mirror.head + _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_mirror FROM PUBLIC;

-- Brings a locked target a step nearer to its view, and says whether there is more to do at once. `_reached` is the stream time
-- up to which every row has come to rest.
CREATE OR REPLACE FUNCTION pgjoin._refresh_target(_target pgjoin._targets, _reached timestamptz, _retries boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 5000;
    _sql pgjoin._target_pieces := pgjoin._target_sql(_target);
    _keys jsonb[];
    _count bigint;
    _began timestamptz := now();
BEGIN
    -- The user's triggers find their own tables by these, and a deferred constraint has to fail where its row can be found.
    PERFORM set_config('search_path', format('pg_catalog, %s, public, pg_temp', relnamespace::regnamespace), true)
    FROM pg_class WHERE oid = _target.table_name::regclass;
    SET CONSTRAINTS ALL IMMEDIATE;

    IF _target.scanning IS NOT NULL AND (SELECT coalesce(sum(size), 0) < _limit FROM pgjoin._stale_keys WHERE target = _target.id) THEN
        PERFORM pgjoin._scan_target(_target, _sql, _limit);
    END IF;
    WITH taken AS (
        DELETE FROM pgjoin._stale_keys WHERE target = _target.id AND id = ANY (ARRAY(
            SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM pgjoin._stale_keys WHERE target = _target.id LIMIT _limit) oldest
            WHERE before < _limit))
        RETURNING keys)
    SELECT array_agg(key) INTO _keys FROM taken, jsonb_array_elements(keys::jsonb) key;
    IF _keys IS NOT NULL THEN
        PERFORM pgjoin._refresh_keys(_target, _sql, _keys, CASE WHEN _target.moves THEN 'infinity'::timestamptz END);
        -- The time is read after the view, so that it is not before that of any change which was under way there.
        UPDATE pgjoin._held_keys SET at = (SELECT max(greatest(stream_time, stored_at)) FROM pgjoin._positions WHERE join_name = _target.join_name)
        WHERE target = _target.id AND (cause IS NULL) = true AND at = 'infinity';
    END IF;
    IF cardinality(_keys) >= _limit OR _target.scanning IS NOT NULL THEN
        RETURN true;
    END IF;

    -- The tests of the cause are spelt as the index has them.
    _keys := ARRAY(SELECT key FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = true AND at < _reached LIMIT _limit);
    PERFORM pgjoin._refresh_keys(_target, _sql, _keys, NULL);
    IF cardinality(_keys) = _limit OR NOT _retries THEN
        RETURN cardinality(_keys) = _limit;
    END IF;

    -- Finding the keys to blame is slow, so few are tried, and more only if some of those have passed.
    _keys := ARRAY(SELECT key FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = false AND at < _began ORDER BY at LIMIT _limit / 10);
    PERFORM pgjoin._refresh_keys(_target, _sql, _keys, NULL);
    SELECT count(*) INTO _count FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = false AND at = _began;
    UPDATE pgjoin._targets SET retry_at = CASE WHEN _count < cardinality(_keys) THEN now() ELSE clock_timestamp() + '3 seconds' END
    WHERE id = _target.id AND _keys <> '{}';
    RETURN _count < cardinality(_keys);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_target FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._register(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
    _last integer := (_spec ->> 'partitions')::integer - 1;
BEGIN
    INSERT INTO pgjoin._joins (name, generation, spec) VALUES (_join, _generation, _spec);
    PERFORM pgjoin._note_own_objects(_join);

    INSERT INTO pgjoin._partitions (join_name, partition, generation, arrivals)
    SELECT _join, p, _generation, p::bigint << 52 FROM generate_series(0, _last) p;

    INSERT INTO pgjoin._positions (join_name, partition, lane, inputs)
    SELECT _join, p, l.n - 1, ARRAY(SELECT jsonb_array_elements_text(l.lane -> 'inputs')::integer)
    FROM generate_series(0, _last) p, jsonb_array_elements(_spec -> 'lanes') WITH ORDINALITY l (lane, n);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._register FROM PUBLIC;

-- Gives one of a join's views a new query. Postgres can only add columns at the end, so for any other change a new view takes
-- the old one's name, grants and readers.
CREATE OR REPLACE FUNCTION pgjoin._replace_view(_join text, _name text, _query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _old regclass := format('%I.%I', _join, _name);
    _create text := pgjoin._view_statement(_old, _query);
    _readers text[];
BEGIN
    EXECUTE _create;
EXCEPTION WHEN invalid_table_definition THEN
    PERFORM pgjoin._keep_additions(_join, _labels => ARRAY(SELECT label FROM pgjoin._additions(_join) WHERE relation = _name));
    _readers := ARRAY(SELECT pgjoin._view_statement(v, pg_get_viewdef(v)) FROM pgjoin._views_on(ARRAY[_old]) v);
    EXECUTE format('ALTER VIEW %s RENAME TO _replaced', _old);
    EXECUTE _create;
    EXECUTE format('ALTER VIEW %I.%I OWNER TO %s', _join, _name, (SELECT relowner::regrole FROM pg_class WHERE oid = _old));
    PERFORM pgjoin._copy_grants(_old, format('%I.%I', _join, _name)::regclass);
    PERFORM pgjoin._repoint_views(_join, _readers);
    EXECUTE format('DROP VIEW %s', _old);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._replace_view FROM PUBLIC;

-- Runs the statements that give the user's views their own text again, which then finds a join's new views.
CREATE OR REPLACE FUNCTION pgjoin._repoint_views(_join text, _statements text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _sql text;
BEGIN
    FOREACH _sql IN ARRAY _statements LOOP
        EXECUTE _sql;
    END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    RAISE EXCEPTION 'the view % does not fit the new %: %', substring(_sql FROM 'REPLACE VIEW (\S+)'), _join, SQLERRM
        USING ERRCODE = SQLSTATE, HINT = 'Drop the view first, and create it again afterwards.';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._repoint_views FROM PUBLIC;

-- Writes a dead letter for each of the rows that waited for a partner in vain. `_key` names the fields of the join key.
CREATE OR REPLACE FUNCTION pgjoin._report_expired(_moment pgjoin._moment, _rows anyarray, _event text, _awaited text, _key text[])
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _moment.join_name, _partition, least(r._since + _moment.pending_ttl, _moment.now), _event, 'expired',
           (SELECT coalesce(jsonb_object_agg(name, fields -> name), '{}') FROM unnest(_key) name),
           format('no %s came for it; it had waited since %s', _awaited, r._since), fields
    FROM (SELECT _since, to_jsonb(_fields) AS fields FROM unnest(_rows) WHERE NOT _met AND _since <= _moment.pending_horizon) r;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._report_expired FROM PUBLIC;

-- Writes a dead letter for each of the rows that a step of a query has left out. Their events have been counted already.
CREATE OR REPLACE FUNCTION pgjoin._report_rows(_moment pgjoin._moment, _step text, _reason text, _rows pgjoin._failure[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
    _at timestamptz := coalesce(nullif(_moment.latest, '-infinity'), now());
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _moment.join_name, _partition, _at, _step, _reason, key, left(cause, 1000), fields FROM unnest(_rows);
    PERFORM pgjoin._note_late(_moment, array_agg(key)) FROM unnest(_rows) WHERE _reason = 'late';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._report_rows FROM PUBLIC;

-- Puts a mirror's trigger back if that is gone, and has its whole table read again. It returns the head.
CREATE OR REPLACE FUNCTION pgjoin._resync(_name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgjoin._mirrors SET signature = NULL WHERE name = _name;
    PERFORM pgjoin._follow_tables();
    RETURN (SELECT head FROM pgjoin._mirrors WHERE name = _name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._resync FROM PUBLIC;

-- Has an `into` table compared with its view as a whole.
CREATE OR REPLACE FUNCTION pgjoin._resync_target(_join text, _relation text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pgjoin._targets SET scanning = 'view', scan_after = NULL WHERE join_name = _join AND relation = _relation
$$;
REVOKE ALL ON FUNCTION pgjoin._resync_target FROM PUBLIC;

-- A row that failed to become an unmatched result is still stored. Makes it due again and returns 'retried', or returns
-- 'stale' if it has found a partner since, or null if there is no such row.
CREATE OR REPLACE FUNCTION pgjoin._retry_due(_join text, _event text, _keys bytea[], _fields jsonb) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET timezone = 'UTC' SET extra_float_digits = 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _t record;
    _row bigint;
    _failed boolean;
    _outcome text;
BEGIN
    FOR _t IN
        SELECT * FROM pgjoin._row_tables(_join, _event) t
        WHERE EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(t.pending) AND attname = '_shown')
    LOOP
        EXECUTE format(
            'SELECT s._row, EXISTS (SELECT FROM %s w WHERE w._part = s._part AND w._row = s._row AND w._shown IS NULL)
             FROM %s s WHERE s._key = ANY ($1) AND to_jsonb(s._fields) = $2 ORDER BY 2 DESC LIMIT 1', _t.pending, _t.rows)
        INTO _row, _failed USING _keys, _fields;
        IF _failed THEN
            EXECUTE format('UPDATE %s SET _shown = false WHERE _row = $1', _t.pending) USING _row;
            RETURN 'retried';
        ELSIF _row IS NOT NULL THEN
            _outcome := 'stale';
        END IF;
    END LOOP;
    RETURN _outcome;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._retry_due FROM PUBLIC;

-- Gives each change its round within its slice. The changes of one round commute, so one pass a side applies them.
CREATE OR REPLACE FUNCTION pgjoin._rounds(_turns pgjoin._turn[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _rounds integer[] := array_fill(1, ARRAY[cardinality(_turns)]);
    _t record;
    _round integer;
    _start bigint;
    _has_leading boolean;
    _has_trailing boolean;
    _trailing_revises boolean;
    _closed boolean;
BEGIN
    PERFORM pgjoin._limit_versions(max(changes)) FROM (SELECT count(*) FROM unnest(_turns) WHERE known GROUP BY key, leads, id) counts (changes);
    FOR _t IN
        SELECT t.ordinality AS n, t.leads, t.revises, t.alone,
               row_number() OVER (PARTITION BY t.key, t.slice ORDER BY t.ordinality) = 1 AS opens,
               lag(t.ordinality) OVER (PARTITION BY t.key, t.leads, t.id ORDER BY t.ordinality) AS same_id
        FROM unnest(_turns) WITH ORDINALITY t
        WHERE (t.key IN (SELECT key FROM unnest(_turns) WHERE known OR alone)) IS TRUE
        ORDER BY t.key, t.slice, t.ordinality
    LOOP
        IF _t.opens OR _closed OR _t.alone OR _t.same_id >= _start
           OR (_t.revises AND CASE WHEN _t.leads THEN _has_trailing ELSE _has_leading END)
           OR (_t.leads AND _trailing_revises)
        THEN
            _round := CASE WHEN _t.opens THEN 1 ELSE _round + 1 END;
            _start := _t.n;
            _has_leading := false;
            _has_trailing := false;
            _trailing_revises := false;
        END IF;
        _rounds[_t.n] := _round;
        _closed := _t.alone;
        IF _t.leads THEN
            _has_leading := true;
        ELSE
            _has_trailing := true;
            _trailing_revises := _trailing_revises OR _t.revises;
        END IF;
    END LOOP;
    RETURN _rounds;
END
$$;

-- The tables that store an event's rows: one, two in a self-join, and none in a custom join.
CREATE OR REPLACE FUNCTION pgjoin._row_tables(_join text, _event text) RETURNS TABLE (rows text, pending text)
LANGUAGE sql STABLE AS $$
    SELECT format('%I.%I', _join, c.relname), format('%I.%I', _join, regexp_replace(c.relname, 'rows$', 'pending'))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = '_fields'
    WHERE c.relkind = 'r' AND c.relnamespace = to_regnamespace(quote_ident(_join)) AND c.relname ~ '^_.*_rows$'
      AND a.atttypid = to_regtype(format('%I.%I', _join, '_' || _event || '_fields'))
$$;

-- The condition that a row `stored` of one of a join's tables has a value in a field. It is null if none can.
CREATE OR REPLACE FUNCTION pgjoin._row_test(_join text, _holding jsonb, _field text, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT coalesce(
        string_agg(test, ' OR '),
        -- A query may keep a field only in the key.
        CASE WHEN jsonb_array_length(_holding -> 'key') = 1 THEN pgjoin._key_test(_holding -> 'key', _field, _value) END)
    FROM (
        SELECT pgjoin._value_test(value, type, _value) FROM pgjoin._held_columns(_join, _holding) WHERE _field = ANY (names)
        UNION ALL
        -- A row also has the columns of its results that are worked out from it alone.
        SELECT format('EXISTS (SELECT 1 FROM %I._results result WHERE result.%2$I = stored._row AND result.%2$I > 0 AND result._part = stored._part AND %s)',
                      _join, _holding ->> 'number', test)
        FROM jsonb_each(_holding -> 'derived') derived JOIN pg_attribute ON attrelid = to_regclass(format('%I._results', _join)) AND attname = key,
        pgjoin._value_test(format('result.%I', key), atttypid, _value) test
        WHERE value ? _field AND test IS NOT NULL) tests (test)
$$;

-- Runs the user's file with the join's schema first on the search path. The SET clause undoes that on the way out.
CREATE OR REPLACE FUNCTION pgjoin._run_file(_join text, _sql text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _detail text;
    _hint text;
BEGIN
    PERFORM set_config('search_path', format('%I, public', _join), true);
    EXECUTE _sql;
    PERFORM pgjoin._identify_replicas(pgjoin._tables_of(_join));
    PERFORM pgjoin._note_own_objects(_join);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL, _hint = PG_EXCEPTION_HINT;
    RAISE EXCEPTION 'joins.%.sql: %', _join, SQLERRM USING ERRCODE = SQLSTATE, DETAIL = _detail, HINT = _hint;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._run_file FROM PUBLIC;

-- The condition that the rows under two aliases have one key. With `_nulls` a null equals a null, in a way that an index can serve.
CREATE OR REPLACE FUNCTION pgjoin._same_key(_key text[], _a text, _b text, _nulls boolean) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(format(CASE WHEN _nulls THEN '(%1$s.%3$I = %2$s.%3$I OR %1$s.%3$I IS NULL AND %2$s.%3$I IS NULL)'
                                      ELSE '%s.%3$I = %2$s.%3$I' END, _a, _b, name), ' AND ')
        FROM unnest(_key) name);

-- Keeps what a join's feed adds up to, for _amend_feed in the same transaction.
CREATE OR REPLACE FUNCTION pgjoin._save_feed(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    CREATE UNLOGGED TABLE pgjoin._saved_feed (part integer, relation text, identity bytea, fields jsonb);
    FOR _part IN 0 .. (SELECT (spec ->> 'partitions')::integer - 1 FROM pgjoin._joins WHERE name = _join) LOOP
        EXECUTE format('INSERT INTO pgjoin._saved_feed SELECT $1, * FROM %I._fed_rows($1)', _join) USING _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._save_feed FROM PUBLIC;

-- Keeps what a call of a query's apply has taken, and whether it has `_sent` a parcel.
CREATE OR REPLACE FUNCTION pgjoin._save_progress(_moment pgjoin._moment, _p pgjoin._progress, _sent boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _moment.part;
    _times timestamptz[] := CASE WHEN _p.taken = _p.sent THEN _p.new_times ELSE _p.old_times END;
BEGIN
    UPDATE pgjoin._partitions SET sent = sent + _sent::integer, freed = _p.delivered, taken = _p.taken, hop_times = _times
    WHERE join_name = _moment.join_name AND partition = _part AND era >= _moment.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._save_progress FROM PUBLIC;

-- Takes a scan one chunk further: through the table's ids for the rows that are new or differ, and then through the mirror's
-- for those that have gone.
CREATE OR REPLACE FUNCTION pgjoin._scan_table(_mirror pgjoin._mirrors, _limit integer) RETURNS pgjoin._mirrors
LANGUAGE plpgsql AS $$
DECLARE
    _sql record := pgjoin._mirror_sql(_mirror);
    _ids jsonb[];
BEGIN
    IF _mirror.scan_seq IS NULL THEN
        EXECUTE format('SELECT ARRAY(SELECT %s FROM %s t WHERE %s ORDER BY %s LIMIT $2)', _sql.id_of_row, _mirror.relation,
                       CASE WHEN _mirror.scan_id IS NULL THEN 'true' ELSE
                           format('(%s) > (SELECT %s FROM jsonb_to_record($1) k (%s))', _sql.unique_columns, _sql.unique_fields, _sql.id_columns) END,
                       _sql.unique_columns)
        INTO _ids USING _mirror.scan_id, _limit;
        _mirror.scan_id := _ids[cardinality(_ids)];
        _mirror.scanned := _mirror.scanned + cardinality(_ids);
        _mirror.scan_seq := CASE WHEN cardinality(_ids) < _limit THEN 0 END;
    ELSE
        EXECUTE format('SELECT array_agg((SELECT jsonb_object_agg(key, value) FROM json_each(fields::json) WHERE key = ANY ($4))
                                         || jsonb_build_object(''_identity'', identity))
                                   FILTER (WHERE fields IS NOT NULL), coalesce(max(seq), $2)
                        FROM (SELECT * FROM pgjoin._mirror_%s WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3) chunk', _mirror.id)
        INTO _ids, _mirror.scan_seq
        USING _mirror.scan_seq, _mirror.scan_until, _limit, ARRAY(SELECT c ->> 'field' FROM jsonb_array_elements(_mirror.columns) c WHERE c -> 'is_id' = 'true');
    END IF;
    _mirror.head := pgjoin._refresh_mirror(_mirror, _ids);
    IF _mirror.scan_seq >= _mirror.scan_until THEN
        _mirror.scan_until := NULL;
    END IF;
    RETURN _mirror;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._scan_table FROM PUBLIC;

-- Takes the scan of a target one chunk further, by putting the next keys of its view or its table in the queue.
CREATE OR REPLACE FUNCTION pgjoin._scan_target(_target pgjoin._targets, _sql pgjoin._target_pieces, _limit integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _relation text := CASE _target.scanning WHEN 'view' THEN _sql.view ELSE _target.table_name END;
    _queue text := 'INSERT INTO pgjoin._stale_keys (target, size, keys) SELECT $1, count(*), json_agg(_key ORDER BY n)
                    FROM (SELECT _key, row_number() OVER () - 1 AS n FROM (SELECT %1$s FROM %2$s WHERE %3$s) _key) numbered
                    GROUP BY n / $2 RETURNING keys -> -1';
    _last json;
BEGIN
    IF _target.scan_after IS NULL THEN
        -- A null has no place in the order of the keys.
        EXECUTE format(_queue, _sql.key, _relation, format('NOT ROW(%s) IS NOT NULL', _sql.key)) USING _target.id, _limit;
    END IF;
    EXECUTE format(_queue, _sql.key, _relation, format('ROW(%1$s) IS NOT NULL AND %2$s ORDER BY %1$s LIMIT $2', _sql.key,
                   CASE WHEN _target.scan_after IS NULL THEN 'true' ELSE
                       format('(%s) > (SELECT * FROM json_to_record($3) _k (%s))', _sql.key, _sql.typed_key) END))
    INTO _last USING _target.id, _limit, _target.scan_after;
    UPDATE pgjoin._targets SET scan_after = _last, scanning = CASE WHEN _last IS NOT NULL THEN scanning WHEN scanning = 'view' THEN 'table' END
    WHERE id = _target.id;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._scan_target FROM PUBLIC;

-- Has a partition of a successor take in the next of the rows that were put by for it, and returns how many those were.
-- With none left, it emits what is due.
CREATE OR REPLACE FUNCTION pgjoin._seed_chunk(_next text, _partition integer, _generation bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 8000;
    _moment pgjoin._moment := pgjoin._lock(_next, _partition, _generation, -1);
    _table name;
    _first bigint;
    _last bigint;
BEGIN
    -- Frozen results, and then right rows, which a left row of asof picks from.
    FOR _table IN
        SELECT relname FROM pg_class WHERE oid = ANY (pgjoin._tables_of(_next)) AND relname ~ '^_seed_(results|\d+_\d)$' ORDER BY relname DESC
    LOOP
        EXECUTE format('SELECT min(_n), max(_n) FROM (SELECT _n FROM %I.%I WHERE _part = $1 ORDER BY _n LIMIT $2) chunk', _next, _table)
        INTO _first, _last USING _partition, _limit;
        CONTINUE WHEN _first IS NULL;
        PERFORM pgjoin._seed_range(_moment, _table, _first, _last);
        EXECUTE format('DELETE FROM %I.%I WHERE _part = $1 AND _n BETWEEN $2 AND $3', _next, _table) USING _partition, _first, _last;
        RETURN _last - _first + 1;
    END LOOP;
    PERFORM pgjoin._tick(_next, _partition);
    RETURN 0;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._seed_chunk FROM PUBLIC;

-- Has a successor take in a range of the rows that were put by for it. If that fails, it halves them, and makes dead letters of
-- those to blame.
CREATE OR REPLACE FUNCTION pgjoin._seed_range(_moment pgjoin._moment, _table text, _first bigint, _last bigint) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _moment.join_name;
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _next);
    _index integer := substring(_table FROM '\d+');
    _input jsonb := _spec -> 'inputs' -> _index;
    _events text[];
    _fields jsonb;
BEGIN
    IF NOT _spec ? 'query' THEN
        EXECUTE format('SELECT %I._seed($1, $2, $3, $4, $5)', _next) USING _moment.part, _moment, _table, _first, _last;
        RETURN;
    END IF;
    -- The ledger has counted these already, and the dead letter of one that fails has its fields for a body.
    _events[_index + 1] := format(
        'ARRAY(SELECT ROW(_n - %s + 1, NULL, %L, _deleted, false, _key, _id, ROW(NULL, NULL, convert_to(to_jsonb(_fields)::text, ''UTF8'')), _fields, false)::%I.%I
               FROM %3$I.%5$I WHERE _part = $1 AND _n BETWEEN %1$s AND %6$s ORDER BY _n)',
        _first, _moment.latest, _next, '_' || (_input #>> '{event,name}') || '_event', _table, _last);
    PERFORM pgjoin._call_apply(_next, _moment.part, _events, (_last - _first + 1)::integer);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
    IF _first < _last THEN
        PERFORM pgjoin._seed_range(_moment, _table, _first, (_first + _last) / 2);
        PERFORM pgjoin._seed_range(_moment, _table, (_first + _last) / 2 + 1, _last);
    ELSIF _input IS NULL OR _spec ? 'query' THEN
        RAISE;
    ELSE
        EXECUTE format('SELECT to_jsonb(_fields) FROM %I.%I WHERE _part = $1 AND _n = $2', _next, _table) INTO _fields USING _moment.part, _first;
        PERFORM pgjoin._fail(_moment, _input #>> '{event,name}', (
            SELECT jsonb_object_agg(name, _fields -> name) FROM jsonb_array_elements_text(_input #> ARRAY['routes', right(_table, 1), 'key']) name),
            _fields, SQLERRM);
        UPDATE pgjoin._dead_letters SET reason = 'no_key'
        WHERE SQLSTATE = '22PJ2' AND join_name = _next AND partition = _moment.part AND at = _moment.latest AND reason = 'failed' AND fields = _fields;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._seed_range FROM PUBLIC;

-- The new generation refuses the batches that workers have yet to send.
CREATE OR REPLACE FUNCTION pgjoin._set_paused(_join text, _paused boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT _paused AND EXISTS (SELECT FROM pgjoin._joins WHERE name = _join AND seeding = 'copied') THEN
        RAISE EXCEPTION '% has yet to take in the stored rows of its join: run `pgjoin rebuild`', _join USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM pgjoin._set_spec(_join, (SELECT spec FROM pgjoin._joins WHERE name = _join));
    UPDATE pgjoin._joins SET paused = _paused WHERE name = _join;
    UPDATE pgjoin._leases SET lag_events = NULL, last_error = NULL, stuck = false WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._set_paused FROM PUBLIC;

-- The new generation makes running workers load the spec. Its partitions, inputs and lanes must be those of the old one.
-- The join keeps its versions, since its functions and tables stay as they are.
CREATE OR REPLACE FUNCTION pgjoin._set_spec(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
BEGIN
    PERFORM pgjoin._lock_join(_join);
    UPDATE pgjoin._joins
    SET generation = _generation, spec = _spec - 'versions' || jsonb_strip_nulls(jsonb_build_object('versions', spec -> 'versions'))
    WHERE name = _join;
    UPDATE pgjoin._partitions SET generation = _generation WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._set_spec FROM PUBLIC;

-- The settings on which the value of an expression, or the text of a value, depends. The first release left those that are
-- `loose` to the session.
CREATE OR REPLACE FUNCTION pgjoin._settings() RETURNS TABLE (name text, standard text, loose boolean)
LANGUAGE sql IMMUTABLE AS $$
    VALUES ('TimeZone', 'UTC', false), ('extra_float_digits', '1', false),
           ('standard_conforming_strings', 'on', false), ('array_nulls', 'on', false), ('transform_null_equals', 'off', false),
           ('quote_all_identifiers', 'off', false),
           ('DateStyle', 'ISO, MDY', true), ('IntervalStyle', 'postgres', true), ('bytea_output', 'hex', true),
           ('xmlbinary', 'base64', true), ('default_text_search_config', 'pg_catalog.english', true),
           ('lc_monetary', 'C', true), ('lc_numeric', 'C', true), ('lc_time', 'C', true)
$$;

-- Passes all that a query has applied through its later steps. The caller holds all its partitions.
CREATE OR REPLACE FUNCTION pgjoin._settle(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _sent numeric;
    _before numeric;
BEGIN
    WHILE _spec @? '$.query.hops ? (@ > 0)' LOOP
        SELECT _sent, sum(sent) INTO _before, _sent FROM pgjoin._partitions WHERE join_name = _join;
        EXIT WHEN _sent = _before;
        PERFORM pgjoin._tick(_join, part) FROM generate_series(0, (_spec ->> 'partitions')::integer - 1) part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._settle FROM PUBLIC;

-- Removes or rewrites replayed dead letters and moves their counts. apply has counted a 'sent' one anew. An expired row
-- was counted as applied when it first came, so there is nothing to move, and it is read again unless it is stale.
-- One that is 'split' makes way for one of each of its elements.
CREATE OR REPLACE FUNCTION pgjoin._settle_letters(_join text, _outcomes jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _o record;
    _whole pgjoin._dead_letters;
BEGIN
    UPDATE pgjoin._partitions p
    SET read = read + o.again + o.more - o.sent, applied = applied + o.retried, duplicate = duplicate + o.stale,
        ignored = p.ignored + o.ignored, rejected = rejected + o.again + o.more - o.sent - o.retried - o.stale - o.ignored,
        once_rejected = once_rejected + o.sent + o.retried + o.stale + o.ignored
    FROM (
        SELECT partition,
               count(*) FILTER (WHERE expired AND outcome = 'rejected') AS again,
               count(*) FILTER (WHERE NOT expired AND outcome = 'sent') AS sent,
               count(*) FILTER (WHERE NOT expired AND outcome = 'retried') AS retried,
               count(*) FILTER (WHERE NOT expired AND outcome = 'stale') AS stale,
               count(*) FILTER (WHERE NOT expired AND outcome = 'ignored') AS ignored,
               coalesce(sum(jsonb_array_length(elements) - 1), 0) AS more
        FROM jsonb_to_recordset(_outcomes) r (partition integer, expired boolean, outcome text, elements jsonb)
        GROUP BY partition
    ) o
    WHERE p.join_name = _join AND p.partition = o.partition;

    -- A worker may have looked up a row that has now moved. The new generation makes it start afresh.
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins
    WHERE name = _join AND spec @? '$.inputs[*].locate' AND _outcomes @> '[{"outcome": "sent"}]';

    FOR _o IN
        SELECT * FROM jsonb_to_recordset(_outcomes) r
            (partition integer, at timestamptz, id bigint, outcome text, event text, reason text, field text, key jsonb, detail text, elements jsonb)
    LOOP
        IF _o.outcome = 'split' THEN
            SELECT * INTO _whole FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id;
            INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, detail, lane, stream, epoch, seq, subject, headers, body)
            SELECT _join, _o.partition, _o.at, _whole.event, _whole.reason, _whole.detail, _whole.lane, _whole.stream, _whole.epoch, _whole.seq,
                   _whole.subject, element -> 'headers', decode(element ->> 'body', 'base64')
            FROM jsonb_array_elements(_o.elements) element;
        END IF;
        IF _o.outcome = 'rejected' THEN
            UPDATE pgjoin._dead_letters
            SET event = _o.event, reason = _o.reason, field = _o.field, key = _o.key, detail = _o.detail
            WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id
              AND (event, reason, field, key, detail) IS DISTINCT FROM (_o.event, _o.reason, _o.field, _o.key, _o.detail);
        ELSE
            DELETE FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id;
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._settle_letters FROM PUBLIC;

-- A row of a feed as users see it. to_jsonb spells SQL's null and JSON's alike, so the stored row names its columns that
-- hold JSON's, for the sake of chains.
CREATE OR REPLACE FUNCTION pgjoin._shown(_fields jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _fields -> '_json_nulls' IS NULL THEN _fields ELSE _fields - '_json_nulls' END;

-- Gives the key with these values as each of a join's inputs spells it in a dead letter, and as each partition would store it.
CREATE OR REPLACE FUNCTION pgjoin._spell_key(_join text, _values text[], OUT spellings jsonb[], OUT keys bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _event text;
    _names text[];
    _spelling jsonb;
    _bytes bytea;
BEGIN
    FOR _event, _names IN
        SELECT input #>> '{event,name}', ARRAY(SELECT jsonb_array_elements_text(nullif(route -> 'key', 'null')))
        FROM jsonb_array_elements(_spec -> 'inputs') input, jsonb_array_elements(input -> 'routes') route
    LOOP
        EXECUTE (SELECT format('SELECT jsonb_build_object(%s), ''''::bytea%s FROM jsonb_populate_record(NULL::%I.%I, $1) _typed',
                               string_agg(format('%L, _typed.%1$I', name), ', '), string_agg(format(' || pgjoin._key(_typed.%I)', name), ''),
                               _join, '_' || _event || '_fields')
                 FROM unnest(_names) name)
        INTO _spelling, _bytes USING jsonb_object(_names, _values);
        spellings := spellings || _spelling;
        keys := coalesce(keys, pgjoin._stored_keys(_bytes, (_spec ->> 'partitions')::integer));
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spell_key FROM PUBLIC;

-- Gives the key of one of a query's tables that has these values, as a dead letter spells it and in its canonical bytes.
-- Both are null if the values are not of the key's types. Each part of a key has its type, or none if it is hashed.
CREATE OR REPLACE FUNCTION pgjoin._spell_step_key(_join text, _table jsonb, _values text[], OUT spelling jsonb, OUT bytes bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE (
        SELECT format($sql$SELECT jsonb_build_object(%s), ''::bytea%s%s$sql$,
                      string_agg(format('%L, %s', part ->> 'label', value), ', '),
                      string_agg(format(' || pgjoin._key(%s)', value), '') FILTER (WHERE part ? 'type'),
                      ' || int8send(hash_record_extended(ROW(' || string_agg(value, ', ') FILTER (WHERE NOT part ? 'type')
                          || ')::' || quote_ident(_join) || '.' || quote_ident(_table ->> 'hashed') || ', 0))')
        FROM jsonb_array_elements(_table -> 'key') WITH ORDINALITY parts (part, n),
        concat(quote_nullable(_values[n]), '::' || (part ->> 'type')) value)
    INTO spelling, bytes;
EXCEPTION WHEN data_exception THEN
    NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spell_step_key FROM PUBLIC;

-- The ways in which a join prints a value of a field, and all the names that the field has there. There is no spelling if no field
-- of that name can have the value, and both are null if the join stores none.
CREATE OR REPLACE FUNCTION pgjoin._spellings(_join text, _field text, _value text, OUT spellings text[], OUT names text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _sql text;
BEGIN
    SELECT array_agg(DISTINCT name), format('SELECT ARRAY[%s]::text[]', string_agg(DISTINCT
               CASE WHEN typcategory IN ('S', 'A') OR typname ~ '^json' THEN quote_literal(_value)
                    ELSE 'to_jsonb(' || pgjoin._constant(_value, type::text) || $sql$) #>> '{}'$sql$ END, ', '))
    INTO names, _sql
    FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding) held JOIN pg_type t ON t.oid = type, unnest(held.names) name
    WHERE _field = ANY (held.names);
    IF names IS NOT NULL THEN
        EXECUTE _sql INTO spellings;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spellings FROM PUBLIC;

-- Splits a batch's changes into rounds, within which their order does not matter. A new round starts at a repeated id, at a
-- correction or delete among the other side's changes of its key, and at a deadline, when a TTL runs out for one of its keys.
-- The keys that have none of these, which are most, make the first round.
CREATE OR REPLACE FUNCTION pgjoin._split_batch(
    _moment pgjoin._moment, _end pgjoin._moment, _lefts anyarray, _rights anyarray, _deadlines pgjoin._deadline[],
    -- Each change, or each correction and delete, keeps its exact place among the changes of its key.
    _serial boolean DEFAULT false, _serial_revisions boolean DEFAULT false,
    -- A change can matter to rows of any key.
    _one_key boolean DEFAULT false,
    -- Right rows are merely picked. Those then go first, and only they keep their place for the sake of the results.
    _picked boolean DEFAULT false,
    -- The arrival numbers of changes that may fail, which keep their exact place.
    _suspects bigint[] DEFAULT NULL
) RETURNS TABLE (
    moment pgjoin._moment, lefts anyarray, rights anyarray,
    -- One of its ids may be stored, and one of its changes keeps its exact place.
    revisits boolean, alone boolean,
    -- It may come upon an expired row or group to which earlier rounds did something.
    follows_expiry boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _times timestamptz[];
    _revisits boolean;
    _ordered_keys bytea[];
BEGIN
    SELECT array_agg((c).key), count(*) FILTER (WHERE (c).known) > 0 INTO _ordered_keys, _revisits
    FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c)
    WHERE (c).known OR _suspects IS NOT NULL AND ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE;
    moment := _moment;
    IF _ordered_keys IS NULL AND _deadlines = '{}' AND NOT _serial THEN
        lefts := _lefts;
        rights := _rights;
        RETURN NEXT;
        RETURN;
    END IF;

    _times := ARRAY(SELECT DISTINCT at FROM unnest(_deadlines) ORDER BY at);
    IF NOT (_serial OR _one_key) THEN
        _ordered_keys := _ordered_keys || ARRAY(SELECT DISTINCT key FROM unnest(_deadlines));
        SELECT array_agg(c) FILTER (WHERE NOT ordered AND (c).is_left), array_agg(c) FILTER (WHERE NOT ordered AND NOT (c).is_left),
               array_agg(c) FILTER (WHERE ordered AND (c).is_left), array_agg(c) FILTER (WHERE ordered AND NOT (c).is_left)
        INTO lefts, rights, _lefts, _rights
        FROM (SELECT c, ((c).key IN (SELECT unnest(_ordered_keys))) IS TRUE AS ordered
              FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c) OFFSET 0) sorted;
        IF lefts IS NOT NULL OR rights IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END IF;

    RETURN QUERY
    WITH placed AS (
        SELECT array_agg(c.whole) AS changes,
               array_agg(ROW(c.scope, c.scoped_id, c.slice, c.is_left <> _picked, c.known, c.revises, c.apart)::pgjoin._turn) AS places
        FROM (
            SELECT c AS whole, c.is_left, c.known, p.*,
                   _serial OR (c.arrival IN (SELECT unnest(_suspects))) IS TRUE OR NOT (_picked AND c.is_left) AND (
                       _serial_revisions AND p.revises
                       OR _picked AND p.slice > 0 AND (p.scope IN (
                           SELECT CASE WHEN _one_key THEN '' ELSE r.key END FROM unnest(_rights) r WHERE r.known)) IS TRUE) AS apart
            FROM unnest(_lefts || _rights) c,
            LATERAL (SELECT CASE WHEN _one_key THEN '' ELSE c.key END AS scope,
                            CASE WHEN _one_key THEN c.key || c.id ELSE c.id END AS scoped_id,
                            width_bucket(c.at, _times) AS slice, c.known AND NOT c.releases AS revises) p
            ORDER BY c.arrival, c.is_left DESC
        ) c
    )
    SELECT pgjoin._advance(_moment, _times[(place).slice]),
           array_agg(change) FILTER (WHERE (change).is_left), array_agg(change) FILTER (WHERE NOT (change).is_left),
           bool_or((place).known), bool_or((place).alone),
           (place).slice > 0 AND (round = 1 AND _revisits OR isfinite(_end.results_horizon))
    FROM (SELECT unnest(changes), unnest(places), unnest(pgjoin._rounds(places)) FROM placed) numbered (change, place, round)
    GROUP BY (place).slice, round
    ORDER BY (place).slice, round;
END
$$;

-- Copies a schema's types and functions to the nodes. Citus does so when they are created, but only if the tables
-- that they mention are distributed by then.
CREATE OR REPLACE FUNCTION pgjoin._spread(_schema text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET client_min_messages = error SET check_function_bodies = off AS $$
DECLARE
    _space oid := quote_ident(_schema)::regnamespace;
    _type regtype;
    _function record;
BEGIN
    -- A type goes along with a function that takes it. Citus does not see one that only a function's body names.
    FOR _type IN
        SELECT t.oid FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
        WHERE t.typnamespace = _space AND (c.relkind = 'c' OR t.typtype IN ('d', 'e'))
          AND NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_type'::regclass AND objid = t.oid)
    LOOP
        EXECUTE format('CREATE FUNCTION %1$I._probe(%2$s) RETURNS boolean RETURN true; DROP FUNCTION %1$I._probe', _schema, _type);
    END LOOP;

    FOR _function IN
        SELECT p.oid, p.proname, strpos(p.prosrc, 'pgjoin._read_progress(') > 0 AS reads_others FROM pg_proc p
        WHERE p.pronamespace = _space
          AND (p.proname IN ('apply', 'sweep')
               OR NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_proc'::regclass AND objid = p.oid))
    LOOP
        IF _function.proname IN ('apply', 'sweep') THEN
            -- Citus must see the partition's value to plan at all.
            EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', _function.oid::regprocedure);
            IF _function.reads_others THEN
                EXECUTE format('ALTER FUNCTION %s SET citus.allow_nested_distributed_execution = on', _function.oid::regprocedure);
            END IF;
            -- Forced, so that a replay's calls, which are in a transaction, are delegated too. That would keep a query from
            -- reading what other partitions have sent.
            PERFORM create_distributed_function(
                _function.oid::regprocedure, '$1', colocate_with => 'pgjoin._partitions', force_delegation => NOT _function.reads_others);
        ELSE
            -- create_distributed_function would have the nodes check the body, which may name a table that they lack.
            EXECUTE pg_get_functiondef(_function.oid);
        END IF;
        -- A delegated call is checked on its node, where a new function starts out open to all.
        IF NOT has_function_privilege('public', _function.oid, 'EXECUTE') THEN
            EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', _function.oid::regprocedure);
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._spread FROM PUBLIC;

-- Leaves a new successor waiting for `pgjoin rebuild`. A join that has read nothing has nothing to rebuild.
CREATE OR REPLACE FUNCTION pgjoin._stage(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF (SELECT read FROM pgjoin.ledger WHERE join_name = _join) = 0 THEN
        PERFORM pgjoin._swap(_join);
        DELETE FROM pgjoin._leases WHERE join_name = _join;
    ELSE
        PERFORM pgjoin._keep_additions(_join, _join || '__next');
        PERFORM pgjoin._inherit(_join);
        PERFORM pgjoin._set_paused(_join || '__next', true);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._stage FROM PUBLIC;

-- A sum as PostgreSQL would give it, in the type of the sample, from the totals of _summand and _mark.
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks IS NULL THEN total
            WHEN marks < 1e12 THEN round(total, greatest((min_scale(marks) + 11) / 12, min_scale(total)))
            WHEN div(marks, 1e12) % 1e12 > 0 OR marks >= 1e36 AND div(marks, 1e24) % 1e12 > 0 THEN 'NaN'
            WHEN marks < 1e36 THEN 'Infinity' ELSE '-Infinity'::numeric END;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN total;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample money) RETURNS money LANGUAGE sql STABLE RETURN total;
CREATE OR REPLACE FUNCTION pgjoin._sum(total interval, marks numeric, sample interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN total;
-- No one row is to blame for a sum that is out of range, so that is an infinity and not an error.
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks >= 1e12 THEN pgjoin._sum(total, marks, total)
            WHEN abs(total) > 1.7976931348623157e308 THEN total * 'Infinity' WHEN abs(total) < 5e-324 THEN 0 ELSE total END;
CREATE OR REPLACE FUNCTION pgjoin._sum(total numeric, marks numeric, sample real) RETURNS real
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN marks >= 1e12 THEN pgjoin._sum(total, marks, total)
            WHEN abs(total) > 3.4028235e38 THEN total * 'Infinity' WHEN abs(total) < 1e-45 THEN 0 ELSE total END;

-- A query's sums are kept in a type in which taking a value out undoes putting it in. What is not finite is left to _mark.
CREATE OR REPLACE FUNCTION pgjoin._summand(x smallint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x integer) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x bigint) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x money) RETURNS numeric LANGUAGE sql STABLE RETURN x::numeric;
CREATE OR REPLACE FUNCTION pgjoin._summand(x interval) RETURNS interval LANGUAGE sql IMMUTABLE RETURN x;
CREATE OR REPLACE FUNCTION pgjoin._summand(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN CASE WHEN scale(x) >= 0 THEN x END;
-- A cast would round; the text keeps all digits.
CREATE OR REPLACE FUNCTION pgjoin._summand(x real) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x = 0 THEN x::text::numeric END;
CREATE OR REPLACE FUNCTION pgjoin._summand(x double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN CASE WHEN x - x = 0 THEN x::text::numeric END;

-- Puts a successor in its join's place. Readers wait for the commit and then see the new views under the old names.
CREATE OR REPLACE FUNCTION pgjoin._swap(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET check_function_bodies = off
SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _join || '__next';
    _gone text := _join || '__gone';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _repoint text[];
    _sql text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    -- Whoever writes to a target locks its row, and then the view.
    PERFORM FROM pgjoin._targets WHERE join_name = _join ORDER BY id FOR UPDATE;
    PERFORM pgjoin._keep_additions(_join, _next);
    PERFORM pgjoin._end_seeding(_next);
    PERFORM pgjoin._inherit(_join);
    PERFORM pgjoin._continue_feed(_join);

    -- Users' views hold on to the old relations. Their text, run again, finds the new ones.
    _repoint := ARRAY(
        SELECT CASE WHEN v.relnamespace = _old THEN format('ALTER VIEW %I.%I SET SCHEMA %I; ', _gone, v.relname, _join) ELSE '' END
               || pgjoin._view_statement(v.oid, pg_get_viewdef(v.oid))
        FROM pgjoin._views_on(ARRAY(SELECT oid FROM pg_class WHERE relnamespace = _old AND relname NOT LIKE '\_%')) reader
        JOIN pg_class v ON v.oid = reader
        WHERE v.relnamespace <> _old OR NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = _new AND relname = v.relname) ORDER BY 1);

    EXECUTE format('ALTER SCHEMA %I RENAME TO %I; ALTER SCHEMA %I RENAME TO %1$I', _join, _gone, _next);
    -- Function bodies, and the join's name in views, are text that a rename does not reach.
    FOR _sql IN
        SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = _new AND prokind IN ('f', 'p')
        UNION ALL
        SELECT format('CREATE OR REPLACE VIEW %s AS %s', oid::regclass, pg_get_viewdef(oid))
        FROM pg_class WHERE relnamespace = _new AND relkind = 'v'
    LOOP
        IF strpos(_sql, _next) > 0 THEN
            EXECUTE replace(_sql, _next, _join);
        END IF;
    END LOOP;
    PERFORM pgjoin._repoint_views(_join, _repoint);
    -- A reader locks a view and then its tables. Taking the views' locks first keeps to that order.
    FOR _sql IN SELECT format('ALTER VIEW %s RESET (security_barrier)', oid::regclass) FROM pg_class WHERE relnamespace = _old AND relkind = 'v' LOOP
        EXECUTE _sql;
    END LOOP;
    PERFORM pgjoin._drop_schema(_gone);

    DELETE FROM pgjoin._expiry WHERE join_name = _join;
    DELETE FROM pgjoin._dead_letters WHERE join_name = _join;
    DELETE FROM pgjoin._positions WHERE join_name = _join;
    DELETE FROM pgjoin._partitions WHERE join_name = _join;
    UPDATE pgjoin._expiry SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._dead_letters SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._positions SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._partitions SET join_name = _join WHERE join_name = _next;
    UPDATE pgjoin._joins
    SET (spec, own_objects) = (SELECT spec, own_objects FROM pgjoin._joins WHERE name = _next), held_until = '-infinity', undoable = false
    WHERE name = _join;
    DELETE FROM pgjoin._joins WHERE name = _next;
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins WHERE name = _join;
    PERFORM pgjoin._follow_targets(_join);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap FROM PUBLIC;

-- Swaps if the successor is level with its join, and says whether it did.
-- Giving up on a lock well within deadlock_timeout makes this the loser of any deadlock with a reader.
CREATE OR REPLACE FUNCTION pgjoin._swap_if_level(_join text, _generation bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '400ms' AS $$
DECLARE
    _next text := _join || '__next';
    _leases pgjoin._leases[];
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF NOT pgjoin._is_level(_join, _generation) THEN
        RETURN false;
    END IF;

    -- What a lane knows of its stream goes with its positions.
    _leases := ARRAY(SELECT l FROM pgjoin._leases l WHERE join_name = _next);
    PERFORM pgjoin._swap(_join);
    DELETE FROM pgjoin._leases WHERE join_name = _join;
    INSERT INTO pgjoin._leases (join_name, lane, lost, last_loss, audit)
    SELECT _join, lane, lost, last_loss, audit FROM unnest(_leases);
    RETURN true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._swap_if_level FROM PUBLIC;

-- Returns how many went.
CREATE OR REPLACE FUNCTION pgjoin._sweep_dead_letters(_m pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
    _horizon timestamptz := _m.now - _m.dead_letters_ttl;
    _at timestamptz;
    _id bigint;
    _count integer;
BEGIN
    SELECT at, id INTO _at, _id
    FROM (SELECT at, id FROM pgjoin._dead_letters
          WHERE join_name = _m.join_name AND partition = _part AND at <= _horizon
          ORDER BY at, id LIMIT _limit) oldest
    ORDER BY at DESC, id DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    DELETE FROM pgjoin._dead_letters
    WHERE join_name = _m.join_name AND partition = _part AND at <= _at AND (at, id) <= (_at, _id);
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_dead_letters FROM PUBLIC;

-- Forgets about `_limit` keys whose rows expired twelve state TTLs ago, and returns how many. It is for a join in which no groups
-- go by those notes, and they would otherwise pile up for ever.
CREATE OR REPLACE FUNCTION pgjoin._sweep_departures(_moment pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _horizon timestamptz := greatest(_moment.results_horizon, _moment.now - least(12 * _moment.state_ttl, '1000 years'));
    _until timestamptz := pgjoin._oldest_rows(_moment, '_departures', '-infinity', _horizon, _limit);
    _count integer := 0;
BEGIN
    IF _until IS NOT NULL THEN
        EXECUTE format($sql$DELETE FROM %I._departures WHERE _part = $1 AND _at < 'infinity' AND _at <= $2$sql$, _moment.join_name)
        USING _moment.part, _until;
        GET DIAGNOSTICS _count = ROW_COUNT;
        PERFORM pgjoin._note_forgetting(_moment) WHERE to_regclass(format('%I._results', _moment.join_name)) IS NULL;
    END IF;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_departures FROM PUBLIC;

-- Removes at most `_limit` changes that are older than their TTL and no later than `_read`, which is how far the feed's
-- readers have got. Returns how many went.
CREATE OR REPLACE FUNCTION pgjoin._sweep_feed(_moment pgjoin._moment, _read bigint, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
    _horizon timestamptz := _moment.now - _moment.changes_ttl;
    _count integer;
BEGIN
    EXECUTE format($sql$
        SELECT max(seq), count(*)
        FROM (SELECT seq, at FROM %I._changes WHERE _part = $1 AND seq <= $2 ORDER BY seq LIMIT $3) oldest
        WHERE at <= $4$sql$, _moment.join_name)
    INTO _read, _count USING _partition, _read, _limit, _horizon;
    IF _count > 0 THEN
        EXECUTE format('DELETE FROM %I._changes WHERE _part = $1 AND seq <= $2', _moment.join_name) USING _partition, _read;
    END IF;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_feed FROM PUBLIC;

-- Removes the results of about `_limit` rows of each side that expired a results TTL ago, and returns how many rows those were.
CREATE OR REPLACE FUNCTION pgjoin._sweep_results(_moment pgjoin._moment, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _side text;
    _rows bigint[];
    _count integer := 0;
BEGIN
    FOREACH _side IN ARRAY '{left,right}'::text[] LOOP
        SELECT array_agg(n) INTO _rows
        FROM pgjoin._take_expiry(_moment, _side || '_results', _moment.results_horizon, _limit) entry, unnest(entry.rows) n;
        CONTINUE WHEN _rows IS NULL;
        EXECUTE format('DELETE FROM %I._results WHERE _part = $1 AND %I = ANY ($2) AND %2$I > 0', _moment.join_name, '_' || left(_side, 1))
        USING _moment.part, _rows;
        PERFORM pgjoin._note_forgetting(_moment);
        _count := _count + cardinality(_rows);
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_results FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._tables_of(_join text) RETURNS regclass[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(oid::regclass ORDER BY oid) FROM pg_class WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind IN ('r', 'p')
$$;

-- The pieces of the statements that write a target's table, whose row is `_t`, from the view's row `_v`. A key is `_k`.
-- It fails, naming the cause, unless the table suits the view.
CREATE OR REPLACE FUNCTION pgjoin._target_sql(_target pgjoin._targets) RETURNS pgjoin._target_pieces
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _table regclass := to_regclass(_target.table_name);
    _sql pgjoin._target_pieces;
    _fault text;
    _numbers smallint[];
BEGIN
    _sql.view := format('%I.%I', _target.join_name, _target.relation);
    SELECT string_agg(name, ', ' ORDER BY v.attnum), string_agg(value, ', ' ORDER BY v.attnum),
           string_agg(format('%s = %s', name, value), ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL),
           -- As JSON, values of any type can be compared, and 1.0 equals 1.00.
           format('to_jsonb(ROW(%s)) <> to_jsonb(ROW(%s))', string_agg('_t.' || name, ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL),
                  string_agg(value, ', ' ORDER BY v.attnum) FILTER (WHERE place IS NULL)),
           string_agg(name, ', ' ORDER BY place) FILTER (WHERE place > 0),
           string_agg(concat(name, ' ', CASE WHEN family = 'integer' THEN 'bigint' ELSE format_type(v.atttypid, -1) END), ', ' ORDER BY place)
               FILTER (WHERE place > 0),
           array_agg(t.attnum) FILTER (WHERE place > 0),
           min(CASE WHEN t.attnum IS NULL THEN format('it has no column %s', name)
                    WHEN place > 0 AND family <> table_family
                    THEN format('its key column %s is of type %s, and that of the results %s', name, t.atttypid::regtype, v.atttypid::regtype) END)
    INTO _sql.columns, _sql.values, _sql.assignments, _sql.differs, _sql.key, _sql.typed_key, _numbers, _fault
    FROM pg_attribute v
    LEFT JOIN pg_attribute t ON t.attrelid = _table AND t.attname = v.attname
    LEFT JOIN pg_type ty ON ty.oid = t.atttypid,
    quote_ident(v.attname) name, array_position(_target.key, v.attname::text) place,
    -- A cast to varchar(n) would cut a text short, where an assignment refuses it.
    format('_v.%s::%s', name, CASE WHEN ty.typcategory = 'S' THEN 'text' ELSE format_type(t.atttypid, t.atttypmod) END) value,
    pgjoin._key_family(v.atttypid) family, pgjoin._key_family(coalesce(nullif(ty.typbasetype, 0), ty.oid)) table_family
    WHERE v.attrelid = _sql.view::regclass AND v.attnum > 0;

    _fault := CASE
        WHEN _table IS NULL THEN 'it does not exist'
        WHEN (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = _table) THEN 'it is not an ordinary or a partitioned table'
        WHEN _fault IS NOT NULL THEN _fault
        WHEN NOT (SELECT bool_and(has_table_privilege(_table, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
        THEN format('%I lacks a privilege: GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %1$I', current_user, _target.table_name)
        -- A row that it cannot see would never be deleted.
        WHEN row_security_active(_table) AND (
            SELECT bool_or(polpermissive AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive) FROM pg_policy
            WHERE polrelid = _table AND polcmd IN ('*', 'r') AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
        ) IS NOT TRUE
        THEN format('row security may hide rows from %I: CREATE POLICY pgjoin ON %s TO %1$I USING (true)', current_user, _target.table_name)
        WHEN NOT EXISTS (SELECT FROM pg_index, LATERAL (SELECT (indkey::smallint[])[0:indnkeyatts - 1] AS numbers) keyed
                         WHERE indrelid = _table AND indisunique AND indisvalid AND indpred IS NULL AND numbers <@ _numbers)
        THEN format('it has no primary key or unique index on (%s)', _sql.key) END;
    IF _fault IS NOT NULL THEN
        RAISE EXCEPTION '% cannot be kept equal to %, since %', _target.table_name, _sql.view, _fault USING ERRCODE = 'invalid_table_definition';
    END IF;
    RETURN _sql;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._target_sql FROM PUBLIC;

-- Has a partition do all that is due, and in a query take what others have sent to it.
CREATE OR REPLACE FUNCTION pgjoin._tick(_join text, _partition integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_now(_join, _partition);
    WHILE pgjoin._call_apply(_join, _partition) LOOP
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tick FROM PUBLIC;

-- Pairs each change with the nearest change of the other side and the same key, before it and after it. A trial is a change
-- with both sides' fields, or only its own, under the arrival number of the later one: the event that its failure would be
-- blamed on. A stored row takes part as a change that arrived at 0.
CREATE OR REPLACE FUNCTION pgjoin._trials(
    _changes anyarray, OUT trial anyelement,
    -- These are variables, which DECLARE could not give this type.
    _last anyelement DEFAULT NULL, _other anyelement DEFAULT NULL
) RETURNS SETOF anyelement
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _forwards boolean;
BEGIN
    FOREACH _forwards IN ARRAY ARRAY[true, false] LOOP
        _last := NULL;
        FOR trial IN
            SELECT * FROM unnest(_changes) c WHERE c.deleted IS NOT TRUE ORDER BY c.key, CASE WHEN _forwards THEN c.arrival ELSE -c.arrival END
        LOOP
            IF trial.key IS DISTINCT FROM _last.key THEN
                _other := NULL;
            ELSIF trial.is_left <> _last.is_left THEN
                _other := _last;
            END IF;
            _last := trial;
            CONTINUE WHEN CASE WHEN _forwards THEN trial.arrival ELSE coalesce(_other.arrival, 0) END = 0;
            trial.arrival := greatest(trial.arrival, _other.arrival);
            trial.l := coalesce(trial.l, _other.l);
            trial.r := coalesce(trial.r, _other.r);
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;

-- Tries each suspect among one side's changes of a round, where it is alone in its key, and undoes that. One that fails is
-- taken out, and its cause is kept under its event's n. With `_vacates`, it becomes a delete, which the ledger does not count.
CREATE OR REPLACE FUNCTION pgjoin._try_suspects(
    INOUT _changes anyarray, INOUT _causes text[], _moment pgjoin._moment, _handler text, _suspects bigint[], _vacates boolean DEFAULT false
)
LANGUAGE plpgsql AS $$
DECLARE
    _call text := format('SELECT %I.%I($1, $2, $3, NULL)', _moment.join_name, _handler);
    _one _changes%TYPE;
    _failed bigint[];
    _deletes _changes%TYPE;
BEGIN
    FOR _one IN
        SELECT ARRAY[c] FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE
    LOOP
        BEGIN
            EXECUTE _call USING _moment.part, _moment, _one;
            RAISE SQLSTATE 'PJ004';
        EXCEPTION
            WHEN SQLSTATE 'PJ004' THEN
                NULL;
            WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
                _causes[(_one[1]).n] := left(SQLERRM, 1000);
                _failed := array_append(_failed, (_one[1]).arrival);
                IF _vacates THEN
                    _one[1].deleted := true;
                    _one[1].n := NULL;
                    _deletes := array_append(_deletes, _one[1]);
                END IF;
        END;
    END LOOP;
    IF _failed IS NOT NULL THEN
        SELECT array_agg(c) || _deletes INTO _changes
        FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_failed))) IS NOT TRUE;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._try_suspects FROM PUBLIC;

-- Gives the functions by which a join is entered the settings under which their statements run, whoever calls them.
CREATE OR REPLACE FUNCTION pgjoin._tune_functions(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _function regprocedure;
    _name name;
    -- Citus refuses SET ... FROM CURRENT.
    _formats text := (SELECT string_agg(format('SET %I = %L', name, current_setting(name)), ' ') FROM pgjoin._settings());
    -- Plans are cached, often while the tables are empty, so the planner is left no way to a row but its index.
    -- A disabled plan's cost would switch JIT on.
    _plans text := $sql$
        SET jit = off SET work_mem = '32MB' SET enable_indexscan = on SET enable_nestloop = on
        SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
        SET enable_memoize = off$sql$;
BEGIN
    FOR _function, _name IN
        SELECT oid, proname FROM pg_proc
        WHERE pronamespace = quote_ident(_join)::regnamespace AND proname IN ('apply', 'sweep', '_seed', '_erase', '_explain', '_verify', '_read_feed', '_fed_rows')
    LOOP
        EXECUTE format('ALTER FUNCTION %s %s %s', _function, _formats, CASE WHEN _name IN ('_seed', '_erase') THEN _plans END);
    END LOOP;
    -- Planning a small batch's statements afresh takes longer than running them.
    EXECUTE format('ALTER FUNCTION %1$I.apply %2$s; ALTER FUNCTION %1$I.sweep %2$s', _join, _plans || ' SET plan_cache_mode = force_generic_plan');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tune_functions FROM PUBLIC;

-- Gives a join back the functions of `_version`, as _begin_upgrade saved them, and the tables that they need.
-- The functions get the grants that are in force now.
CREATE OR REPLACE FUNCTION pgjoin._undo_upgrade(_join text, _version integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog SET check_function_bodies = off AS $$
DECLARE
    _spec jsonb;
    _saved pgjoin._replaced_functions;
    _grants jsonb;
    _sql text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._require_rebuilt(_join);
    SELECT spec INTO _spec FROM pgjoin._joins WHERE name = _join;
    IF pgjoin._version_of(_spec, 'functions') = _version THEN
        RETURN;
    END IF;
    -- The first release takes a message whole or not at all, so it could not go on from there.
    IF _version = 1 AND EXISTS (SELECT FROM pgjoin._positions WHERE join_name = _join AND within IS NOT NULL) THEN
        RAISE EXCEPTION '% has applied only some of the events in a message', _join
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Stop publishing messages that hold several events, and let a worker finish those in the stream.';
    END IF;
    DELETE FROM pgjoin._replaced_functions WHERE join_name = _join AND version = _version RETURNING * INTO _saved;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% has functions % and layout %, and this database holds no functions % for it',
            _join, pgjoin._version_of(_spec, 'functions'), pgjoin._version_of(_spec, 'layout'), _version
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Restore a backup from before the upgrade.';
    END IF;

    _grants := pgjoin._drop_functions(_join);
    FOREACH _sql IN ARRAY _saved.statements LOOP
        EXECUTE _sql;
    END LOOP;
    PERFORM pgjoin._adopt_functions(_join, _saved.spec, _grants);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._undo_upgrade FROM PUBLIC;

-- The next rows of each partition, the partitions taking turns. `place` is 1 for the row that follows the cursor.
-- Fields of more than _max_bytes are null. Nothing but printing a row tells how large it prints, so the rows are printed
-- one by one, and the page ends once that has come to 16 MiB.
CREATE OR REPLACE FUNCTION pgjoin._unpublished(_join text, _id uuid, _each integer, _max_bytes integer)
RETURNS TABLE (partition integer, seq bigint, place bigint, relation text, diff integer, at timestamptz, fields text, bytes integer)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET jit = off SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _pages text;
    _fields jsonb;
    _printed bigint := 0;
BEGIN
    -- A query for each partition, so that on Citus each goes to one node.
    SELECT string_agg(format(
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, pgjoin._shown(fields) FROM %1$I._changes
          WHERE _part = %2$s AND seq > %3$s ORDER BY seq LIMIT %4$s)', _join, p.partition, p.seq, _each), ' UNION ALL ')
    INTO _pages
    FROM pgjoin._relays r JOIN pgjoin._relay_places p USING (join_name)
    WHERE r.join_name = _join AND r.id = _id AND p.seq < p.feed_seq;
    IF _pages IS NULL THEN
        RETURN;
    END IF;
    FOR partition, seq, place, relation, diff, at, _fields IN EXECUTE
        format('SELECT * FROM (%s) f (part, seq, place, relation, diff, at, fields) ORDER BY place, part', _pages)
    LOOP
        bytes := NULL;
        fields := _fields::text;
        bytes := octet_length(fields);
        fields := CASE WHEN bytes <= _max_bytes THEN fields END;
        RETURN NEXT;
        _printed := _printed + bytes;
        EXIT WHEN _printed >= 16 << 20;
    END LOOP;
EXCEPTION WHEN program_limit_exceeded THEN
    IF _fields IS NULL OR bytes IS NOT NULL THEN
        RAISE;
    END IF;
    -- The row at hand is longer than any text can be. It must not block the feed.
    fields := NULL;
    bytes := 1 << 30;
    RETURN NEXT;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unpublished FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._unregister(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF EXISTS (SELECT FROM pgjoin._joins WHERE spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('upstream', _join))) THEN
        RAISE EXCEPTION 'another join reads %', _join
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop the joins that read it first.';
    END IF;
    PERFORM pgjoin._keep_additions(_join);
    DELETE FROM pgjoin._stale_keys WHERE target IN (SELECT id FROM pgjoin._targets WHERE join_name = _join FOR UPDATE);
    DELETE FROM pgjoin._expiry WHERE join_name = _join;
    DELETE FROM pgjoin._dead_letters WHERE join_name = _join;
    DELETE FROM pgjoin._positions WHERE join_name = _join;
    DELETE FROM pgjoin._partitions WHERE join_name = _join;
    DELETE FROM pgjoin._joins WHERE name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unregister FROM PUBLIC;

-- Those of some rows of a join that are in no stored result. It is null if the results would not show their pairs anyway.
CREATE OR REPLACE FUNCTION pgjoin._unshown_rows(_join text, _lefts bigint[], _rights bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _rows bigint[];
BEGIN
    IF (SELECT spec @? '$.tables[*].all_pairs' FROM pgjoin._joins WHERE name = _join) AND NOT pgjoin._has_column(format('%I._results', _join)::regclass, '_lt') THEN
        EXECUTE format('SELECT ARRAY(SELECT unnest($1) EXCEPT SELECT _l FROM %1$I._results WHERE _l = ANY ($1))
                            || ARRAY(SELECT unnest($2) EXCEPT SELECT _r FROM %1$I._results WHERE _r = ANY ($2) AND _r > 0)', _join)
        INTO _rows USING _lefts, _rights;
    END IF;
    RETURN _rows;
END
$$;

-- Gives one of a join's views a new query during an upgrade, and saves the old one. Replacing a view waits for all its
-- readers, so one that would come out the same is left alone.
CREATE OR REPLACE FUNCTION pgjoin._upgrade_view(_join text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _view regclass := format('%I.%I', _join, _name);
    _old text := pgjoin._view_query(_view);
    _new text;
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _join, _query);
    _new := pgjoin._view_query(format('%I._probe', _join)::regclass);
    EXECUTE format('DROP VIEW %I._probe', _join);
    IF _new <> _old THEN
        EXECUTE pgjoin._view_statement(_view, _query);
        PERFORM pgjoin._on_undo(_join, pgjoin._view_statement(_view, _old));
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._upgrade_view FROM PUBLIC;

-- Puts a join's settings in force for the rest of a migration, where _tune_functions finds them. A new join gets the standard
-- ones. One that exists, and its successor, keep those under which its stored results were worked out.
CREATE OR REPLACE FUNCTION pgjoin._use_settings(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _live text := regexp_replace(_join, '__next$', '');
    _schema oid := to_regnamespace(quote_ident(_live));
    _exists boolean := EXISTS (SELECT FROM pg_proc WHERE pronamespace = _schema AND proname = 'apply');
    -- A dump restores only where the locales that it names are installed, so none is kept without need.
    _uses_locale boolean := EXISTS (
        SELECT FROM pg_proc WHERE pronamespace = _schema
           AND CASE WHEN prokind = 'f' THEN pg_get_functiondef(oid) END ~* 'to_char|to_number|to_date|money');
BEGIN
    PERFORM set_config(s.name, coalesce(
        pgjoin._pinned(_live, s.name),
        CASE WHEN _exists AND s.loose AND (_uses_locale OR NOT starts_with(s.name, 'lc_')) THEN defaults.reset_val END,
        s.standard), true)
    FROM pgjoin._settings() s JOIN pg_settings defaults USING (name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._use_settings FROM PUBLIC;

-- The condition that an expression has a value, or an element with that value. It is null if the type has no such value.
CREATE OR REPLACE FUNCTION pgjoin._value_test(_expression text, _type regtype, _value text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT CASE WHEN typcategory = 'S' THEN format('%s::text = %L', _expression, _value)
                WHEN typcategory = 'A' THEN format('%L = ANY (%s::text[])', _value, _expression)
                WHEN typname IN ('json', 'jsonb') THEN format($sql$(%1$s #>> '{}' = %2$L OR %1$s::jsonb @> to_jsonb(%2$L::text))$sql$, _expression, _value)
                ELSE _expression || ' = ' || pgjoin._constant(_value, _type::text) END
    FROM pg_type WHERE oid = _type
$$;

-- Compares a mirror with its table in one snapshot, but for the rows whose ids are waiting.
CREATE OR REPLACE FUNCTION pgjoin._verify_mirror(_name text) RETURNS pgjoin._verdict
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO'
SET intervalstyle = 'postgres' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    _mirror pgjoin._mirrors := (SELECT m FROM pgjoin._mirrors m WHERE name = _name);
    _sql record := pgjoin._mirror_sql(_mirror);
    _verdict pgjoin._verdict := ROW('table ' || _mirror.relation, ''::text, 0::bigint, 0::bigint, NULL::text[]);
BEGIN
    PERFORM pgjoin._check_table(_mirror, _has_trigger => true);
    IF _mirror.scan_until IS NOT NULL THEN
        _verdict.skipped := 'it is being read as a whole';
        RETURN _verdict;
    END IF;
    IF NOT pgjoin._lock_briefly(ARRAY[format('LOCK %s IN ACCESS SHARE MODE', _mirror.relation)], '30 seconds') THEN
        _verdict.skipped := 'it is being altered';
        RETURN _verdict;
    END IF;
    EXECUTE format($sql$
        WITH differing AS (
            SELECT live.fields AS missing, last.fields AS unexpected
            FROM (SELECT %5$s AS identity, %6$s AS fields FROM %2$s t) live
            FULL JOIN (SELECT DISTINCT ON (identity) identity, fields FROM pgjoin._mirror_%1$s ORDER BY identity DESC, seq DESC) last USING (identity)
            WHERE live.fields IS DISTINCT FROM last.fields AND NOT EXISTS (
                SELECT FROM pgjoin._written_ids w, jsonb_to_record(w.id) k (%3$s)
                WHERE w.mirror = %1$s AND %4$s = coalesce(live.identity, last.identity)))
        SELECT count(missing), count(unexpected), ARRAY(
            SELECT line FROM differing, unnest(ARRAY['missing:    ' || missing, 'unexpected: ' || unexpected]) line WHERE line IS NOT NULL LIMIT 20)
        FROM differing$sql$,
        _mirror.id, _mirror.relation, _sql.id_columns, _sql.identity_of_id, _sql.identity_of_row, _sql.fields_of_row)
    INTO _verdict.missing, _verdict.unexpected, _verdict.rows;
    RETURN _verdict;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._verify_mirror FROM PUBLIC;

-- The version of a join's 'functions', 'layout' or 'wire' form. A spec that names none is from the first release.
CREATE OR REPLACE FUNCTION pgjoin._version_of(_spec jsonb, _part text) RETURNS integer
LANGUAGE sql IMMUTABLE RETURN coalesce((_spec -> 'versions' ->> _part)::integer, 1);

-- A view's query, with every name qualified.
CREATE OR REPLACE FUNCTION pgjoin._view_query(_view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog RETURN pg_get_viewdef(_view);

-- The statement that gives a view a query, and keeps its options.
CREATE OR REPLACE FUNCTION pgjoin._view_statement(_view regclass, _query text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog
RETURN (SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', _view, 'WITH (' || array_to_string(reloptions, ', ') || ')', _query)
        FROM pg_class WHERE oid = _view);

-- The views that read any of some relations.
CREATE OR REPLACE FUNCTION pgjoin._views_on(_relations regclass[]) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT v.oid::regclass
    FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (_relations) AND v.relkind = 'v' AND v.oid <> d.refobjid
$$;

-- Marks a successor as one that `pgjoin rebuild` may fill from the stored rows of its join.
CREATE OR REPLACE FUNCTION pgjoin._want_rows(_next text) RETURNS void
LANGUAGE sql AS $$ UPDATE pgjoin._joins SET seeding = 'wanted' WHERE name = _next $$;
REVOKE ALL ON FUNCTION pgjoin._want_rows FROM PUBLIC;

-- Makes a target's table equal to its view under some keys, which all have a null or all have none. If the table refuses, it
-- halves the keys until those to blame are alone, and holds them. A key that has no row or several is held until `_wait`, if that
-- is given. `_added` only brings the type of an array of the view's rows.
CREATE OR REPLACE FUNCTION pgjoin._write_keys(
    _target pgjoin._targets, _sql pgjoin._target_pieces, _keys jsonb[], _nulls boolean, _wait timestamptz, _added anyarray
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _given text := format('unnest($1) _given (_key), jsonb_to_record(_given._key) _k (%s)', _sql.typed_key);
    _half integer := cardinality(_keys) / 2;
    _changed _added%TYPE;
    _gone jsonb[];
    _repeated jsonb[];
    _count bigint;
    _skipped bigint := 0;
BEGIN
    EXECUTE format($sql$
        SELECT array_agg(_found._row) FILTER (WHERE _copies = 1 AND _differs IS NULL), array_agg(_found._row) FILTER (WHERE _copies = 1 AND _differs),
               array_agg(_given._key) FILTER (WHERE _copies IS NULL AND _differs IS NOT NULL), array_agg(_given._key) FILTER (WHERE _copies > 1)
        FROM %s
        LEFT JOIN LATERAL (SELECT _v AS _row, count(*) OVER () AS _copies FROM (SELECT _v FROM %s _v WHERE %s LIMIT 2) _two LIMIT 1) _found ON true
        LEFT JOIN LATERAL (SELECT %s AS _differs FROM %s _t, LATERAL (SELECT (_found._row).*) _v WHERE %s OFFSET 0) _present ON true$sql$,
        _given, _sql.view, pgjoin._same_key(_target.key, '_v', '_k', _nulls),
        format('CASE WHEN _copies = 1 THEN %s ELSE false END', _sql.differs), _target.table_name, pgjoin._same_key(_target.key, '_t', '_k', _nulls))
    INTO _added, _changed, _gone, _repeated USING _keys;

    IF _target.moves AND _wait IS NULL AND _gone IS NOT NULL THEN
        -- A row that has set off again since its key was held has left that key in the queue.
        _gone := ARRAY(SELECT unnest(_gone) EXCEPT SELECT json_array_elements(keys)::jsonb FROM pgjoin._stale_keys WHERE target = _target.id);
    END IF;
    INSERT INTO pgjoin._held_keys
    SELECT _target.id, unnest(_repeated), coalesce(_wait, now()), CASE WHEN _wait IS NULL THEN 'several rows of the results have this key' END
    UNION ALL
    SELECT _target.id, unnest(_gone), _wait, NULL WHERE _wait IS NOT NULL;

    -- No statement runs in vain, since it would fire the table's statement triggers.
    IF _wait IS NULL AND _gone <> '{}' THEN
        EXECUTE format('DELETE FROM %s _t USING %s WHERE %s', _target.table_name, _given, pgjoin._same_key(_target.key, '_t', '_k', _nulls)) USING _gone;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := greatest(cardinality(_gone) - _count, 0);
    END IF;
    IF _changed IS NOT NULL THEN
        EXECUTE format('UPDATE %s _t SET %s FROM unnest($1) _v WHERE %s', _target.table_name, _sql.assignments, pgjoin._same_key(_target.key, '_t', '_v', _nulls))
        USING _changed;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := _skipped + greatest(cardinality(_changed) - _count, 0);
    END IF;
    IF _added IS NOT NULL THEN
        EXECUTE format('INSERT INTO %s (%s) SELECT %s FROM unnest($1) _v', _target.table_name, _sql.columns, _sql.values) USING _added;
        GET DIAGNOSTICS _count = ROW_COUNT;
        _skipped := _skipped + greatest(cardinality(_added) - _count, 0);
    END IF;
    IF _skipped > 0 THEN
        RAISE EXCEPTION 'a trigger, a rule or a policy of the table has skipped the row';
    END IF;
EXCEPTION WHEN OTHERS THEN
    -- A trigger may raise any code. These classes are the server's own troubles and mistakes in SQL, but 42501 is also row security.
    IF left(SQLSTATE, 2) IN ('08', '25', '3F', '40', '42', '53', '55', '57', '58', 'XX') AND SQLSTATE <> '42501' THEN
        RAISE;
    ELSIF _half = 0 THEN
        INSERT INTO pgjoin._held_keys VALUES (_target.id, _keys[1], now(), left(SQLERRM, 1000));
    ELSE
        PERFORM pgjoin._write_keys(_target, _sql, _keys[:_half], _nulls, _wait, _added);
        PERFORM pgjoin._write_keys(_target, _sql, _keys[_half + 1:], _nulls, _wait, _added);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._write_keys FROM PUBLIC;

-- Brings the `into` table of one of a join's views a step nearer to that. It says whether there is `more` to do at once, and the
-- first and the last stream time for which anything waits. `_hurry` tries the refused keys now, and with `_at_rest` the caller
-- vouches that no row is on its way. A `fault` is saved, and changes nothing else.
CREATE OR REPLACE FUNCTION pgjoin._write_target(
    _join text, _relation text, _hurry boolean, _at_rest boolean,
    OUT more boolean, OUT first_wait timestamptz, OUT last_wait timestamptz, OUT fault text, OUT code text
) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '5s' SET plan_cache_mode = force_custom_plan SET work_mem = '32MB'
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    _target pgjoin._targets := (SELECT t FROM pgjoin._targets t WHERE join_name = _join AND relation = _relation);
    _reached timestamptz := 'infinity';
    _retries boolean := _hurry OR _target.retry_at <= now();
BEGIN
    more := false;
    IF _target.scanning IS NULL AND _target.last_error IS NULL AND NOT EXISTS (SELECT FROM pgjoin._stale_keys WHERE target = _target.id)
       AND NOT EXISTS (SELECT FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = ANY (ARRAY[true, NOT _retries])) THEN
        RETURN;
    END IF;
    SELECT * INTO _target FROM pgjoin._targets WHERE id = _target.id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        -- A migration has made the target anew.
        more := true;
        RETURN;
    END IF;
    IF NOT _at_rest THEN
        SELECT min(stream_time) INTO _reached FROM pgjoin._partitions WHERE join_name = _join;
    END IF;
    IF _target.starts_at >= _reached THEN
        first_wait := _target.starts_at;
        RETURN;
    END IF;

    BEGIN
        more := pgjoin._refresh_target(_target, _reached, _retries);
    EXCEPTION WHEN OTHERS THEN
        fault := left(SQLERRM, 1000);
        code := SQLSTATE;
    END;
    UPDATE pgjoin._targets SET last_error = fault WHERE id = _target.id AND last_error IS DISTINCT FROM fault;
    SELECT min(at), max(at) INTO first_wait, last_wait FROM pgjoin._held_keys WHERE target = _target.id AND (cause IS NULL) = true;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._write_target FROM PUBLIC;

-- Which of the given rows, counted from 1, were written at or after their time.
CREATE OR REPLACE FUNCTION pgjoin._written_since(_join text, _event text, _keys bytea[], _ids bytea[], _times timestamptz[])
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _rows text;
BEGIN
    FOR _rows IN
        SELECT rows FROM pgjoin._row_tables(_join, _event)
        UNION ALL
        -- A query's inputs are its first nodes.
        SELECT named.rows FROM pgjoin._joins j, jsonb_array_elements(j.spec -> 'inputs') WITH ORDINALITY inputs (input, n),
        format('%I._events_%s_rows', _join, n) named (rows)
        WHERE j.name = _join AND j.spec ? 'query' AND input #>> '{event,name}' = _event AND to_regclass(named.rows) IS NOT NULL
    LOOP
        -- The index is on the two columns or on their concatenation, by the kind of join.
        RETURN QUERY EXECUTE format(
            'SELECT g.n FROM unnest($1, $2, $3) WITH ORDINALITY g (key, id, at, n)
             JOIN %s s ON s._key = g.key AND s._id = g.id AND s._key || s._id = g.key || g.id AND s._at >= g.at', _rows)
        USING _keys, _ids, _times;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._written_since FROM PUBLIC;

-- Moves every join, with its data, to the nodes of a Citus cluster. Workers wait until the commit.
CREATE OR REPLACE FUNCTION pgjoin.distribute() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'this database does not have the citus extension'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus, and add the nodes.';
    END IF;
    IF EXISTS (SELECT FROM pgjoin._targets) THEN
        RAISE EXCEPTION 'into needs triggers on a join''s tables, which Citus does not allow'
            USING ERRCODE = 'feature_not_supported', HINT = 'Remove into from the joins that pgjoin.into_tables lists.';
    END IF;
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    IF NOT pgjoin._is_distributed('pgjoin._partitions') THEN
        -- Citus copies a type over a connection of its own, which would not see a schema that a view had brought
        -- along in this transaction. This sends the schemas ahead.
        FOR _name IN SELECT name FROM pgjoin._joins LOOP
            EXECUTE format('CREATE FUNCTION %1$I._probe() RETURNS boolean RETURN true; DROP FUNCTION %1$I._probe', _name);
        END LOOP;
        -- Every batch starts at this table, so none is under way once it is locked.
        LOCK pgjoin._partitions IN EXCLUSIVE MODE;
        PERFORM create_distributed_table('pgjoin._partitions', 'partition', colocate_with => 'none');
        FOREACH _name IN ARRAY '{pgjoin._positions,pgjoin._dead_letters,pgjoin._expiry}'::text[] LOOP
            PERFORM create_distributed_table(_name, 'partition', colocate_with => 'pgjoin._partitions');
        END LOOP;
    END IF;
    PERFORM pgjoin._spread('pgjoin');
    FOR _name IN SELECT name FROM pgjoin._joins ORDER BY name LOOP
        PERFORM pgjoin._distribute(_name);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.distribute FROM PUBLIC;

-- Lists a key's stored rows (the newest 500 of each side) and its newest 500 dead letters, oldest first, or a query's step by step.
-- It runs with its owner's rights, so that whoever may call it needs no access to the tables. It shows no message's bytes.
CREATE OR REPLACE FUNCTION pgjoin.explain(join_name text, VARIADIC key text[] DEFAULT '{}') RETURNS SETOF pgjoin.explanation
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET standard_conforming_strings = on SET jit = off
AS $$
DECLARE
    _names jsonb;
    _is_query boolean;
    _spellings jsonb[];
    _rows pgjoin.explanation[];
BEGIN
    SELECT coalesce(nullif(spec #> '{inputs,0,routes,0,key}', 'null'), '[]'), spec ? 'query' INTO _names, _is_query
    FROM pgjoin._joins WHERE name = join_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'there is no join named %', quote_nullable(join_name)
            USING ERRCODE = 'undefined_object', HINT = 'SELECT join_name FROM pgjoin.ledger lists the joins.';
    END IF;
    -- Each step of a query has a key of its own.
    IF NOT _is_query AND cardinality(key) <> jsonb_array_length(_names) THEN
        RAISE EXCEPTION 'the key of % is %, so give % value(s), not %', join_name, _names, jsonb_array_length(_names), cardinality(key)
            USING ERRCODE = 'invalid_parameter_value';
    END IF;

    EXECUTE format('SELECT * FROM %I._explain($1)', join_name) INTO _spellings, _rows USING key;
    IF NOT _is_query THEN
        _rows := _rows || ARRAY(SELECT pgjoin._explain_expired(join_name, key, ARRAY(SELECT row_id FROM unnest(_rows) WHERE status <> 'expired')));
    END IF;
    RETURN QUERY
    SELECT * FROM (
        SELECT * FROM unnest(_rows)
        UNION ALL
        (SELECT d.at, d.event, NULL, d.reason, concat_ws(': ', d.field, d.detail) || coalesce(' (message ' || d.seq || ' of ' || d.stream || ')', ''),
                NULL, d.fields, NULL, NULL, NULL, NULL, NULL, NULL, NULL
         FROM pgjoin._dead_letters d
         WHERE d.join_name = explain.join_name AND d.key = ANY (_spellings)
           AND jsonb_hash(d.key) = ANY (ARRAY(SELECT jsonb_hash(s) FROM unnest(_spellings) s))
         ORDER BY d.at DESC LIMIT 500)
    ) e
    ORDER BY CASE WHEN _is_query THEN e.row_id END, e.at, abs(e.row_id), e.side;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.explain FROM PUBLIC;

-- `value` is an interval such as '2 hours', or 'forever'. For pending, 'forever' means as long as state.
CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _span interval;
BEGIN
    IF ttl IS NULL OR ttl NOT IN ('pending', 'state', 'results', 'changes', 'dead_letters') THEN
        RAISE EXCEPTION 'there is no TTL named %', quote_nullable(ttl)
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'The TTLs are pending, state, results, changes and dead_letters.';
    END IF;
    IF value IS DISTINCT FROM 'forever' THEN
        -- Days and months vary in length; seconds do not.
        _span := make_interval(secs => extract(epoch FROM value::interval));
        IF _span IS NULL OR _span <= '0' OR _span > '1000 years' THEN
            RAISE EXCEPTION 'the % TTL of % cannot be %', ttl, join_name, quote_nullable(value)
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'Give a positive interval, such as ''2 hours'', or ''forever''.';
        END IF;
    END IF;

    PERFORM pgjoin._lock_join(join_name);
    EXECUTE format('UPDATE pgjoin._partitions SET %I = $1 WHERE join_name = $2', ttl || '_ttl') USING _span, join_name;
    PERFORM pgjoin._index_dates(join_name);
END
$$;

CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value interval) RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$ SELECT pgjoin.set_ttl(join_name, ttl, value::text) $$;
REVOKE ALL ON FUNCTION pgjoin.set_ttl(text, text, text), pgjoin.set_ttl(text, text, interval) FROM PUBLIC;

-- Lists a few stored keys that differ from the given one only in case, spaces, punctuation or leading zeros. It looks up the likeliest
-- spellings, and reads the start of each table for the rest, so in a large join it may miss some.
CREATE OR REPLACE FUNCTION pgjoin.similar_keys(join_name text, VARIADIC key text[] DEFAULT '{}') RETURNS SETOF text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _scanned CONSTANT integer := 100000;
    _plain CONSTANT text := $sql$ltrim(regexp_replace(lower(%s), '[[:space:][:punct:]\u00a0\u200b\ufeff]', '', 'g'), '0')$sql$;
    _search text;
    _found jsonb[];
    _all jsonb[];
BEGIN
    FOR _search IN
        SELECT format('SELECT array_agg(DISTINCT jsonb_build_array(%s)) FROM (SELECT * FROM %s LIMIT %s) stored WHERE %s',
                      string_agg(value || '::text', ', ' ORDER BY n), relation, _scanned,
                      string_agg(format(_plain, value || '::text') || ' = ' || format(_plain, quote_literal(key[n])), ' AND '))
        FROM pgjoin._holdings(join_name), jsonb_array_elements(holding -> 'key') WITH ORDINALITY parts (part, n), LATERAL (
            SELECT value FROM pgjoin._held_columns(join_name, holding) WHERE part -> 'names' ? names[1] AND type = 'text'::regtype LIMIT 1) held
        WHERE jsonb_array_length(holding -> 'key') = cardinality(key) GROUP BY relation HAVING count(*) = cardinality(key)
    LOOP
        EXECUTE _search INTO _found;
        _all := _all || _found;
    END LOOP;

    FOR _search IN SELECT format(pad, recase) FROM unnest('{btrim(v),lower(btrim(v)),upper(btrim(v))}'::text[]) recase, unnest(ARRAY['%s', $sql$%s || ' '$sql$, $sql$' ' || %s$sql$]) pad LOOP
        BEGIN
            EXECUTE format('SELECT array_agg(to_jsonb(variant)) FROM (SELECT ARRAY(SELECT %s FROM unnest($2) v)) spelt (variant)
                            WHERE EXISTS (SELECT FROM pgjoin.explain($1, VARIADIC variant))', _search) INTO _found USING join_name, key;
            _all := _all || _found;
        EXCEPTION WHEN data_exception THEN
            -- It is no value of the key's type.
        END;
    END LOOP;
    RETURN QUERY SELECT ARRAY(SELECT jsonb_array_elements_text(spelt)) FROM (SELECT DISTINCT unnest(_all)) found (spelt) WHERE spelt <> to_jsonb(key) ORDER BY 1 LIMIT 5;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.similar_keys FROM PUBLIC;

SET LOCAL check_function_bodies TO DEFAULT;
-- END FUNCTIONS

-- The first release left the names of a join's indexes to Postgres, and made them in one transaction. Where a restore has hidden
-- that, the name has to do. A hand-written join's file may have made anything.
UPDATE pgjoin._joins j SET own_objects = ARRAY(
    WITH indexes AS (
        SELECT 'index ' || quote_ident(c.relname) AS label, c.relname ~ '^_.*_(idx\d*|pkey)$' AS unnamed,
               indisprimary OR pg_get_indexdef(indexrelid, 1, true) ~ '^\(*_(?!fields)' AS private,
               count(*) OVER (PARTITION BY i.xmin::text) > 1 AS together
        FROM pg_index i JOIN pg_class c ON c.oid = indexrelid WHERE c.relnamespace = quote_ident(j.name)::regnamespace)
    SELECT label FROM indexes WHERE unnamed AND (private OR together OR NOT EXISTS (SELECT FROM indexes WHERE together))
    UNION
    SELECT label FROM pgjoin._additions(j.name) WHERE to_regclass(format('%I._expiring', j.name)) IS NOT NULL AND label !~ '^publication');

CREATE TRIGGER admit_worker BEFORE INSERT ON pgjoin._workers FOR EACH ROW EXECUTE FUNCTION pgjoin._admit_worker();
CREATE TRIGGER fence_workers AFTER INSERT ON pgjoin._own_migrations FOR EACH STATEMENT EXECUTE FUNCTION pgjoin._fence_workers();

SELECT pgjoin._spread('pgjoin') WHERE pgjoin._is_distributed('pgjoin._partitions');
