-- Opens a generated migration, which needs at least version `_schema` of pgjoin's schema. The settings are those that
-- `pgjoin migrate` makes, for the sake of other migration tools.
CREATE OR REPLACE FUNCTION pgjoin._begin_migration(_schema integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _found bigint := (SELECT max(version) FROM pgjoin._own_migrations);
BEGIN
    IF _found < _schema THEN
        RAISE EXCEPTION 'this migration needs version % of pgjoin''s schema, and the database has %: '
                        'run `pgjoin migrate up` from the release that generated it', _schema, _found
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    PERFORM set_config('standard_conforming_strings', 'on', true), set_config('quote_all_identifiers', 'off', true);
    IF current_setting('lock_timeout') = '0' THEN
        PERFORM set_config('lock_timeout', '10s', true);
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_migration FROM PUBLIC;
