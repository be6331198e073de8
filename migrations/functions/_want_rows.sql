-- Marks a successor as one that `pgjoin rebuild` may fill from the stored rows of its join.
CREATE OR REPLACE FUNCTION pgjoin._want_rows(_next text) RETURNS void
LANGUAGE sql AS $$ UPDATE pgjoin._joins SET seeding = 'wanted' WHERE name = _next $$;
REVOKE ALL ON FUNCTION pgjoin._want_rows FROM PUBLIC;
