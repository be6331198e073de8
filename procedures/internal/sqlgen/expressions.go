package sqlgen

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// output is a column that is worked out when a row is emitted.
type output struct {
	Name string
	Expr definition.Expr
	// Where, if set, makes the column null for the rows that fail it.
	Where definition.Expr
}

func (o output) holdsTheSame(other output) bool {
	return strings.TrimSpace(o.Expr.SQL) == strings.TrimSpace(other.Expr.SQL) && o.Where.SQL == other.Where.SQL
}

// check is an expression of the user's, with the use that the migration tries it in and the rows that it can see.
type check struct {
	definition.Expr
	Use, Scope string
	// Repeatable asks that it always gives the same answer for the same rows.
	Repeatable bool
}

var bareField = regexp.MustCompile(`^[lr]\.(\w+|"[^"]+")$`)

func (s *step) planOutputs() {
	s.checkEvents()
	s.zoneChecks()
	for _, side := range s.Sides {
		s.check(check{Expr: side.Where, Use: "condition", Scope: side.nulls(side.Initial)})
	}
	s.check(check{Expr: s.Match, Use: "condition", Scope: s.nullRows(), Repeatable: true})

	// A column that nothing shows is worked out only in case it fails, which a bare field cannot.
	unseen := !s.KeepsResults() && !s.Changes.Record && len(s.Aggregates) > 0
	show := func(c definition.Column) {
		if !unseen || !bareField.MatchString(c.Expr.SQL) {
			s.Outputs = append(s.Outputs, output{Name: c.Name, Expr: s.scoped(c.Expr)})
		}
		s.checkOutput(c.Expr, "value")
	}
	stored := slices.SortedStableFunc(slices.Values(s.Select), func(a, b definition.Column) int { return a.Added - b.Added })
	first := len(those(stored, func(c definition.Column) bool { return c.Added == 0 }))
	for _, c := range stored[:first] {
		show(c)
	}
	s.checkOutput(s.Filter, "condition")
	s.Groups = mapped(s.Aggregates, s.newAggregate)
	for _, c := range stored[first:] {
		show(c)
	}
	s.Filter = s.scoped(s.Filter)
}

// scoped lets a bare valid_from or valid_to mean the result's, where an event has a field of that name too.
func (s *step) scoped(e definition.Expr) definition.Expr {
	clashes := func(f definition.Field) bool { return f.Name == "valid_from" || f.Name == "valid_to" }
	if e.SQL != "" && s.SpanSample != "" && slices.ContainsFunc(slices.Concat(s.Left.Event.Fields, s.Right.Event.Fields), clashes) {
		e.SQL = "(SELECT " + userSQL(e) + " FROM (SELECT _span.*) _nearer)"
	}
	return e
}

// outputFor gives the quoted name of the output that holds an expression, adding one if there is none.
func (s *step) outputFor(e, where definition.Expr) string {
	wanted := output{fmt.Sprintf("_v%d", len(s.Outputs)+1), s.scoped(e), s.scoped(where)}
	if i := slices.IndexFunc(s.Outputs, wanted.holdsTheSame); i >= 0 {
		return ident(s.Outputs[i].Name)
	}
	s.Outputs = append(s.Outputs, wanted)
	return ident(wanted.Name)
}

func (s *step) check(c check) {
	if c.SQL != "" {
		s.Checks = append(s.Checks, c)
	}
}

func (s *step) checkEvents() {
	for _, in := range s.Inputs {
		s.check(check{Expr: in.Event.Where, Use: "condition", Scope: in.nulls(ident(in.Event.Name))})
	}
}

// checkOutput passes over a declared field whose type is known to suit the use.
func (s *step) checkOutput(e definition.Expr, use string) {
	numbers := []definition.Type{definition.Bigint, definition.Numeric, definition.Double}
	switch known := s.TypeOf(e.SQL); {
	case known != "" && slices.Contains([]string{"value", "group", "count"}, use):
	case slices.Contains(numbers, known) && use != "condition":
	default:
		s.check(check{s.scoped(e), use, s.NullScope(), !s.KeepsResults()})
	}
}

func (s *step) checks() Statement { return when(len(s.Checks) > 0, run("checks", s)) }

func (in *input) nulls(alias string) string { return "(SELECT (NULL::" + in.Fields() + ").*) " + alias }

func (s *step) nullRows() string { return s.L.nulls("l") + ", " + s.R.nulls("r") }

// NullScope is a FROM list with the names and types that an output can use.
func (s *step) NullScope() string {
	return s.nullRows() + only(s.SpanSample != "", fmt.Sprintf(", (SELECT %s AS valid_from, %[1]s AS valid_to) _span", s.SpanSample))
}

// OutputList is the select list that works the outputs out.
func (s *step) OutputList() string { return outputList(s.Outputs) }

func outputList(outputs []output) string {
	return strings.Join(mapped(outputs, func(o output) string {
		return either(o.Where.SQL == "", userSQL(o.Expr), "CASE WHEN "+userSQL(o.Where)+" THEN "+userSQL(o.Expr)+" END") + " AS " + ident(o.Name)
	}), ",\n           ")
}

// userFunctions hold the user's SQL. The planner inlines them, and each shows an expression only its own names.
type userFunctions struct {
	*step
	Functions []Statement
}

// Text is that of all the functions.
func (u userFunctions) Text() string {
	return strings.Join(mapped(u.Functions, Statement.String), "\n\n")
}

func (s *step) expressions() Statement {
	functions := sequence(
		each(those(s.Sides, (*side).Filtered), func(side *side) Statement {
			return run("passes", filter{&side.input, side.Own("passes"), side.Initial})
		}),
		when(s.Match.SQL != "", run("match", s)),
		run("project", s))
	return run("user functions", userFunctions{s, functions.Body})
}

// filter is the function that holds an input's `where`.
type filter struct {
	*input
	Function, Alias string
}

// Conditions are the event's and the side's.
func (f filter) Conditions() string {
	return and(only(f.Event.Where.SQL != "", userSQL(f.Event.Where)),
		only(f.Where.SQL != "", "EXISTS (SELECT FROM (SELECT ($1).*) "+f.Alias+" WHERE "+userSQL(f.Where)+")"))
}
