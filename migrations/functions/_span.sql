-- A span of event time in words.
CREATE OR REPLACE FUNCTION pgjoin._span(_ticks bigint, _unit text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN _unit = 'number' THEN _ticks::text
    WHEN _ticks < 1000 THEN _ticks || ' µs'
    WHEN _ticks < 1000000 THEN trim_scale(_ticks / 1e3) || ' ms'
    ELSE concat_ws(' ', nullif(_ticks / 86400000000, 0) || ' d', nullif(_ticks / 3600000000 % 24, 0) || ' h',
                   nullif(_ticks / 60000000 % 60, 0) || ' min', nullif(trim_scale(_ticks % 60000000 / 1e6), 0) || ' s')
END;
