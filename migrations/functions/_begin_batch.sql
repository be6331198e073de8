-- Locks the partition and moves the lane's position. It refuses a batch in another wire form than the join's functions read.
CREATE OR REPLACE FUNCTION pgjoin._begin_batch(
    _join text, _partition integer, _batch pgjoin._batch, _from bigint[], _to bigint[], _sent integer, _reads integer
) RETURNS pgjoin._moment
LANGUAGE plpgsql AS $$
BEGIN
    IF _sent IS DISTINCT FROM _reads THEN
        RAISE EXCEPTION '% reads version % of the wire form, and this program sent version %: upgrade pgjoin', _join, _reads, _sent
            USING ERRCODE = 'PJ003';
    END IF;
    RETURN pgjoin._open(_join, _partition, _batch, _from, _to);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._begin_batch FROM PUBLIC;
