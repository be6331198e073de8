-- Says whether a value stands by itself in a text, and not as part of a longer word, number or address. A bare number could mean
-- anything there, so it never counts.
CREATE OR REPLACE FUNCTION pgjoin._mentions(_text text, _value text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN strpos(_text COLLATE "default", _value) > 0 AND _value !~ '^[-+.0-9]+$'
   AND _text COLLATE "default" ~ (E'(?<![[:alnum:]])(?<![[:alnum:]][-._@+])' || regexp_replace(_value, '[[:punct:]]', E'\\\\\\&', 'g') || '(?![-._@+]?[[:alnum:]])');
