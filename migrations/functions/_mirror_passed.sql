-- The version up to which every partition of every join has read a mirror.
CREATE OR REPLACE FUNCTION pgjoin._mirror_passed(_mirror pgjoin._mirrors) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _mirror.compacted = _mirror.head THEN
        RETURN _mirror.head;
    END IF;
    RETURN (SELECT min(p.seq) FROM pgjoin._all_positions() p JOIN pgjoin._joins j ON j.name = p.join_name
            WHERE j.spec -> 'lanes' -> p.lane ->> 'mirror' = _mirror.name);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._mirror_passed FROM PUBLIC;
