-- Gives a successor its join's feed, followed by the rows in which the two differ.
CREATE OR REPLACE FUNCTION pgjoin._continue_feed(_join text) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' SET extra_float_digits = 1 AS $$
DECLARE
    _next text := _join || '__next';
    _had boolean := to_regclass(format('%I._changes', _join)) IS NOT NULL;
    -- A chain knows a row by its identity, so for it a row with a new identity is a change too.
    _chained boolean := EXISTS (SELECT FROM pgjoin._feed_readers WHERE upstream = _join);
    _count bigint;
    _view text;
BEGIN
    IF to_regclass(format('%I._changes', _next)) IS NULL THEN
        IF _chained THEN
            RAISE EXCEPTION 'another join still reads the feed of %', _join
                USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Keep changes: true until that join has been rebuilt.';
        END IF;
        SELECT backlog INTO _count FROM pgjoin.feeds WHERE join_name = _join;
        IF _count > 0 THEN
            RAISE EXCEPTION 'turning off the feed of % would discard changes that are still to be published: %', _join, _count
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Publish them with pgjoin worker --drain, and try again. To give them up, '
                             'first change to changes: true, with no subject.';
        END IF;
        RETURN;
    END IF;
    IF _had THEN
        IF (SELECT count(DISTINCT spec -> 'partitions') FROM pgjoin._joins WHERE name IN (_join, _next)) > 1 THEN
            RAISE EXCEPTION 'the feed of % cannot go on with another number of partitions', _join
                USING ERRCODE = 'feature_not_supported', HINT = 'Add the join under a new name.';
        END IF;
        _view := pgjoin._view_query(format('%I.changes', _next)::regclass);
        EXECUTE format('DROP VIEW %1$I.changes; DROP TABLE %1$I._changes;
                        ALTER VIEW %2$I.changes SET SCHEMA %1$I; ALTER TABLE %2$I._changes SET SCHEMA %1$I', _next, _join);
        -- The view may be the first release's.
        PERFORM pgjoin._upgrade_view(_next, 'changes', _view);
    ELSE
        EXECUTE format('TRUNCATE %I._changes', _next);
    END IF;

    PERFORM pgjoin._feed_difference(_next, n.partition, CASE WHEN _had THEN o.feed_seq ELSE 0 END, n.stream_time,
                                    CASE WHEN _had THEN format('* FROM %I._fed_rows($1)', _join) END, _chained)
    FROM pgjoin._all_partitions() n LEFT JOIN pgjoin._all_partitions() o ON o.join_name = _join AND o.partition = n.partition
    WHERE n.join_name = _next;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._continue_feed FROM PUBLIC;
