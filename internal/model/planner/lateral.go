package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// ties is how the streams within a lateral subquery depend on the outer row.
type ties struct {
	outer algebra.Columns
	parts []*tied
	// key has the outer values to which every part is tied.
	key []*algebra.Expr
}

// tied is one of the largest parts of the subquery that read a stream and nothing from outside.
type tied struct {
	place   *algebra.Rel
	columns algebra.Columns
	// where is what its rows must pass to matter, and equal has its values by the text of the outer ones that they must equal.
	where []*algebra.Expr
	equal map[string]*algebra.Expr
	// order is that of a LIMIT over its rows.
	order []algebra.Sort
}

func findTies(join *algebra.Join) *ties {
	t := &ties{outer: join.Left.Outputs()}
	t.find(&join.Right, join.On, nil)
	t.key = slices.DeleteFunc(t.key, func(e *algebra.Expr) bool {
		return slices.ContainsFunc(t.parts, func(part *tied) bool { return part.equal[e.String()] == nil })
	})
	return t
}

// find takes the conditions that a row of the tree must pass, with the rows that it is joined to, to have any effect.
func (t *ties) find(place *algebra.Rel, where []*algebra.Expr, order []algebra.Sort) {
	if !algebra.Changes(*place) {
		return
	}
	if len(algebra.Free(*place)) == 0 {
		t.add(&tied{place: place, columns: (*place).Outputs(), where: where, order: order, equal: map[string]*algebra.Expr{}})
		return
	}
	switch r := (*place).(type) {
	case *algebra.Filter:
		t.find(&r.In, slices.Concat(where, r.Where), order)
	case *algebra.Extend:
		t.find(&r.In, where, order)
	case *algebra.Limit:
		t.find(&r.In, nil, r.Order)
	case *algebra.Join:
		left, right := where, slices.Concat(where, r.On, conditionsOf(r.Left))
		switch r.Type {
		case algebra.Inner:
			left = slices.Concat(where, r.On, conditionsOf(r.Right))
		case algebra.Full:
			left, right = nil, nil
		default:
			ofLeft, _ := split(where, over(r.Left.Outputs().With(t.outer...)))
			right = slices.Concat(ofLeft, r.On, conditionsOf(r.Left))
		}
		t.find(&r.Left, left, nil)
		t.find(&r.Right, right, nil)
	default:
		for _, in := range r.Inputs() {
			t.find(in, nil, nil)
		}
	}
}

// conditionsOf lists some that all rows of a tree pass.
func conditionsOf(rel algebra.Rel) []*algebra.Expr {
	switch r := rel.(type) {
	case *algebra.Filter:
		return slices.Concat(r.Where, conditionsOf(r.In))
	case *algebra.Extend:
		return conditionsOf(r.In)
	case *algebra.Join:
		if r.Type != algebra.Full {
			return conditionsOf(r.Left)
		}
	}
	return nil
}

func (t *ties) add(part *tied) {
	own := part.columns
	equalities, _ := split(part.where, (*algebra.Expr).IsEquality)
	note := func(value, outer *algebra.Expr) {
		if part.equal[outer.String()] = value; !slices.ContainsFunc(t.key, func(e *algebra.Expr) bool { return e.String() == outer.String() }) {
			t.key = append(t.key, outer)
		}
	}
	for _, e := range equalities {
		if direct := across(e, own, t.outer); direct != nil {
			note(direct.Args[0], direct.Args[1])
		}
		// It may equal a value of another part that equals the outer one.
		for _, other := range equalities {
			third := other.Columns().Without(own).Without(t.outer)
			first, second := across(e, own, third), across(other, third, t.outer)
			if first != nil && second != nil && first.Args[1].String() == second.Args[0].String() &&
				first.Args[1].Type != "" && first.Args[1].Type == first.Args[0].Type {
				note(first.Args[0], second.Args[1])
			}
		}
	}
	part.where, _ = split(part.where, func(e *algebra.Expr) bool { return over(own.With(t.outer...))(e) && !e.CanFail() })
	t.parts = append(t.parts, part)
}

// lateral runs a subquery again for each outer row that has changed, or to which a changed row of the subquery matters.
func (b *builder) lateral(r *algebra.Join) *Node {
	// Building a tree changes it, so its columns are noted first.
	t, outputs := findTies(r), r.Outputs()
	sides, columns := []*Node{b.build(r.Left)}, make([][]*algebra.Column, len(t.parts)+1)
	for _, part := range t.parts {
		sides = append(sides, b.build(*part.place))
	}
	visible := sides[0].Columns.With(outputs...)
	for _, outer := range t.key {
		columns[0] = append(columns[0], b.hoist(&sides[0], outer))
		for i, part := range t.parts {
			columns[i+1] = append(columns[i+1], b.hoist(&sides[i+1], part.equal[outer.String()]))
		}
	}
	op := &Rerun{Key: b.keyTogether(sides, columns), Orders: make([]Order, len(sides)), Lateral: new(Lateral)}

	var order []algebra.Sort
	if len(t.parts) == 1 {
		order = rangeOf(t.parts[0].where, sides[0].Columns, sides[1].Columns)
	}
	sides[0], op.Orders[0] = b.inOrder(sides[0], order)
	for i, part := range t.parts {
		n := sides[i+1]
		order = rangeOf(part.where, n.Columns, t.outer)
		if len(part.order) > 0 && !slices.ContainsFunc(part.order, func(s algebra.Sort) bool { return !n.Columns.Has(s.By.Column) || !s.By.Type.Small() }) {
			order = thenBy(part.order, algebra.Columns{ID})
		}
		sides[i+1], op.Orders[i+1] = b.inOrder(n, order)
		id := b.namer.New("id", "")
		*part.place = &algebra.Stored{Number: i + 1, Columns: part.columns.With(id), Identity: id}
		op.Lateral.Affects = append(op.Lateral.Affects, part.where)
	}
	breakTies(r.Right)
	r.Left = leafOf(0, sides[0])
	op.Body, op.Lateral.Ordinal = r, b.number(r)
	refuseTime(r)
	return &Node{Op: op, Inputs: sides, Columns: visible.With(columns[0]...), Table: new(Table)}
}
