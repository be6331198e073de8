-- The condition that the rows under two aliases have one key. With `_nulls` a null equals a null, in a way that an index can serve.
CREATE OR REPLACE FUNCTION pgjoin._same_key(_key text[], _a text, _b text, _nulls boolean) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(format(CASE WHEN _nulls THEN '(%1$s.%3$I = %2$s.%3$I OR %1$s.%3$I IS NULL AND %2$s.%3$I IS NULL)'
                                      ELSE '%s.%3$I = %2$s.%3$I' END, _a, _b, name), ' AND ')
        FROM unnest(_key) name);
