package sqlgen

import (
	"fmt"
	"strings"
)

// The ends of a bigint, which stand for "always" and "never" among ticks.
const (
	earliest = "-9223372036854775808"
	latest   = "9223372036854775807"
)

// runTimers serves `emit` and `keep_results`.
func (s *step) runTimers() Function {
	return function(run("run timers", s).sets("integer := 10000", "_limit"),
		each(those(s.Sides, (*side).Deferred), func(side *side) Statement {
			return run("emit due", side).sets(side.Rows()+"[]", side.Variable())
		}),
		when(s.DropResults, each(s.Sides, func(side *side) Statement {
			return run("retract old results", side).sets(s.Object("_delta")+"[]", "_deltas")
		})))
}

// EmitClock is the present, on the scale of Due.
func (s *side) EmitClock() string {
	return either(s.Emit.Final, "_moment."+s.Other.Clock(), "coalesce(pgjoin._ticks(_moment.now), "+earliest+")")
}

// Due is when the unmatched row This becomes a result.
func (s *side) Due() string {
	if !s.Emit.Final {
		return "pgjoin._ticks(this._since)" + s.emitSpan().Plus()
	}
	due := latest
	if reach := s.kind.reach(s.This()); reach != "" {
		due = "coalesce(" + reach + s.This().settled().Plus() + ", " + latest + ")"
	}
	return fmt.Sprintf("CASE WHEN %s\n     THEN %s ELSE %s END", s.This().Matchable(), due, earliest)
}

// withReleases serves `delay`. A held row is stored like any other, and its release is one more change, put in its place in
// the batch.
func (s *step) withReleases() Function {
	steps := run("find steps", s).sets("bigint[]", "_seqs", "_left_clocks", "_right_clocks").sets("timestamptz[]", "_times")
	return function(run("with releases", s), steps, run("merge releases", s))
}

// releasing is the clock by which the side's held rows are released, given its own and the other side's.
func (s *side) releasing(own, other string) string {
	return either(s.Follows && !s.Self(), "greatest("+own+","+either(len(own) > 40, "\n         ", " ")+other+")", own)
}

// slowest holds a lane's reading of the side's clock back to that of the other lanes.
func (s *side) slowest(alias string) string {
	return fmt.Sprintf("pgjoin._slowest(_moment.carries_%d, %s.%s, _moment.others_%[3]s)", s.Index, alias, s.Clock())
}

// ClockAtEvent is the releasing clock once an event of the side has moved it.
func (s *side) ClockAtEvent() string {
	return s.releasing(fmt.Sprintf("least(greatest(event.%s, %s), _moment.others_%[1]s)", s.Clock(), s.EventTime()), s.Other.slowest("event"))
}

// ClockAtStep is that clock at one of the batch's steps.
func (s *side) ClockAtStep() string { return s.releasing(s.slowest("step"), s.Other.slowest("step")) }

// ClockAtEnd is that clock after the batch.
func (s *side) ClockAtEnd() string {
	return s.releasing("_moment."+s.Clock(), "_moment."+s.Other.Clock())
}

// RightsFirst releases a right row before a left row of the same time, which is to find it.
func (s *step) RightsFirst() bool { return s.R.Follows && s.R.ByTime }

// JustHeld is how far a row's time lies behind the last clock at which it is still held.
func (s *side) JustHeld() span { return s.DelaySpan().add(-1) }

// Release lists the columns of the change that releases the row due.
func (s *step) Release() []string {
	values := map[string]string{
		"at": "_times[due.step]", "seq": "_seqs[due.step]", "deleted": "false", "early": "false", "releases": "true", "known": "true",
	}
	for name := range strings.FieldsSeq("is_left t ticket key id l r") {
		values[name] = "due." + name
	}
	return mapped(s.L.ChangeColumns().Names(), func(name string) string { return either(values[name] == "", "NULL", values[name]) })
}
