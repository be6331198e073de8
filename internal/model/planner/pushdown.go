package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// pushDown gives the rows of a tree that pass some conditions, with each condition as near to the inputs as it can be,
// so that less is stored. A correlated one stays where it is.
func (b *builder) pushDown(rel algebra.Rel, where []*algebra.Expr) algebra.Rel {
	var below []*algebra.Expr
	switch r := rel.(type) {
	case *algebra.Filter:
		return b.pushDown(r.In, slices.Concat(r.Where, where))
	case *algebra.Join:
		return b.pushIntoJoin(r, where)
	case *algebra.Union:
		below, where = split(where, func(e *algebra.Expr) bool { return over(r.Columns)(e) && fitsEveryBranch(e) })
		for i := range r.Branches {
			branch := &r.Branches[i]
			var own []*algebra.Expr
			for _, e := range below {
				own = append(own, e.Substitute(r.Columns, branch.Values))
			}
			branch.In = b.pushDown(branch.In, own)
		}
		return algebra.Filtered(r, where...)
	case *algebra.Extend:
		below, where = split(where, over(r.In.Outputs()))
	case *algebra.Group:
		if len(r.Keys) > 0 && r.Sets == nil {
			below, where = split(where, ofPartitions(r.Keys))
		}
	case *algebra.Window:
		below, where = split(where, ofPartitions(r.Partition))
	case *algebra.Limit:
		below, where = split(where, ofPartitions(r.Partition))
	}
	for _, in := range rel.Inputs() {
		*in = b.pushDown(*in, below)
	}
	return algebra.Filtered(rel, where...)
}

// fitsEveryBranch reports whether a condition on a union means the same of the values of each branch.
func fitsEveryBranch(e *algebra.Expr) bool {
	return len(e.Subqueries()) == 0 && !e.Has(algebra.Now) && !slices.ContainsFunc(e.Columns(), func(c *algebra.Column) bool { return c.Type == "" })
}

// ofPartitions gives the test of whether a condition takes or leaves whole partitions. One that reads the time stays
// above, where there are fewer rows to watch.
func ofPartitions(key algebra.Columns) func(*algebra.Expr) bool {
	return func(e *algebra.Expr) bool { return over(key)(e) && !e.Has(algebra.Now) }
}

// sinksInto gives the test of whether a condition can be applied to one side of a join. One that is yet to come true
// stays above, where only the rows that the join keeps have to be watched.
func sinksInto(side algebra.Rel, joined bool) func(*algebra.Expr) bool {
	return func(e *algebra.Expr) bool {
		return over(side.Outputs())(e) && (!e.Has(algebra.Now) || algebra.Changes(side) && (!joined || expires(e)))
	}
}

func (b *builder) pushIntoJoin(join *algebra.Join, where []*algebra.Expr) algebra.Rel {
	if join.Type == algebra.Left && slices.ContainsFunc(where, func(e *algebra.Expr) bool { return rejectsNulls(e, join.Right.Outputs()) }) {
		join.Type = algebra.Inner
	}
	if join.Type == algebra.Inner {
		return b.orderJoins(join, where)
	}
	var left, right []*algebra.Expr
	if join.Type != algebra.Full {
		left, where = split(where, sinksInto(join.Left, !isBounded(join.Right)))
		right, join.On = split(join.On, sinksInto(join.Right, false))
	}
	join.Left, join.Right = b.pushDown(join.Left, left), b.pushDown(join.Right, right)
	return algebra.Filtered(join, where...)
}

// rejectsNulls reports whether a condition is sure to fail where all the columns are null.
func rejectsNulls(e *algebra.Expr, columns algebra.Columns) bool {
	return e.Op == algebra.Comparison && e.Name != algebra.NullSafeEqual && slices.ContainsFunc(e.Args, func(arg *algebra.Expr) bool {
		return arg.Op == algebra.Reference && columns.Has(arg.Column)
	})
}

// joined is one of the items of several inner joins.
type joined struct {
	rel algebra.Rel
	at  int
}

func flatten(rel algebra.Rel, at int) (items []joined, conditions []*algebra.Expr) {
	switch r := rel.(type) {
	case *algebra.Filter:
		items, conditions = flatten(r.In, at)
		return items, append(conditions, r.Where...)
	case *algebra.Join:
		if r.Type == algebra.Inner {
			left, ofLeft := flatten(r.Left, r.At)
			return append(left, joined{r.Right, r.At}), slices.Concat(ofLeft, r.On)
		}
	}
	return []joined{{rel, at}}, nil
}

// orderJoins keeps inner joins in the order in which they are written, but takes an item later if that gives it a key.
func (b *builder) orderJoins(join *algebra.Join, where []*algebra.Expr) algebra.Rel {
	items, conditions := flatten(join, join.At)
	conditions = append(conditions, where...)
	all := join.Outputs()
	var rel algebra.Rel
	var have algebra.Columns
	for len(items) > 0 {
		cost := func(item joined) int { return joinCost(item.rel, have, all, conditions) }
		i := slices.Index(items, slices.MinFunc(items, func(x, y joined) int { return cost(x) - cost(y) }))
		item := items[i]
		items = slices.Delete(items, i, i+1)

		var own, on []*algebra.Expr
		own, conditions = split(conditions, sinksInto(item.rel, true))
		next := b.pushDown(item.rel, own)
		if have = have.With(next.Outputs()...); rel == nil {
			rel = next
			continue
		}
		on, conditions = split(conditions, over(have))
		rel = &algebra.Join{Type: algebra.Inner, Left: rel, Right: next, On: on, At: item.at}
	}
	return algebra.Filtered(rel, conditions...)
}

// joinCost ranks an item as the next to be joined with those that give the columns at hand.
func joinCost(item algebra.Rel, have, all algebra.Columns, conditions []*algebra.Expr) int {
	const keyed, constant, crossed, global, unready = 0, 1, 2, 3, 4
	reads := algebra.Free(item).Within(all)
	switch {
	case !have.Has(reads...):
		return unready
	case len(reads) > 0, equates(conditions, have, item.Outputs()):
		return keyed
	case isBounded(item):
		return global
	case len(have) == 0 && algebra.Changes(item):
		return keyed
	case !algebra.Changes(item):
		return constant
	}
	return crossed
}
