-- Removes or rewrites replayed dead letters and moves their counts. apply has counted a 'sent' one anew. An expired row
-- was counted as applied when it first came, so there is nothing to move, and it is read again unless it is stale.
-- One that is 'split' makes way for one of each of its elements.
CREATE OR REPLACE FUNCTION pgjoin._settle_letters(_join text, _outcomes jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _o record;
    _whole pgjoin._dead_letters;
BEGIN
    UPDATE pgjoin._partitions p
    SET read = read + o.again + o.more - o.sent, applied = applied + o.retried, duplicate = duplicate + o.stale,
        ignored = p.ignored + o.ignored, rejected = rejected + o.again + o.more - o.sent - o.retried - o.stale - o.ignored,
        once_rejected = once_rejected + o.sent + o.retried + o.stale + o.ignored
    FROM (
        SELECT partition,
               count(*) FILTER (WHERE expired AND outcome = 'rejected') AS again,
               count(*) FILTER (WHERE NOT expired AND outcome = 'sent') AS sent,
               count(*) FILTER (WHERE NOT expired AND outcome = 'retried') AS retried,
               count(*) FILTER (WHERE NOT expired AND outcome = 'stale') AS stale,
               count(*) FILTER (WHERE NOT expired AND outcome = 'ignored') AS ignored,
               coalesce(sum(jsonb_array_length(elements) - 1), 0) AS more
        FROM jsonb_to_recordset(_outcomes) r (partition integer, expired boolean, outcome text, elements jsonb)
        GROUP BY partition
    ) o
    WHERE p.join_name = _join AND p.partition = o.partition;

    -- A worker may have looked up a row that has now moved. The new generation makes it start afresh.
    PERFORM pgjoin._set_spec(_join, spec) FROM pgjoin._joins
    WHERE name = _join AND spec @? '$.inputs[*].locate' AND _outcomes @> '[{"outcome": "sent"}]';

    FOR _o IN
        SELECT * FROM jsonb_to_recordset(_outcomes) r
            (partition integer, at timestamptz, id bigint, outcome text, event text, reason text, field text, key jsonb, detail text, elements jsonb)
    LOOP
        IF _o.outcome = 'split' THEN
            SELECT * INTO _whole FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id;
            INSERT INTO pgjoin._dead_letters (join_name, partition, at, event, reason, detail, lane, stream, epoch, seq, subject, headers, body)
            SELECT _join, _o.partition, _o.at, _whole.event, _whole.reason, _whole.detail, _whole.lane, _whole.stream, _whole.epoch, _whole.seq,
                   _whole.subject, element -> 'headers', decode(element ->> 'body', 'base64')
            FROM jsonb_array_elements(_o.elements) element;
        END IF;
        IF _o.outcome = 'rejected' THEN
            UPDATE pgjoin._dead_letters
            SET event = _o.event, reason = _o.reason, field = _o.field, key = _o.key, detail = _o.detail
            WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id
              AND (event, reason, field, key, detail) IS DISTINCT FROM (_o.event, _o.reason, _o.field, _o.key, _o.detail);
        ELSE
            DELETE FROM pgjoin._dead_letters WHERE join_name = _join AND partition = _o.partition AND at = _o.at AND id = _o.id;
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._settle_letters FROM PUBLIC;
