-- _begin_batch for a query, which may also be called with no lane, to go on with its later steps.
CREATE OR REPLACE FUNCTION pgjoin._begin_query(
    _join text, _partition integer, _batch pgjoin._batch, _from bigint[], _to bigint[], _sent integer, _reads integer
) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    IF _batch.lane < 0 THEN
        RETURN pgjoin._lock(_join, _partition, _batch.generation, _batch.lane);
    END IF;
    RETURN pgjoin._begin_batch(_join, _partition, _batch, _from, _to, _sent, _reads);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_query FROM PUBLIC;
