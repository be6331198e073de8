package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// identity lists the columns that a result has besides its outputs. The values are those of the result of two rows, either
// of which may be "".
func (s *step) identity(left, right, gap string) columns {
	of := func(row, name, absent string) string { return either(row == "", absent, row+"."+name) }
	number := of(right, "_row", "0")
	if s.L.Decides {
		number = "coalesce(" + number + ", 0)"
	}
	return used(
		column{"_l", "bigint", "", of(left, "_row", "0"), true},
		column{"_r", "bigint", "", number, true},
		column{"_from", "bigint", "", gap, s.Gapped()},
		column{"_lt", "bigint", "", of(left, "_t", "NULL"), s.DropResults},
		column{"_rt", "bigint", "", of(right, "_t", "NULL"), s.DropResults},
		column{"_key", "bytea", "", either(left == "", right, left) + "._key", true},
	)
}

// IdentityTypes gives those columns to the query that a delta's type is made from.
func (s *step) IdentityTypes() []string {
	return mapped(s.identity("", "", ""), func(c column) string { return "NULL::" + c.Type + " AS " + c.Name })
}

// ResultColumns lists all that a delta and a stored result share, under an alias. A bare name could be taken for a
// PL/pgSQL variable, such as FOUND.
func (s *step) ResultColumns(alias string) []string {
	names := append(s.identity("", "", "").Names(), mapped(s.Outputs, func(o output) string { return ident(o.Name) })...)
	return mapped(names, func(name string) string { return only(alias != "", alias+".") + name })
}

func (s *step) delta(diff string, identity columns, outputs string) string {
	return fmt.Sprintf("ROW(%s, %s, %s)::%s", diff, strings.Join(identity.Values(), ", "), outputs, s.Object("_delta"))
}

// PairDelta is the delta of two rows, whose outputs are under the alias result.
func (s *step) PairDelta(diff, left, right string) string {
	return s.delta(diff, s.identity(left, right, "0"), "result.*")
}

// Project works out the outputs of two rows, unless the filter refuses them.
func (s *step) Project(left, right string) string {
	span := ""
	if s.SpanSample != "" {
		span = ",\n    " + s.L.As(left).Span() + " * " + s.R.As(right).Span()
	}
	return fmt.Sprintf("%s(%s._fields, %s._fields%s)", s.Object("_project"), left, right, span)
}

// NoOutputs stands in a retraction for the outputs, which are read from the stored result.
func (s *step) NoOutputs() string { return "(NULL::" + s.Object("_output") + ").*" }

// UnmatchedDeltas is a query for the results that an array's rows, if they meet a condition, make (1) or made (-1).
func (s *side) UnmatchedDeltas(diff int, rows, condition string) string {
	identity := s.identity(only(s.IsLeft(), "this"), only(!s.IsLeft(), "this"), "coalesce(lower(gaps.gap), 0)")
	rows, outputs := "unnest("+rows+") this", s.NoOutputs()
	if condition != "" {
		// OFFSET 0 keeps the user's filter from seeing the other rows.
		rows = "(SELECT * FROM " + rows + " WHERE " + condition + only(s.Filter.SQL != "", " OFFSET 0") + ") this"
	}
	from := []string{rows}
	if s.Spanned {
		from = append(from, render("gaps", s))
	}
	if diff > 0 || !s.KeepsResults() {
		// With a plain null, the planner would evaluate the user's expressions on it, and could fail, for no row at all.
		arguments := s.Ordered("this._fields", "CASE WHEN this._row IS NULL THEN NULL::"+s.Other.Fields()+" END") + only(s.Spanned, ", gaps.gap")
		from, outputs = append(from, s.Object("_project")+"("+arguments+") result"), "result.*"
	}
	return "SELECT " + s.delta(fmt.Sprint(diff), identity, outputs) + "\nFROM " + commas(from)
}

// SameResult finds the stored result of a delta.
func (s *step) SameResult() string {
	return and("_result._part = _partition AND _result._l = ANY (ARRAY[_delta._l]) AND _result._r = _delta._r",
		only(s.Gapped(), "_result._from = _delta._from"))
}

// FeedIdentity is the same for a result when it comes and when it goes.
func (s *step) FeedIdentity() string {
	return "int8send(_delta._l) || int8send(_delta._r)" + only(s.Gapped(), " || int8send(_delta._from)")
}

