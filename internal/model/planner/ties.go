package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// breakTies makes each choice that SQL leaves open depend on the rows' ids, so that it stays the same from run to run.
func breakTies(tree algebra.Rel) {
	algebra.Walk(tree, func(rel algebra.Rel) {
		switch r := rel.(type) {
		case *algebra.Limit:
			if !r.WithTies {
				r.Order = thenBy(r.Order, identity(r.In))
			}
		case *algebra.Window:
			for _, call := range r.Calls {
				if call.ByRows {
					call.Order = thenBy(call.Order, identity(r.In))
				}
			}
		case *algebra.Group:
			for _, call := range r.Calls {
				if !isIncremental(call) && !call.Distinct && !call.WithinGroup && !call.Star && !call.IsGrouping() {
					call.Order = thenBy(call.Order, identity(r.In))
				}
			}
		}
	})
}

func thenBy(order []algebra.Sort, columns algebra.Columns) []algebra.Sort {
	order = slices.Clone(order)
	for _, c := range columns {
		if !slices.ContainsFunc(order, func(s algebra.Sort) bool { return s.By.Column == c }) {
			order = append(order, algebra.Sort{By: algebra.Ref(c)})
		}
	}
	return order
}

// identity lists the columns that tell a tree's rows apart, as far as it has any.
func identity(rel algebra.Rel) (columns algebra.Columns) {
	switch r := rel.(type) {
	case *algebra.Stored:
		return algebra.Columns{r.Identity}
	case *algebra.Group:
		return r.Keys
	}
	for _, in := range rel.Inputs() {
		columns = columns.With(identity(*in)...)
	}
	return columns.Within(rel.Outputs())
}
