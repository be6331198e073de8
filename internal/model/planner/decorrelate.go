package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// decorrelate moves what a join's right side reads from outside itself into the join's condition, if that is possible.
func (b *builder) decorrelate(join *algebra.Join) algebra.Rel {
	outer := algebra.Free(join.Right)
	if len(outer) == 0 || !algebra.Changes(join.Right) || join.Type == algebra.Full {
		return join
	}
	if rel := b.decorrelateTotal(join, outer); rel != nil {
		return rel
	}
	if right, on, ok := b.pull(join.Right, outer); ok {
		join.Right, join.On = right, append(on, join.On...)
	}
	return join
}

// decorrelateTotal is for a right side that is one aggregate over all its rows, and so has a row even where it finds none.
// It gives nil for any other.
func (b *builder) decorrelateTotal(join *algebra.Join, outer algebra.Columns) algebra.Rel {
	var layers []algebra.Rel
	rel, filtered := join.Right, len(join.On) > 0
	for isRowWise(rel) {
		_, filters := rel.(*algebra.Filter)
		layers, rel, filtered = append(layers, rel), *rel.Inputs()[0], filtered || filters
	}
	total, ok := rel.(*algebra.Group)
	if !ok || len(total.Keys) > 0 || filtered && join.Type == algebra.Left || slices.ContainsFunc(total.Calls, mayCountNothing) {
		return nil
	}
	rel, on, ok := b.pullThrough(total, outer)
	if !ok || len(rel.(*algebra.Group).Keys) == 0 {
		return nil
	}
	group := rel.(*algebra.Group)
	rel = &algebra.Join{Type: algebra.Left, Left: join.Left, Right: group, On: on, At: join.At}
	for _, call := range group.Calls {
		if shown := call.Result; call.Name == "count" {
			call.Result = b.namer.New(call.Name, shown.Type)
			rel = algebra.Extended(rel, shown, algebra.Format(shown.Type, "coalesce(?, 0)", algebra.Ref(call.Result)))
		}
	}
	where := join.On
	for _, layer := range slices.Backward(layers) {
		if filter, ok := layer.(*algebra.Filter); ok && join.Type == algebra.Mark {
			where = append(where, filter.Where...)
		} else {
			*layer.Inputs()[0], rel = rel, layer
		}
	}
	if join.Type == algebra.Mark {
		return algebra.Extended(rel, join.Mark, algebra.Format(algebra.Boolean, "? IS TRUE", algebra.All(where...)))
	}
	return algebra.Filtered(rel, where...)
}

func isRowWise(rel algebra.Rel) bool {
	switch rel.(type) {
	case *algebra.Filter, *algebra.Extend:
		return true
	}
	return false
}

// mayCountNothing reports whether an aggregate other than count might give something but null for no rows.
func mayCountNothing(call *algebra.Call) bool {
	return !isIncremental(call) && !slices.Contains([]string{"array_agg", "string_agg", "json_agg", "jsonb_agg", "jsonb_object_agg"}, call.Name)
}

// pull gives a tree that reads none of the outer columns, and the conditions under which its rows are the given tree's.
// It leaves the given tree as it is.
func (b *builder) pull(rel algebra.Rel, outer algebra.Columns) (algebra.Rel, []*algebra.Expr, bool) {
	correlated := func(e *algebra.Expr) bool { return e.Columns().Meets(outer) }
	if !algebra.Free(rel).Meets(outer) {
		return rel, nil, true
	}
	switch r := rel.(type) {
	case *algebra.Filter:
		in, on, ok := b.pull(r.In, outer)
		pulled, left := split(r.Where, correlated)
		return algebra.Filtered(in, left...), append(on, pulled...), ok
	case *algebra.Extend:
		in, on, ok := b.pull(r.In, outer)
		return &algebra.Extend{In: in, Columns: r.Columns, Values: r.Values}, on, ok && !algebra.Reads(r).Meets(outer)
	case *algebra.Join:
		join := *r
		left, fromLeft, leftOK := b.pull(r.Left, outer)
		right, fromRight, rightOK := b.pull(r.Right, outer)
		pulled, own := split(r.On, correlated)
		join.Left, join.Right, join.On = left, right, own
		ok := r.Type == algebra.Inner || r.Type != algebra.Full && len(fromRight)+len(pulled) == 0
		return &join, slices.Concat(fromLeft, fromRight, pulled), ok && leftOK && rightOK
	case *algebra.Group:
		if len(r.Keys) > 0 {
			return b.pullThrough(r, outer)
		}
	case *algebra.Window, *algebra.Limit:
		return b.pullThrough(r, outer)
	}
	return rel, nil, false
}

// pullThrough is pull for an operator that works on partitions of its rows. An equality becomes part of their key.
func (b *builder) pullThrough(rel algebra.Rel, outer algebra.Columns) (algebra.Rel, []*algebra.Expr, bool) {
	in, on, ok := b.pull(*rel.Inputs()[0], outer)
	if !ok || algebra.Reads(rel).Meets(outer) {
		return rel, nil, false
	}
	var key algebra.Columns
	for i, e := range on {
		if over(outer)(e) {
			continue
		}
		equality := across(e, in.Outputs(), outer)
		// Against a type that is not known, values that differ may both be equal, and would then be two partitions.
		if equality == nil || !equality.IsEquality() || equality.Args[0].Type.MayWiden() && equality.Args[1].Type == "" {
			return rel, nil, false
		}
		column := b.namer.Hoist(&in, equality.Args[0])
		key, on[i] = key.With(column), algebra.Compare(algebra.Ref(column), equality.Name, equality.Args[1])
	}
	switch r := rel.(type) {
	case *algebra.Group:
		return &algebra.Group{In: in, Keys: r.Keys.With(key...), Calls: r.Calls, At: r.At}, on, r.Sets == nil
	case *algebra.Window:
		return &algebra.Window{In: in, Partition: r.Partition.With(key...), Calls: r.Calls, At: r.At}, on, true
	}
	limit := *rel.(*algebra.Limit)
	limit.In, limit.Partition = in, limit.Partition.With(key...)
	return &limit, on, true
}
