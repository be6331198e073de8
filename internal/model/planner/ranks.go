package planner

import (
	"slices"
	"strconv"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// limitRanks puts a Limit under each window whose ranks a filter above it bounds, so that only the first rows are read.
func (b *builder) limitRanks(rel algebra.Rel, where []*algebra.Expr) algebra.Rel {
	switch r := rel.(type) {
	case *algebra.Filter:
		where = slices.Concat(where, r.Where)
	case *algebra.Extend:
	case *algebra.Window:
		b.limitWindow(r, where)
		where = nil
	default:
		where = nil
	}
	for _, in := range rel.Inputs() {
		*in = b.limitRanks(*in, where)
	}
	return rel
}

func (b *builder) limitWindow(w *algebra.Window, where []*algebra.Expr) {
	printer := new(algebra.Printer)
	// No other function gives the same when the rows after the limit are gone.
	if slices.ContainsFunc(w.Calls, func(call *algebra.Call) bool {
		return !slices.Contains([]string{"row_number", "rank", "dense_rank"}, call.Name) || printer.Order(call.Order) != printer.Order(w.Calls[0].Order)
	}) {
		return
	}
	for _, call := range w.Calls {
		count, ok := upperBound(call.Result, where)
		if !ok || call.Name == "dense_rank" || call.Name == "rank" && len(call.Order) == 0 {
			continue
		}
		order := slices.Clone(call.Order)
		for i := range order {
			order[i].By = algebra.Ref(b.namer.Hoist(&w.In, order[i].By))
		}
		for _, each := range w.Calls {
			each.Order = slices.Clone(order)
		}
		w.In = &algebra.Limit{
			In: w.In, Partition: w.Partition, Order: order, Count: algebra.Constant(strconv.Itoa(count), ""), WithTies: call.Name == "rank", At: w.At,
		}
		return
	}
}

// upperBound gives a positive number that conditions keep a column from passing.
func upperBound(column *algebra.Column, where []*algebra.Expr) (int, bool) {
	for _, e := range where {
		if e.Op != algebra.Comparison {
			continue
		}
		if e.Args[1].Column == column {
			e = e.Mirror()
		}
		bound, err := strconv.Atoi(e.Args[1].String())
		if e.Name == "<" {
			bound--
		}
		if e.Args[0].Column == column && err == nil && bound > 0 && slices.Contains([]string{"<", "<=", "="}, e.Name) {
			return bound, true
		}
	}
	return 0, false
}
