-- Finds the rows of a join's feed that have a value in a column, and the history of the rows that have been erased, and returns how
-- many are new. Unless `_is_trial`, it marks them to be blanked after the `_grace`.
CREATE OR REPLACE FUNCTION pgjoin._mark_history(_join text, _field text, _value text, _grace interval, _is_trial boolean) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _names text[];
    _spellings text[];
    _ranges pgjoin._erased_ranges[];
    _seqs bigint[];
    _count bigint := 0;
BEGIN
    IF NOT _spec ? 'feed' THEN
        RETURN 0;
    END IF;
    SELECT array_agg(DISTINCT name), array_agg(DISTINCT pgjoin._constant(_value, type::text)) INTO _names, _spellings
    FROM pgjoin._holdings(_join), pgjoin._held_columns(_join, holding), unnest(names) name WHERE _field = ANY (names);
    EXECUTE (SELECT format('SELECT ARRAY[$1%s]', string_agg(', to_jsonb(' || constant || $sql$) #>> '{}'$sql$, '')) FROM unnest(_spellings) constant)
    INTO _spellings USING _value;

    FOR _part IN 0 .. (_spec ->> 'partitions')::integer - 1 LOOP
        WITH taken AS (DELETE FROM pgjoin._erased_ranges r WHERE join_name = _join AND partition = _part AND NOT _is_trial RETURNING r)
        SELECT array_agg(r) INTO _ranges FROM taken;
        _seqs := pgjoin._find_history(_join, _part, _field, _names, _spellings, _ranges);
        _count := _count + coalesce(cardinality(_seqs), 0);
        INSERT INTO pgjoin._erased_changes SELECT _join, _part, _seqs, max(seq), clock_timestamp() + _grace FROM unnest(_seqs) seq
        HAVING count(*) > 0 AND NOT _is_trial;
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mark_history FROM PUBLIC;
