-- Counts rows that needed expired ones. `_keys` has an entry for each, of which the first spells its key.
CREATE OR REPLACE FUNCTION pgjoin._note_late(_m pgjoin._moment, _keys jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    IF _keys IS NOT NULL THEN
        UPDATE pgjoin._partitions SET after_expiry = after_expiry + cardinality(_keys), after_expiry_at = _m.latest, after_expiry_key = _keys[1]
        WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_late FROM PUBLIC;
