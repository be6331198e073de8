-- The new generation makes running workers load the spec. Its partitions, inputs and lanes must be those of the old one.
-- The join keeps its versions, since its functions and tables stay as they are.
CREATE OR REPLACE FUNCTION pgjoin._set_spec(_join text, _spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
BEGIN
    PERFORM pgjoin._lock_join(_join);
    UPDATE pgjoin._joins
    SET generation = _generation, spec = _spec - 'versions' || jsonb_strip_nulls(jsonb_build_object('versions', spec -> 'versions'))
    WHERE name = _join;
    UPDATE pgjoin._partitions SET generation = _generation WHERE join_name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._set_spec FROM PUBLIC;
