-- Takes pgjoin's schema back to version 13, on which the first release runs.

-- Workers wait from here until the commit. The locks are taken in the order in which workers and readers take theirs, and a
-- table's comes before its rows', since a worker that waits for a row holds off an ALTER TABLE. LOCK on the view would take its
-- tables too, in another order. On Citus only the coordinator is locked here, since it would lock the nodes first.
SELECT pgjoin._lock_leases();
SET LOCAL citus.enable_ddl_propagation = off;
ALTER VIEW pgjoin.lanes RESET (security_barrier);
LOCK pgjoin._joins, pgjoin._partitions;
SET LOCAL citus.enable_ddl_propagation TO DEFAULT;
SELECT pgjoin._lock_join(name) FROM pgjoin._joins ORDER BY name;

DO $$
DECLARE
    _newer text;
    _for_good text;
BEGIN
    SELECT string_agg(name, ', ' ORDER BY name),
           string_agg(name, ', ' ORDER BY name) FILTER (
               WHERE pgjoin._version_of(spec, 'functions') > 1
                 AND name NOT IN (SELECT join_name FROM pgjoin._replaced_functions WHERE version = 1))
    INTO _newer, _for_good
    FROM pgjoin._joins
    WHERE pgjoin._version_of(spec, 'functions') > 1 OR (spec ->> 'version')::integer > 1;
    IF _newer IS NOT NULL THEN
        RAISE EXCEPTION 'these joins need version 14 of pgjoin''s schema, and cannot run on 13: %', _newer
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = coalesce(
                'This release created, rebuilt or reshaped ' || _for_good || '. To go back with the data, restore a backup from before that.',
                'First run `pgjoin migrate down` for each migration that this release generated.');
    END IF;
END
$$;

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
            ELSE round(extract(epoch FROM greatest(now(), p.stream_time) - p.stream_time), 3)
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
LEFT JOIN pgjoin._workers w ON w.id = l.owner AND w.expires_at >= now();

DROP VIEW pgjoin.warnings;
DROP TRIGGER fence_workers ON pgjoin._own_migrations;
DROP TRIGGER admit_worker ON pgjoin._workers;

-- BEGIN FUNCTIONS. `go test ./migrations -update` writes this part from the earlier migrations.
SET LOCAL check_function_bodies = off;

CREATE OR REPLACE FUNCTION pgjoin._carry_over(_join text, _tables text[])
 RETURNS void
 LANGUAGE plpgsql
 SET extra_float_digits TO '1'
 SET "DateStyle" TO 'ISO'
 SET "IntervalStyle" TO 'postgres'
