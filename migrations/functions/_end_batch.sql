-- Enters a batch in the ledger. A null in a list is a change that no message stands for: the release of a held row, or the
-- delete that comes with a row's move to another key. `_sifted` counts the events that the worker filtered.
CREATE OR REPLACE FUNCTION pgjoin._end_batch(
    _end pgjoin._moment, _batch pgjoin._batch, _applied integer[], _duplicate integer[], _filtered integer[], _sifted integer
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgjoin._close(_end, _batch, cardinality(array_remove(_applied, NULL)), cardinality(array_remove(_duplicate, NULL)),
                          coalesce(cardinality(array_remove(_filtered, NULL)), 0) + _sifted);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._end_batch FROM PUBLIC;
