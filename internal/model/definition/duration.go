package definition

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	durationPart  = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)\s*(\pL*)\s*`)
	durationUnits = map[string]time.Duration{
		"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "microsecond": time.Microsecond,
		"ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads a span such as 500ms, 1h30m, -1.5d, 2w or "2 hours". A day is 24 hours, a bare 0 needs
// no unit, and "forever" gives Forever.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimSpace(text)
	if strings.EqualFold(rest, "forever") {
		return Forever, nil
	}
	rest, negative := strings.CutPrefix(rest, "-")
	if rest == "0" {
		return 0, nil
	}
	total := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, fmt.Errorf("%q is not a duration; write one like 500ms, 15m, 1h30m or 30d", text)
		}
		if part[2] == "" {
			return 0, fmt.Errorf("%q lacks a unit; add ms, s, m, h, d or w", text)
		}
		unit, ok := durationUnit(part[2])
		if !ok {
			return 0, fmt.Errorf("%q has the unknown unit %q; use us, ms, s, m (minutes), h, d or w", text, part[2])
		}
		amount, _ := new(big.Rat).SetString(part[1])
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unit/time.Microsecond), 1)))
		rest = rest[len(part[0]):]
	}
	if !total.IsInt() {
		return 0, fmt.Errorf("%q is finer than Postgres keeps time; round it to microseconds", text)
	}
	if total.Num().Cmp(big.NewInt(Forever.Microseconds())) > 0 {
		return 0, fmt.Errorf("%q is too long; keep it under 292 years", text)
	}
	d := time.Duration(total.Num().Int64()) * time.Microsecond
	if negative {
		d = -d
	}
	return d, nil
}

// durationUnit takes words in any case and number, but symbols only as they are: M could mean months.
func durationUnit(word string) (time.Duration, bool) {
	if unit, ok := durationUnits[word]; ok {
		return unit, true
	}
	word = strings.TrimSuffix(strings.ToLower(word), "s")
	unit, ok := durationUnits[word]
	return unit, ok && (len(word) > 2 || word == "hr")
}

// FormatDuration writes d, to the microsecond, in a form that ParseDuration reads: 30d, 1h30m, forever.
func FormatDuration(d time.Duration) string {
	if d == Forever {
		return "forever"
	}
	if d = d.Truncate(time.Microsecond); d == 0 {
		return "0s"
	}
	var b strings.Builder
	if d < 0 {
		b.WriteByte('-')
		d = -d
	}
	for _, symbol := range []string{"d", "h", "m", "s", "ms", "us"} {
		if unit := durationUnits[symbol]; d >= unit {
			fmt.Fprintf(&b, "%d%s", int64(d/unit), symbol)
			d %= unit
		}
	}
	return b.String()
}

func (v value) duration() (time.Duration, bool) {
	text, ok := v.text()
	if !ok {
		return 0, false
	}
	d, err := ParseDuration(text)
	if err != nil {
		v.fail("%v", err)
	}
	return d, err == nil
}

// wait reads a duration that is neither negative nor endless. It returns nil for an absent or bad one.
func (v value) wait() *time.Duration {
	d, ok := v.duration()
	if !ok {
		return nil
	}
	if d < 0 || d == Forever {
		v.fail("cannot be %s; write a duration from 0s up", FormatDuration(d))
		return nil
	}
	return &d
}

func (v value) ttl(fallback time.Duration) time.Duration {
	d, ok := v.duration()
	if !ok {
		return fallback
	}
	if d <= 0 {
		v.fail("a TTL must be positive; write one like 1h, or forever")
		return fallback
	}
	return d
}
