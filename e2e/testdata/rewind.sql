-- Copies every table as it is now, and defines rewind.run(), which puts those rows back. That costs far less than
-- creating a join again, and keeps the functions' plans.
CREATE SCHEMA rewind;

CREATE TABLE rewind.tables AS
SELECT format('%I.%I', schemaname, tablename) AS original, format('rewind.t%s', row_number() OVER ()) AS copy
FROM pg_tables
WHERE schemaname = 'pgjoin' AND tablename <> '_own_migrations' OR schemaname IN (SELECT name FROM pgjoin._joins);

DO $$
DECLARE
    t record;
    filled boolean;
    script text := '';
BEGIN
    FOR t IN SELECT * FROM rewind.tables LOOP
        script := script || format('DELETE FROM %s;', t.original);
        EXECUTE format('SELECT count(*) > 0 FROM %s', t.original) INTO filled;
        IF filled THEN
            EXECUTE format('CREATE TABLE %s AS TABLE %s', t.copy, t.original);
            script := script || format('INSERT INTO %s OVERRIDING SYSTEM VALUE TABLE %s;', t.original, t.copy);
        END IF;
    END LOOP;
    EXECUTE format('CREATE FUNCTION rewind.run() RETURNS void LANGUAGE plpgsql AS %L', 'BEGIN ' || script || ' END');
END
$$;
