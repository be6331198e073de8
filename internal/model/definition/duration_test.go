package definition

import (
	"slices"
	"testing"
	"time"
)

func TestDurationsAreReadAndWrittenBack(t *testing.T) {
	for _, c := range []struct {
		text, formatted string
		want            time.Duration
	}{
		{"500ms", "500ms", 500 * time.Millisecond},
		{"1h30m", "1h30m", 90 * time.Minute},
		{"2w", "14d", 14 * day},
		{"2 hours", "2h", 2 * time.Hour},
		{"1 Day 1 us", "1d1us", day + time.Microsecond},
		{"-1.5d", "-1d12h", -36 * time.Hour},
		{"0", "0s", 0},
		{"forever", "forever", Forever},
	} {
		for _, text := range []string{c.text, c.formatted} {
			if got, err := ParseDuration(text); err != nil || got != c.want {
				t.Errorf("%s: got %v, %v", text, got, err)
			}
		}
		if got := FormatDuration(c.want); got != c.formatted {
			t.Errorf("%v: got %s", c.want, got)
		}
	}
}

func TestUnclearDurationsAreRefused(t *testing.T) {
	for _, text := range []string{"", "-", "5", "1h30", "1M", "1Ms", "1 month", "1y", "1ns", "0.1us", "200000d", "h", "1h-1m"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestZeroIsAValue(t *testing.T) {
	j := parseJoin(t, "kind: asof, left: a, right: b, key: k, tolerance: 0, cutoff: 0, delay: 0s, max_ahead: 0, emit: 0s")
	if *j.Tolerance != 0 || *j.Cutoff != 0 || *j.Delay != 0 || *j.MaxAhead != 0 || j.Emit != (Emit{}) {
		t.Errorf("got %+v", j)
	}
}

func TestClockTimesCountInMicroseconds(t *testing.T) {
	j := parseJoin(t, "kind: interval, left: a, right: b, key: k, between: [-1ms, 2s], cutoff: 1s")
	if j.Low != -1_000 || j.High != 2_000_000 || *j.Cutoff != 1_000_000 || *j.MaxAhead != time.Hour {
		t.Errorf("got %+v", j)
	}
}

func TestAnOverlapDefaultsToOneTickAndSelectsItsSpan(t *testing.T) {
	j := parseJoin(t, "kind: overlap, how: anti, left: a, right: b, key: k")
	if j.Left.Lifetime != (Lifetime{Length: 1}) || j.Right.Lifetime != (Lifetime{Length: 86_400_000_000}) {
		t.Errorf("got %+v and %+v", j.Left.Lifetime, j.Right.Lifetime)
	}
	var got []string
	for _, c := range j.Select {
		got = append(got, c.Expr.SQL)
	}
	if !slices.Equal(got, []string{`l."k"`, `l."K"`, `l."t"`, "valid_from", "valid_to"}) {
		t.Errorf("got %q", got)
	}
}
