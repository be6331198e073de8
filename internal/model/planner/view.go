package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

const oneKeyAdvice = "To keep all rows in one partition and work on them together, set key: []"

// view builds the steps of a tree, and gives what is left to be computed on read.
func (b *builder) view(rel algebra.Rel) algebra.Rel {
	if !algebra.Changes(rel) && len(b.plan.OnRead) > 0 {
		return rel
	}
	if !b.isOnRead(rel) && len(algebra.Free(rel)) == 0 {
		return b.keep(b.build(rel), nil)
	}
	if what := b.keyless(rel); what != "" && !slices.Contains(b.plan.OnRead, what) {
		b.plan.OnRead = append(b.plan.OnRead, what)
	}
	if limit, ok := rel.(*algebra.Limit); ok && len(limit.Partition) == 0 && !b.isOnRead(limit.In) && len(algebra.Free(rel)) == 0 {
		limit.In = b.keep(b.build(limit.In), limit.Order)
		return limit
	}
	for _, in := range rel.Inputs() {
		if algebra.Changes(*in) {
			*in = b.view(*in)
		}
	}
	return rel
}

// isOnRead reports whether any part of a tree has no key.
func (b *builder) isOnRead(rel algebra.Rel) bool {
	return b.keyless(rel) != "" || slices.ContainsFunc(rel.Inputs(), func(in *algebra.Rel) bool { return b.isOnRead(*in) })
}

// keyless says what an operator is, if it needs the rows of all keys at once. It refuses one whose reader would have to
// go through the stored events.
func (b *builder) keyless(rel algebra.Rel) string {
	if b.OneKey || !algebra.Changes(rel) || len(algebra.Free(rel)) > 0 {
		return ""
	}
	switch r := rel.(type) {
	case *algebra.Limit:
		if len(r.Partition) == 0 && !algebra.Unique(r.In, nil) {
			return "ORDER BY and LIMIT"
		}
	case *algebra.Window:
		if len(r.Partition) == 0 && !algebra.Unique(r.In, nil) {
			return "a window function without PARTITION BY"
		}
	case *algebra.Group:
		i := slices.IndexFunc(r.Calls, func(call *algebra.Call) bool { return !isIncremental(call) && !call.IsGrouping() })
		if i < 0 || len(r.Keys) > 0 && !slices.ContainsFunc(r.Sets, func(set algebra.Columns) bool { return len(set) == 0 }) {
			return ""
		}
		if !isReduced(r.In) && !b.isOnRead(r.In) {
			algebra.Refuse(r.Calls[i].At, "without GROUP BY, %s needs every event at once; group by a key or a window. %s",
				r.Calls[i].Result.Label, oneKeyAdvice)
		}
		return r.Calls[i].Result.Label + " over all groups"
	case *algebra.Join:
		return b.keylessJoin(r)
	}
	return ""
}

func (b *builder) keylessJoin(join *algebra.Join) string {
	switch {
	case !algebra.Changes(join.Right) && join.Type != algebra.Full, algebra.Unique(join.Left, nil) && algebra.Unique(join.Right, nil) && !join.IsLateral():
		return ""
	case join.IsLateral() && len(findTies(join).key) > 0:
		return ""
	case !join.IsLateral() && equates(join.On, join.Left.Outputs(), join.Right.Outputs()):
		return ""
	case isBounded(join.Left), isBounded(join.Right) && !join.IsLateral():
		return "a comparison with a global figure"
	case join.IsLateral():
		algebra.Refuse(join.At, "this subquery needs all rows of a stream for each outer row; "+
			"tie each of its tables to the same outer column, as in WHERE b.key = a.key. %s", oneKeyAdvice)
	}
	algebra.Refuse(join.At, "no equality ties the two sides, so each event would meet every stored row; "+
		"add one, as in ON a.key = b.key, and write NOT IN as NOT EXISTS. %s", oneKeyAdvice)
	return ""
}

