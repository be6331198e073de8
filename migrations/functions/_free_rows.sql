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
