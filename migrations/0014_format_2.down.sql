-- Takes pgjoin's schema back to version 13, on which the first release runs.

SELECT pgjoin._lock_join(name) FROM pgjoin._joins ORDER BY name;
SELECT pgjoin._lock_leases();

DO $$
DECLARE
    _newer text;
    _for_good text;
BEGIN
    SELECT string_agg(name, ', ' ORDER BY name),
           string_agg(name, ', ' ORDER BY name) FILTER (
               WHERE pgjoin._version_of(spec, 'functions') > 1
                 AND name NOT IN (SELECT join_name FROM pgjoin._replaced_functions WHERE version = 1))
    INTO _newer, _for_good
    FROM pgjoin._joins
    WHERE pgjoin._version_of(spec, 'functions') > 1 OR (spec ->> 'version')::integer > 1;
    IF _newer IS NOT NULL THEN
        RAISE EXCEPTION 'these joins need version 14 of pgjoin''s schema, and cannot run on 13: %', _newer
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = coalesce(
                'This release created, rebuilt or converted ' || _for_good || '. To go back with the data, restore a backup from before that.',
                'First run `pgjoin migrate down` for each migration that this release generated.');
    END IF;
END
$$;

DROP VIEW pgjoin.warnings;
DROP TRIGGER fence_workers ON pgjoin._own_migrations;
DROP TRIGGER admit_worker ON pgjoin._workers;

-- BEGIN FUNCTIONS. `go test ./migrations -update` writes this part from the earlier migrations.
SET LOCAL check_function_bodies = off;

CREATE OR REPLACE FUNCTION pgjoin._carry_over(_join text, _tables text[])
 RETURNS void
 LANGUAGE plpgsql
 SET extra_float_digits TO '1'
 SET "DateStyle" TO 'ISO'
 SET "IntervalStyle" TO 'postgres'
AS $function$
DECLARE
    _next text := _join || '__next';
    _table text;
BEGIN
    PERFORM pgjoin._lock_join(_join);
    FOREACH _table IN ARRAY _tables LOOP
        -- The two schemas' composite types are alike but not the same, and text converts between them.
        EXECUTE format('INSERT INTO %1$I.%3$I SELECT (_new).* FROM (SELECT _old::text::%1$I.%3$I AS _new FROM %2$I.%3$I _old OFFSET 0) _all',
                       _next, _join, _table);
    END LOOP;
    DELETE FROM pgjoin._positions WHERE join_name = _next;
    UPDATE pgjoin._positions SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._expiry SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._dead_letters SET join_name = _next WHERE join_name = _join;
    UPDATE pgjoin._partitions n
    SET (arrivals, read, applied, duplicate, filtered, ignored, rejected, stream_time, pending_horizon, state_horizon, results_horizon) =
        (o.arrivals, o.read, o.applied, o.duplicate, o.filtered, o.ignored, o.rejected, o.stream_time, o.pending_horizon, o.state_horizon, o.results_horizon)
    FROM pgjoin._partitions o
    WHERE n.join_name = _next AND o.join_name = _join AND o.partition = n.partition;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._carry_over(text,text[]) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._duplicates(_function text, _result text, _events integer)
 RETURNS integer
 LANGUAGE plpgsql
 IMMUTABLE
AS $function$
DECLARE
    _count integer := coalesce(nullif(_result, '')::integer, 0);
BEGIN
    IF _count NOT BETWEEN 0 AND _events THEN
        -- Not a data error: the fault is the function's, and no dead letter would mend it.
        RAISE EXCEPTION '% counted % duplicates among % events', _function, _count, _events
            USING ERRCODE = 'invalid_function_definition';
    END IF;
    RETURN _count;
