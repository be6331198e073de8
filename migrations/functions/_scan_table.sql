-- Takes a scan one chunk further: through the table's ids for the rows that are new or differ, and then through the mirror's
-- for those that have gone.
CREATE OR REPLACE FUNCTION pgjoin._scan_table(_mirror pgjoin._mirrors, _limit integer) RETURNS pgjoin._mirrors
LANGUAGE plpgsql AS $$
DECLARE
    _sql record := pgjoin._mirror_sql(_mirror);
    _ids jsonb[];
BEGIN
    IF _mirror.scan_seq IS NULL THEN
        EXECUTE format('SELECT ARRAY(SELECT %s FROM %s t WHERE %s ORDER BY %s LIMIT $2)', _sql.id_of_row, _mirror.relation,
                       CASE WHEN _mirror.scan_id IS NULL THEN 'true' ELSE
                           format('(%s) > (SELECT %s FROM jsonb_to_record($1) k (%s))', _sql.unique_columns, _sql.unique_fields, _sql.id_columns) END,
                       _sql.unique_columns)
        INTO _ids USING _mirror.scan_id, _limit;
        _mirror.scan_id := _ids[cardinality(_ids)];
        _mirror.scanned := _mirror.scanned + cardinality(_ids);
        _mirror.scan_seq := CASE WHEN cardinality(_ids) < _limit THEN 0 END;
    ELSE
        EXECUTE format('SELECT array_agg((SELECT jsonb_object_agg(key, value) FROM json_each(fields::json) WHERE key = ANY ($4))
                                         || jsonb_build_object(''_identity'', identity))
                                   FILTER (WHERE fields IS NOT NULL), coalesce(max(seq), $2)
                        FROM (SELECT * FROM pgjoin._mirror_%s WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3) chunk', _mirror.id)
        INTO _ids, _mirror.scan_seq
        USING _mirror.scan_seq, _mirror.scan_until, _limit, ARRAY(SELECT c ->> 'field' FROM jsonb_array_elements(_mirror.columns) c WHERE c -> 'is_id' = 'true');
    END IF;
    _mirror.head := pgjoin._refresh_mirror(_mirror, _ids);
    IF _mirror.scan_seq >= _mirror.scan_until THEN
        _mirror.scan_until := NULL;
    END IF;
    RETURN _mirror;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._scan_table FROM PUBLIC;
