-- Notes that keys lost a row at the given times. A key's groups stay for one results TTL after it lost its last.
CREATE OR REPLACE FUNCTION pgjoin._note_departures(_moment pgjoin._moment, _keys bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    _partition integer := _moment.part;
BEGIN
    EXECUTE format($sql$
        INSERT INTO %I._departures AS known
        SELECT lost.key, $1, max(lost.at) FROM unnest($2, $3) lost (key, at) GROUP BY lost.key ORDER BY lost.key
        ON CONFLICT (_key, _part) DO UPDATE SET _at = excluded._at WHERE known._at < excluded._at$sql$, _moment.join_name)
    USING _partition, _keys, _times;

    INSERT INTO pgjoin._expiry (join_name, partition, subject, at, keys)
    SELECT _moment.join_name, _partition, 'groups', lost.at, array_agg(DISTINCT lost.key)
    FROM unnest(_keys, _times) lost (key, at)
    GROUP BY lost.at;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_departures FROM PUBLIC;
