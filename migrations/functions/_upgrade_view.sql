-- Gives one of a join's views a new query during an upgrade, and saves the old one. Replacing a view waits for all its
-- readers, so one that would come out the same is left alone.
CREATE OR REPLACE FUNCTION pgjoin._upgrade_view(_join text, _name text, _query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _view regclass := format('%I.%I', _join, _name);
    _old text := pgjoin._view_query(_view);
    _new text;
BEGIN
    EXECUTE format('CREATE VIEW %I._probe AS %s', _join, _query);
    _new := pgjoin._view_query(format('%I._probe', _join)::regclass);
    EXECUTE format('DROP VIEW %I._probe', _join);
    IF _new <> _old THEN
        EXECUTE pgjoin._view_statement(_view, _query);
        PERFORM pgjoin._on_undo(_join, pgjoin._view_statement(_view, _old));
    END IF;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._upgrade_view FROM PUBLIC;
