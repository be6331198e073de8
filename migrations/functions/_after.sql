-- The time at which `now() - at` equals a span. Intervals compare as if a month had 30 days and a day 24 hours.
CREATE OR REPLACE FUNCTION pgjoin._after(at timestamptz, span interval) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN at + (span - date_trunc('month', span) + (extract(year FROM span) * 12 + extract(month FROM span)) * interval '30 days');
