CREATE OR REPLACE FUNCTION pgjoin._note_forgetting(_m pgjoin._moment) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    UPDATE pgjoin._partitions SET has_forgotten = true WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era AND NOT has_forgotten;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_forgetting FROM PUBLIC;
