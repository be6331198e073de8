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
