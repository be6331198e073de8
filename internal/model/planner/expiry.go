package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// Lifetime says which TTL ends the rows of a table.
type Lifetime int

// The lifetimes.
const (
	// State rows go when the state TTL has passed, by which time no event can change them.
	State Lifetime = iota
	// Results are all that a later event might still change. They go one results TTL later than a State row would.
	Results
	// Waiting rows go when their time comes.
	Waiting
	// Lasting rows come from constants and tables, or are a total over all rows.
	Lasting
)

// Best says which of a key's rows are read: the first Count in one of the table's orders. Without a Count it is the first
// that is not null, in that order or in its reverse.
type Best struct {
	// By has the columns of the key.
	By       algebra.Columns
	Order    Order
	Reverse  bool
	Count    *algebra.Expr
	WithTies bool
}

// freezes reports whether a node's row can no longer change once the events that made it have expired.
func (n *Node) freezes() bool {
	switch op := n.Op.(type) {
	case *Events:
		return !op.lasts
	case *Group, *Rerun, *Clock, *Constant:
		return false
	case *Join:
		// A change of the other side would need the expired rows, and so is late, or leaves their pairs alone.
		return n.Inputs[0].freezes() || op.Type == algebra.Inner && n.Inputs[1].freezes()
	}
	return !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !in.freezes() })
}

// lasts reports whether a node's rows come from nothing that expires.
func (n *Node) lasts() bool {
	if events, ok := n.Op.(*Events); ok {
		return events.lasts
	}
	return !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !in.lasts() })
}

// ranked gives a node with a table in which the first rows of a key can be looked up in some orders. If its rows
// expire, the table serves nothing else, so that it can keep just those.
func ranked(n *Node, orders ...[]algebra.Sort) *Node {
	if n.freezes() || slices.ContainsFunc(orders, func(order []algebra.Sort) bool { return !n.canIndex(order) }) {
		return newStore(n)
	}
	return n
}

func (n *Node) keepBest(best Best) {
	if table := n.Base().Table; n.freezes() {
		table.Best = append(table.Best, best)
	}
}

func (p *Plan) planExpiry() {
	for _, n := range p.Nodes {
		_, waits := n.Op.(*Clock)
		switch {
		case waits:
			n.Table.Lifetime = Waiting
		case n.Table == nil:
		case n.lasts() || n.unique(nil):
			n.Table.Lifetime = Lasting
		case !n.freezes() || slices.Contains(p.Kept, n):
			n.Table.Lifetime = Results
		}
	}
	for _, n := range p.Nodes {
		switch n.Op.(type) {
		case *Events, *Rekey, *Clock:
			n.Needs = p.NeedsOf(n)
		}
		for _, needed := range n.Needs {
			needed.Table.Marked = true
		}
	}
}

// NeedsOf lists the tables that a node's changes may read before they get another key.
func (p *Plan) NeedsOf(n *Node) (needs []*Node) {
	for _, reader := range p.Nodes {
		side := slices.Index(reader.Inputs, n)
		if _, rekeys := reader.Op.(*Rekey); side < 0 || rekeys {
			continue
		}
		var read []*Node
		switch op := reader.Op.(type) {
		case *Join:
			// A table's row must stay current for the events to come. Its pairs with expired rows stay as they are.
			if n.lasts() && (side == 1 || op.Type == algebra.Inner) {
				break
			}
			// A right row also looks for others, to tell whether it is a left row's only partner.
			if read = reader.Inputs[1-side].tablesBehind(); side == 1 && op.Type != algebra.Inner {
				read = append(read, n.tablesBehind()...)
			}
		case *Group:
			read = append(tablesBehind(reader.Inputs[1:]), reader)
		case *Rerun:
			read = append(tablesBehind(reader.Inputs), reader)
		}
		for _, table := range slices.Concat(read, p.NeedsOf(reader)) {
			if table.Table.Best == nil && table.Table.Lifetime != Lasting && !slices.Contains(needs, table) {
				needs = append(needs, table)
			}
		}
	}
	return needs
}

// tablesBehind lists those that a look-up of a node's rows reads.
func (n *Node) tablesBehind() []*Node {
	if n.HoldsRows() {
		return []*Node{n}
	}
	return tablesBehind(n.Inputs)
}

func tablesBehind(nodes []*Node) (tables []*Node) {
	for _, n := range nodes {
		tables = append(tables, n.tablesBehind()...)
	}
	return tables
}
