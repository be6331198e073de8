// Package planner cuts a query into steps that keep it current.
//
// A plan is a graph of nodes, each of which turns the changes of its inputs into changes of its own. A change is a row
// with a sign, a key and an id. Within a partition no two live rows of a node have one id, and a batch of changes
// retracts each id at most once, as it was, and adds it at most once.
package planner

import (
	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// The columns that every change has.
var (
	// Diff is 1 for a row that comes, and -1 for one that goes.
	Diff = &algebra.Column{Name: "_diff"}
	// Locator holds a Key's bytes, after the low byte of the partition.
	Locator = &algebra.Column{Name: "_key"}
	ID      = &algebra.Column{Name: "_id"}
)

// Partition is a column that every stored row has.
var Partition = &algebra.Column{Name: "_part"}

// Plan is how a query is kept.
type Plan struct {
	// Nodes come after their inputs, and start with the Inputs.
	Nodes []*Node
	// Inputs has the Events node of each of the query's inputs.
	Inputs []*Node
	// View gives the results from the nodes in Kept, for which its Stored leaves stand.
	View algebra.Query
	Kept []*Node
	// OnRead is the part of the query that the view computes, and is empty if it only shows stored rows.
	OnRead []string
	// Steps has each of the Nodes once.
	Steps []Step
	// Hops is the greatest number of exchanges that a change passes.
	Hops int
	// Scalars names the functions that were taken to give one value for one row.
	Scalars []string

	testsNulls bool
}

// Node is an operator in a plan.
type Node struct {
	// Number counts from 1.
	Number  int
	Op      Op
	Inputs  []*Node
	Columns algebra.Columns
	// Table is set if the node stores its rows.
	Table *Table
	// Needs lists the tables that its changes may read, if it is where they get their key. A change is late if one of
	// those has forgotten rows of its key.
	Needs []*Node
}

// Table holds a node's live rows.
type Table struct {
	// Key is what the rows' locators hold, if anything. Each part lists every column of the query that has its value.
	Key *Key
	// Keyed says that rows are looked up by their key, in no order.
	Keyed bool
	// Unique says that the key is enough to find a row.
	Unique bool
	// Orders are those in which a key's rows are read.
	Orders [][]algebra.Sort
	// ReadOrder is that in which the view reads the rows of all keys.
	ReadOrder []algebra.Sort

	Lifetime Lifetime
	// Marked says that the keys of its expired rows are remembered.
	Marked bool
	// Best is set if only the first rows of a key are ever read. Those outlive their TTL.
	Best []Best
}

// Op is what a node does.
type Op interface {
	// uses lists the columns that it reads, apart from those that it only passes on.
	uses() algebra.Columns
}

// Events turns an input's events into changes. It has a Table if an event can correct or delete an earlier one.
type Events struct {
	Input int
	// Fields has a column for each of the input's, and ID those of its primary key.
	Fields, ID algebra.Columns
	// Route is the key by which the worker chooses an event's partition. With none, any partition will do.
	Route   algebra.Columns
	Version *algebra.Column

	// anyRoute says that a delete has all its row's fields, as one from a feed has.
	anyRoute, routed bool
	lasts            bool
}

// Constant gives rows that depend on no input, once, in the first partition.
type Constant struct{ Rows algebra.Rel }

// Map makes rows of each row alone.
type Map struct {
	// Body has the input as its only Stored leaf.
	Body algebra.Rel
	// Ordinals number the rows that one row gives.
	Ordinals algebra.Columns
	// CanFail says that the Body may raise an error.
	CanFail bool
}

// Union passes on the rows of all its inputs.
type Union struct {
	// Values has, for each input, a value for each of the Outputs. It is nil for a null.
	Values  [][]*algebra.Expr
	Outputs algebra.Columns
}

// Rekey gives rows another key. It is an exchange if it also sends them to the partition of a key.
type Rekey struct {
	Key, To *Key
	// Additive says that the rows are the subtotals of a Partial, which have no ids.
	Additive bool
	// Moves says that a row may be retracted by one sender and added by another.
	Moves bool
}

// Store only keeps its input's rows.
type Store struct{}

// Partial totals a batch of changes by group, and stores nothing.
type Partial struct{ Body *algebra.Group }

// Group adds a Partial's subtotals to the groups that it stores.
type Group struct {
	Keys     algebra.Columns
	Key      *Key
	Measures []Measure
	Totals   []Total
	// Rows is the measure that counts a group's rows. It is nil where no group ever goes.
	Rows *algebra.Column
}

// Fold says how two subtotals make one.
type Fold string

// The folds.
const (
	Count    Fold = "count"
	Sum      Fold = "sum"
	Least    Fold = "least"
	Greatest Fold = "greatest"
)

// Measure is a value that a Group keeps.
type Measure struct {
	Column *algebra.Column
	Fold   Fold
	// Removed is the extreme of the values that a batch retracts. If that was the group's, the next one is looked up: it is
	// the first Of in the Order of the Group's second input.
	Removed, Of *algebra.Column
	Order       Order
}

// Total is an aggregate that is worked out from measures.
type Total struct {
	Result   *algebra.Column
	Function string
	// Count counts the values that are not null, and Sum adds them up, or counts those that are true.
	// Marks is nil where the values are whole numbers; see pgjoin._mark.
	Count, Sum, Marks *algebra.Column
}

// IsBoolean reports whether it is bool_and or bool_or.
func (t Total) IsBoolean() bool { return t.Function != "sum" && t.Function != "avg" }

// Columns lists all that a group stores.
func (g *Group) Columns() algebra.Columns {
	columns := g.Keys
	for _, m := range g.Measures {
		columns = columns.With(m.Column)
	}
	for _, t := range g.Totals {
		columns = columns.With(t.Result)
	}
	return columns
}

// Order is the number, from 1, of one of a Table's Orders. Zero is none.
type Order int

// Join pairs the changes of each of its two inputs with the rows of the other.
type Join struct {
	Type algebra.JoinType
	Key  *Key
	// On is what a pair must pass beside having one key. It cannot fail.
	On []*algebra.Expr
	// Required has, for each side, the columns that match nothing if they are null.
	Required [2]algebra.Columns
	// Orders are those in which each side is read, and Unique says of each whether a key has at most one row.
	Orders [2]Order
	Unique [2]bool
	Mark   *algebra.Column
}

// Rerun runs a part of the query again for each unit that a batch touched, and stores what it gives.
// A unit is a key, or if there is a Lateral, a row of the first input.
type Rerun struct {
	// Body has a Stored leaf for each input. It may read the unit's columns after the prefix Unit.
	Body algebra.Rel
	// By has the columns of the key, unless there is a Lateral.
	By     algebra.Columns
	Key    *Key
	Orders []Order
	// Grouped says that a key gives one row, which no input row stands for.
	Grouped bool
	Lateral *Lateral
}

// Unit is the prefix of the columns of the unit that a Rerun works on.
const Unit = "_unit."

// Lateral is what a Rerun needs to run a subquery for each row.
type Lateral struct {
	// Affects has, for each further input, what a row of that and a row of the first must pass for one to matter to the other.
	Affects [][]*algebra.Expr
	// Ordinal numbers the rows that one row gives, if there can be several.
	Ordinal *algebra.Column
}

// Clock adds a column that compares a value with stream time. Its Table holds the rows for which that is yet to change.
type Clock struct {
	Value, Flag *algebra.Column
	// Test compares the Value with a bound that never falls as time passes. It is an inequality, with the Value on its left.
	Test *algebra.Expr
}

// Ripens reports whether the test becomes true with time, as opposed to false.
func (c *Clock) Ripens() bool { return c.Test.Name[0] == '<' }

// Exchange gives the node's Rekey if it sends rows to other partitions, and otherwise nil.
func (n *Node) Exchange() *Rekey {
	if rekey, ok := n.Op.(*Rekey); ok && rekey.To != nil {
		return rekey
	}
	return nil
}

// HasClock reports whether results come or go by the passing of time alone.
func (p *Plan) HasClock() bool {
	for _, n := range p.Nodes {
		if _, ok := n.Op.(*Clock); ok {
			return true
		}
	}
	return false
}
