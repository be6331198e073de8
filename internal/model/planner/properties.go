package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// AppendOnly reports whether a node never retracts a row.
func (n *Node) AppendOnly() bool {
	switch op := n.Op.(type) {
	case *Events:
		return n.Table == nil
	case *Group:
		return len(op.Measures) == 0
	case *Join:
		if op.Type != algebra.Inner {
			return false
		}
	case *Rerun, *Clock:
		return false
	}
	return !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !in.AppendOnly() })
}

// unique reports whether no two of a node's rows agree in the columns, at any moment.
func (n *Node) unique(columns algebra.Columns) bool {
	switch op := n.Op.(type) {
	case *Events:
		return len(op.ID) > 0 && columns.Has(op.ID...)
	case *Constant:
		return algebra.Unique(op.Rows, columns)
	case *Map:
		for _, c := range columns {
			columns = columns.With(op.origin(c))
		}
		return len(op.Ordinals) == 0 && n.Inputs[0].unique(columns)
	case *Rekey:
		// Two senders may each have the row for a while, unless the columns decide the sender.
		return n.Inputs[0].unique(columns) && (op.To == nil || n.Inputs[0].spread().within(columns))
	case *Store, *Clock:
		return n.Inputs[0].unique(columns)
	case *Group:
		return columns.Has(op.Keys...) || op.Key.within(columns)
	case *Rerun:
		if op.Lateral != nil {
			return op.Lateral.Ordinal == nil && n.Inputs[0].unique(columns)
		}
		return columns.Has(op.By...) && (op.Grouped || keepsOne(op.Body)) || !op.Grouped && n.Inputs[0].unique(columns)
	case *Join:
		return (op.Unique[1] || op.Type == algebra.Mark) && n.Inputs[0].unique(columns) ||
			op.Unique[0] && op.Type == algebra.Inner && n.Inputs[1].unique(columns)
	}
	return false
}

func keepsOne(body algebra.Rel) bool {
	if limit, ok := body.(*algebra.Limit); ok && limit.KeepsOne() {
		return true
	}
	return len(body.Inputs()) == 1 && keepsOne(*body.Inputs()[0])
}

// oneRowToAKey reports whether a node's locator is enough to find a row.
func (n *Node) oneRowToAKey() bool {
	key := n.keyed()
	return key != nil && key.Exact() && n.unique(key.all())
}

// origin gives the column of which one is a copy, or else that one itself.
func (m *Map) origin(column *algebra.Column) *algebra.Column {
	for rel := m.Body; len(rel.Inputs()) > 0; rel = *rel.Inputs()[0] {
		if extend, ok := rel.(*algebra.Extend); ok {
			if i := slices.Index(extend.Columns, column); i >= 0 && extend.Values[i].Op == algebra.Reference {
				column = extend.Values[i].Column
			}
		}
	}
	return column
}

// spread is the key that decides the partition of a node's rows. It is nil if they may be anywhere.
func (n *Node) spread() *Key {
	return n.follow((*Node).spread, func(r *Rekey) *Key { return r.To })
}

// keyed is the key that a node's locator holds, or nil.
func (n *Node) keyed() *Key {
	if _, ok := n.Op.(*Constant); ok {
		return nil
	}
	return n.follow((*Node).keyed, func(r *Rekey) *Key { return r.Key })
}

// follow gives a key of a node's input in the node's own columns, unless the node sets it.
func (n *Node) follow(of func(*Node) *Key, set func(*Rekey) *Key) *Key {
	switch op := n.Op.(type) {
	case *Events:
		if len(op.Route) == 0 {
			return nil
		}
		return newKey(op.Route)
	case *Constant:
		return new(Key)
	case *Rekey:
		if key := set(op); key != nil {
			return key
		}
	case *Map:
		return of(n.Inputs[0]).rename(func(_ int, same algebra.Columns) algebra.Columns {
			return slices.DeleteFunc(slices.Clone(n.Columns), func(c *algebra.Column) bool { return !same.Has(op.origin(c)) })
		})
	case *Union:
		return n.followUnion(op, of)
	case *Join:
		if left, right := of(n.Inputs[0]), of(n.Inputs[1]); op.Type == algebra.Inner && left != nil && right != nil && len(left.Parts) == len(right.Parts) {
			return left.rename(func(i int, same algebra.Columns) algebra.Columns { return same.With(right.Parts[i].Same...) })
		}
	}
	return of(n.Inputs[0]).rename(func(_ int, same algebra.Columns) algebra.Columns { return same.Within(n.Columns) })
}

func (n *Node) followUnion(op *Union, of func(*Node) *Key) (key *Key) {
	for i, in := range n.Inputs {
		own := of(in).rename(func(_ int, same algebra.Columns) (outputs algebra.Columns) {
			for at, value := range op.Values[i] {
				if value != nil && same.Has(value.Column) && op.Outputs[at].Type != "" {
					outputs = append(outputs, op.Outputs[at])
				}
			}
			return outputs
		})
		if own == nil || !own.Exact() || i > 0 && len(own.Parts) != len(key.Parts) {
			return nil
		}
		if i > 0 {
			own = own.rename(func(at int, same algebra.Columns) algebra.Columns { return same.Within(key.Parts[at].Same) })
		}
		if key = own; key == nil {
			return nil
		}
	}
	return key
}
