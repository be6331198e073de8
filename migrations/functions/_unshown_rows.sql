-- Those of some rows of a join that are in no stored result. It is null if the results would not show their pairs anyway.
CREATE OR REPLACE FUNCTION pgjoin._unshown_rows(_join text, _lefts bigint[], _rights bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _rows bigint[];
BEGIN
    IF (SELECT spec @? '$.tables[*].all_pairs' FROM pgjoin._joins WHERE name = _join) AND NOT pgjoin._has_column(format('%I._results', _join)::regclass, '_lt') THEN
        EXECUTE format('SELECT ARRAY(SELECT unnest($1) EXCEPT SELECT _l FROM %1$I._results WHERE _l = ANY ($1))
                            || ARRAY(SELECT unnest($2) EXCEPT SELECT _r FROM %1$I._results WHERE _r = ANY ($2) AND _r > 0)', _join)
        INTO _rows USING _lefts, _rights;
    END IF;
    RETURN _rows;
END
$$;
