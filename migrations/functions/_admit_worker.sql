-- Refuses the heartbeat of a worker that is older than the schema. Only a heartbeat tells a worker a join's generation,
-- and every batch must name that, so such a worker applies nothing.
-- It is a trigger because a heartbeat that waited for a migration still runs the text of _heartbeat from before it.
CREATE OR REPLACE FUNCTION pgjoin._admit_worker() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _schema bigint := (SELECT max(version) FROM pgjoin._own_migrations);
    -- The workers of version 13 do not name theirs.
    _worker bigint := coalesce(nullif(current_setting('pgjoin.worker_schema', true), ''), '13');
BEGIN
    IF _worker < _schema THEN
        RAISE EXCEPTION 'the database is at version % of pgjoin''s schema, newer than this worker''s %: upgrade pgjoin', _schema, _worker
            USING ERRCODE = 'PJ003';
    END IF;
    RETURN NEW;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._admit_worker FROM PUBLIC;
