package e2e

import (
	"fmt"
	"time"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
)

// A timestamptz is given to the reference in microseconds from logStart.
const second = int64(time.Second / time.Microsecond)

// clocking says which of the options that need a clock a definition has.
type clocking struct{ cutoff, delay, final, drop bool }

// drawTime settles whether the join uses event time, and its type.
func (j *randomJoin) drawTime(d dice) clocking {
	c := cycle(d, 1,
		clocking{}, clocking{cutoff: true}, clocking{cutoff: true, final: true}, clocking{delay: true},
		clocking{cutoff: true, drop: true}, clocking{}, clocking{cutoff: true, delay: true, final: d.oneIn(2), drop: d.oneIn(4)})
	if c.cutoff || c.delay || j.Kind == ref.Interval || j.Kind == ref.AsOf || j.Kind == ref.Overlap {
		j.unit = pick(d, 1, 1, second)
	}
	return c
}

// span draws a number of units, and gives it in ticks and as YAML.
func (j *randomJoin) span(d dice, low, high int) (int64, string) {
	n := int64(d.between(low, high))
	if j.unit == second {
		return n * second, fmt.Sprint(n, "s")
	}
	return n, fmt.Sprint(n)
}

func (j *randomJoin) setSpan(d dice, key string, low, high int) ref.Value {
	ticks, text := j.span(d, low, high)
	j.set(key, text)
	return ref.Int(ticks)
}

// drawKindOptions keeps every window within the shortest ttl.state.
func (j *randomJoin) drawKindOptions(d dice) {
	switch j.Kind {
	case ref.Interval:
		var low, high string
		j.Low, low = j.span(d, -2, 1)
		j.High, high = j.span(d, int(j.Low/j.unit), 3)
		j.set("between", flowList([]string{low, high}))
	case ref.AsOf:
		j.Direction = cycle(d, 1, ref.Backward, ref.Forward, ref.Nearest)
		j.set("direction", string(j.Direction))
		if cycle(d, 0, true, false) {
			j.Tolerance = j.setSpan(d, "tolerance", 0, 3)
		}
		if j.Inexact = cycle(d, 1, false, true, false, false, true); j.Inexact {
			j.set("exact", "false")
		}
		if j.Unrevised = cycle(d, 1, false, false, false, true); j.Unrevised {
			j.set("revise", "false")
		}
	case ref.Latest:
		if j.StreamScope = cycle(d, 1, false, true, false); j.StreamScope {
			j.set("scope", "stream")
		}
	default:
	}
}

func (j *randomJoin) drawLifetime(d dice, side ref.Side) (life ref.Lifetime, yaml string) {
	var entries []string
	form := cycle(d, int(side), "length", "next", "until", "tick", "next", "length")
	if side == ref.Right {
		form = pick(d, form, "length", "next", "until")
	}
	if form != "next" && d.oneIn(2) {
		life.Shift, yaml = j.span(d, -2, 2)
		entries = append(entries, "shift: "+yaml)
	}
	switch form {
	case "length":
		life.Length, yaml = j.span(d, 1, 5)
		entries = append(entries, "length: "+yaml)
	case "next":
		life.UntilNext, entries = true, append(entries, "until: next")
	case "until":
		life.Until, entries = "e", append(entries, "until: e")
	default:
		life.Length = 1
	}
	return life, flowMap(entries)
}

func (j *randomJoin) drawClocks(d dice, c clocking) {
	if c.cutoff {
		j.Cutoff = j.setSpan(d, "cutoff", 0, 5)
	}
	if c.delay {
		j.Delay = j.setSpan(d, "delay", 0, 4)
	}
	if j.DropResults = c.drop; c.drop {
		j.set("keep_results", "false")
	}
	if j.unit == second && (c.cutoff || c.delay) {
		if d.oneIn(2) {
			j.MaxAhead = j.setSpan(d, "max_ahead", 0, 2)
		}
		if d.oneIn(2) {
			j.QuietAfter = j.setSpan(d, "quiet_after", 1, 4)
		}
	}

	switch {
	case j.How == ref.Inner:
	case c.final:
		j.EmitFinal = true
		j.set("emit", "final")
	case j.Kind != ref.Latest && !j.Unrevised && d.oneIn(2):
		j.EmitAfter = time.Duration(d.between(1, 6)) * time.Second
		j.set("emit", j.EmitAfter.String())
	}
}
