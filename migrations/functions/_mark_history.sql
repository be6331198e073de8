-- Finds the rows of a join's feed that have a value, and the history of the rows that have been erased, and returns how many are new.
-- Unless `_is_trial`, it marks them to be blanked after the `_grace`.
CREATE OR REPLACE FUNCTION pgjoin._mark_history(_join text, _field text, _value text, _grace interval, _is_trial boolean) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _known record := pgjoin._spellings(_join, _field, _value);
    _ranges pgjoin._erased_ranges[];
    _seqs bigint[];
    _count bigint := 0;
BEGIN
    FOR _part IN 0 .. CASE WHEN _spec ? 'feed' THEN (_spec ->> 'partitions')::integer ELSE 0 END - 1 LOOP
        WITH taken AS (DELETE FROM pgjoin._erased_ranges r WHERE join_name = _join AND partition = _part AND NOT _is_trial RETURNING r)
        SELECT array_agg(r) INTO _ranges FROM taken;
        -- Where no stored row has the field, a row of the feed that has it may not have been retracted.
        _seqs := pgjoin._find_history(_join, _part, CASE WHEN _known.names IS NOT NULL THEN _field END, _known.names || _field,
                                      _known.spellings || _value, _ranges);
        _count := _count + coalesce(cardinality(_seqs), 0);
        INSERT INTO pgjoin._erased_changes SELECT _join, _part, _seqs, max(seq), clock_timestamp() + _grace FROM unnest(_seqs) seq
        HAVING count(*) > 0 AND NOT _is_trial;
    END LOOP;
    RETURN _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mark_history FROM PUBLIC;
