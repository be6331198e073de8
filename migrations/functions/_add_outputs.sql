-- Adds the columns of a query to a join's results. Its readers wait from here until the commit.
CREATE OR REPLACE FUNCTION pgjoin._add_outputs(_join text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _column text;
BEGIN
    -- A reader locks the view and then its table, and so does this.
    EXECUTE coalesce('LOCK ' || to_regclass(format('%I.results', _join)), '');
    FOREACH _column IN ARRAY pgjoin._columns_of(_join, _query) LOOP
        EXECUTE format('ALTER TYPE %1$I._output ADD ATTRIBUTE %2$s', _join, _column);
        EXECUTE format('ALTER TYPE %1$I._delta ADD ATTRIBUTE %2$s', _join, _column);
        EXECUTE format('ALTER TABLE IF EXISTS %1$I._results ADD %2$s', _join, _column);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._add_outputs FROM PUBLIC;
