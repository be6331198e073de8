package sqlgen

import (
	"slices"
	"strings"
)

// An expression that fails undoes the whole batch, and a worker can find the event by halving. That is slow where many fail,
// so it then asks apply to be careful: to evaluate the expressions on likely pairs first, and to try the suspects one by one.
// A failure that this misses is still found by halving.

// screens reports whether apply can be careful, and has reason to be. An event of a self-join stands or falls on both sides
// at once, and one under a delay is seldom evaluated when it comes.
func (s *step) screens() bool {
	computed := func(o output) bool {
		return o.Where.SQL != "" || o.Expr.SQL != "1" && !bareField.MatchString(o.Expr.SQL)
	}
	canFail := s.Match.SQL != "" || s.Filter.SQL != "" || slices.ContainsFunc(s.Outputs, computed) || slices.ContainsFunc(s.Sides, (*side).Filtered)
	return canFail && !s.Self() && s.Delay == nil
}

func (s *step) findSuspects() Statement {
	return when(s.screens(), ifSQL("_careful", run("find suspects", s).sets("bigint[]", "_suspects")))
}

func (s *step) trySuspects() Statement {
	return when(s.screens(), ifSQL("_round.alone AND _suspects IS NOT NULL",
		each(s.Sides, func(side *side) Statement { return run("try suspects", side).sets("text[]", "_causes") })))
}

func (s *step) rejectFailed() Statement {
	return when(s.screens(), ifSQL("_causes IS NOT NULL", each(s.Inputs, func(in *input) Statement { return run("reject failed", in) })))
}

// Failed counts the events that apply has set aside.
func (s *step) Failed() string {
	return either(s.screens(), "coalesce(cardinality(array_remove(_causes, NULL)), 0)", "0")
}

// AsChange lists the columns of the change that stands for the row Stored in a trial.
func (s *side) AsChange() []string {
	values := map[string]string{"arrival": "0", "is_left": either(s.IsLeft(), "true", "false"), "key": "stored._key", s.Initial: "stored._fields"}
	return mapped(s.ChangeColumns().Names(), func(name string) string { return either(values[name] == "", "NULL", values[name]) })
}

// Evaluated says that a trial's outputs would be worked out.
func (s *step) Evaluated() string {
	clause := func(condition string, verdict bool) string {
		return "WHEN " + condition + " THEN " + either(verdict, "true", "false")
	}
	var clauses []string
	for _, side := range those(s.Sides, (*side).Filtered) {
		clauses = append(clauses, clause("NOT ("+side.Initial+" IS NULL OR EXISTS (SELECT FROM "+side.Own("passes")+"("+side.Initial+")))", false))
	}
	for _, side := range s.Sides {
		clauses = append(clauses, clause(side.Other.Initial+" IS NULL", side.Outer && !side.Deferred()))
	}
	if s.Match.SQL != "" {
		clauses = append(clauses, clause("NOT EXISTS (SELECT FROM "+s.Object("_match")+"(l, r))", false))
	}
	return "CASE " + strings.Join(clauses, "\n     ") + " ELSE " + either(s.emitsPairs(), "true", "false") + " END"
}
