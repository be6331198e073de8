-- The sequence before the oldest change that partition $1 keeps, or its head $2 if it keeps none.
SELECT coalesce(min(seq) - 1, $2::bigint) FROM %s WHERE partition = $1::integer
