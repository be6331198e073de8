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

-- Refuses a batch in another wire form than the join's functions read.
CREATE OR REPLACE FUNCTION pgjoin._check_wire(_join text, _sent integer, _read integer) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _sent IS DISTINCT FROM _read THEN
        RAISE EXCEPTION '% reads version % of the wire form, and this program sent version %: upgrade pgjoin', _join, _read, _sent
            USING ERRCODE = 'PJ003';
    END IF;
END
$$;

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
