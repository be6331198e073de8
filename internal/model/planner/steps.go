package planner

import (
	"cmp"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// Step is the nodes that no exchange parts. They take a row through in one transaction.
type Step struct {
	// Key decides the partition, unless Anywhere.
	Key      algebra.Columns
	Anywhere bool
	Nodes    []*Node
}

// cutSteps takes the number of exchanges before each node.
func (p *Plan) cutSteps(hops map[*Node]int) {
	for _, n := range p.Nodes {
		step := Step{Nodes: []*Node{n}}
		p.Steps = slices.DeleteFunc(p.Steps, func(other Step) bool {
			joined := n.Exchange() == nil && slices.ContainsFunc(n.Inputs, func(in *Node) bool { return slices.Contains(other.Nodes, in) })
			if joined {
				step.Nodes = append(step.Nodes, other.Nodes...)
			}
			return joined
		})
		p.Steps = append(p.Steps, step)
	}
	for i := range p.Steps {
		step := &p.Steps[i]
		slices.SortFunc(step.Nodes, func(a, b *Node) int { return a.Number - b.Number })
		key := step.Nodes[0].spread()
		if step.Anywhere = key == nil; key != nil {
			step.Key = key.Columns()
		}
	}
	slices.SortFunc(p.Steps, func(a, b Step) int {
		return cmp.Or(hops[a.Nodes[len(a.Nodes)-1]]-hops[b.Nodes[len(b.Nodes)-1]], a.Nodes[0].Number-b.Nodes[0].Number)
	})
}

// StepOf counts from 1.
func (p *Plan) StepOf(n *Node) int {
	return 1 + slices.IndexFunc(p.Steps, func(step Step) bool { return slices.Contains(step.Nodes, n) })
}

// Key is the one that a user is most likely to ask about: that of the first join or group, or else of the first table.
func (p *Plan) Key() (key algebra.Columns) {
	for _, n := range p.Nodes {
		if n.Table == nil || n.Table.Key == nil {
			continue
		}
		if own := n.Table.Key.Columns(); len(own) > 0 && (n.Table.Keyed || len(n.Table.Orders) > 0) {
			return own
		} else if len(key) == 0 {
			key = own
		}
	}
	return key
}

// KeyColumns has one for each part of the key of a node's rows, or none unless it has them all.
func (n *Node) KeyColumns() algebra.Columns {
	if key := n.keyed(); key != nil && n.Columns.Has(key.Columns()...) {
		return key.Columns()
	}
	return nil
}

// widenKeys adds to each table's key the columns that have its values elsewhere, so that a row can be followed from step to step.
func (b *builder) widenKeys() {
	for _, n := range b.plan.Nodes {
		for _, c := range n.Columns {
			switch op := n.Op.(type) {
			case *Map:
				b.equal = append(b.equal, algebra.Columns{c, op.origin(c)})
			case *Union:
				for i := range n.Inputs {
					b.equal = append(b.equal, algebra.ColumnsOf(op.Of(i, algebra.Columns{c})...).With(c))
				}
			}
		}
	}
	for _, n := range b.plan.Nodes {
		if n.Table != nil {
			n.Table.Key = n.Table.Key.rename(func(_ int, same algebra.Columns) algebra.Columns { return b.equalTo(same) })
		}
	}
}

func (b *builder) equalTo(same algebra.Columns) algebra.Columns {
	for before := 0; before < len(same); {
		before = len(same)
		for _, pair := range b.equal {
			if same.Meets(pair) {
				same = same.With(pair...)
			}
		}
	}
	return same
}
