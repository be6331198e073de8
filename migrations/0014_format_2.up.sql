-- Versions and upgrades: a worker that is older than the schema is refused, and a join's functions can be replaced.

-- What this file creates belongs to the owner of the rest, also if a superuser runs it.
SELECT set_config('role', tableowner, true) FROM pg_tables
WHERE schemaname = 'pgjoin' AND tablename = '_joins' AND tableowner <> current_user;

-- Workers wait from here until the commit. Taking their locks first rules out a deadlock with them.
SELECT pgjoin._lock_join(name) FROM pgjoin._joins ORDER BY name;
SELECT pgjoin._lock_leases();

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

-- Where data goes missing though no message is rejected, as of each lane's last report.
CREATE VIEW pgjoin.warnings AS
SELECT join_name, lane, warning FROM pgjoin._leases, jsonb_array_elements_text(audit -> 'warnings') warning;

-- `pgjoin status` reads it beside pgjoin.lanes, so the roles that may read one may read the other.
DO $$
DECLARE
    _role text;
BEGIN
    FOR _role IN
        SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'pgjoin.lanes'::regclass AND privilege_type = 'SELECT' AND grantee <> relowner
    LOOP
        EXECUTE 'GRANT SELECT ON pgjoin.warnings TO ' || _role;
    END LOOP;
END
$$;

-- BEGIN FUNCTIONS. `go test ./migrations -update` writes this part from the files in functions/.
SET LOCAL check_function_bodies = off;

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
    -- By name, since a function's arguments may have changed.
    FOR _sql IN
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s%s', f, g.grantee, CASE WHEN g.grantable THEN ' WITH GRANT OPTION' END)
        FROM pgjoin._generated_functions(_join) f
        JOIN pg_proc p ON p.oid = f
        JOIN jsonb_to_recordset(_grants) g (function name, grantee text, grantable boolean) ON g.function = p.proname
    LOOP
        EXECUTE _sql;
    END LOOP;

    -- _set_spec keeps the versions that it finds.
    UPDATE pgjoin._joins SET spec = _spec WHERE name = _join;
    PERFORM pgjoin._set_spec(_join, _spec);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._adopt_functions FROM PUBLIC;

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

-- Locks the partition and moves the lane's position. It refuses a batch in another wire form than the join's functions read.
CREATE OR REPLACE FUNCTION pgjoin._begin_batch(_join text, _partition integer, _batch pgjoin._batch, _sent integer, _reads integer)
RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    IF _sent IS DISTINCT FROM _reads THEN
        RAISE EXCEPTION '% reads version % of the wire form, and this program sent version %: upgrade pgjoin', _join, _reads, _sent
            USING ERRCODE = 'PJ003';
    END IF;
    RETURN pgjoin._open(_join, _partition, _batch);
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
    IF current_setting('lock_timeout') = '0' THEN
        PERFORM set_config('lock_timeout', '10s', true);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_migration FROM PUBLIC;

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
    SET (arrivals, read, applied, duplicate, filtered, ignored, rejected, stream_time, pending_horizon, state_horizon, results_horizon) =
        (o.arrivals, o.read, o.applied, o.duplicate, o.filtered, o.ignored, o.rejected, o.stream_time, o.pending_horizon, o.state_horizon, o.results_horizon)
    FROM pgjoin._partitions o
    WHERE n.join_name = _next AND o.join_name = _join AND o.partition = n.partition;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._carry_over FROM PUBLIC;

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

