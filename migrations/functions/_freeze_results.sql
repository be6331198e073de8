-- Notes when a side's rows expired, so that _sweep_results removes their stored results one results TTL later.
CREATE OR REPLACE FUNCTION pgjoin._freeze_results(_moment pgjoin._moment, _side text, _rows bigint[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    -- The index on _r holds only results that have a right row, hence the test for more than 0.
    EXECUTE format($sql$
        INSERT INTO pgjoin._expiry (join_name, partition, subject, at, rows)
        SELECT $1, $2, $3, expired.at, array_agg(expired.n)
        FROM unnest($4, $5) expired (n, at)
        WHERE EXISTS (SELECT FROM %I._results r WHERE r._part = $2 AND r.%I = expired.n AND r.%2$I > 0 OFFSET 0)
        GROUP BY expired.at$sql$, _moment.join_name, '_' || left(_side, 1))
    USING _moment.join_name, _moment.part, _side || '_results', _rows, _times;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._freeze_results FROM PUBLIC;
