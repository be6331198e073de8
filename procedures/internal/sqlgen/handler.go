package sqlgen

import (
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// functions are those that each side has for itself.
func (s *side) functions() []Function {
	return slices.Concat(optional(s.Deferred(), Function{Head: run("emit unmatched", s)}), []Function{s.expireRows(), s.handler()},
		optional(s.Delay != nil, Function{Head: run("guarded handler", s)}))
}

// handler applies one round's changes to the side.
func (s *side) handler() Function {
	admit := run("admit", s)
	if s.HasKeyedGroups() {
		admit = admit.sets("bytea[]", "_lost_keys").sets("timestamptz[]", "_lost_at")
	}
	store := sequence(when(s.Passive, run("find superseded", s).sets(s.Rows()+"[]", "_superseded")),
		s.storage.replace(), when(s.Passive, s.storage.redate()), when(s.HasKeyedGroups(), s.depart("NULL")),
		when(s.Counted(), settling{s, "_old_rows", "_new_rows", s.This().Unmatched()}.settle()))
	return function(run("handler", s), ifSQL("_changes IS NOT NULL", admit), s.kind.match(s, store), s.noteReturns())
}

// pairs is a statement that finds the pairs that the side's changes make (1) and break (-1), the broken ones first.
func (s *side) pairs(name string, data subject) Statement {
	return run(name, data).sets(s.Object("_pair")+"[]", "_pairs")
}

// countPairs adds the pairs to the new rows' counts.
func (s *side) countPairs() Statement { return when(s.Counted(), run("count pairs", s)) }

// link does what the pairs mean for the other side's rows, by the named template, and for the results.
func (s *side) link(recount string) Statement {
	return sequence(
		when(s.Other.Counted(), run(recount, s.Other).sets(s.Other.Rows()+"[]", "_matched", "_unmatched"),
			settling{s.Other, "_matched", "_unmatched", ""}.settle()),
		s.pairDeltas())
}

func (s *side) pairDeltas() Statement {
	return when(s.Decides || s.emitsPairs(), run(either(s.KeepsResults(), "pair deltas", "unstored pair deltas"), s))
}

// settling is a side with two arrays: the rows that cease to be unmatched, and those that come to be.
type settling struct {
	*side
	Leaving, Entering string
	// Only is a condition, if not all the rows in the arrays count.
	Only string
}

// settle keeps the pending buffer, and gives the results of unmatched rows.
func (s settling) settle() Statement {
	leave := either(s.Deferred(), run("leave deferred", s).sets(s.Rows()+"[]", s.Variable()), run("leave buffer", s))
	return sequence(when(s.Buffered(), leave, run("enter buffer", s)), when(s.Outer, run("unmatched deltas", s)))
}

// Retractions is a query for the results that go.
func (s settling) Retractions() string {
	return either(s.Deferred(), s.UnmatchedDeltas(-1, s.Variable(), ""), s.UnmatchedDeltas(-1, s.Leaving, s.Only))
}

// Emissions is one for those that come. A row whose timer is still running gives none yet.
func (s settling) Emissions() string {
	if s.Deferred() {
		return s.UnmatchedDeltas(1, s.Entering, all(s.Only, s.Due()+" <= "+s.EmitClock()))
	}
	return s.UnmatchedDeltas(1, s.Entering, s.Only)
}

// Verdicts are the headings of the ledger that the side's events can come under.
func (s *side) Verdicts() []string {
	return filled("applied", "duplicate", only(s.Filtered(), "filtered"), only(s.Cutoff != nil, "late"))
}

// Effect names the template that says whether a change writes, and whether its row stays.
func (s *side) Effect() string { return either(s.Versioned(), "versioned effect", "effect") }

// Dating names the one that says whether it corrects a row, and gives its date.
func (s *side) Dating() string { return either(s.Delay != nil, "delayed dating", "dating") }

// Admitted lists what the template "admit" sets.
func (s *side) Admitted() []string {
	outcome := mapped(s.Verdicts(), func(verdict string) string { return "_outcome." + verdict })
	return append(filled("_old_rows, _new_rows", only(s.HasKeyedGroups(), "_lost_keys, _lost_at")), outcome...)
}

// Existed says that a change finds a row to act on.
func (s *side) Existed() string {
	return and("stored._row IS NOT NULL", only(s.Versioned(), "NOT stored._deleted"))
}

// NewVersion is that of a change.
func (s *side) NewVersion() string {
	// The worker compares the versions of a row that moves, and has no collation.
	f, _ := s.Event.Field(s.Event.Version)
	return fmt.Sprintf("(change.%s).%s", s.Initial, ident(f.Name)) + only(s.Moves() && f.Type == definition.Text, ` COLLATE "C"`)
}

// OldVersion is that of its stored row.
func (s *side) OldVersion() string { return s.Stored().Field(s.Event.Version) }

// Remains says that a change leaves a row, if only to remember its version.
func (s *side) Remains() string {
	// A row that has only moved away leaves none. The worker gives any other delete the row's version.
	version := either(s.Moves(), s.NewVersion(), fmt.Sprintf("coalesce(%s, %s)", s.NewVersion(), s.OldVersion()))
	return either(s.Versioned(), "writes AND (stays OR "+version+" IS NOT NULL)", "stays")
}

// Unchanged says that a change repeats its stored row. A column of another join may be of a type without equality.
func (s *side) Unchanged() string {
	return "stored._fields " + either(s.Reflects(), "*=", "=") + " change." + s.Initial
}
