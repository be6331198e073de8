-- A text as a constant of a type, or null if it is no value of that type that can be compared.
CREATE OR REPLACE FUNCTION pgjoin._constant(_value text, _type text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _constant text := quote_literal(_value) || '::' || _type;
BEGIN
    EXECUTE format('SELECT %1$s = %1$s', _constant);
    RETURN _constant;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR undefined_function THEN
    RETURN NULL;
END
$$;
