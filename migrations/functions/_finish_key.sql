-- Fails unless rows can be sent to their partitions by a hash of the fields of `_key`, which is a type.
-- It makes a varchar a bpchar, since a comparison with one of those takes no notice of trailing spaces.
CREATE OR REPLACE FUNCTION pgjoin._finish_key(_place text, _key regtype) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _field name;
    _type regtype;
    _collation regcollation;
BEGIN
    FOR _field, _type, _collation IN
        SELECT attname, atttypid, attcollation FROM pg_attribute WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = _key)
    LOOP
        IF _type = 'varchar'::regtype THEN
            EXECUTE format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE bpchar COLLATE %s', _key, _field, _collation);
        END IF;
        -- The hash of an enum is that of an OID, which a restore changes.
        IF EXISTS (SELECT FROM pg_type t, pg_type part WHERE t.oid = _type AND part.oid IN (t.oid, t.typelem, t.typbasetype) AND part.typtype = 'e') THEN
            RAISE undefined_function;
        END IF;
        EXECUTE format('SELECT hash_record_extended(ROW(NULL::%s), 0)', _type);
    END LOOP;
EXCEPTION WHEN undefined_function THEN
    RAISE EXCEPTION '%: rows cannot be joined or grouped by a value of type %', _place, _type
        USING ERRCODE = 'invalid_object_definition', HINT = 'Cast it to text.';
END
$$;
REVOKE ALL ON FUNCTION pgjoin._finish_key FROM PUBLIC;
