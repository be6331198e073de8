package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// tables gives the node's, if it has one. No two of its indexes start alike, so each look-up can use only one.
func (n *node) tables() []Table {
	t := n.Node.Table
	if t == nil {
		return nil
	}
	printer := new(algebra.Printer)
	byID := n.rewrites() && !t.Unique
	indexes := optional(n.rewrites() || t.Keyed, Index{On: "_key" + only(byID, ", _id"), Distinct: byID || t.Unique})
	for i, order := range t.Orders {
		indexes = append(indexes, Index{On: "(" + ordered("_key", planner.Order(i+1)) + "), " + printer.Order(order)})
	}
	if t.ReadOrder != nil {
		indexes = append(indexes, Index{On: printer.Order(t.ReadOrder), Distinct: true})
	}
	return []Table{{Name: n.TableName(), Create: run("node table", n), Indexes: indexes}}
}

// rewrites reports whether rows of the node's table are ever changed or removed.
func (n *node) rewrites() bool {
	_, waits := n.Node.Op.(*planner.Clock)
	return waits || n.Retracts()
}

// ordered is a key as the index of an order has it.
func ordered(key string, order planner.Order) string {
	return key + only(order > 0, fmt.Sprintf(` || '\x%02x'::bytea`, order))
}

// write applies the arrays Gone, Changed and Added, which the statement before it sets.
func (n *node) write(updates bool) Statement {
	array := func(name string) string { return "cardinality(" + n.Var() + name + ") > 0" }
	return sequence(
		when(n.rewrites(), ifSQL(array("_gone"), run("delete rows", n)).sets(n.Type()+"[]", n.Var()+"_gone")),
		when(updates, ifSQL(array("_changed"), run("update rows", n)).sets(n.Type()+"[]", n.Var()+"_changed")),
		ifSQL(array("_added"), run("insert rows", n)).sets(n.Type()+"[]", n.Var()+"_added"))
}

// Assignments sets each column of a row to the change's.
func (n *node) Assignments() []string {
	return append(mapped(n.Names(""), func(name string) string { return name + " = change." + name }), "_at = _dated")
}

// lookup says which of a node's live rows to read. The zero value is all of them.
type lookup struct {
	partition bool
	key       string
	order     planner.Order
}

func byKey(key string, order planner.Order) lookup { return lookup{true, key, order} }

// reading is a query for live rows.
type reading struct {
	*node
	lookup
}

func (n *node) lookUp(l lookup) reading { return reading{n, l} }

// All gives the rows with their keys, their ids and all their columns.
func (r reading) All() string {
	columns := algebra.Columns{planner.Locator, planner.ID}.With(r.Node.Columns...)
	return r.query(columns.Names(""), columns)
}

func (r reading) forLeaf(leaf *algebra.Stored, columns algebra.Columns) string {
	return r.query(aliased(leaf, columns), columns.Without(algebra.Columns{leaf.Identity}).With(planner.ID))
}

// query takes a select list over some of the node's columns.
func (r reading) query(list []string, columns algebra.Columns) string {
	head := "SELECT " + indent(7, commas(list)) + "\nFROM "
	switch op := r.operator().(type) {
	case mapNode:
		printer := &algebra.Printer{Source: r.First().lookUp(r.lookup).forLeaf}
		if slices.Equal(list, columns.Names("")) {
			return printer.Select(op.Op.Body, columns)
		}
		return head + printer.From(op.Op.Body, columns)
	case joinNode:
		return head + algebra.Bracket(render("joined rows", joinLookup{op, r.First().lookUp(r.lookup)})) + " joined"
	}
	where := filled(only(r.partition, "_part = _partition"),
		only(r.key != "", ordered("_key", r.order)+" = "+ordered(r.key, r.order)), only(r.HasTombstones(), "NOT _deleted"))
	return head + r.Rows() + only(len(where) > 0, "\nWHERE "+strings.Join(where, " AND "))
}

// HasTombstones reports whether some of the table's rows are not live.
func (n *node) HasTombstones() bool { return n.columns().Has(deleted) }

// InPartition gives all of the partition's rows.
func (n *node) InPartition() string { return n.lookUp(lookup{partition: true}).All() }

// storeNode keeps its input's rows.
type storeNode struct{ *node }

func (s storeNode) changes() Statement {
	if !s.Retracts() {
		return s.whenInputsChange(run("append rows", s), when(s.IsRead(), run("pass on", s)))
	}
	if s.Node.Table.Best != nil {
		return s.whenInputsChange(run("pass on", s), ifSQL(hasForgotten, s.leaveOutLate("retracts an expired row")), s.net(s.Var()))
	}
	return s.whenInputsChange(s.net(s.First().Var()))
}

// net stores the changes in an array.
func (s storeNode) net(from string) Statement {
	return sequence(run("net changes", netting{s.node, from}),
		when(!s.IsState(), ifSQL("isfinite(_moment.results_swept)", run("add changed rows again", s))), s.write(true))
}

// IsRead reports whether anything takes the node's changes.
func (n *node) IsRead() bool { return len(n.readers) > 0 || n.isFed() }

// netting is a node that stores the changes in an array, less those that cancel out.
type netting struct {
	*node
	From string
}
