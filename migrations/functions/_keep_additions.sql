-- Fails if the user has added something to a join that would go with its tables and views, unless the `_successor` has the same.
-- With `_labels`, only those would go.
CREATE OR REPLACE FUNCTION pgjoin._keep_additions(_join text, _successor text DEFAULT NULL, _labels text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _lost text;
BEGIN
    SELECT string_agg(format('%s on %I%s', label, _join, '.' || quote_ident(relation)), ', ' ORDER BY label, relation) INTO _lost
    FROM pgjoin._additions(_join) own, pgjoin._joins j
    WHERE j.name = _join AND label <> ALL (j.own_objects) AND label !~ '^index _index_' AND (_labels IS NULL OR label = ANY (_labels))
      AND NOT EXISTS (SELECT FROM pgjoin._additions(_successor) next WHERE (next.relation, next.shape) IS NOT DISTINCT FROM (own.relation, own.shape))
      -- A successor takes the feed's table over.
      AND (relation IN ('_changes', 'changes') AND to_regclass(quote_ident(_successor) || '._changes') IS NOT NULL) IS NOT TRUE;
    IF _lost IS NOT NULL THEN
        RAISE EXCEPTION 'this change would drop what you have added to %: %', _join, _lost
            USING ERRCODE = 'dependent_objects_still_exist',
                  HINT = 'Declare an index under `indexes`, and put a trigger or a publication on an `into` table. Those last through every change. '
                         'Then remove yours from the join, and try again.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._keep_additions FROM PUBLIC;
