-- Sets aside a row that Postgres refused when its timer ran out. Its event had been counted as applied.
CREATE OR REPLACE FUNCTION pgjoin._fail(_m pgjoin._moment, _event text, _key jsonb, _fields jsonb, _cause text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _part integer := _m.part;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    VALUES (_m.join_name, _part, _m.latest, _event, 'failed', _key, left(_cause, 1000), _fields);
    UPDATE pgjoin._partitions SET applied = applied - 1, once_applied = once_applied + 1, rejected = rejected + 1
    WHERE join_name = _m.join_name AND partition = _part AND era >= _m.era;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._fail FROM PUBLIC;
