package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// span is a length of time in SQL: a call of a constant function, and a number. The cutoff, the delay and the wait of `emit` are
// such functions, which the planner folds, so that a migration can change one without replacing all that uses it.
type span struct {
	call  string
	ticks definition.Ticks
}

func (s span) String() string {
	return either(s.call == "", fmt.Sprint(int64(s.ticks)), s.call+plus(s.ticks))
}

// Plus spells its addition.
func (s span) Plus() string { return only(s.call != "", " + "+s.call) + plus(s.ticks) }

func (s span) add(t definition.Ticks) span { return span{s.call, s.ticks + t} }

// constant is one of those functions.
type constant struct {
	*step
	Function string
	Value    definition.Ticks
}

func (s *step) constants() (all []Function) {
	add := func(name string, value *definition.Ticks) {
		if value != nil {
			all = append(all, Function{Head: run("constant", constant{s, s.Object(name), *value})})
		}
	}
	add("_cutoff", s.Cutoff)
	add("_delay", s.Delay)
	add("_emit_after", either(s.Emit.After > 0, new(definition.Ticks(s.Emit.After.Microseconds())), nil))
	return all
}

// CutoffSpan is the join's cutoff.
func (s *step) CutoffSpan() span { return span{call: s.Object("_cutoff") + "()"} }

// DelaySpan is its delay.
func (s *step) DelaySpan() span { return span{call: s.Object("_delay") + "()"} }

func (s *step) emitSpan() span { return span{call: s.Object("_emit_after") + "()"} }

// CutoffSpan is a plain number in a view, whose readers may not call the join's functions.
func (r row) CutoffSpan() span {
	return either(r.inView(), span{ticks: *r.Cutoff}, r.step.CutoffSpan())
}

// settled is how far behind its clock a side's rows are all known: no longer on time, and no longer held.
func (r row) settled() span {
	switch {
	case r.Delay == nil:
		return r.CutoffSpan()
	case r.inView():
		return span{ticks: max(*r.Cutoff, *r.Delay)}
	}
	return span{call: fmt.Sprintf("greatest(%s, %s)", r.CutoffSpan(), r.DelaySpan())}
}

func (r row) emitWait() string {
	return either(r.inView(), literal(interval(r.Emit.After)), r.emitSpan().String()+" * interval '1 us'")
}

// LateClock is the clock against which an event is late. After the cutoff has been raised it runs ahead, since the rows that
// the old one let go cannot come back.
func (s *side) LateClock() string {
	clock := "event." + s.Clock()
	return either(s.Forgets(), fmt.Sprintf("greatest(%s, _moment.late_%d%s)", clock, s.Index, s.CutoffSpan().Plus()), clock)
}
