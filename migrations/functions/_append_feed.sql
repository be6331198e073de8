-- Adds changes of one relation to a partition's feed.
CREATE OR REPLACE FUNCTION pgjoin._append_feed(_moment pgjoin._moment, _relation text, _rows pgjoin._feed_row[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _rows <> '{}' THEN
        EXECUTE format('INSERT INTO %I._changes SELECT $1 + ordinality, $2, $3, $4, diff, $5, identity, fields FROM unnest($6) WITH ORDINALITY',
                       _moment.join_name)
        USING pgjoin._claim(_moment, cardinality(_rows)), _moment.latest, _moment.now, _moment.part, _relation, _rows;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._append_feed FROM PUBLIC;
