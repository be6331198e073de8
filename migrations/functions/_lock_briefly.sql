-- Runs statements that lock the users' tables, and reports whether it could. A statement that waits for a lock makes every
-- later writer wait too, so each try is short, and lets go of all that it has.
CREATE OR REPLACE FUNCTION pgjoin._lock_briefly(_statements text[], _patience interval) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '20ms' SET client_min_messages = warning AS $$
DECLARE
    _until timestamptz := clock_timestamp() + _patience;
BEGIN
    LOOP
        BEGIN
            EXECUTE array_to_string(_statements, '; ');
            RETURN true;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > _until THEN
                RETURN false;
            END IF;
        END;
        PERFORM pg_sleep(0.2);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._lock_briefly FROM PUBLIC;