// isBounded reports whether a tree makes a few rows of a stream, however long that is.
func isBounded(rel algebra.Rel) bool {
	switch r := rel.(type) {
	case *algebra.Filter, *algebra.Extend, *algebra.Window:
		return isBounded(*r.Inputs()[0])
	case *algebra.Limit:
		return len(r.Partition) == 0 && r.Count != nil && algebra.Changes(r) || isBounded(r.In)
	case *algebra.Group:
		return len(r.Keys) == 0 && algebra.Changes(r) || isBounded(r.In)
	case *algebra.Join, *algebra.Union:
		return algebra.Changes(r) && !slices.ContainsFunc(r.Inputs(), func(in *algebra.Rel) bool { return algebra.Changes(*in) && !isBounded(*in) })
	}
	return false
}

// isReduced reports whether every event reaches a tree's rows through a group or a limit.
func isReduced(rel algebra.Rel) bool {
	switch rel.(type) {
	case *algebra.Group, *algebra.Limit:
		return true
	case *algebra.Scan:
		return false
	}
	return !slices.ContainsFunc(rel.Inputs(), func(in *algebra.Rel) bool { return !isReduced(*in) })
}

// keep stores a node's rows for the view, which may read the first few in an order.
func (b *builder) keep(n *Node, order []algebra.Sort) *algebra.Stored {
	leaf := &algebra.Stored{Number: len(b.plan.Kept), Identity: b.namer.New("id", "")}
	leaf.Columns = n.Columns.With(leaf.Identity)
	n = b.indexable(n, order)
	if !b.showsAsStored(n, order) {
		n = newStore(n)
	}
	if len(order) > 0 {
		n.Base().Table.ReadOrder = thenBy(order, algebra.Columns{ID})
	}
	b.plan.Kept = append(b.plan.Kept, n)
	return leaf
}

// showsAsStored reports whether the view can read a table that a group or a re-run has anyway. A feed needs the
// results themselves, to leave out the changes that do not show.
func (b *builder) showsAsStored(n *Node, order []algebra.Sort) bool {
	base := n.Base()
	switch base.Op.(type) {
	case *Group, *Rerun:
		return (!b.Feed || n == base) && b.storesIndexed(n) && !n.mayUseTimeZone() && (len(order) == 0 || n.canIndex(order) && base.Table.ReadOrder == nil)
	}
	return false
}

func (b *builder) storesIndexed(n *Node) bool {
	for i, name := range b.plan.View.Names {
		if slices.Contains(b.Indexed, name) && n.StoredAs(b.plan.View.Columns[i]) == nil {
			return false
		}
	}
	return true
}

// StoredAs gives the column of the node's Base of which one of its own is a copy, or nil.
func (n *Node) StoredAs(column *algebra.Column) *algebra.Column {
	for ; n != n.Base(); n = n.Inputs[0] {
		column = n.Op.(*Map).origin(column)
	}
	if !n.Columns.Has(column) {
		return nil
	}
	return column
}

// Origin gives the first of the columns that are copies of each other.
func (p *Plan) Origin(column *algebra.Column) *algebra.Column {
	for _, n := range slices.Backward(p.Nodes) {
		if op, ok := n.Op.(*Map); ok {
			column = op.origin(column)
		}
	}
	return column
}

// mayUseTimeZone reports whether the maps after a node's Base might give another reader other rows.
func (n *Node) mayUseTimeZone() (may bool) {
	for ; n != n.Base(); n = n.Inputs[0] {
		algebra.Walk(n.Op.(*Map).Body, func(rel algebra.Rel) {
			may = may || slices.ContainsFunc(algebra.Exprs(rel), func(e *algebra.Expr) bool { return e.Find(mayConvertTime) != nil })
		})
	}
	return may
}

// mayConvertTime reports whether an expression might be a function of a time, or bring a local time and a moment together.
func mayConvertTime(e *algebra.Expr) bool {
	times, _ := split(e.Args, func(arg *algebra.Expr) bool {
		return arg.Op != algebra.Literal && (arg.Type == "" || arg.Type == algebra.Date || arg.Type == algebra.Timestamptz)
	})
	return slices.ContainsFunc(times, func(arg *algebra.Expr) bool {
		return !e.Total || len(times) > 1 && (arg.Type == "" || arg.Type != times[0].Type)
	})
}
