-- The columns of the table $1, each with its type as a field, whether it is part of the key that identifies a row, and
-- its own type if that compares otherwise than its field does.
WITH RECURSIVE typed (number, name, type) AS (
    SELECT attnum, attname, atttypid FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT number, name, typbasetype FROM typed JOIN pg_type ON oid = type WHERE typbasetype <> 0
), key AS (
    SELECT numbers FROM pg_index, LATERAL (SELECT (indkey::smallint[])[0:indnkeyatts - 1] AS numbers) keyed
    WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND indpred IS NULL
      AND numbers <@ ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = indrelid AND attnotnull)
    ORDER BY indisprimary DESC, indexrelid LIMIT 1
)
SELECT name::text, CASE
           WHEN typname IN ('int2', 'int4', 'int8') THEN 'bigint'
           WHEN typname IN ('float4', 'float8') THEN 'double'
           WHEN typname IN ('timestamptz', 'timestamp') THEN 'timestamptz'
           WHEN typname IN ('json', 'jsonb') OR typcategory IN ('A', 'C') THEN 'jsonb'
           WHEN typname IN ('numeric', 'date', 'uuid') THEN typname::text
           WHEN typname = 'bool' THEN 'boolean'
           ELSE 'text' END,
       number IN (SELECT unnest(numbers) FROM key),
       CASE WHEN typcategory NOT IN ('A', 'B', 'C', 'N') AND typname !~ '^(text|varchar|name|date|timestamp(tz)?|uuid|jsonb?)$' THEN typname::text ELSE '' END
FROM typed JOIN pg_type ON oid = type AND typbasetype = 0
ORDER BY number
