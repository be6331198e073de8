-- Has a partition of a successor take in the next of the rows that were put by for it, and returns how many those were.
-- With none left, it emits what is due.
CREATE OR REPLACE FUNCTION pgjoin._seed_chunk(_next text, _partition integer, _generation bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 8000;
    _moment pgjoin._moment := pgjoin._lock(_next, _partition, _generation, -1);
    _table name;
    _first bigint;
    _last bigint;
BEGIN
    -- Frozen results, and then right rows, which a left row of asof picks from.
    FOR _table IN
        SELECT relname FROM pg_class WHERE oid = ANY (pgjoin._tables_of(_next)) AND relname ~ '^_seed_(results|\d+_\d)$' ORDER BY relname DESC
    LOOP
        EXECUTE format('SELECT min(_n), max(_n) FROM (SELECT _n FROM %I.%I WHERE _part = $1 ORDER BY _n LIMIT $2) chunk', _next, _table)
        INTO _first, _last USING _partition, _limit;
        CONTINUE WHEN _first IS NULL;
        PERFORM pgjoin._seed_range(_moment, _table, _first, _last);
        EXECUTE format('DELETE FROM %I.%I WHERE _part = $1 AND _n BETWEEN $2 AND $3', _next, _table) USING _partition, _first, _last;
        RETURN _last - _first + 1;
    END LOOP;
    PERFORM pgjoin._tick(_next, _partition);
    RETURN 0;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._seed_chunk FROM PUBLIC;
