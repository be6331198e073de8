package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// split sorts conditions into those that pass a test, and the others.
func split(conditions []*algebra.Expr, test func(*algebra.Expr) bool) (passing, others []*algebra.Expr) {
	for _, e := range conditions {
		if test(e) {
			passing = append(passing, e)
		} else {
			others = append(others, e)
		}
	}
	return passing, others
}

// over gives the test of whether an expression reads nothing but these columns.
func over(columns algebra.Columns) func(*algebra.Expr) bool {
	return func(e *algebra.Expr) bool { return columns.Has(e.Columns()...) }
}

// across gives a comparison with its operand over the left columns first, or nil unless each operand reads one side.
func across(e *algebra.Expr, left, right algebra.Columns) *algebra.Expr {
	if e.Op != algebra.Comparison || e.Args[0].Op == algebra.Row || e.Args[1].Op == algebra.Row {
		return nil
	}
	for _, turned := range []*algebra.Expr{e, e.Mirror()} {
		l, r := turned.Args[0].Columns(), turned.Args[1].Columns()
		if len(l) > 0 && len(r) > 0 && left.Has(l...) && right.Has(r...) {
			return turned
		}
	}
	return nil
}

// equates reports whether conditions give two sides a key.
func equates(conditions []*algebra.Expr, left, right algebra.Columns) bool {
	return slices.ContainsFunc(conditions, func(e *algebra.Expr) bool { return e.IsEquality() && across(e, left, right) != nil })
}
