-- Puts a mirror's trigger back if that is gone, and has its whole table read again. It returns the head.
CREATE OR REPLACE FUNCTION pgjoin._resync(_name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgjoin._mirrors SET signature = NULL WHERE name = _name;
    PERFORM pgjoin._follow_tables();
    RETURN (SELECT head FROM pgjoin._mirrors WHERE name = _name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._resync FROM PUBLIC;
