-- Has a partition do all that is due, and in a query take what others have sent to it.
CREATE OR REPLACE FUNCTION pgjoin._tick(_join text, _partition integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._lock_now(_join, _partition);
    WHILE pgjoin._call_apply(_join, _partition) LOOP
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._tick FROM PUBLIC;
