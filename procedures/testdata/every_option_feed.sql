CREATE FUNCTION on_e(part integer, events e_event[]) RETURNS void
BEGIN ATOMIC
    SELECT emit(part, 'results', 1, to_jsonb(events));
END;
