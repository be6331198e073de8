CREATE OR REPLACE FUNCTION pgjoin._register(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
    _last integer := (_spec ->> 'partitions')::integer - 1;
BEGIN
    INSERT INTO pgjoin._joins (name, generation, spec) VALUES (_join, _generation, _spec);
    PERFORM pgjoin._note_own_objects(_join);

    INSERT INTO pgjoin._partitions (join_name, partition, generation, arrivals)
    SELECT _join, p, _generation, p::bigint << 52 FROM generate_series(0, _last) p;

    INSERT INTO pgjoin._positions (join_name, partition, lane, inputs)
    SELECT _join, p, l.n - 1, ARRAY(SELECT jsonb_array_elements_text(l.lane -> 'inputs')::integer)
    FROM generate_series(0, _last) p, jsonb_array_elements(_spec -> 'lanes') WITH ORDINALITY l (lane, n);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._register FROM PUBLIC;
