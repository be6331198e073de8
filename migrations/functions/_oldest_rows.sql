-- The date up to which one sweep frees the rows of a query's table: that of the `_limit`th between two dates. It is null if there are none.
CREATE OR REPLACE FUNCTION pgjoin._oldest_rows(_moment pgjoin._moment, _table text, _from timestamptz, _to timestamptz, _limit integer)
RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    _until timestamptz;
BEGIN
    IF _to > '-infinity' THEN
        EXECUTE format($sql$
            SELECT max(_at) FROM (
                SELECT _at FROM %I.%I WHERE _part = $1 AND _at < 'infinity' AND _at BETWEEN $2 AND $3 ORDER BY _at LIMIT $4) oldest$sql$,
            _moment.join_name, _table)
        INTO _until USING _moment.part, _from, _to, _limit;
    END IF;
    RETURN _until;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._oldest_rows FROM PUBLIC;
