-- Tries each suspect among one side's changes of a round, where it is alone in its key, and undoes that. One that fails is
-- taken out, and its cause is kept under its event's n. With `_vacates`, it becomes a delete, which the ledger does not count.
CREATE OR REPLACE FUNCTION pgjoin._try_suspects(
    INOUT _changes anyarray, INOUT _causes text[], _moment pgjoin._moment, _handler text, _suspects bigint[], _vacates boolean DEFAULT false
)
LANGUAGE plpgsql AS $$
DECLARE
    _call text := format('SELECT %I.%I($1, $2, $3, NULL)', _moment.join_name, _handler);
    _one _changes%TYPE;
    _failed bigint[];
    _deletes _changes%TYPE;
BEGIN
    FOR _one IN
        SELECT ARRAY[c] FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_suspects))) IS TRUE
    LOOP
        BEGIN
            EXECUTE _call USING _moment.part, _moment, _one;
            RAISE SQLSTATE 'PJ004';
        EXCEPTION
            WHEN SQLSTATE 'PJ004' THEN
                NULL;
            WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR cardinality_violation OR plpgsql_error THEN
                _causes[(_one[1]).n] := left(SQLERRM, 1000);
                _failed := array_append(_failed, (_one[1]).arrival);
                IF _vacates THEN
                    _one[1].deleted := true;
                    _one[1].n := NULL;
                    _deletes := array_append(_deletes, _one[1]);
                END IF;
        END;
    END LOOP;
    IF _failed IS NOT NULL THEN
        SELECT array_agg(c) || _deletes INTO _changes
        FROM (SELECT unnest(_changes)) changes (c) WHERE ((c).arrival IN (SELECT unnest(_failed))) IS NOT TRUE;
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._try_suspects FROM PUBLIC;
