package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// prune removes what is computed and never read. PostgreSQL would not evaluate it either, so it must not fail.
func prune(rel algebra.Rel, needed algebra.Columns) algebra.Rel {
	unread := func(call *algebra.Call) bool { return !needed.Has(call.Result) }
	switch r := rel.(type) {
	case *algebra.Extend:
		if r.Values, r.Columns = pick(r.Values, r.Columns, needed), r.Columns.Within(needed); len(r.Columns) == 0 {
			return prune(r.In, needed)
		}
	case *algebra.Window:
		if r.Calls = slices.DeleteFunc(r.Calls, unread); len(r.Calls) == 0 {
			return prune(r.In, needed)
		}
	case *algebra.Group:
		r.Calls, needed = slices.DeleteFunc(r.Calls, unread), nil
	case *algebra.Union:
		for i := range r.Branches {
			r.Branches[i].Values = pick(r.Branches[i].Values, r.Columns, needed)
		}
		r.Columns, needed = r.Columns.Within(needed), nil
	}
	for _, e := range algebra.Exprs(rel) {
		for _, subquery := range e.Subqueries() {
			subquery.Rel = prune(subquery.Rel, algebra.Columns{subquery.Column})
		}
	}
	needed = needed.With(algebra.Reads(rel)...)
	// A lateral side reads the one before it.
	for _, in := range slices.Backward(rel.Inputs()) {
		*in = prune(*in, needed)
		needed = needed.With(algebra.Free(*in)...)
	}
	return rel
}

// narrow is prune for the top of a Map's body. It copies what it changes, since maps share their bodies.
func narrow(body algebra.Rel, needed algebra.Columns) algebra.Rel {
	switch r := body.(type) {
	case *algebra.Extend:
		values := pick(r.Values, r.Columns, needed)
		in := narrow(r.In, needed.With(algebra.ColumnsOf(values...)...))
		if len(values) == 0 {
			return in
		}
		return &algebra.Extend{In: in, Columns: r.Columns.Within(needed), Values: values}
	case *algebra.Filter:
		return &algebra.Filter{In: narrow(r.In, needed.With(algebra.Reads(r)...)), Where: r.Where}
	case *algebra.Join:
		join := *r
		join.Left = narrow(r.Left, needed.With(algebra.Reads(r)...).With(algebra.Free(r.Right)...))
		return &join
	}
	return body
}

// pick keeps the values of the wanted columns.
func pick(values []*algebra.Expr, columns, wanted algebra.Columns) (kept []*algebra.Expr) {
	for i, c := range columns {
		if wanted.Has(c) {
			kept = append(kept, values[i])
		}
	}
	return kept
}
