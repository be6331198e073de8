CREATE OR REPLACE FUNCTION pgjoin._unregister(_join text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_join(_join);
    IF EXISTS (SELECT FROM pgjoin._joins WHERE spec -> 'lanes' @> jsonb_build_array(jsonb_build_object('upstream', _join))) THEN
        RAISE EXCEPTION 'another join reads %', _join
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop the joins that read it first.';
    END IF;
    PERFORM pgjoin._keep_additions(_join);
    DELETE FROM pgjoin._stale_keys WHERE target IN (SELECT id FROM pgjoin._targets WHERE join_name = _join FOR UPDATE);
    DELETE FROM pgjoin._expiry WHERE join_name = _join;
    DELETE FROM pgjoin._dead_letters WHERE join_name = _join;
    DELETE FROM pgjoin._positions WHERE join_name = _join;
    DELETE FROM pgjoin._partitions WHERE join_name = _join;
    DELETE FROM pgjoin._joins WHERE name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._unregister FROM PUBLIC;
