package sqlgen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// Expiry retracts nothing. The sweeper deletes rows and remembers their keys, and a change that would have read them is late.

// hasForgotten spares a query without a TTL every look at what is remembered.
const hasForgotten = "isfinite(_moment.state_swept)"

func (f *flow) forgotten() Table {
	return Table{Name: "_forgotten", Create: run("forgotten table", f), Indexes: []Index{{On: "_key, node, _id", Distinct: true}}}
}

// Expiring lists the nodes whose rows have a TTL.
func (f *flow) Expiring() []*node {
	return those(f.Nodes, func(n *node) bool { return n.Node.HoldsRows() && n.Node.Table.Lifetime != planner.Lasting })
}

func (f *flow) sweep() Function {
	return function(f.sweepHead(), run("find results horizon", f).sets("timestamptz", "_until", "_results_horizon"),
		each(f.Expiring(), (*node).sweep), run("sweep marks", f), run("end sweep", f))
}

func (n *node) sweep() Statement {
	return sequence(run("find oldest", n),
		when(n.Node.Table.Best != nil, ifSQL("_until IS NOT NULL", run("keep best rows", n).sets("bytea[]", "_keys", "_ids").sets("integer", "_kept"))),
		when(n.Ranked() != nil, ifSQL("_until IS NOT NULL", run("release best rows", n).sets("bytea[]", "_keys").sets("integer", "_kept"))),
		run("free rows", n))
}

// IsState reports whether the node's rows go with the state TTL.
func (n *node) IsState() bool { return n.Node.Table.Lifetime == planner.State }

// Swept is the date from which rows may be left.
func (n *node) Swept() string {
	return either(n.IsState(), "_moment.state_swept", "_moment.results_swept")
}

// Horizon is the date up to which rows have expired.
func (n *node) Horizon() string {
	return either(n.IsState(), "_moment.state_horizon", "_results_horizon")
}

// InSweep is the condition that a row is among those that this sweep frees.
func (n *node) InSweep() string {
	return "_part = _partition AND _at < 'infinity' AND _at BETWEEN " + n.Swept() + " AND _until"
}

// Remembered says what is kept of an expired row.
func (n *node) Remembered() string {
	_, isInput := n.Node.Op.(*planner.Events)
	return either(isInput, "id", either(n.Node.Table.Marked, "key", "nothing"))
}

// Ranked is the input whose best rows outlive their TTL for this node's sake, or nil.
func (n *node) Ranked() *node {
	if i := slices.IndexFunc(n.In, func(in *node) bool { return in.Node.Table != nil && in.Node.Table.Best != nil }); i >= 0 {
		return n.In[i]
	}
	return nil
}

// FirstOrder is a key as the first of the table's orders has it.
func (*node) FirstOrder(key string) string { return ordered(key, 1) }

// Sharing lists the columns whose values tell apart the keys that share a hash.
func (n *node) Sharing() []string {
	return optional(!n.Node.Table.Key.Exact(), n.Node.Table.Best[0].By.Names("")...)
}

// SameValues is sameValues for a table that keeps its best rows.
func (n *node) SameValues(prefix string) string {
	return sameValues(n.Node.Table.Key, n.Node.Table.Best[0].By, prefix)
}

// BestOf has the queries for the ids of the expired rows of `key` that may yet be among its first.
func (n *node) BestOf() (queries []string) {
	table, printer := n.Node.Table, new(algebra.Printer)
	for _, best := range table.Best {
		order := table.Orders[best.Order-1]
		where, limit := "", "LIMIT 1"
		switch {
		case best.Count == nil:
			where, order = " AND "+order[0].By.String()+" IS NOT NULL", []algebra.Sort{{By: order[0].By, Descending: best.Reverse, NullsFirst: best.Reverse}}
		case best.WithTies:
			order, limit = order[:len(order)-1], "FETCH FIRST ("+best.Count.String()+") ROWS WITH TIES"
		default:
			limit = "LIMIT " + best.Count.String()
		}
		queries = append(queries, fmt.Sprintf("(SELECT _id FROM %s\n WHERE _part = _partition AND %s = %s AND (_at <= _until OR _at = 'infinity')%s\n ORDER BY %s %s)",
			n.Rows(), ordered("_key", best.Order), ordered("key", best.Order), n.SameValues("sharing.")+where, printer.Order(order), limit))
	}
	return queries
}

// Needed is the condition that a mark is of a table that the node's changes may read.
func (n *node) Needed() string { return marksOf(n.Node.Needs) }

func marksOf(tables []*planner.Node) string {
	numbers := mapped(tables, func(table *planner.Node) string { return strconv.Itoa(table.Number) })
	return only(len(numbers) > 0, "node IN ("+strings.Join(numbers, ", ")+")")
}

// lateRows is a node that leaves out the changes for which a template's condition holds.
type lateRows struct {
	*node
	Test string
}

// Key spells that of a late change.
func (l lateRows) Key() string { return spellKey(l.Node.KeyColumns()) }

// Fields spells the change.
func (l lateRows) Fields() string { return asJSON(l.columns(), "change.") }

func (n *node) leaveOutLate(test string) Statement {
	return run("leave out late rows", lateRows{n, test}).sets("pgjoin._failure[]", "_failures")
}

func (n *node) leaveOutForgotten() Statement {
	return when(n.Needed() != "", ifSQL(hasForgotten+" AND "+n.Changed(), n.leaveOutLate("needs expired rows")))
}

func (e eventsNode) rejectLate() Statement {
	return when(e.Needed() != "" || e.Node.Table != nil, ifSQL(hasForgotten, run("reject late events", e).sets("pgjoin._reject[]", "_late")))
}

func (f *flow) forecast() Function {
	return function(run("forecast", f).sets("timestamptz", "_pending", "_state", "_results", "_changes", "_timer"),
		ifSQL("_moment.state_ttl IS NOT NULL", run("oldest of query", f)),
		each(f.operators(), func(op operator) Statement {
			clock, ok := op.(clockNode)
			return when(ok, run("first flip", clock))
		}),
		when(f.Changes.Record, run("oldest change", f)),
		run("end forecast", f))
}
