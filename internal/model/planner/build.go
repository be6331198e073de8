package planner

import (
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// build gives the node that keeps a tree current.
func (b *builder) build(rel algebra.Rel) *Node {
	if !algebra.Changes(rel) {
		refuseTime(rel)
		return &Node{Op: &Constant{Rows: rel}, Columns: rel.Outputs()}
	}
	switch r := rel.(type) {
	case *algebra.Stored:
		return b.built[r.Number]
	case *algebra.Scan:
		return b.scan(r)
	case *algebra.Filter:
		return b.filter(b.build(r.In), r.Where...)
	case *algebra.Extend:
		n := b.build(r.In)
		for i, column := range r.Columns {
			n = b.extend(n, column, r.Values[i])
		}
		return n
	case *algebra.Union:
		union := &Union{Outputs: r.Columns}
		n := &Node{Op: union, Columns: r.Columns}
		for _, branch := range r.Branches {
			n.Inputs, union.Values = append(n.Inputs, b.build(branch.In)), append(union.Values, branch.Values)
		}
		return n
	case *algebra.Join:
		return b.join(r)
	case *algebra.Group:
		return b.group(b.build(r.In), r)
	case *algebra.Window:
		return b.window(b.build(r.In), r)
	case *algebra.Limit:
		return b.limit(b.build(r.In), r)
	}
	panic(fmt.Sprintf("planner: no step for %T", rel))
}

// scan gives an input's one Events node. A second scan of it has a copy of each column.
func (b *builder) scan(r *algebra.Scan) *Node {
	if n := b.plan.Inputs[r.Input]; n != nil {
		fields := n.Op.(*Events).Fields
		return b.mapped(n, func(in algebra.Rel) algebra.Rel {
			return &algebra.Extend{In: in, Columns: r.Columns, Values: fields.Refs()}
		}).only(r.Columns)
	}
	input := b.Inputs[r.Input]
	events := &Events{Input: r.Input, Fields: r.Columns, ID: r.ID, Route: r.ID, anyRoute: input.Feed || len(r.ID) == 0 && !input.Copies, lasts: input.Lasts}
	if input.Version >= 0 {
		events.Version = r.Columns[input.Version]
	}
	n := &Node{Op: events, Columns: r.Columns}
	if input.Feed || input.Copies || len(r.ID) > 0 {
		n.Table = new(Table)
	}
	b.plan.Inputs[r.Input] = n
	return n
}

// only hides the other columns of a node that has just been made.
func (n *Node) only(columns algebra.Columns) *Node {
	n.Columns = columns
	return n
}

// leafOf stands for an input of a node.
func leafOf(input int, n *Node) *algebra.Stored {
	return &algebra.Stored{Number: input, Columns: n.Columns.With(Diff, Locator, ID, Partition), Identity: ID}
}

// mapped adds operators that work on each row alone. They merge with those of a Map before them.
func (b *builder) mapped(in *Node, add func(algebra.Rel) algebra.Rel) *Node {
	op, inputs := &Map{Body: leafOf(0, in)}, []*Node{in}
	if before, ok := in.Op.(*Map); ok {
		*op, inputs = *before, in.Inputs
	}
	hidden := op.Body.Outputs().Without(in.Columns)
	op.Body = add(op.Body)
	refuseTime(op.Body)
	op.CanFail = canFail(op.Body)
	return &Node{Op: op, Inputs: inputs, Columns: op.Body.Outputs().Without(hidden)}
}

func canFail(tree algebra.Rel) (can bool) {
	algebra.Walk(tree, func(rel algebra.Rel) {
		// An aggregate may overflow, and a join may merely be too large to read again for each look-up.
		_, isLeaf := rel.(*algebra.Stored)
		can = can || !isLeaf && !isRowWise(rel) || slices.ContainsFunc(algebra.Exprs(rel), (*algebra.Expr).CanFail)
	})
	return can
}

func (b *builder) filter(n *Node, where ...*algebra.Expr) *Node {
	timed, plain := split(where, func(e *algebra.Expr) bool { return e.Has(algebra.Now) })
	if rerun, ok := n.Op.(*Rerun); ok && len(plain) > 0 && !slices.ContainsFunc(plain, (*algebra.Expr).CanFail) {
		// Then the rows that fail it are never stored.
		narrower := *rerun
		narrower.Body = algebra.Filtered(rerun.Body, plain...)
		n = &Node{Op: &narrower, Inputs: n.Inputs, Columns: n.Columns, Table: new(Table)}
	} else if len(plain) > 0 {
		n = b.mapped(n, func(in algebra.Rel) algebra.Rel { return algebra.Filtered(in, plain...) })
	}
	for _, e := range timed {
		e = b.clocked(&n, e)
		n = b.mapped(n, func(in algebra.Rel) algebra.Rel { return algebra.Filtered(in, e) })
	}
	return n
}

func (b *builder) extend(n *Node, column *algebra.Column, value *algebra.Expr) *Node {
	value = b.clocked(&n, value)
	return b.mapped(n, func(in algebra.Rel) algebra.Rel { return algebra.Extended(in, column, value) })
}

// hoist gives a column that holds a value, and moves on to a node that has it.
func (b *builder) hoist(n **Node, value *algebra.Expr) (column *algebra.Column) {
	if value = b.clocked(n, value); value.Op == algebra.Reference {
		return value.Column
	}
	*n = b.mapped(*n, func(in algebra.Rel) algebra.Rel {
		column = b.namer.Hoist(&in, value)
		return in
	})
	(*n).Columns = (*n).Columns.With(column)
	return column
}

// safe gives an expression that cannot fail. Computed beforehand, it costs a failing row and not that row's whole key.
func (b *builder) safe(n **Node, value *algebra.Expr) *algebra.Expr {
	switch {
	case !value.CanFail() && !value.Has(algebra.Now):
		return value
	case value.Op == algebra.Row:
		return value.Replace(func(part *algebra.Expr) *algebra.Expr {
			if part == value {
				return nil
			}
			return b.safe(n, part)
		})
	}
	return algebra.Ref(b.hoist(n, value))
}

// expand is a join whose right side reads no input, and so is a function of the left row.
func (b *builder) expand(n *Node, r *algebra.Join) *Node {
	join := *r
	timed, plain := split(r.On, func(e *algebra.Expr) bool { return r.Type == algebra.Inner && e.Has(algebra.Now) })
	join.On = nil
	for _, e := range plain {
		join.On = append(join.On, b.clocked(&n, e))
	}
	ordinal := b.number(&join)
	n = b.mapped(n, func(in algebra.Rel) algebra.Rel {
		join.Left = in
		return &join
	})
	if op := n.Op.(*Map); ordinal != nil {
		op.Ordinals = op.Ordinals.With(ordinal)
	}
	return b.filter(n, timed...)
}

// number counts the rows that a join's right side gives for one left row. It gives nil if there is at most one.
func (b *builder) number(join *algebra.Join) *algebra.Column {
	if join.Type == algebra.Mark || algebra.Unique(join.Right, nil) {
		return nil
	}
	call := &algebra.Call{Result: b.namer.New("ordinal", algebra.Bigint), Name: "row_number", Function: "row_number"}
	join.Right = &algebra.Window{In: join.Right, Calls: []*algebra.Call{call}}
	return call.Result
}

// wrap lets a tree read a node that has been built.
func (b *builder) wrap(n *Node) algebra.Rel {
	b.built = append(b.built, n)
	return &algebra.Stored{Number: len(b.built) - 1, Columns: n.Columns}
}
