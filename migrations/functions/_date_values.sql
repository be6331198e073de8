-- Gives a table of the values of a min or max the dates by which the sweeper folds it, unless it has them. A value's date is
-- not before the last time that a result brought it, and is infinite once it stands for the folded ones.
CREATE OR REPLACE FUNCTION pgjoin._date_values(_join text, _name text) RETURNS void
LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
DECLARE
    _table text := format('%I.%I', _join, _name);
BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = _table::regclass AND attname = '_at') THEN
        RETURN;
    END IF;
    EXECUTE format('ALTER TABLE %s ADD _at timestamptz NOT NULL DEFAULT %L', _table, (
        SELECT pgjoin._dated(greatest(max(stream_time), max(stored_at), 'epoch')) FROM pgjoin._positions WHERE join_name = _join));
    -- For the rows that a reshape copies from a table without dates.
    EXECUTE format('ALTER TABLE %s ALTER _at SET DEFAULT now() + ''1 hour''', _table);
    EXECUTE format('CREATE INDEX ON %s (_part, _at) WHERE isfinite(_at)', _table);
    -- The complement, so that a search for a group's folded values cannot take the index of all its values.
    EXECUTE format('CREATE INDEX ON %s ((~_hash)) WHERE NOT isfinite(_at)', _table);
    PERFORM pgjoin._on_undo(_join, format('ALTER TABLE %s DROP _at', _table));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._date_values FROM PUBLIC;
