package planner

import (
	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

func (b *builder) window(n *Node, r *algebra.Window) *Node {
	for _, call := range r.Calls {
		// A filter does not keep a row from being sorted.
		for i := range call.Order {
			call.Order[i].By = b.safe(&n, call.Order[i].By)
		}
		b.hoistFailing(&n, call)
	}
	return b.rerun(n, r.Partition, nil, func(rows algebra.Rel) algebra.Rel { return &algebra.Window{In: rows, Calls: r.Calls} })
}

func (b *builder) limit(n *Node, r *algebra.Limit) *Node {
	limit := *r
	limit.Partition = nil
	return b.rerun(n, r.Partition, &limit, func(rows algebra.Rel) algebra.Rel {
		limit.In = rows
		return &limit
	})
}

func (b *builder) rerunGroup(n *Node, r *algebra.Group) *Node {
	n = b.rerun(n, r.Keys, nil, func(rows algebra.Rel) algebra.Rel { return &algebra.Group{In: rows, Keys: r.Keys, Calls: r.Calls} })
	n.Op.(*Rerun).Grouped = true
	return n
}

// rerun runs an operator over the rows of each key, or over the first that a limit takes. It merges with a re-run of the same key before it.
func (b *builder) rerun(n *Node, by algebra.Columns, limit *algebra.Limit, operator func(rows algebra.Rel) algebra.Rel) *Node {
	op := &Rerun{By: by, Orders: make([]Order, 1)}
	visible := n.Columns
	if before, ok := n.Op.(*Rerun); ok && before.Lateral == nil && !before.Grouped && before.By.Has(by...) && by.Has(before.By...) {
		*op, n = *before, n.Inputs[0]
	} else {
		n, op.Orders[0] = b.rowsOfKeys(n, by, limit)
		op.Key, op.Body = n.keyed(), leafOf(0, n)
		for _, c := range by {
			if !op.Key.Exact() {
				op.Body = algebra.Filtered(op.Body, algebra.Compare(algebra.Ref(c), algebra.NullSafeEqual, algebra.Constant(Unit+c.Name, "")))
			}
		}
	}
	hidden := op.Body.Outputs().Without(visible)
	op.Body = operator(op.Body)
	refuseTime(op.Body)
	breakTies(op.Body)
	return &Node{Op: op, Inputs: []*Node{n}, Columns: op.Body.Outputs().Without(hidden), Table: new(Table)}
}

func (b *builder) rowsOfKeys(n *Node, by algebra.Columns, limit *algebra.Limit) (*Node, Order) {
	if limit == nil || limit.Count == nil || n.unique(by) {
		return b.byKey(b.keyBy(n, by)), 0
	}
	order := thenBy(limit.Order, algebra.Columns{ID})
	n, index := b.inOrder(ranked(b.keyBy(b.indexable(n, order), by), order), order)
	count := limit.Count
	if limit.Offset != nil {
		count = algebra.Format("", "? + ?", limit.Offset, count)
	}
	n.keepBest(Best{By: by, Order: index, Count: count, WithTies: limit.WithTies})
	return n, index
}
