-- Compares a mirror with its table in one snapshot, but for the rows whose ids are waiting.
CREATE OR REPLACE FUNCTION pgjoin._verify_mirror(_name text) RETURNS pgjoin._verdict
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO'
SET intervalstyle = 'postgres' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    _mirror pgjoin._mirrors := (SELECT m FROM pgjoin._mirrors m WHERE name = _name);
    _sql record := pgjoin._mirror_sql(_mirror);
    _verdict pgjoin._verdict := ROW('table ' || _mirror.relation, ''::text, 0::bigint, 0::bigint, NULL::text[]);
BEGIN
    PERFORM pgjoin._check_table(_mirror, _has_trigger => true);
    IF _mirror.scan_until IS NOT NULL THEN
        _verdict.skipped := 'it is being read as a whole';
        RETURN _verdict;
    END IF;
    IF NOT pgjoin._lock_briefly(ARRAY[format('LOCK %s IN ACCESS SHARE MODE', _mirror.relation)], '30 seconds') THEN
        _verdict.skipped := 'it is being altered';
        RETURN _verdict;
    END IF;
    EXECUTE format($sql$
        WITH differing AS (
            SELECT live.fields AS missing, last.fields AS unexpected
            FROM (SELECT %5$s AS identity, %6$s AS fields FROM %2$s t) live
            FULL JOIN (SELECT DISTINCT ON (identity) identity, fields FROM pgjoin._mirror_%1$s ORDER BY identity DESC, seq DESC) last USING (identity)
            WHERE live.fields IS DISTINCT FROM last.fields AND NOT EXISTS (
                SELECT FROM pgjoin._written_ids w, jsonb_to_record(w.id) k (%3$s)
                WHERE w.mirror = %1$s AND %4$s = coalesce(live.identity, last.identity)))
        SELECT count(missing), count(unexpected), ARRAY(
            SELECT line FROM differing, unnest(ARRAY['missing:    ' || missing, 'unexpected: ' || unexpected]) line WHERE line IS NOT NULL LIMIT 20)
        FROM differing$sql$,
        _mirror.id, _mirror.relation, _sql.id_columns, _sql.identity_of_id, _sql.identity_of_row, _sql.fields_of_row)
    INTO _verdict.missing, _verdict.unexpected, _verdict.rows;
    RETURN _verdict;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._verify_mirror FROM PUBLIC;
