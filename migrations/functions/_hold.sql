CREATE OR REPLACE FUNCTION pgjoin._hold(_join text, _span interval) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
BEGIN
    PERFORM pgjoin._set_spec(_join, (SELECT spec FROM pgjoin._joins WHERE name = _join));
    UPDATE pgjoin._joins SET held_until = clock_timestamp() + _span WHERE name = _join;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._hold FROM PUBLIC;
