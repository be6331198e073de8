-- The settings on which the value of an expression, or the text of a value, depends. The first release left those that are
-- `loose` to the session.
CREATE OR REPLACE FUNCTION pgjoin._settings() RETURNS TABLE (name text, standard text, loose boolean)
LANGUAGE sql IMMUTABLE AS $$
    VALUES ('TimeZone', 'UTC', false), ('extra_float_digits', '1', false),
           ('standard_conforming_strings', 'on', false), ('array_nulls', 'on', false), ('transform_null_equals', 'off', false),
           ('quote_all_identifiers', 'off', false),
           ('DateStyle', 'ISO, MDY', true), ('IntervalStyle', 'postgres', true), ('bytea_output', 'hex', true),
           ('xmlbinary', 'base64', true), ('default_text_search_config', 'pg_catalog.english', true),
           ('lc_monetary', 'C', true), ('lc_numeric', 'C', true), ('lc_time', 'C', true)
$$;
