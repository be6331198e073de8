-- Erases, from the joins that read a feed, the rows that a stretch of it retracts. They would delete those by themselves, but only
-- an erasure also takes their frozen results and their history. It is refused while a chain has yet to read what came before.
CREATE OR REPLACE FUNCTION pgjoin._erase_from_chains(_range pgjoin._erased_ranges, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _chain record;
    _lags boolean;
    _found pgjoin._found[];
BEGIN
    FOR _chain IN
        SELECT name, paused, (SELECT min(seq) FROM pgjoin._all_positions() p WHERE (p.join_name, p.lane) = (r.join_name, r.lane)) AS seq
        FROM pgjoin._feed_readers r JOIN pgjoin._joins ON name = r.join_name
        WHERE (upstream, partition) = (_range.join_name, _range.partition) AND spec ? 'tables' ORDER BY name
    LOOP
        IF NOT _chain.paused THEN
            EXECUTE format('SELECT EXISTS (SELECT 1 FROM %I._changes WHERE _part = $1 AND seq > $2 AND seq <= $3 AND identity = ANY ($4))', _range.join_name)
            INTO _lags USING _range.partition, _chain.seq, _range.after, ARRAY(SELECT identity FROM pgjoin._gone_from_feed(_range));
            IF _lags THEN
                RAISE EXCEPTION '% has yet to read rows that are to be erased', _chain.name USING ERRCODE = 'PJ001';
            END IF;
        END IF;
        _found := pgjoin._find_fed(_chain.name, _range);
        CONTINUE WHEN _found IS NULL;
        -- The rows may move within their tables until they are locked.
        PERFORM pgjoin._lock_found(_chain.name, _found);
        RETURN QUERY SELECT * FROM pgjoin._erase_found(_chain.name, pgjoin._find_fed(_chain.name, _range), NULL, NULL, _stays_in_stream);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_from_chains FROM PUBLIC;
