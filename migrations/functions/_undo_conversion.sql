-- A conversion to a new layout cannot be undone. A join that has read nothing may keep the new one, so that a test of
-- every down migration on an empty database passes.
CREATE OR REPLACE FUNCTION pgjoin._undo_conversion(_join text, _layout integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT read FROM pgjoin.ledger WHERE join_name = _join) > 0 THEN
        RAISE EXCEPTION 'the rows of % have layout %, and cannot be converted back to layout %',
            _join, (SELECT pgjoin._version_of(spec, 'layout') FROM pgjoin._joins WHERE name = _join), _layout
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Restore a backup from before the upgrade. The workers then replay what came after it.';
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._undo_conversion FROM PUBLIC;
