package algebra

import (
	"fmt"
	"slices"
)

// Exprs lists an operator's own expressions.
func Exprs(rel Rel) (exprs []*Expr) {
	for _, slot := range rel.Slots() {
		exprs = append(exprs, *slot)
	}
	return exprs
}

// Reads lists the columns that an operator itself reads.
func Reads(rel Rel) Columns {
	read := ColumnsOf(Exprs(rel)...)
	switch r := rel.(type) {
	case *Group:
		return read.With(r.Keys...)
	case *Window:
		return read.With(r.Partition...)
	case *Limit:
		return read.With(r.Partition...)
	}
	return read
}

// Free lists the columns that a tree reads from a query round it. A tree that has any is correlated.
func Free(rel Rel) Columns {
	free := Reads(rel)
	var bound Columns
	for _, in := range rel.Inputs() {
		free, bound = free.With(Free(*in)...), append(bound, (*in).Outputs()...)
	}
	return free.Without(bound)
}

// Walk visits every operator of a tree, those of its subqueries too.
func Walk(rel Rel, visit func(Rel)) {
	visit(rel)
	for _, in := range rel.Inputs() {
		Walk(*in, visit)
	}
	for _, e := range Exprs(rel) {
		for _, subquery := range e.Subqueries() {
			Walk(subquery.Rel, visit)
		}
	}
}

// Used lists the columns that anything in a tree reads.
func Used(rel Rel) (used Columns) {
	Walk(rel, func(r Rel) {
		used = used.With(Reads(r)...)
		for _, e := range Exprs(r) {
			for _, subquery := range e.Subqueries() {
				if subquery.Op == Scalar {
					used = used.With(subquery.Column)
				}
			}
		}
	})
	return used
}

// Changes reports whether a tree reads any of the query's inputs.
func Changes(rel Rel) (found bool) {
	Walk(rel, func(r Rel) {
		switch r.(type) {
		case *Scan, *Stored:
			found = true
		}
	})
	return found
}

// IsLateral reports whether the right side reads the left.
func (r *Join) IsLateral() bool { return Free(r.Right).Meets(r.Left.Outputs()) }

// KeepsOne reports whether a partition gives at most one row.
func (r *Limit) KeepsOne() bool { return r.Count != nil && r.Count.String() == "1" && !r.WithTies }

// Unique reports whether no two rows agree in these columns. With none, it reports whether there is at most one row.
func Unique(rel Rel, columns Columns) bool {
	switch r := rel.(type) {
	case *Scan:
		return len(r.ID) > 0 && columns.Has(r.ID...)
	case *Values:
		return len(r.Rows) == 1 && !slices.ContainsFunc(r.Rows[0], (*Expr).ReturnsSet)
	case *Filter:
		return Unique(r.In, columns)
	case *Extend:
		return Unique(r.In, columns)
	case *Window:
		return Unique(r.In, columns)
	case *Group:
		return r.Sets == nil && columns.Has(r.Keys...)
	case *Limit:
		return r.KeepsOne() && columns.Has(r.Partition...) || Unique(r.In, columns)
	case *Join:
		return r.Type != Full && Unique(r.Left, columns) && (r.Type == Mark || Unique(r.Right, nil))
	}
	return false
}

// Refusal says why a query cannot be kept current, and what to try.
type Refusal struct {
	// At is a byte offset in the query.
	At   int
	Text string
}

func (r *Refusal) Error() string { return r.Text }

// Refuse ends the reading or planning of a query, from however deep in its tree. The text is "cause; likely fix".
func Refuse(at int, format string, args ...any) {
	panic(&Refusal{At: at, Text: fmt.Sprintf(format, args...)})
}

// CatchRefusal, when deferred, turns Refuse into an error.
func CatchRefusal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *Refusal:
		*err = cause
	default:
		panic(cause)
	}
}
