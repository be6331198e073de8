-- Passes all that a query has applied through its later steps. The caller holds all its partitions.
CREATE OR REPLACE FUNCTION pgjoin._settle(_join text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _sent numeric;
    _before numeric;
BEGIN
    WHILE _spec @? '$.query.hops ? (@ > 0)' LOOP
        SELECT _sent, sum(sent) INTO _before, _sent FROM pgjoin._partitions WHERE join_name = _join;
        EXIT WHEN _sent = _before;
        PERFORM pgjoin._tick(_join, part) FROM generate_series(0, (_spec ->> 'partitions')::integer - 1) part;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._settle FROM PUBLIC;
