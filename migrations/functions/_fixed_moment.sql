-- Fails for a text that a cast would read as the time of the call, since its row could not be retracted.
CREATE OR REPLACE FUNCTION pgjoin._fixed_moment(value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF value ~* '(?<![a-z/])(now|today|tomorrow|yesterday)(?![a-z])' THEN
        RAISE EXCEPTION '"%" is no fixed time', value USING ERRCODE = 'invalid_datetime_format';
    END IF;
    RETURN value;
END
$$;
CREATE OR REPLACE FUNCTION pgjoin._fixed_moment(value anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE AS 'SELECT value';
