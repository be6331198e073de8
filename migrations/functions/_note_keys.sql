-- The trigger on the table behind a target's view. Its arguments are the target, and then for each column of the key its name
-- in the table and in the view.
CREATE OR REPLACE FUNCTION pgjoin._note_keys() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    _key text := (SELECT string_agg(format('%I AS %I', TG_ARGV[i], TG_ARGV[i + 1]), ', ') FROM generate_series(1, TG_NARGS - 1, 2) i);
    _keys text := concat_ws(' UNION ', CASE WHEN TG_OP <> 'INSERT' THEN 'SELECT %1$s FROM _old' END,
                                       CASE WHEN TG_OP <> 'DELETE' THEN 'SELECT %1$s FROM _new' END);
BEGIN
    EXECUTE format('INSERT INTO pgjoin._stale_keys (target, size, keys) SELECT $1, count(*), json_agg(_key)
                    FROM (SELECT _key, row_number() OVER () / 5000 AS chunk FROM (%s) _key) numbered GROUP BY chunk', format(_keys, _key))
    USING TG_ARGV[0]::integer;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._note_keys FROM PUBLIC;
