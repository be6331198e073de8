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