AS $function$
DECLARE
    _next text := _join || '__next';
    _table text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    FOREACH _table IN ARRAY _tables LOOP
        -- The two schemas' composite types are alike but not the same, and text converts between them.
        EXECUTE format('INSERT INTO %1$I.%3$I SELECT (_new).* FROM (SELECT _old::text::%1$I.%3$I AS _new FROM %2$I.%3$I _old OFFSET 0) _all',
                       _next, _join, _table);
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._carry_over(text,text[]) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._check(_key text, _use text, _sql text, _scope text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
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
    RAISE EXCEPTION '%: %', _key, replace(SQLERRM, 'argument of WHERE', 'the condition')
        USING ERRCODE = SQLSTATE, DETAIL = 'The expression is: ' || _sql, HINT = _hint;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._check(text,text,text,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._check_feed(_key text, _upstream text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _kept bigint;
    _started bigint;
BEGIN
    PERFORM pgjoin._lock_join(_upstream);
    EXECUTE format('SELECT count(*) FROM %I._changes WHERE seq = 1', _upstream) INTO _kept;
    SELECT count(*) INTO _started FROM pgjoin._partitions WHERE join_name = _upstream AND feed_seq > 0;
    IF _kept < _started THEN
        RAISE EXCEPTION '%: the start of the feed of % has expired, so a new chain would miss rows', _key, _upstream
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Create the upstream join again along with the chain.';
    END IF;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._check_feed(text,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._claim(_m pgjoin._moment, _count integer)
 RETURNS bigint
 LANGUAGE plpgsql
AS $function$
DECLARE
    _part integer := _m.part;
    _last bigint;
BEGIN
    UPDATE pgjoin._partitions SET feed_seq = feed_seq + _count
    WHERE join_name = _m.join_name AND partition = _part
    RETURNING feed_seq INTO _last;
    RETURN _last - _count;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._claim(pgjoin._moment,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._close(_m pgjoin._moment, _batch pgjoin._batch, _applied integer, _duplicate integer, _filtered integer)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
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
    WHERE join_name = _m.join_name AND partition = _part;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._close(pgjoin._moment,pgjoin._batch,integer,integer,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._continue_feed(_join text)
 RETURNS void
 LANGUAGE plpgsql
 SET "TimeZone" TO 'UTC'
 SET extra_float_digits TO '1'
AS $function$
DECLARE
    _next text := _join || '__next';
    _had boolean := to_regclass(format('%I._changes', _join)) IS NOT NULL;
    -- A chain knows a row by its identity, so for it a row with a new identity is a change too.
    _chained boolean := EXISTS (SELECT FROM pgjoin._feed_readers WHERE upstream = _join);
    _p record;
    _count bigint;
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
        EXECUTE format('DROP VIEW %1$I.changes; DROP TABLE %1$I._changes;
                        ALTER VIEW %2$I.changes SET SCHEMA %1$I; ALTER TABLE %2$I._changes SET SCHEMA %1$I', _next, _join);
    ELSE
        EXECUTE format('TRUNCATE %I._changes', _next);
    END IF;

    FOR _p IN
        SELECT n.partition, n.stream_time, CASE WHEN _had THEN o.feed_seq ELSE 0 END AS last
        FROM pgjoin._all_partitions() n LEFT JOIN pgjoin._all_partitions() o ON o.join_name = _join AND o.partition = n.partition
        WHERE n.join_name = _next
    LOOP
        EXECUTE format($sql$
            INSERT INTO %1$I._changes
            SELECT $2 + row_number() OVER (ORDER BY diff, relation, identity), greatest($3, now()), $3, $1, diff, relation, identity, fields
            FROM (
                SELECT *, count(*) OVER (PARTITION BY relation, fields, tie, nth) AS copies
                FROM (SELECT *, row_number() OVER (PARTITION BY relation, fields, tie, diff) AS nth
                      FROM (SELECT 1 AS diff, * FROM %1$I._fed_rows($1) %2$s) every,
                      LATERAL (SELECT CASE WHEN $4 THEN identity END AS tie) t) numbered
            ) compared
            WHERE copies = 1$sql$,
            _next, CASE WHEN _had THEN format('UNION ALL SELECT -1, * FROM %I._fed_rows($1)', _join) END)
        USING _p.partition, _p.last, _p.stream_time, _chained;
        GET DIAGNOSTICS _count = ROW_COUNT;
        UPDATE pgjoin._partitions SET feed_seq = _p.last + _count WHERE join_name = _next AND partition = _p.partition;
    END LOOP;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._continue_feed(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._count_pending(_join text, _exact integer)
 RETURNS bigint
 LANGUAGE plpgsql
 STABLE SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
 SET jit TO 'off'
 SET enable_hashjoin TO 'off'
 SET enable_mergejoin TO 'off'
AS $function$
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
        WHERE relnamespace = quote_ident(_join)::regnamespace AND relkind = 'r' AND relname LIKE '\_%\_pending'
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._count_pending(text,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._create_type(_schema text, _name text, _query text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _columns text;
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _schema, _query);
    SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
    INTO _columns
    FROM pg_attribute
    WHERE attrelid = format('%I._probe', _schema)::regclass;
    EXECUTE format('DROP VIEW %I._probe', _schema);
    EXECUTE format('CREATE TYPE %I.%I AS (%s)', _schema, _name, _columns);
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._create_type(text,text,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._delivery_rounds(_deliveries pgjoin._delivery[], _count integer)
 RETURNS integer[]
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
DECLARE
    _rounds integer[] := array_fill(1, ARRAY[_count]);
    _d record;
    _round integer;
    _start integer;
BEGIN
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
$function$;
GRANT EXECUTE ON FUNCTION pgjoin._delivery_rounds(pgjoin._delivery[],integer) TO PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._duplicates(_function text, _result text, _events integer)
 RETURNS integer
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
DECLARE
    _count integer := coalesce(nullif(_result, '')::integer, 0);
BEGIN
    IF _count NOT BETWEEN 0 AND _events THEN
        -- Not a data error: the fault is the function's, and no dead letter would mend it.
        RAISE EXCEPTION '% counted % duplicates among % events', _function, _count, _events
            USING ERRCODE = 'invalid_function_definition';
    END IF;
    RETURN _count;
END
$function$;
GRANT EXECUTE ON FUNCTION pgjoin._duplicates(text,text,integer) TO PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._fail(_m pgjoin._moment, _event text, _key jsonb, _fields jsonb, _cause text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _part integer := _m.part;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    VALUES (_m.join_name, _part, _m.latest, _event, 'failed', _key, _cause, _fields);
    UPDATE pgjoin._partitions SET applied = applied - 1, rejected = rejected + 1
    WHERE join_name = _m.join_name AND partition = _part;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._fail(pgjoin._moment,text,jsonb,jsonb,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._heartbeat(_worker text, _lease interval, _connected boolean, _reports jsonb)
 RETURNS TABLE(join_name text, generation bigint, lane integer, owned boolean)
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET lock_timeout TO '1s'
 SET jit TO 'off'
 SET plan_cache_mode TO 'force_generic_plan'
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
#variable_conflict use_column
DECLARE
    _lanes integer;
    _held integer;
    _wanted integer;
BEGIN
    -- A heartbeat that a crash loses is repeated, so it need not wait for the disk.
    PERFORM set_config('synchronous_commit', 'off', true);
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._heartbeat(text,interval,boolean,jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._inherit(_join text)
 RETURNS void
 LANGUAGE plpgsql
 SET search_path TO 'pg_catalog'
AS $function$
DECLARE
    _next text := _join || '__next';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _grant text;
    _p pgjoin._partitions;
BEGIN
    FOR _grant IN
        SELECT format('GRANT %s %s TO %s%s', a.privilege_type, o.object,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (
            SELECT format('ON SCHEMA %I', _next), nspacl, nspowner FROM pg_namespace WHERE oid = _old
            UNION ALL
            SELECT format('ON %s', n.oid::regclass), o.relacl, o.relowner
            FROM pg_class o JOIN pg_class n ON n.relname = o.relname WHERE o.relnamespace = _old AND n.relnamespace = _new
            UNION ALL
            SELECT format('(%I) ON %s', oa.attname, n.oid::regclass), oa.attacl, o.relowner
            FROM pg_class o JOIN pg_class n ON n.relname = o.relname
            JOIN pg_attribute oa ON oa.attrelid = o.oid JOIN pg_attribute na ON na.attrelid = n.oid AND na.attname = oa.attname
            WHERE o.relnamespace = _old AND n.relnamespace = _new
            UNION ALL
            SELECT format('ON FUNCTION %s', n.oid::regprocedure), o.proacl, o.proowner
            FROM pg_proc o JOIN pg_proc n ON n.proname = o.proname WHERE o.pronamespace = _old AND n.pronamespace = _new
        ) o (object, acl, owner), aclexplode(o.acl) a
        WHERE a.grantee <> o.owner
    LOOP
        EXECUTE _grant;
    END LOOP;

    SELECT * INTO _p FROM pgjoin._partitions WHERE join_name = _join AND partition = 0;
    PERFORM pgjoin._lock_join(_next);
    UPDATE pgjoin._partitions
    SET pending_ttl = _p.pending_ttl, state_ttl = _p.state_ttl, results_ttl = _p.results_ttl,
        changes_ttl = _p.changes_ttl, dead_letters_ttl = _p.dead_letters_ttl
    WHERE join_name = _next;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._inherit(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._lock(_join text, _part integer, _generation bigint, _lane integer)
 RETURNS pgjoin._moment
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
DECLARE
    _p pgjoin._partitions;
    _m pgjoin._moment;
BEGIN
    -- A write, because Citus would move the shard from under a FOR UPDATE and leave the lock behind.
    UPDATE pgjoin._partitions SET arrivals = arrivals WHERE join_name = _join AND partition = _part RETURNING * INTO _p;
    IF _p.generation IS DISTINCT FROM _generation THEN
        RAISE EXCEPTION 'the definition of % has changed', _join USING ERRCODE = 'PJ002';
    END IF;

    SELECT _join, _part, _p.arrivals, false, _p.stream_time, max(stream_time),
           least(_p.pending_ttl, _p.state_ttl), _p.state_ttl, _p.results_ttl,
           _p.pending_horizon, _p.state_horizon, _p.results_horizon,
           min(stream_time) FILTER (WHERE lane <> _lane),
           min(clock_0) FILTER (WHERE lane <> _lane AND 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE lane <> _lane AND 1 = ANY (inputs)),
           bool_or(lane = _lane AND 0 = ANY (inputs)),
           bool_or(lane = _lane AND 1 = ANY (inputs)),
           min(clock_0) FILTER (WHERE 0 = ANY (inputs)),
           min(clock_1) FILTER (WHERE 1 = ANY (inputs))
    INTO _m
    FROM pgjoin._positions
    WHERE join_name = _join AND partition = _part;
    RETURN _m;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._lock(text,integer,bigint,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._open(_join text, _part integer, _batch pgjoin._batch)
 RETURNS pgjoin._moment
 LANGUAGE plpgsql
AS $function$
DECLARE
    _m pgjoin._moment := pgjoin._lock(_join, _part, _batch.generation, _batch.lane);
    _own pgjoin._positions;
BEGIN
    UPDATE pgjoin._positions
    SET epoch = _batch.epoch,
        seq = _batch.seq,
        stored_at = _batch.stored_at,
        stream_time = greatest(stream_time, _batch.stream_time),
        clock_0 = greatest(clock_0, _batch.clock_0),
        clock_1 = greatest(clock_1, _batch.clock_1),
        quiet = _batch.quiet
    WHERE join_name = _join AND partition = _part AND lane = _batch.lane
      AND epoch = _batch.from_epoch AND seq = _batch.from_seq
    RETURNING * INTO _own;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'partition % of % is not at message % of lane %', _part, _join, _batch.from_seq, _batch.lane
            USING ERRCODE = 'PJ001';
    END IF;

    _m.final := _batch.final;
    _m.latest := greatest(_m.latest, _own.stream_time);
    -- Events from a feed can be dated later than their lane has got.
    _m.others_time := least(_m.others_time, _own.stream_time);
    _m.clock_0 := pgjoin._slowest(_m.carries_0, _own.clock_0, _m.others_clock_0);
    _m.clock_1 := pgjoin._slowest(_m.carries_1, _own.clock_1, _m.others_clock_1);
    RETURN _m;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._open(text,integer,pgjoin._batch) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._prepare_expiry(_join text, _table regclass, _column text, _ttl text, _event text)
 RETURNS pgjoin._expiring
 LANGUAGE plpgsql
AS $function$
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
    RETURN (_table::text, _column, _ttl, _event, _key);
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._prepare_expiry(text,regclass,text,text,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._register(_join text, _spec jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
    _last integer := (_spec ->> 'partitions')::integer - 1;
BEGIN
    INSERT INTO pgjoin._joins (name, generation, spec) VALUES (_join, _generation, _spec);

    INSERT INTO pgjoin._partitions (join_name, partition, generation, arrivals)
    SELECT _join, p, _generation, p::bigint << 52 FROM generate_series(0, _last) p;

    INSERT INTO pgjoin._positions (join_name, partition, lane, inputs)
    SELECT _join, p, l.n - 1, ARRAY(SELECT jsonb_array_elements_text(l.lane -> 'inputs')::integer)
    FROM generate_series(0, _last) p, jsonb_array_elements(_spec -> 'lanes') WITH ORDINALITY l (lane, n);
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._register(text,jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._retry_due(_join text, _event text, _keys bytea[], _fields jsonb)
 RETURNS text
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET "TimeZone" TO 'UTC'
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._retry_due(text,text,bytea[],jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._rounds(_turns pgjoin._turn[])
 RETURNS integer[]
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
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
$function$;
GRANT EXECUTE ON FUNCTION pgjoin._rounds(pgjoin._turn[]) TO PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._row_tables(_join text, _event text)
 RETURNS TABLE(rows text, pending text)
 LANGUAGE sql
 STABLE
AS $function$
    SELECT format('%I.%I', _join, c.relname), format('%I.%I', _join, regexp_replace(c.relname, 'rows$', 'pending'))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = '_fields'
    WHERE c.relkind = 'r' AND c.relnamespace = to_regnamespace(quote_ident(_join)) AND c.relname LIKE '\_%\_rows'
      AND a.atttypid = to_regtype(format('%I.%I', _join, '_' || _event || '_fields'))
$function$;
GRANT EXECUTE ON FUNCTION pgjoin._row_tables(text,text) TO PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._run_file(_join text, _sql text)
 RETURNS void
 LANGUAGE plpgsql
 SET search_path TO 'pg_catalog'
AS $function$
DECLARE
    _detail text;
    _hint text;
BEGIN
    PERFORM set_config('search_path', format('%I, public', _join), true);
    EXECUTE _sql;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL, _hint = PG_EXCEPTION_HINT;
    RAISE EXCEPTION 'joins.%.sql: %', _join, SQLERRM USING ERRCODE = SQLSTATE, DETAIL = _detail, HINT = _hint;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._run_file(text,text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._set_paused(_join text, _paused boolean)
 RETURNS void
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
BEGIN
    PERFORM pgjoin._set_spec(_join, (SELECT spec FROM pgjoin._joins WHERE name = _join));
    UPDATE pgjoin._joins SET paused = _paused WHERE name = _join;
    UPDATE pgjoin._leases SET lag_events = NULL, last_error = NULL, stuck = false WHERE join_name = _join;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._set_paused(text,boolean) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._set_spec(_join text, _spec jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
BEGIN
    PERFORM pgjoin._lock_join(_join);
    UPDATE pgjoin._joins SET generation = _generation, spec = _spec WHERE name = _join;
    UPDATE pgjoin._partitions SET generation = _generation WHERE join_name = _join;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._set_spec(text,jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._settle_letters(_join text, _outcomes jsonb)
 RETURNS void
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
DECLARE
    _o record;
BEGIN
    UPDATE pgjoin._partitions p
    SET read = read + o.again - o.sent, applied = applied + o.retried, duplicate = duplicate + o.stale,
        ignored = p.ignored + o.ignored, rejected = rejected + o.again - o.sent - o.retried - o.stale - o.ignored
    FROM (
        SELECT partition,
               count(*) FILTER (WHERE expired AND outcome = 'rejected') AS again,
               count(*) FILTER (WHERE NOT expired AND outcome = 'sent') AS sent,
               count(*) FILTER (WHERE NOT expired AND outcome = 'retried') AS retried,
               count(*) FILTER (WHERE NOT expired AND outcome = 'stale') AS stale,
               count(*) FILTER (WHERE NOT expired AND outcome = 'ignored') AS ignored
        FROM jsonb_to_recordset(_outcomes) r (partition integer, expired boolean, outcome text)
        GROUP BY partition
    ) o
    WHERE p.join_name = _join AND p.partition = o.partition;

    FOR _o IN
        SELECT * FROM jsonb_to_recordset(_outcomes) r
            (partition integer, at timestamptz, id bigint, outcome text, event text, reason text, field text, key jsonb, detail text)
    LOOP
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._settle_letters(text,jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._spread(_schema text)
 RETURNS void
 LANGUAGE plpgsql
 SET search_path TO 'pg_catalog'
 SET client_min_messages TO 'error'
 SET check_function_bodies TO 'off'
AS $function$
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
        SELECT p.oid, p.proname FROM pg_proc p
        WHERE p.pronamespace = _space
          AND (p.proname IN ('apply', 'sweep')
               OR NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_proc'::regclass AND objid = p.oid))
    LOOP
        IF _function.proname IN ('apply', 'sweep') THEN
            -- Citus must see the partition's value to plan at all.
            EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', _function.oid::regprocedure);
            -- Forced, so that a replay's calls, which are in a transaction, are delegated too.
            PERFORM create_distributed_function(
                _function.oid::regprocedure, '$1', colocate_with => 'pgjoin._partitions', force_delegation => true);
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._spread(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._stage(_join text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF (SELECT read FROM pgjoin.ledger WHERE join_name = _join) = 0 THEN
        PERFORM pgjoin._swap(_join);
        DELETE FROM pgjoin._leases WHERE join_name = _join;
    ELSE
        PERFORM pgjoin._inherit(_join);
        PERFORM pgjoin._set_paused(_join || '__next', true);
    END IF;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._stage(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._swap(_join text)
 RETURNS void
 LANGUAGE plpgsql
 SET search_path TO 'pg_catalog'
 SET check_function_bodies TO 'off'
AS $function$
DECLARE
    _next text := _join || '__next';
    _gone text := _join || '__gone';
    _old oid := quote_ident(_join)::regnamespace;
    _new oid := quote_ident(_next)::regnamespace;
    _repoint text[];
    _sql text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    PERFORM pgjoin._inherit(_join);
    PERFORM pgjoin._continue_feed(_join);

    -- Users' views hold on to the old relations. Their text, run again, finds the new ones.
    SELECT array_agg(DISTINCT
        CASE WHEN v.relnamespace = _old THEN format('ALTER VIEW %I.%I SET SCHEMA %I; ', _gone, v.relname, _join) ELSE '' END ||
        format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
               'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)))
    INTO _repoint
    FROM pg_class used
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = used.oid AND d.classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite r ON r.oid = d.objid
    JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v' AND v.oid <> used.oid
    WHERE used.relnamespace = _old AND used.relname NOT LIKE '\_%'
      AND (v.relnamespace <> _old OR NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = _new AND relname = v.relname));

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
    FOREACH _sql IN ARRAY coalesce(_repoint, '{}') LOOP
        BEGIN
            EXECUTE _sql;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            RAISE EXCEPTION 'the view % does not fit the new %: %', substring(_sql FROM 'REPLACE VIEW (\S+)'), _join, SQLERRM
                USING ERRCODE = SQLSTATE, HINT = 'Drop the view first, and create it again afterwards.';
        END;
    END LOOP;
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
    UPDATE pgjoin._joins SET spec = (SELECT spec FROM pgjoin._joins WHERE name = _next), held_until = '-infinity', undoable = false
    WHERE name = _join;
    DELETE FROM pgjoin._joins WHERE name = _next;
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins WHERE name = _join;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._swap(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._swap_if_level(_join text, _generation bigint)
 RETURNS boolean
 LANGUAGE plpgsql
 SET lock_timeout TO '400ms'
AS $function$
DECLARE
    _next text := _join || '__next';
    _leases pgjoin._leases[];
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF NOT EXISTS (SELECT FROM pgjoin._joins WHERE name = _next AND generation = _generation) OR EXISTS (
        SELECT FROM pgjoin.lanes n
        WHERE n.join_name = _next AND CASE
            -- Stream time compares also where the subjects have changed, or the last message read has been discarded.
            WHEN n.upstream IS NULL THEN coalesce(n.stream_time, '-infinity') <=
                (SELECT max(stream_time) FROM pgjoin._all_positions() WHERE join_name = _join)
            ELSE n.position < (
                SELECT max(p.seq) FROM pgjoin._feed_readers r JOIN pgjoin._all_positions() p USING (join_name, lane)
                WHERE r.join_name = _join AND r.upstream = n.upstream AND r.partition = n.upstream_partition)
        END)
    THEN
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._swap_if_level(text,bigint) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._sweep_dead_letters(_m pgjoin._moment, _limit integer)
 RETURNS integer
 LANGUAGE plpgsql
AS $function$
DECLARE
    _part integer := _m.part;
    _horizon timestamptz := _m.now - (
        SELECT dead_letters_ttl FROM pgjoin._partitions WHERE join_name = _m.join_name AND partition = _part);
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
$function$;
REVOKE ALL ON FUNCTION pgjoin._sweep_dead_letters(pgjoin._moment,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._unpublished(_join text, _id uuid, _each integer, _max_bytes integer)
 RETURNS TABLE(partition integer, seq bigint, place bigint, relation text, diff integer, at timestamp with time zone, fields text, bytes integer)
 LANGUAGE plpgsql
 STABLE SECURITY DEFINER
 SET jit TO 'off'
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
DECLARE
    _pages text;
BEGIN
    -- A query for each partition, so that on Citus each goes to one node.
    SELECT string_agg(format(
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, fields::text FROM %1$I._changes
          WHERE _part = %2$s AND seq > %3$s ORDER BY seq LIMIT %4$s)', _join, p.partition, p.seq, _each), ' UNION ALL ')
    INTO _pages
    FROM pgjoin._relays r JOIN pgjoin._relay_places p USING (join_name)
    WHERE r.join_name = _join AND r.id = _id AND p.seq < p.feed_seq;
    IF _pages IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT part, seq, place, relation, diff, at, CASE WHEN octet_length(fields) <= $1 THEN fields END, octet_length(fields)
             FROM (%s) f (part, seq, place, relation, diff, at, fields) ORDER BY place, part', _pages)
        USING _max_bytes;
    END IF;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._unpublished(text,uuid,integer,integer) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._unregister(_join text)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF EXISTS (SELECT FROM pgjoin._joins WHERE spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('upstream', _join))) THEN
        RAISE EXCEPTION 'another join reads %', _join
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop the joins that read it first.';
    END IF;
    DELETE FROM pgjoin._expiry WHERE join_name = _join;
    DELETE FROM pgjoin._dead_letters WHERE join_name = _join;
    DELETE FROM pgjoin._positions WHERE join_name = _join;
    DELETE FROM pgjoin._partitions WHERE join_name = _join;
    DELETE FROM pgjoin._joins WHERE name = _join;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._unregister(text) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._written_since(_join text, _event text, _keys bytea[], _ids bytea[], _times timestamp with time zone[])
 RETURNS SETOF bigint
 LANGUAGE plpgsql
 STABLE SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
DECLARE
    _rows text;
BEGIN
    FOR _rows IN SELECT rows FROM pgjoin._row_tables(_join, _event) LOOP
        -- The index is on the two columns or on their concatenation, by the kind of join.
        RETURN QUERY EXECUTE format(
            'SELECT g.n FROM unnest($1, $2, $3) WITH ORDINALITY g (key, id, at, n)
             JOIN %s s ON s._key = g.key AND s._id = g.id AND s._key || s._id = g.key || g.id AND s._at >= g.at', _rows)
        USING _keys, _ids, _times;
    END LOOP;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._written_since(text,text,bytea[],bytea[],timestamp with time zone[]) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin.distribute()
 RETURNS void
 LANGUAGE plpgsql
 SET search_path TO 'pg_catalog'
AS $function$
DECLARE
    _name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'this database does not have the citus extension'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus, and add the nodes.';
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
$function$;
REVOKE ALL ON FUNCTION pgjoin.distribute() FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin.explain(join_name text, VARIADIC key text[] DEFAULT '{}'::text[])
 RETURNS SETOF pgjoin.explanation
 LANGUAGE plpgsql
 STABLE SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
 SET "TimeZone" TO 'UTC'
 SET jit TO 'off'
AS $function$
DECLARE
    _names jsonb;
    _spellings jsonb[];
    _rows pgjoin.explanation[];
BEGIN
    SELECT coalesce(nullif(spec #> '{inputs,0,routes,0,key}', 'null'), '[]') INTO _names FROM pgjoin._joins WHERE name = join_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'there is no join named %', quote_nullable(join_name)
            USING ERRCODE = 'undefined_object', HINT = 'SELECT join_name FROM pgjoin.ledger lists the joins.';
    END IF;
    IF cardinality(key) <> jsonb_array_length(_names) THEN
        RAISE EXCEPTION 'the key of % is %, so give % value(s), not %', join_name, _names, jsonb_array_length(_names), cardinality(key)
            USING ERRCODE = 'invalid_parameter_value';
    END IF;

    EXECUTE format('SELECT * FROM %I._explain($1)', join_name) INTO _spellings, _rows USING key;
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
    ORDER BY e.at, abs(e.row_id), e.side;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin.explain(text,text[]) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value interval)
 RETURNS void
 LANGUAGE sql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$ SELECT pgjoin.set_ttl(join_name, ttl, value::text) $function$;
REVOKE ALL ON FUNCTION pgjoin.set_ttl(text,text,interval) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin.set_ttl(join_name text, ttl text, value text)
 RETURNS void
 LANGUAGE plpgsql
 SECURITY DEFINER
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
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
END
$function$;
REVOKE ALL ON FUNCTION pgjoin.set_ttl(text,text,text) FROM PUBLIC;

DROP FUNCTION
    pgjoin._add_outputs(text,text),
    pgjoin._additions(text),
    pgjoin._admit_worker(),
    pgjoin._adopt_functions(text,jsonb,jsonb),
    pgjoin._adopt_table(text,text),
    pgjoin._after(interval,timestamp with time zone),
    pgjoin._after(timestamp with time zone,interval),
    pgjoin._amend_feed(text),
    pgjoin._amended(pgjoin._moment,integer),
    pgjoin._append_feed(pgjoin._moment,text,pgjoin._feed_row[]),
    pgjoin._batch_deadlines(pgjoin._moment,pgjoin._moment,anyarray,anyarray,pgjoin._deadline[],boolean),
    pgjoin._begin_alter(text),
    pgjoin._begin_batch(text,integer,pgjoin._batch,bigint[],bigint[],integer,integer),
    pgjoin._begin_migration(integer),
    pgjoin._begin_query(text,integer,pgjoin._batch,bigint[],bigint[],integer,integer),
    pgjoin._begin_upgrade(text),
    pgjoin._blank_history(),
    pgjoin._busy_keys(anyarray,anyarray,pgjoin._deadline[],bigint[]),
    pgjoin._call_apply(text,integer,text[],integer,text,text[]),
    pgjoin._cancel_out(anyarray),
    pgjoin._capture(text,boolean),
    pgjoin._capture_sql(pgjoin._mirrors),
    pgjoin._check_query(text,text,jsonb,text[],text),
    pgjoin._check_results(text,text),
    pgjoin._check_table(pgjoin._mirrors,boolean),
    pgjoin._check_upgrade(text,integer,integer,integer),
    pgjoin._checked(text,jsonb[],text),
    pgjoin._columns_by_name(text,regclass,regclass),
    pgjoin._columns_of(text,text),
    pgjoin._constant(text,text),
    pgjoin._copy_frozen(text,jsonb,jsonb),
    pgjoin._copy_grants(regclass,regclass),
    pgjoin._copy_input(text,jsonb,jsonb,integer,integer,integer),
    pgjoin._copy_leases(text,integer[]),
    pgjoin._copy_progress(text,integer[],integer,integer,text[]),
    pgjoin._copy_rows(text,integer[],integer[],boolean),
    pgjoin._date_values(text,text),
    pgjoin._drop_date_indexes(text),
    pgjoin._drop_expressions(text),
    pgjoin._drop_functions(text),
    pgjoin._drop_outputs(text,text[]),
    pgjoin._due_in(pgjoin._moment,pgjoin._batch,timestamp with time zone,timestamp with time zone,timestamp with time zone,timestamp with time zone,timestamp with time zone),
    pgjoin._end_batch(pgjoin._moment,pgjoin._batch,integer[],integer[],integer[],integer[]),
    pgjoin._end_of(pgjoin._batch,pgjoin._moment),
    pgjoin._end_query_sweep(pgjoin._moment,timestamp with time zone,boolean),
    pgjoin._end_seeding(text),
    pgjoin._ending(pgjoin._moment,pgjoin._moment,text,boolean),
    pgjoin._erase(text,text,text,text,boolean),
    pgjoin._erase_found(text,pgjoin._found[],text,text,boolean),
    pgjoin._erase_from_chains(pgjoin._erased_ranges,boolean),
    pgjoin._erase_from_sides(text,integer,text[]),
    pgjoin._erase_from_tables(text,integer,text[],integer[]),
    pgjoin._erase_letters(bigint[]),
    pgjoin._erase_traces(text,text,text),
    pgjoin._explain_expired(text,text[],bigint[]),
    pgjoin._explain_rows(text,text,jsonb,text,jsonb),
    pgjoin._explain_steps(text,text[],jsonb[]),
    pgjoin._feed_difference(text,integer,bigint,timestamp with time zone,text,boolean),
    pgjoin._feed_record(anyelement,jsonb),
    pgjoin._fence_workers(),
    pgjoin._field_names(text),
    pgjoin._find_elsewhere(text,text,text),
    pgjoin._find_fed(text,pgjoin._erased_ranges),
    pgjoin._find_history(text,integer,text,text[],text[],pgjoin._erased_ranges[]),
    pgjoin._find_ids(text,text,text),
    pgjoin._find_value(text,text,text),
    pgjoin._finish_alter(text,jsonb),
    pgjoin._finish_key(text,regtype),
    pgjoin._finish_tables(text),
    pgjoin._finish_upgrade(text,jsonb),
    pgjoin._first_and_last(anyarray,bigint[]),
    pgjoin._fit_target(pgjoin._targets,pgjoin._targets),
    pgjoin._fits(text,integer),
    pgjoin._fixed_moment(anyelement),
    pgjoin._fixed_moment(text),
    pgjoin._follow_tables(),
    pgjoin._follow_targets(text),
    pgjoin._free_rows(pgjoin._moment,text,integer,text,timestamp with time zone,timestamp with time zone),
    pgjoin._freeze_results(pgjoin._moment,text,bigint[],timestamp with time zone[]),
    pgjoin._function_grants(text),
    pgjoin._generated_functions(text),
    pgjoin._generated_types(text),
    pgjoin._gone_from_feed(pgjoin._erased_ranges),
    pgjoin._grant_statements(text,aclitem[],oid),
    pgjoin._has_column(regclass,text),
    pgjoin._has_lost_rows(text),
    pgjoin._has_lost_totals(text),
    pgjoin._has_whole_feed(text),
    pgjoin._held_columns(text,jsonb),
    pgjoin._holding(jsonb,text,integer,integer),
    pgjoin._holdings(text),
    pgjoin._identify_replicas(regclass[]),
    pgjoin._index_dates(text),
    pgjoin._is_level(text,bigint),
    pgjoin._json_nulls(text[]),
    pgjoin._keep_additions(text,text,text[]),
    pgjoin._keep_cutoff(text),
    pgjoin._key_family(regtype),
    pgjoin._key_test(jsonb,text,text),
    pgjoin._limit_versions(bigint),
    pgjoin._locator(bytea,integer),
    pgjoin._lock_briefly(text[],interval),
    pgjoin._lock_found(text,pgjoin._found[]),
    pgjoin._lock_now(text,integer),
    pgjoin._mark(double precision),
    pgjoin._mark(interval),
    pgjoin._mark(money),
    pgjoin._mark(numeric),
    pgjoin._mark_history(text,text,text,interval,boolean),
    pgjoin._mark_swept(pgjoin._moment,timestamp with time zone,integer,integer),
    pgjoin._mean(double precision,bigint),
    pgjoin._mean(interval,bigint),
    pgjoin._mean(numeric,bigint),
    pgjoin._mentions(text,text),
    pgjoin._merge_corrections(anyarray,integer[],integer[],bytea[],bigint[],bigint[],boolean),
    pgjoin._mirror_columns(text,jsonb),
    pgjoin._mirror_passed(pgjoin._mirrors),
    pgjoin._mirror_sql(pgjoin._mirrors),
    pgjoin._note_erased_messages(text,bigint[]),
    pgjoin._note_forgetting(pgjoin._moment),
    pgjoin._note_keys(),
    pgjoin._note_late(pgjoin._moment,jsonb[]),
    pgjoin._note_own_objects(text),
    pgjoin._note_returns(pgjoin._moment,bytea[],jsonb),
    pgjoin._oldest_in_table(integer,pgjoin._expiring),
    pgjoin._oldest_rows(pgjoin._moment,text,timestamp with time zone,timestamp with time zone,integer),
    pgjoin._on_undo(text,text),
    pgjoin._one_row(bigint),
    pgjoin._open(text,integer,pgjoin._batch,bigint[],bigint[]),
    pgjoin._partition_of(bytea,integer),
    pgjoin._pinned(text,text),
    pgjoin._read_as(text),
    pgjoin._read_mirror(text,bigint,bigint,integer),
    pgjoin._read_progress(pgjoin._moment,integer,integer),
    pgjoin._refresh_keys(pgjoin._targets,pgjoin._target_pieces,jsonb[],timestamp with time zone),
    pgjoin._refresh_mirror(pgjoin._mirrors,jsonb[]),
    pgjoin._refresh_target(pgjoin._targets,timestamp with time zone,boolean),
    pgjoin._replace_view(text,text,text),
    pgjoin._repoint_views(text,text[]),
    pgjoin._report_expired(pgjoin._moment,anyarray,text,text,text[]),
    pgjoin._report_rows(pgjoin._moment,text,text,pgjoin._failure[]),
    pgjoin._resync(text),
    pgjoin._resync_target(text,text),
    pgjoin._row_test(text,jsonb,text,text),
    pgjoin._same_key(text[],text,text,boolean),
    pgjoin._save_feed(text),
    pgjoin._save_progress(pgjoin._moment,pgjoin._progress,boolean),
    pgjoin._scan_table(pgjoin._mirrors,integer),
    pgjoin._scan_target(pgjoin._targets,pgjoin._target_pieces,integer),
    pgjoin._seed_chunk(text,integer,bigint),
    pgjoin._seed_range(pgjoin._moment,text,bigint,bigint),
    pgjoin._settings(),
    pgjoin._settle(text),
    pgjoin._shown(jsonb),
    pgjoin._spell_key(text,text[]),
    pgjoin._spell_step_key(text,jsonb,text[]),
    pgjoin._spellings(text,text,text),
    pgjoin._split_batch(pgjoin._moment,pgjoin._moment,anyarray,anyarray,pgjoin._deadline[],boolean,boolean,boolean,boolean,bigint[]),
    pgjoin._sum(interval,numeric,interval),
    pgjoin._sum(numeric,numeric,bigint),
    pgjoin._sum(numeric,numeric,double precision),
    pgjoin._sum(numeric,numeric,money),
    pgjoin._sum(numeric,numeric,numeric),
    pgjoin._sum(numeric,numeric,real),
    pgjoin._summand(bigint),
    pgjoin._summand(double precision),
    pgjoin._summand(integer),
    pgjoin._summand(interval),
    pgjoin._summand(money),
    pgjoin._summand(numeric),
    pgjoin._summand(real),
    pgjoin._summand(smallint),
    pgjoin._sweep_departures(pgjoin._moment,integer),
    pgjoin._sweep_feed(pgjoin._moment,bigint,integer),
    pgjoin._sweep_results(pgjoin._moment,integer),
    pgjoin._tables_of(text),
    pgjoin._target_sql(pgjoin._targets),
    pgjoin._tick(text,integer),
    pgjoin._trials(anyarray,anyelement,anyelement),
    pgjoin._try_suspects(anyarray,text[],pgjoin._moment,text,bigint[],boolean),
    pgjoin._tune_functions(text),
    pgjoin._undo_upgrade(text,integer),
    pgjoin._unshown_rows(text,bigint[],bigint[]),
    pgjoin._upgrade_view(text,text,text),
    pgjoin._use_settings(text),
    pgjoin._value_test(text,regtype,text),
    pgjoin._verify_mirror(text),
    pgjoin._version_of(jsonb,text),
    pgjoin._view_query(regclass),
    pgjoin._view_statement(regclass,text),
    pgjoin._views_on(regclass[]),
    pgjoin._want_rows(text),
    pgjoin._write_keys(pgjoin._targets,pgjoin._target_pieces,jsonb[],boolean,timestamp with time zone,anyarray),
    pgjoin._write_target(text,text,boolean,boolean),
    pgjoin.similar_keys(text,text[]);

SET LOCAL check_function_bodies TO DEFAULT;
-- END FUNCTIONS

DROP VIEW pgjoin.tables, pgjoin.into_tables, pgjoin.refused_rows, pgjoin.after_expiry;
DROP TABLE pgjoin._replaced_functions, pgjoin._mirrors, pgjoin._written_ids, pgjoin._targets, pgjoin._stale_keys, pgjoin._held_keys;
DROP TABLE pgjoin._erased_ranges, pgjoin._erased_changes, pgjoin._erased_messages;
ALTER TABLE pgjoin._joins DROP own_objects, DROP seeding, DROP erased;
DROP TYPE pgjoin._deadline, pgjoin._progress, pgjoin._failure, pgjoin._verdict, pgjoin._target_pieces, pgjoin._found;
-- It stands in a block because Citus would otherwise send its nodes the whole file.
DO $$ BEGIN
    ALTER TABLE pgjoin._partitions DROP CONSTRAINT _partitions_pkey;
    ALTER TABLE pgjoin._partitions ADD CONSTRAINT _partitions_pkey PRIMARY KEY (join_name, partition);
    ALTER TABLE pgjoin._partitions
        DROP once_applied, DROP once_rejected, DROP pending_swept, DROP state_swept, DROP results_swept, DROP calls, DROP era,
        DROP sent, DROP freed, DROP taken, DROP hop_times,
        DROP after_expiry, DROP after_expiry_at, DROP after_expiry_key, DROP late_0, DROP late_1, DROP has_forgotten;
    ALTER TABLE pgjoin._positions DROP amended;
    ALTER TABLE pgjoin._positions DROP CONSTRAINT _positions_pkey;
    ALTER TABLE pgjoin._positions ADD CONSTRAINT _positions_pkey PRIMARY KEY (join_name, partition, lane);
    ALTER TABLE pgjoin._positions DROP era, DROP within;
    ALTER TYPE pgjoin._moment
        DROP ATTRIBUTE pending_swept, DROP ATTRIBUTE state_swept, DROP ATTRIBUTE results_swept,
        DROP ATTRIBUTE changes_ttl, DROP ATTRIBUTE dead_letters_ttl, DROP ATTRIBUTE era, DROP ATTRIBUTE late_0, DROP ATTRIBUTE late_1;
END $$;