END
$function$;
GRANT EXECUTE ON FUNCTION pgjoin._duplicates(text,text,integer) TO PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._set_spec(_join text, _spec jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
DECLARE
    _generation bigint := nextval('pgjoin._generations');
BEGIN
    PERFORM pgjoin._lock_join(_join);
    UPDATE pgjoin._joins SET generation = _generation, spec = _spec WHERE name = _join;
    UPDATE pgjoin._partitions SET generation = _generation WHERE join_name = _join;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._set_spec(text,jsonb) FROM PUBLIC;

CREATE OR REPLACE FUNCTION pgjoin._unpublished(_join text, _id uuid, _each integer, _max_bytes integer)
 RETURNS TABLE(partition integer, seq bigint, place bigint, relation text, diff integer, at timestamp with time zone, fields text, bytes integer)
 LANGUAGE plpgsql
 STABLE SECURITY DEFINER
 SET jit TO 'off'
 SET search_path TO 'pg_catalog', 'pg_temp'
AS $function$
DECLARE
    _pages text;
BEGIN
    -- A query for each partition, so that on Citus each goes to one node.
    SELECT string_agg(format(
        '(SELECT _part, seq, seq - %3$s, relation, diff, at, fields::text FROM %1$I._changes
          WHERE _part = %2$s AND seq > %3$s ORDER BY seq LIMIT %4$s)', _join, p.partition, p.seq, _each), ' UNION ALL ')
    INTO _pages
    FROM pgjoin._relays r JOIN pgjoin._relay_places p USING (join_name)
    WHERE r.join_name = _join AND r.id = _id AND p.seq < p.feed_seq;
    IF _pages IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT part, seq, place, relation, diff, at, CASE WHEN octet_length(fields) <= $1 THEN fields END, octet_length(fields)
             FROM (%s) f (part, seq, place, relation, diff, at, fields) ORDER BY place, part', _pages)
        USING _max_bytes;
    END IF;
END
$function$;
REVOKE ALL ON FUNCTION pgjoin._unpublished(text,uuid,integer,integer) FROM PUBLIC;

DROP FUNCTION
    pgjoin._admit_worker(),
    pgjoin._adopt_functions(text,jsonb,jsonb),
    pgjoin._append_feed(pgjoin._moment,text,pgjoin._feed_row[]),
    pgjoin._begin_batch(text,integer,pgjoin._batch,integer,integer),
    pgjoin._begin_migration(integer),
    pgjoin._begin_upgrade(text),
    pgjoin._cancel_out(anyarray),
    pgjoin._check_upgrade(text,integer,integer,integer),
    pgjoin._columns_by_name(text,regclass,regclass),
    pgjoin._drop_functions(text),
    pgjoin._end_batch(pgjoin._moment,pgjoin._batch,integer[],integer[],integer[]),
    pgjoin._end_departures(pgjoin._moment,bytea[]),
    pgjoin._end_of(pgjoin._batch,pgjoin._moment),
    pgjoin._explain_rows(text,text,jsonb,text,jsonb),
    pgjoin._fence_workers(),
    pgjoin._finish_tables(text),
    pgjoin._finish_upgrade(text,jsonb),
    pgjoin._first_and_last(anyarray,bigint[]),
    pgjoin._freeze_results(pgjoin._moment,text,bigint[],timestamp with time zone[]),
    pgjoin._generated_functions(text),
    pgjoin._generated_types(text),
    pgjoin._note_departures(pgjoin._moment,bytea[],timestamp with time zone[]),
    pgjoin._report_expired(pgjoin._moment,anyarray,text,text,text[]),
    pgjoin._schedule_rows(pgjoin._moment,text,anyarray,timestamp with time zone),
    pgjoin._spell_key(text,text[]),
    pgjoin._split_batch(pgjoin._moment,pgjoin._moment,anyarray,anyarray,boolean,boolean,boolean,bytea[]),
    pgjoin._sweep_feed(pgjoin._moment,bigint,integer),
    pgjoin._sweep_results(pgjoin._moment,integer),
    pgjoin._take_keys(pgjoin._moment,integer),
    pgjoin._take_rows(pgjoin._moment,text,integer),
    pgjoin._tune_functions(text),
    pgjoin._undo_conversion(text,integer),
    pgjoin._undo_upgrade(text,integer),
    pgjoin._upgrade_view(text,text,text),
    pgjoin._version_of(jsonb,text),
    pgjoin._view_query(regclass);

SET LOCAL check_function_bodies TO DEFAULT;
-- END FUNCTIONS

DROP TABLE pgjoin._replaced_functions;
