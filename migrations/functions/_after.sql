-- The time at which `now() - at` equals a span. Intervals compare as if a month had 30 days and a day 24 hours.
CREATE OR REPLACE FUNCTION pgjoin._after(at timestamptz, span interval) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN at + (span - date_trunc('month', span) + (extract(year FROM span) * 12 + extract(month FROM span)) * interval '30 days');
-- The last time at which `now() - span` is no later than `at`. Months go by the calendar, which may lack the day.
CREATE OR REPLACE FUNCTION pgjoin._after(span interval, at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN extract(day FROM base + months) < extract(day FROM base)
                    THEN date_trunc('month', base + months) + interval '1 month -1 microsecond' ELSE base + months END
        FROM date_trunc('month', span) months, LATERAL (SELECT at + (span - months) AS base) moved);
