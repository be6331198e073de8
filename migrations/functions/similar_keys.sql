-- Lists a few stored keys that differ from the given one only in case, spaces, punctuation or leading zeros. It looks up the likeliest
-- spellings, and reads the start of each table for the rest, so in a large join it may miss some.
CREATE OR REPLACE FUNCTION pgjoin.similar_keys(join_name text, VARIADIC key text[] DEFAULT '{}') RETURNS SETOF text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    _scanned CONSTANT integer := 100000;
    _plain CONSTANT text := $sql$ltrim(regexp_replace(lower(%s), '[[:space:][:punct:]\u00a0\u200b\ufeff]', '', 'g'), '0')$sql$;
    _search text;
    _found jsonb[];
    _all jsonb[];
BEGIN
    FOR _search IN
        SELECT format('SELECT array_agg(DISTINCT jsonb_build_array(%s)) FROM (SELECT * FROM %s LIMIT %s) stored WHERE %s',
                      string_agg(value || '::text', ', ' ORDER BY n), relation, _scanned,
                      string_agg(format(_plain, value || '::text') || ' = ' || format(_plain, quote_literal(key[n])), ' AND '))
        FROM pgjoin._holdings(join_name), jsonb_array_elements(holding -> 'key') WITH ORDINALITY parts (part, n), LATERAL (
            SELECT value FROM pgjoin._held_columns(join_name, holding) WHERE part -> 'names' ? names[1] AND type = 'text'::regtype LIMIT 1) held
        WHERE jsonb_array_length(holding -> 'key') = cardinality(key) GROUP BY relation HAVING count(*) = cardinality(key)
    LOOP
        EXECUTE _search INTO _found;
        _all := _all || _found;
    END LOOP;

    FOR _search IN SELECT format(pad, recase) FROM unnest('{btrim(v),lower(btrim(v)),upper(btrim(v))}'::text[]) recase, unnest(ARRAY['%s', $sql$%s || ' '$sql$, $sql$' ' || %s$sql$]) pad LOOP
        BEGIN
            EXECUTE format('SELECT array_agg(to_jsonb(variant)) FROM (SELECT ARRAY(SELECT %s FROM unnest($2) v)) spelt (variant)
                            WHERE EXISTS (SELECT FROM pgjoin.explain($1, VARIADIC variant))', _search) INTO _found USING join_name, key;
            _all := _all || _found;
        EXCEPTION WHEN data_exception THEN
            -- It is no value of the key's type.
        END;
    END LOOP;
    RETURN QUERY SELECT ARRAY(SELECT jsonb_array_elements_text(spelt)) FROM (SELECT DISTINCT unnest(_all)) found (spelt) WHERE spelt <> to_jsonb(key) ORDER BY 1 LIMIT 5;
END
$$;
REVOKE ALL ON FUNCTION pgjoin.similar_keys FROM PUBLIC;
