-- Adds a statement to those that undo the upgrade of a join that is under way, if one is.
CREATE OR REPLACE FUNCTION pgjoin._on_undo(_join text, _sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pgjoin._replaced_functions r SET statements = statements || _sql
    FROM pgjoin._joins j
    WHERE r.join_name = _join AND j.name = _join AND r.version = pgjoin._version_of(j.spec, 'functions');
END
$$;
REVOKE ALL ON FUNCTION pgjoin._on_undo FROM PUBLIC;
