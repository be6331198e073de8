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