// FeedsResults reports whether the changes of the results go into the feed.
func (s *step) FeedsResults() bool {
	_, fed := s.Changes.Fed("results", nil)
	return fed
}

// FeedFields is the result _shown as it goes into the feed.
func (s *step) FeedFields() string { return s.feedFields("results", s.ResultFields()) }

// feedFields leaves out the columns that the feed does not carry.
func (s *step) feedFields(view string, columns []definition.Field) string {
	fed, _ := s.Changes.Fed(view, columns)
	if len(fed) == len(columns) {
		return feedFieldsOf("_shown", fed)
	}
	list := mapped(fed, func(f definition.Field) string { return "_shown." + ident(f.Name) })
	return "(SELECT " + feedFieldsOf("_fed", fed) + " FROM (SELECT " + strings.Join(list, ", ") + ") _fed)"
}

// feedFieldsOf names those of the columns that hold JSON's null. Only Postgres knows an expression's type.
func feedFieldsOf(alias string, columns []definition.Field) string {
	mayBeJSON := func(c definition.Field) bool { return c.Type == "" || c.Type == definition.JSONB }
	tests := mapped(those(columns, mayBeJSON), func(c definition.Field) string {
		return fmt.Sprintf("CASE WHEN to_jsonb(%s.%s) = 'null' THEN %s END", alias, ident(c.Name), literal(c.Name))
	})
	return "to_jsonb(" + alias + ")" + only(len(tests) > 0, " || pgjoin._json_nulls(ARRAY[\n        "+indent(8, commas(tests))+"])")
}

// Selected lists the columns of the results view, each after a prefix.
func (s *step) Selected(prefix string) []string {
	return mapped(s.Select, func(c definition.Column) string { return prefix + ident(c.Name) })
}

// FirstAndLast is the call that keeps each result's first retraction and last emission.
func (s *step) FirstAndLast() string {
	return "pgjoin._first_and_last(_deltas" + only(s.Gapped(), ", ARRAY(SELECT _delta._from FROM unnest(_deltas) _delta)") + ")"
}

func (s *step) write() Function {
	return function(run("write", s),
		each(s.folded(), func(r ranked) Statement { return run("renew values", r).sets("timestamptz", "_now", "_renewed") }),
		// An aggregate sums its deltas, so it needs no netting for itself.
		when(s.KeepsResults() || s.FeedsResults(), ifSQL("EXISTS (SELECT FROM (SELECT unnest(_deltas)) deltas (delta) WHERE (delta)._diff < 0)",
			run(either(s.KeepsResults(), "retract results", "net deltas"), s))),
		when(s.DropResults, run("skip old results", s)),
		when(s.KeepsResults(), run("insert results", s)),
		when(s.FeedsResults(), run("feed results", s)),
		each(s.Groups, func(a *aggregate) Statement { return run("write aggregate", a) }))
}

func (s *step) resultsTable() Table {
	return Table{Name: "_results", Create: run("results table", s), Indexes: slices.Concat(
		[]Index{{On: "_l, _r" + only(s.Gapped(), ", _from")}},
		optional(s.DropResults, Index{On: "_part, _lt", Where: "_lt IS NOT NULL"}, Index{On: "_part, _rt", Where: "_rt IS NOT NULL"}),
		optional(s.freezes(), Index{On: "_r", Where: "_r > 0"}),
		optional(s.StoreResults, s.keyIndexes()...))}
}

// keyIndexes has an index for each way in which the select spells the join key.
func (s *step) keyIndexes() []Index {
	var spellings [][]string
	seen := make([]int, len(s.Left.Key))
	for _, c := range s.Select {
		field, ok := s.KeyField(c.Expr.SQL)
		// The sides' keys differ only where a right row can be a result by itself.
		if !ok || (seen[field] > 0 && !s.R.Outer) {
			continue
		}
		if seen[field] == len(spellings) {
			spellings = append(spellings, nil)
		}
		spellings[seen[field]] = append(spellings[seen[field]], ident(c.Name))
		seen[field]++
	}
	return mapped(spellings, func(names []string) Index { return Index{On: strings.Join(names, ", ")} })
}
