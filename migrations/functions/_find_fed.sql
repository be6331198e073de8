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
