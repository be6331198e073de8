package planner

import (
	"slices"
	"strconv"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// maxSortBytes is what the values of an order may take together. Postgres refuses an index entry over 2,704 bytes.
const maxSortBytes = 2000

// Base is the node behind any maps that a look-up can run again, which those that cannot fail are.
func (n *Node) Base() *Node {
	if op, ok := n.Op.(*Map); ok && !op.CanFail {
		return n.Inputs[0].Base()
	}
	return n
}

func newStore(n *Node) *Node {
	return &Node{Op: new(Store), Inputs: []*Node{n}, Columns: n.Columns, Table: new(Table)}
}

// HoldsRows reports whether a node has a table of all its live rows.
func (n *Node) HoldsRows() bool {
	_, waits := n.Op.(*Clock)
	return n.Table != nil && !waits
}

// storeOf gives the one Store of a node.
func (b *builder) storeOf(n *Node) *Node {
	if b.stores[n] == nil {
		b.stores[n] = newStore(n)
	}
	return b.stores[n]
}

// byKey gives a node whose rows can be looked up by their key. It stores them only if no table has them yet. A join
// needs none if it adds one row to each: two look-ups cost less than a second copy of every row.
func (b *builder) byKey(n *Node) *Node {
	base := n.Base()
	if join, ok := base.Op.(*Join); ok && join.Unique[1] && join.Orders == [2]Order{} {
		return n
	}
	if !base.HoldsRows() {
		n = b.storeOf(n)
	}
	n.Base().Table.Keyed = true
	return n
}

// inOrder is byKey for reading a key's rows in an order of columns, or a range of them.
func (b *builder) inOrder(n *Node, order []algebra.Sort) (*Node, Order) {
	if len(order) == 0 {
		return b.byKey(n), 0
	}
	if n = b.indexable(n, order); !n.canIndex(order) {
		n = b.storeOf(n)
	}
	table, printer := n.Base().Table, new(algebra.Printer)
	i := slices.IndexFunc(table.Orders, func(other []algebra.Sort) bool { return printer.Order(other) == printer.Order(order) })
	if i < 0 {
		i, table.Orders = len(table.Orders), append(table.Orders, order)
	}
	return n, Order(i + 1)
}

// canIndex reports whether an index of a table that exists would give a node's rows in an order, and no others.
func (n *Node) canIndex(order []algebra.Sort) bool {
	base := n.Base()
	for ; n != base; n = n.Inputs[0] {
		for rel := n.Op.(*Map).Body; len(rel.Inputs()) > 0; rel = *rel.Inputs()[0] {
			if _, filters := rel.(*algebra.Filter); filters {
				return false
			}
		}
	}
	return base.HoldsRows() && !slices.ContainsFunc(order, func(s algebra.Sort) bool { return s.By.Column != ID && !base.Columns.Has(s.By.Column) })
}

// indexable makes a row fail if its values are too long for an index.
func (b *builder) indexable(n *Node, order []algebra.Sort) *Node {
	var long algebra.Columns
	for _, sort := range order {
		if c := sort.By.Column; c != ID && !c.Type.Small() {
			long = long.With(c)
		}
	}
	return b.fitting(n, long, maxSortBytes/max(len(long), 1))
}

func (b *builder) fitting(n *Node, columns algebra.Columns, bytes int) *Node {
	var tests []*algebra.Expr
	for _, c := range columns {
		test := algebra.Format(algebra.Boolean, "pgjoin._fits(?::text, "+strconv.Itoa(bytes)+")", algebra.Ref(c))
		if test.Total = false; !n.hasTested(test) {
			tests = append(tests, test)
		}
	}
	return b.filter(n, tests...)
}

func (n *Node) hasTested(test *algebra.Expr) (found bool) {
	switch op := n.Op.(type) {
	case *Map:
		algebra.Walk(op.Body, func(rel algebra.Rel) {
			found = found || slices.ContainsFunc(algebra.Exprs(rel), func(e *algebra.Expr) bool { return e.String() == test.String() })
		})
	case *Store, *Rekey:
	default:
		return false
	}
	return found || n.Inputs[0].hasTested(test)
}
