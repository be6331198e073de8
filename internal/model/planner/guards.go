package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// carryGuards keeps CASE, AND, OR and coalesce in front of what may fail. A subquery becomes a join, and a comparison with
// now() a column, so both are computed for all rows before the expression round them is.
func carryGuards(tree algebra.Rel) {
	algebra.Walk(tree, func(rel algebra.Rel) {
		// An outer join needs a value that is compared with the time to come from one of its sides.
		_, isJoin := rel.(*algebra.Join)
		for _, slot := range rel.Slots() {
			*slot = withGuards(*slot, nil, !isJoin)
		}
	})
}

func withGuards(e *algebra.Expr, guards []*algebra.Expr, timed bool) *algebra.Expr {
	switch {
	case !isEarly(e):
		return e
	case e.Rel != nil:
		guardSubquery(e.Rel, guards)
		return e
	}
	guarded := *e
	guarded.Args = make([]*algebra.Expr, len(e.Args))
	for i, arg := range e.Args {
		if guarded.Args[i] = arg; isEarly(arg) {
			guarded.Args[i] = withGuards(arg, slices.Concat(guards, slices.DeleteFunc(e.Guards(i), isEarly)), timed)
		}
	}
	if timed && isTimed(e) && !isEarly(e.Args[0]) && e.Args[0].CanFail() {
		guarded.Args[0] = onlyWhere(e.Args[0], guards...)
	}
	return &guarded
}

// isEarly reports whether a part of an expression may be computed before the rest.
func isEarly(e *algebra.Expr) bool { return e.Has(algebra.Now) || len(e.Subqueries()) > 0 }

// guardSubquery covers each expression that may fail for the values of an outer row.
func guardSubquery(tree algebra.Rel, guards []*algebra.Expr) {
	outer := algebra.Free(tree)
	algebra.Walk(tree, func(rel algebra.Rel) {
		_, isCall := rel.(*algebra.Function)
		for _, slot := range rel.Slots() {
			*slot = (*slot).Replace(func(e *algebra.Expr) *algebra.Expr {
				if e.Total || e.ReturnsSet() || isCall && slices.Contains((*slot).Args, e) || isEarly(e) || !e.Columns().Meets(outer) {
					return nil
				}
				return onlyWhere(e, guards...)
			})
		}
	})
}

// onlyWhere gives a value that is null, and not computed, unless the conditions hold.
func onlyWhere(value *algebra.Expr, conditions ...*algebra.Expr) *algebra.Expr {
	for _, condition := range slices.Backward(conditions) {
		value = algebra.Format(value.Type, "CASE WHEN ? THEN ? END", condition, value)
		value.Op = algebra.Case
	}
	return value
}
