-- The cursors commit with the spec that asks for them, so the sweeper never gets ahead of a relay yet to start.
CREATE OR REPLACE FUNCTION pgjoin._follow_publish() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _from_now boolean := NEW.spec -> 'publish' ? 'from_now';
    _seq bigint;
BEGIN
    IF NOT NEW.spec ? 'publish' OR NEW.name LIKE '%\_\_next' THEN
        DELETE FROM pgjoin._relays WHERE join_name = NEW.name;
        RETURN NULL;
    END IF;
    UPDATE pgjoin._relays SET skipping = skipping AND _from_now, last_error = NULL WHERE join_name = NEW.name;
    IF NOT FOUND THEN
        INSERT INTO pgjoin._relays (join_name, skipping) VALUES (NEW.name, _from_now);
        FOR _part IN 0 .. (NEW.spec ->> 'partitions')::integer - 1 LOOP
            -- A feed that was recorded before it was published may have lost its start.
            EXECUTE format('SELECT min(seq) - 1 FROM %I._changes WHERE _part = $1', NEW.name) INTO _seq USING _part;
            IF _seq IS NULL THEN
                SELECT feed_seq INTO _seq FROM pgjoin._partitions WHERE join_name = NEW.name AND partition = _part;
            END IF;
            INSERT INTO pgjoin._relay_cursors VALUES (NEW.name, _part, coalesce(_seq, 0));
        END LOOP;
    END IF;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._follow_publish FROM PUBLIC;
