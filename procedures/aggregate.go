package procedures

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// output is a column that is worked out when a row is emitted.
type output struct {
	Name string
	Expr definition.Expr
	// Where, if set, makes the column null for the rows that fail it.
	Where definition.Expr
}

// check is an expression of the user's, with the use that migrate tries it in.
type check struct {
	definition.Expr
	Use string
}

// aggregate is a definition's aggregate, reading outputs in place of expressions.
type aggregate struct {
	definition.Aggregate
	P       *plan
	By      []column
	Columns []value
	// Ranked are the outputs that a min or max reads. Their values are counted, so that one can be taken out.
	Ranked []ranked
}

// column is a visible column and the output that it comes from.
type column struct{ Name, Output string }

type value struct {
	column
	Func definition.Func
	// Sum and Count are the stored columns of a sum or an average, and Table that of the values of a min or max.
	Sum, Count, Table string
}

type ranked struct{ Output, Table string }

var bareField = regexp.MustCompile(`^[lr]\.(\w+|"[^"]+")$`)

func (p *plan) planOutputs() {
	// A column that nothing shows is worked out only in case it fails, which a bare field cannot.
	unseen := !p.Stored() && !p.Changes.Record && len(p.Aggregates) > 0
	for _, c := range p.Select {
		if !unseen || !bareField.MatchString(c.Expr.SQL) {
			p.Outputs = append(p.Outputs, output{Name: c.Name, Expr: p.scoped(c.Expr)})
		}
		p.check(c.Expr, "value")
	}
	p.check(p.Filter, "condition")
	for _, a := range p.Aggregates {
		p.Groups = append(p.Groups, p.newAggregate(a))
	}
	p.Filter = p.scoped(p.Filter)
}

// scoped lets a bare valid_from or valid_to mean the result's, where an event has a field of that name too.
func (p *plan) scoped(e definition.Expr) definition.Expr {
	clashes := func(f definition.Field) bool { return f.Name == "valid_from" || f.Name == "valid_to" }
	if e.SQL != "" && p.Kind == definition.Overlap && slices.ContainsFunc(slices.Concat(p.Left.Event.Fields, p.Right.Event.Fields), clashes) {
		e.SQL = "(SELECT " + userSQL(e) + " FROM (SELECT _span.*) _nearer)"
	}
	return e
}

func (p *plan) check(e definition.Expr, use string) {
	if e.SQL != "" {
		p.Checks = append(p.Checks, check{p.scoped(e), use})
	}
}

// outputFor gives the quoted name of the output that holds an expression, adding one if there is none.
func (p *plan) outputFor(e, where definition.Expr) string {
	e, where = p.scoped(e), p.scoped(where)
	i := slices.IndexFunc(p.Outputs, output{Expr: e, Where: where}.holdsTheSame)
	if i < 0 {
		i = len(p.Outputs)
		p.Outputs = append(p.Outputs, output{fmt.Sprintf("_v%d", i+1), e, where})
	}
	return ident(p.Outputs[i].Name)
}

func (p *plan) newAggregate(def definition.Aggregate) *aggregate {
	a := &aggregate{Aggregate: def, P: p}
	for _, g := range def.GroupBy {
		p.check(g.Expr, "group")
		a.By = append(a.By, column{ident(g.Name), p.outputFor(g.Expr, definition.Expr{})})
	}
	for i, v := range def.Values {
		if v.Expr.SQL == "*" {
			v.Expr.SQL = "1"
		} else {
			p.check(v.Expr, string(v.Func))
		}
		p.check(v.Where, "condition")
		col := value{column: column{ident(v.Name), p.outputFor(v.Expr, v.Where)}, Func: v.Func}
		switch v.Func {
		case definition.Sum, definition.Avg:
			col.Sum, col.Count = fmt.Sprintf("_sum_%d", i+1), fmt.Sprintf("_count_%d", i+1)
		case definition.Min, definition.Max:
			col.Table = a.rank(col.Output)
		}
		a.Columns = append(a.Columns, col)
	}
	return a
}

func (a *aggregate) rank(output string) (table string) {
	i := slices.IndexFunc(a.Ranked, func(r ranked) bool { return r.Output == output })
	if i < 0 {
		i = len(a.Ranked)
		a.Ranked = append(a.Ranked, ranked{output, a.Obj(fmt.Sprintf("values_%d", i+1))})
	}
	return a.Ranked[i].Table
}

func (a *aggregate) root() *plan { return a.P }

// Obj names one of the aggregate's tables or functions.
func (a *aggregate) Obj(what string) string { return a.P.Obj("_" + a.Name + "_" + what) }

// Hashed reports whether a group is found by a hash of its columns, because the join key alone does not name it.
func (a *aggregate) Hashed() bool { return !a.Keyed || len(a.By) > len(a.KeyColumns) }

// Fed reports whether the aggregate's changes go into the feed.
func (a *aggregate) Fed() bool { return a.Keyed && a.P.Changes.Record }

// Witness is a min or max that shows whether the group has rows, if the aggregate has nothing else. The count of
// rows can then leave out those that it sees, so a value that beats nothing changes nothing.
func (a *aggregate) Witness() *value {
	if len(a.Columns) == 0 || slices.ContainsFunc(a.Columns, func(v value) bool { return v.Table == "" }) {
		return nil
	}
	return &a.Columns[0]
}

// Locator lists the columns by which a group is found.
func (a *aggregate) Locator() string {
	switch {
	case !a.Keyed:
		return "_hash"
	case a.Hashed():
		return "_key, _hash"
	}
	return "_key"
}

// group is an aggregate under two aliases, for the templates that compare groups.
type group struct {
	*aggregate
	A, B string
}

// As gives the aggregate its aliases.
func (a *aggregate) As(first, second string) group { return group{a, first, second} }
