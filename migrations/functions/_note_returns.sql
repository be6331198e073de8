-- Counts rows that came after others of their key had expired. `_keys` has the key of each, and `_example` spells one.
CREATE OR REPLACE FUNCTION pgjoin._note_returns(_m pgjoin._moment, _keys bytea[], _example jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    -- The sweeper may have yet to reach the expired rows, and to note them.
    EXECUTE format('INSERT INTO %I._departures AS known (_key, _part, _at, _returns) SELECT key, $1, $2, count(*) FROM unnest($3) key GROUP BY key
                    ON CONFLICT (_key, _part) DO UPDATE SET _returns = known._returns + excluded._returns', _m.join_name)
    USING _part, pgjoin._dated(_m.now), _keys;
    PERFORM pgjoin._note_late(_m, array_fill(_example, ARRAY[cardinality(_keys)]));
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_returns FROM PUBLIC;