-- Drops a join's generated functions and their types, and returns the grants that the functions had.
CREATE OR REPLACE FUNCTION pgjoin._drop_functions(_join text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _grants jsonb;
    _functions text;
BEGIN
    SELECT jsonb_agg(jsonb_build_object(
        'function', p.proname, 'grantable', a.is_grantable, 'grantee', coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')))
    INTO _grants
    FROM pgjoin._generated_functions(_join) f JOIN pg_proc p ON p.oid = f, aclexplode(p.proacl) a
    WHERE a.grantee <> p.proowner;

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
-- delete that comes with a row's move to another key.
CREATE OR REPLACE FUNCTION pgjoin._end_batch(
    _end pgjoin._moment, _batch pgjoin._batch, _applied integer[], _duplicate integer[], _filtered integer[]
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._close(_end, _batch, cardinality(array_remove(_applied, NULL)), cardinality(array_remove(_duplicate, NULL)),
                          cardinality(array_remove(_filtered, NULL)));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_batch FROM PUBLIC;

-- Of keys that have no rows, forgets and returns those that lost their last a results TTL ago.
CREATE OR REPLACE FUNCTION pgjoin._end_departures(_moment pgjoin._moment, INOUT _keys bytea[])
LANGUAGE plpgsql STRICT AS $$
BEGIN
    EXECUTE format($sql$
        WITH ended AS (DELETE FROM %I._departures WHERE _part = $1 AND _key = ANY ($2) AND _at <= $3 RETURNING _key)
        SELECT array_agg(_key) FROM ended$sql$, _moment.join_name)
    INTO _keys USING _moment.part, _keys, _moment.results_horizon;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_departures FROM PUBLIC;

-- The moment that a batch leads to.
CREATE OR REPLACE FUNCTION pgjoin._end_of(_batch pgjoin._batch, _moment pgjoin._moment) RETURNS pgjoin._moment
LANGUAGE plpgsql STABLE AS $$
BEGIN
    _moment.arrivals := _moment.arrivals + _batch.events;
    RETURN pgjoin._advance(_moment, _batch.stream_time);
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
BEGIN
    SELECT * INTO _now FROM pgjoin._horizons WHERE join_name = _join AND partition = _partition;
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
                CASE WHEN status = 'joined' AND this.filter THEN 'a pair is a result only if it passes the filter' END,
                'it becomes an unmatched result ' || this.emission,
                CASE WHEN this._at > this._since THEN 'corrected at ' || this._at END),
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

-- Gives a built-in join's new tables what all such tables need, and on Citus distributes them. That comes before the types
-- and functions that name the tables, which then go to the nodes as they are created.
CREATE OR REPLACE FUNCTION pgjoin._finish_tables(_join text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    _table record;
BEGIN
    FOR _table IN
        SELECT oid::regclass AS id, relname FROM pg_class
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'r' AND pg_get_replica_identity_index(oid) IS NULL
    LOOP
        -- Without an identity, a table that is in a publication would refuse every UPDATE and DELETE.
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', _table.id);
        -- Rows are only ever looked up, so ANALYZE can make do with a small sample.
        CONTINUE WHEN _table.relname NOT LIKE '\_%\_rows';
        EXECUTE (SELECT format('ALTER TABLE %s %s', _table.id, string_agg(format('ALTER %I SET STATISTICS 5', attname), ', '))
                 FROM pg_attribute WHERE attrelid = _table.id AND attnum > 0);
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

-- The functions in a join's schema that pgjoin wrote, in any release. The others are the user's.
CREATE OR REPLACE FUNCTION pgjoin._generated_functions(_join text) RETURNS SETOF regprocedure
LANGUAGE sql STABLE AS $$
    SELECT oid FROM pg_proc
    WHERE pronamespace = quote_ident(_join)::regnamespace
      AND ('pgjoin._moment'::regtype = ANY (proargtypes)
           OR proname IN ('apply', 'sweep', 'emit', 'expire', '_explain', '_fed_rows', '_read_feed', '_project', '_match')
           OR proname LIKE '\_%\_passes')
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

-- Notes that keys lost a row at the given times. A key's groups stay for one results TTL after it lost its last.
CREATE OR REPLACE FUNCTION pgjoin._note_departures(_moment pgjoin._moment, _keys bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    EXECUTE format($sql$
        INSERT INTO %I._departures AS known
        SELECT lost.key, $1, max(lost.at) FROM unnest($2, $3) lost (key, at) GROUP BY lost.key ORDER BY lost.key
        ON CONFLICT (_key, _part) DO UPDATE SET _at = excluded._at WHERE known._at < excluded._at$sql$, _moment.join_name)
    USING _partition, _keys, _times;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys)
    SELECT _moment.join_name, _partition, 'groups', lost.at, array_agg(DISTINCT lost.key)
    FROM unnest(_keys, _times) lost (key, at)
    GROUP BY lost.at;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_departures FROM PUBLIC;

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

-- Asks the sweeper to look at a side's rows when the state horizon passes their date, or `_date`. A held row has no date yet.
CREATE OR REPLACE FUNCTION pgjoin._schedule_rows(_moment pgjoin._moment, _side text, _rows anyarray, _date timestamptz DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys, ids)
    SELECT _moment.join_name, _partition, _side, coalesce(_date, r._at), array_agg(r._key), array_agg(r._id)
    FROM unnest(_rows) r
    WHERE isfinite(r._at)
    GROUP BY 4;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._schedule_rows FROM PUBLIC;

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

-- Splits a batch's changes into rounds, within which their order does not matter. A new round starts at a repeated id, at a
-- correction or delete among the other side's changes of its key, and at a deadline, when a TTL runs out for one of its keys.
-- Most batches are one round.
CREATE OR REPLACE FUNCTION pgjoin._split_batch(
    _moment pgjoin._moment, _end pgjoin._moment, _lefts anyarray, _rights anyarray,
    -- Each change, or each correction and delete, keeps its exact place among the changes of its key.
    _serial boolean DEFAULT false, _serial_revisions boolean DEFAULT false,
    -- A change can matter to rows of any key.
    _one_key boolean DEFAULT false,
    -- Given only if right rows are merely picked. Those then go first, and only they ever keep their exact place: in
    -- these keys, whose newest row may outlive its TTL within the batch.
    _aged_keys bytea[] DEFAULT NULL
) RETURNS TABLE (
    moment pgjoin._moment, lefts anyarray, rights anyarray,
    -- One of its ids may be stored, and one of its changes keeps its exact place.
    revisits boolean, alone boolean,
    -- It may come upon an expired row or group to which earlier rounds did something.
    follows_expiry boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _picked boolean := _aged_keys IS NOT NULL;
    _start timestamptz;
    _keys bytea[];
    _dates timestamptz[];
    _deadlines timestamptz[];
BEGIN
    SELECT min((c).at), bool_or((c).known), array_agg((c).key) INTO _start, revisits, _keys
    FROM (SELECT unnest(_lefts) UNION ALL SELECT unnest(_rights)) changes (c);
    IF _start IS NULL THEN
        RETURN;
    END IF;
    _moment := pgjoin._advance(_moment, _start);
    -- Only in a batch that spans a TTL can its own rows expire.
    IF _moment.now <= _end.now - least(_moment.pending_ttl, _moment.results_ttl) THEN
        _dates := ARRAY(SELECT DISTINCT pgjoin._dated(greatest(c.at, _moment.now)) FROM unnest(_lefts || _rights) c);
    END IF;
    IF _picked AND _moment.now <= _end.state_horizon THEN
        _aged_keys := ARRAY(SELECT c.key FROM unnest(_rights) c);
    END IF;
    _deadlines := pgjoin._deadlines(_moment, _end, CASE WHEN NOT _one_key THEN _keys END, _dates);

    IF NOT revisits AND NOT _serial AND _deadlines = '{}' AND coalesce(_aged_keys, '{}') = '{}' THEN
        moment := _moment;
        lefts := _lefts;
        rights := _rights;
        RETURN NEXT;
        RETURN;
    END IF;

    RETURN QUERY
    WITH placed AS (
        SELECT array_agg(c.whole) AS changes,
               array_agg(ROW(c.scope, c.scoped_id, c.slice, c.is_left <> _picked, c.known, c.revises, c.apart)::pgjoin._turn) AS places
        FROM (
            SELECT c AS whole, c.is_left, c.known, p.*,
                   _serial OR NOT (_picked AND c.is_left) AND (
                       _serial_revisions AND p.revises
                       OR (c.key IN (SELECT unnest(_aged_keys))) IS TRUE
                       OR _picked AND p.slice > 0 AND (p.scope IN (
                           SELECT CASE WHEN _one_key THEN '' ELSE r.key END FROM unnest(_rights) r WHERE r.known)) IS TRUE) AS apart
            FROM unnest(_lefts || _rights) c,
            LATERAL (SELECT CASE WHEN _one_key THEN '' ELSE c.key END AS scope,
                            CASE WHEN _one_key THEN c.key || c.id ELSE c.id END AS scoped_id,
                            width_bucket(c.at, _deadlines) AS slice, c.known AND NOT c.releases AS revises) p
            ORDER BY c.arrival, c.is_left DESC
        ) c
    )
    SELECT pgjoin._advance(_moment, _deadlines[(place).slice]),
           array_agg(change) FILTER (WHERE (change).is_left), array_agg(change) FILTER (WHERE NOT (change).is_left),
           bool_or((place).known), bool_or((place).alone),
           (place).slice > 0 AND (round = 1 AND revisits OR isfinite(_end.results_horizon))
    FROM (SELECT unnest(changes), unnest(places), unnest(pgjoin._rounds(places)) FROM placed) numbered (change, place, round)
    GROUP BY (place).slice, round
    ORDER BY (place).slice, round;
END
$$;

-- Removes at most `_limit` changes that are older than their TTL and no later than `_read`, which is how far the feed's
-- readers have got. Returns how many went.
CREATE OR REPLACE FUNCTION pgjoin._sweep_feed(_moment pgjoin._moment, _read bigint, _limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
    _horizon timestamptz := _moment.now - (
        SELECT changes_ttl FROM pgjoin._partitions WHERE join_name = _moment.join_name AND partition = _partition);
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
        _count := _count + cardinality(_rows);
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._sweep_results FROM PUBLIC;

-- Takes about `_limit` of the keys that _note_departures listed a results TTL ago, and gives those that have lost no row since.
CREATE OR REPLACE FUNCTION pgjoin._take_keys(_moment pgjoin._moment, _limit integer, OUT keys bytea[], OUT taken integer)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(key), count(*) INTO keys, taken
    FROM pgjoin._take_expiry(_moment, 'groups', _moment.results_horizon, _limit) entry, unnest(entry.keys) key;
    IF taken > 0 THEN
        EXECUTE format('SELECT array_agg(_key) FROM %I._departures WHERE _part = $1 AND _key = ANY ($2) AND _at <= $3', _moment.join_name)
        INTO keys USING _moment.part, keys, _moment.results_horizon;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_keys FROM PUBLIC;

-- Takes about `_limit` of the rows that _schedule_rows listed and whose time has come, in the order of their index.
CREATE OR REPLACE FUNCTION pgjoin._take_rows(
    _moment pgjoin._moment, _side text, _limit integer, OUT keys bytea[], OUT ids bytea[], OUT taken integer
)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(key), array_agg(id), coalesce(sum(times), 0) INTO keys, ids, taken
    FROM (SELECT listed.key, listed.id, count(*) AS times
          FROM pgjoin._take_expiry(_moment, _side, _moment.state_horizon, _limit) entry, unnest(entry.keys, entry.ids) listed (key, id)
          GROUP BY 1, 2
          ORDER BY 1, 2) distinct_rows;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._take_rows FROM PUBLIC;

-- Gives a join's apply and sweep the settings under which their statements run. Plans are cached, often while the tables are
-- empty, so the planner is left no way to a row but its index. A disabled plan's cost would switch JIT on.
CREATE OR REPLACE FUNCTION pgjoin._tune_functions(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _settings text := $sql$
        SET timezone = 'UTC' SET extra_float_digits = 1 SET jit = off SET work_mem = '32MB'
        SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
        SET enable_memoize = off$sql$;
BEGIN
    -- Planning a small batch's statements afresh takes longer than running them.
    EXECUTE format('ALTER FUNCTION %I.apply %s SET plan_cache_mode = force_generic_plan', _join, _settings);
    EXECUTE format('ALTER FUNCTION %I.sweep %s', _join, _settings);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tune_functions FROM PUBLIC;

-- A conversion to a new layout cannot be undone. A join that has read nothing may keep the new one, so that a test of
-- every down migration on an empty database passes.
CREATE OR REPLACE FUNCTION pgjoin._undo_conversion(_join text, _layout integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT read FROM pgjoin.ledger WHERE join_name = _join) > 0 THEN
        RAISE EXCEPTION 'the rows of % have layout %, and cannot be converted back to layout %',
            _join, (SELECT pgjoin._version_of(spec, 'layout') FROM pgjoin._joins WHERE name = _join), _layout
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Restore a backup from before the upgrade. The workers then replay what came after it.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._undo_conversion FROM PUBLIC;

-- Gives a join back the functions of `_version`, as _begin_upgrade saved them. They get the grants that are in force now.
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
    DELETE FROM pgjoin._replaced_functions WHERE join_name = _join AND version = _version RETURNING * INTO _saved;
    IF NOT FOUND OR pgjoin._version_of(_saved.spec, 'layout') <> pgjoin._version_of(_spec, 'layout') THEN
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
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, fields FROM %1$I._changes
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

-- Gives one of a join's views a new query during an upgrade, and saves the old one. Replacing a view waits for all its
-- readers, so one that would come out the same is left alone.
CREATE OR REPLACE FUNCTION pgjoin._upgrade_view(_join text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _view regclass := format('%I.%I', _join, _name);
    _replace text := format('CREATE OR REPLACE VIEW %I.%I %s AS ', _join, _name,
                            (SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = _view));
    _old text := pgjoin._view_query(_view);
    _new text;
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _join, _query);
    _new := pgjoin._view_query(format('%I._probe', _join)::regclass);
    EXECUTE format('DROP VIEW %I._probe', _join);
    IF _new <> _old THEN
        EXECUTE _replace || _query;
        UPDATE pgjoin._replaced_functions r SET statements = statements || (_replace || _old)
        FROM pgjoin._joins j
        WHERE r.join_name = _join AND j.name = _join AND r.version = pgjoin._version_of(j.spec, 'functions');
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._upgrade_view FROM PUBLIC;

-- The version of a join's 'functions', 'layout' or 'wire' form. A spec that names none is from the first release.
CREATE OR REPLACE FUNCTION pgjoin._version_of(_spec jsonb, _part text) RETURNS integer
LANGUAGE sql IMMUTABLE RETURN coalesce((_spec -> 'versions' ->> _part)::integer, 1);

-- A view's query, with every name qualified.
CREATE OR REPLACE FUNCTION pgjoin._view_query(_view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog RETURN pg_get_viewdef(_view);

SET LOCAL check_function_bodies TO DEFAULT;
-- END FUNCTIONS

CREATE TRIGGER admit_worker BEFORE INSERT ON pgjoin._workers FOR EACH ROW EXECUTE FUNCTION pgjoin._admit_worker();
CREATE TRIGGER fence_workers AFTER INSERT ON pgjoin._own_migrations FOR EACH STATEMENT EXECUTE FUNCTION pgjoin._fence_workers();

SELECT pgjoin._spread('pgjoin') WHERE pgjoin._is_distributed('pgjoin._partitions');
