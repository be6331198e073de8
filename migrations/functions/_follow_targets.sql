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
