package sqlgen

import (
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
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
		return fmt.Sprintf("pgjoin._ticks(this._since) + %d", s.Emit.After.Microseconds())
	}
	due := latest
	if reach := s.kind.reach(s.This()); reach != "" {
		due = "coalesce(" + reach + plus(s.Settled()) + ", " + latest + ")"
	}
	return fmt.Sprintf("CASE WHEN %s\n     THEN %s ELSE %s END", s.This().Matchable(), due, earliest)
}

// withReleases serves `delay`. A held row is stored like any other, and its release is one more change, put in its place in
// the batch.
func (s *step) withReleases() Function {
	steps := run("find steps", s).sets("bigint[]", "_seqs", "_left_clocks", "_right_clocks").sets("timestamptz[]", "_times")
	return function(run("with releases", s), steps, run("merge releases", s))
}

// JustHeld is how far a row's time lies behind the last clock at which it is still held.
func (s *side) JustHeld() definition.Ticks { return *s.Delay - 1 }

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
