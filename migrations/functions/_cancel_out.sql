-- Leaves out a retraction and an emission that differ only in their sign. `_deltas` hold at most one of each for a result.
CREATE OR REPLACE FUNCTION pgjoin._cancel_out(_deltas anyarray) RETURNS anyarray
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT delta
        FROM (SELECT delta, count(*) OVER (PARTITION BY l, r, CASE WHEN rivals > 1 THEN ltrim(delta::text, '(-1') END) AS alike
              FROM (SELECT delta, (delta)._l, (delta)._r, count(*) OVER (PARTITION BY (delta)._l, (delta)._r)
                    FROM (SELECT unnest(_deltas)) deltas (delta)) counted (delta, l, r, rivals)) compared
        WHERE alike = 1);
END
$$;
