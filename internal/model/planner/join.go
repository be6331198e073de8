package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

func (b *builder) join(r *algebra.Join) *Node {
	switch {
	case !algebra.Changes(r.Right) && r.Type != algebra.Full:
		return b.expand(b.build(r.Left), r)
	case r.IsLateral():
		return b.lateral(r)
	}
	sides := []*Node{b.build(r.Left), b.build(r.Right)}
	var equalities, others, unsafe []*algebra.Expr
	for _, e := range r.On {
		switch e = b.hoistOperands(sides, e, r.Type); {
		case e.CanFail() || e.Has(algebra.Now):
			unsafe = append(unsafe, e)
		case e.IsEquality() && across(e, sides[0].Columns, sides[1].Columns) != nil:
			equalities = append(equalities, e)
		default:
			others = append(others, e)
		}
	}
	if len(unsafe) == 0 || r.Type == algebra.Inner {
		return b.filter(b.equiJoin(r, sides, equalities, others), unsafe...)
	}
	// Only a re-run can leave out a row for which the condition fails.
	rerun := func(kind algebra.JoinType, mark *algebra.Column, outer, inner *Node) *Node {
		right := algebra.Filtered(b.wrap(inner), slices.Concat(equalities, others, unsafe)...)
		return b.lateral(&algebra.Join{Type: kind, Left: b.wrap(outer), Right: right, Mark: mark, At: r.At})
	}
	if r.Type != algebra.Full {
		return rerun(r.Type, r.Mark, sides[0], sides[1])
	}
	found := b.namer.New("found", algebra.Boolean)
	return b.withLoneRights(rerun(algebra.Left, nil, sides[0], sides[1]), rerun(algebra.Mark, found, sides[1], sides[0]), found)
}

// hoistOperands computes the operands of a comparison between the sides beforehand, and gives the left one first.
func (b *builder) hoistOperands(sides []*Node, e *algebra.Expr, kind algebra.JoinType) *algebra.Expr {
	if kind != algebra.Inner {
		e = b.clocked(&sides[1], b.clocked(&sides[0], e))
	}
	if turned := across(e, sides[0].Columns, sides[1].Columns); turned != nil {
		return algebra.Compare(algebra.Ref(b.hoist(&sides[0], turned.Args[0])), turned.Name, algebra.Ref(b.hoist(&sides[1], turned.Args[1])))
	}
	return e
}

func (b *builder) equiJoin(r *algebra.Join, sides []*Node, equalities, others []*algebra.Expr) *Node {
	op := &Join{Type: r.Type, Mark: r.Mark, On: others}
	columns := make([][]*algebra.Column, 2)
	for _, e := range equalities {
		for i, arg := range e.Args {
			if columns[i] = append(columns[i], arg.Column); e.Name == "=" {
				op.Required[i] = op.Required[i].With(arg.Column)
			}
		}
	}
	if keys := (algebra.Columns{}).With(columns[1]...); r.Type == algebra.Mark && len(others) == 0 && len(keys) > 0 {
		// Then only the first row of a key and the last reach the join.
		sides[1] = b.group(sides[1], &algebra.Group{Keys: keys})
	}
	if op.Key = b.keyTogether(sides, columns); !op.Key.Exact() {
		op.On = slices.Concat(equalities, others)
	}
	for i := range sides {
		op.Unique[i] = op.Key.Exact() && sides[i].unique(columns[i])
	}
	for i := range sides {
		var order []algebra.Sort
		if !op.Unique[i] {
			order = rangeOf(others, sides[i].Columns, sides[1-i].Columns)
		}
		sides[i], op.Orders[i] = b.inOrder(sides[i], order)
	}
	if r.Type == algebra.Full {
		return b.fullJoin(op, sides[0], sides[1])
	}
	return op.of(sides[0], sides[1])
}

func (j *Join) of(left, right *Node) *Node {
	n := &Node{Op: j, Inputs: []*Node{left, right}, Columns: left.Columns.With(right.Columns...)}
	if j.Type == algebra.Mark {
		n.Columns = left.Columns.With(j.Mark)
	}
	return n
}

// rangeOf gives the column of a side that conditions bound by the other side's, if there is one to index.
// A lower bound is better, since new rows are at the upper end.
func rangeOf(conditions []*algebra.Expr, own, other algebra.Columns) (order []algebra.Sort) {
	for _, e := range conditions {
		e = across(e, own, other)
		if e != nil && e.IsInequality() && e.Args[0].Op == algebra.Reference && e.Args[0].Type.Small() && (order == nil || e.Name[0] == '>') {
			order = []algebra.Sort{{By: e.Args[0]}}
		}
	}
	return order
}

// fullJoin is a left join, and the right rows that have no partner.
func (b *builder) fullJoin(op *Join, left, right *Node) *Node {
	reverse := *op
	op.Type, reverse.Type, reverse.Mark = algebra.Left, algebra.Mark, b.namer.New("found", algebra.Boolean)
	slices.Reverse(reverse.Required[:])
	slices.Reverse(reverse.Orders[:])
	slices.Reverse(reverse.Unique[:])
	return b.withLoneRights(op.of(left, right), reverse.of(right, left), reverse.Mark)
}

func (b *builder) withLoneRights(pairs, rights *Node, found *algebra.Column) *Node {
	return unionOf(pairs.Columns, pairs, b.filter(rights, algebra.Negate(algebra.Ref(found))))
}

// unionOf gives each of the columns from the inputs that have it, and null from the others.
func unionOf(columns algebra.Columns, inputs ...*Node) *Node {
	op := &Union{Outputs: columns}
	for _, in := range inputs {
		values := make([]*algebra.Expr, len(columns))
		for i, c := range columns {
			if in.Columns.Has(c) {
				values[i] = algebra.Ref(c)
			}
		}
		op.Values = append(op.Values, values)
	}
	return &Node{Op: op, Inputs: inputs, Columns: columns}
}
