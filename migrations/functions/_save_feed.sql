-- Keeps what a join's feed adds up to, for _amend_feed in the same transaction.
CREATE OR REPLACE FUNCTION pgjoin._save_feed(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    CREATE UNLOGGED TABLE pgjoin._saved_feed (part integer, relation text, identity bytea, fields jsonb);
    FOR _part IN 0 .. (SELECT (spec ->> 'partitions')::integer - 1 FROM pgjoin._joins WHERE name = _join) LOOP
        EXECUTE format('INSERT INTO pgjoin._saved_feed SELECT $1, * FROM %I._fed_rows($1)', _join) USING _part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._save_feed FROM PUBLIC;
