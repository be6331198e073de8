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
