-- Writes a dead letter for each of the rows that waited for a partner in vain. `_key` names the fields of the join key.
CREATE OR REPLACE FUNCTION pgjoin._report_expired(_moment pgjoin._moment, _rows anyarray, _event text, _awaited text, _key text[])
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, key, detail, fields)
    SELECT _moment.join_name, _partition, least(r._since + _moment.pending_ttl, _moment.now), _event, 'expired',
           (SELECT coalesce(jsonb_object_agg(name, fields -> name), '{}') FROM unnest(_key) name),
           format('no %s came for it; it had waited since %s', _awaited, r._since), fields
    FROM (SELECT _since, to_jsonb(_fields) AS fields FROM unnest(_rows) WHERE NOT _met AND _since <= _moment.pending_horizon) r;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._report_expired FROM PUBLIC;
