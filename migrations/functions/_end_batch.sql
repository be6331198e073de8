-- Enters a batch in the ledger. A null in a list is a change that no message stands for: the release of a held row, or the
-- delete that comes with a row's move to another key. `_counted` is what the worker adds under each heading.
CREATE OR REPLACE FUNCTION pgjoin._end_batch(
    _end pgjoin._moment, _batch pgjoin._batch, _applied integer[], _duplicate integer[], _filtered integer[], _counted integer[]
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._close(_end, _batch, coalesce(cardinality(array_remove(_applied, NULL)), 0) + _counted[1],
                          coalesce(cardinality(array_remove(_duplicate, NULL)), 0) + _counted[2],
                          coalesce(cardinality(array_remove(_filtered, NULL)), 0) + _counted[3]);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_batch FROM PUBLIC;
