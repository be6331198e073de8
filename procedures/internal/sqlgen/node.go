package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// node is one of a query's. Its changes are an array in apply, which has the same name as their type.
type node struct {
	*flow
	Node    *planner.Node
	In      []*node
	readers []*node
}

// operator writes the SQL of one sort of node.
type operator interface {
	subject
	types() Statement
	tables() []Table
	functions() []Function
	// changes are the statements of apply that work out the node's changes, and write its table.
	changes() Statement
}

func (n *node) operator() operator {
	switch op := n.Node.Op.(type) {
	case *planner.Events:
		return eventsNode{n, op, n.Inputs[op.Input]}
	case *planner.Constant:
		return constantNode{n, op}
	case *planner.Map:
		return mapNode{n, op}
	case *planner.Union:
		return unionNode{n, op}
	case *planner.Rekey:
		return rekeyNode{n, op}
	case *planner.Partial:
		return partialNode{n, op}
	case *planner.Group:
		return groupNode{n, op}
	case *planner.Join:
		return joinNode{n, op}
	case *planner.Rerun:
		return rerunNode{n, op}
	case *planner.Clock:
		return clockNode{n, op}
	}
	return storeNode{n}
}

func (*node) functions() []Function { return nil }

// Var is the variable that holds the node's changes. It is null or empty if there are none.
func (n *node) Var() string { return fmt.Sprintf("_%s_%d", n.Node.Word(), n.Node.Number) }

// Type is that of a change.
func (n *node) Type() string { return n.Object(n.Var()) }

// Rows is the node's table.
func (n *node) Rows() string { return n.Object(n.TableName()) }

// TableName ends in a word for the table's lifetime, by which pgjoin._index_dates goes.
func (n *node) TableName() string {
	words := map[planner.Lifetime]string{planner.State: "_rows", planner.Results: "_kept", planner.Waiting: "_waiting", planner.Lasting: "_lasting"}
	return n.Var() + words[n.Node.Table.Lifetime]
}

// Function holds the node's work on a batch, if that may fail.
func (n *node) Function() string { return n.Object("_run" + n.Var()) }

// Describe says what the node does.
func (n *node) Describe() string { return n.Node.Describe(n.InputNames()) }

// First is the node's first input.
func (n *node) First() *node { return n.In[0] }

// columns are those of the node's type and table, after the three that all have.
func (n *node) columns() algebra.Columns {
	switch op := n.Node.Op.(type) {
	case *planner.Group:
		return op.Columns()
	case *planner.Events:
		return n.Node.Columns.With(optional(op.Version != nil, deleted)...).With(optional(n.Node.Table != nil, rest)...)
	}
	return n.Node.Columns
}

// Names lists the node's columns, each after a prefix.
func (n *node) Names(prefix string) []string { return n.columns().Names(prefix) }

// Stored is Names with the key and the id, as a table has them.
func (n *node) Stored(prefix string) []string {
	return append([]string{prefix + "_key", prefix + "_id"}, n.Names(prefix)...)
}

// Row builds a change.
func (n *node) Row(diff, key, id string, values []string) string {
	return "ROW(" + indent(4, commas(append([]string{diff, key, id}, values...))) + ")::" + n.Type()
}

// Copy builds a change from the columns after a prefix.
func (n *node) Copy(diff, prefix string) string {
	return n.Row(diff, prefix+"_key", prefix+"_id", n.Names(prefix))
}

// Nulls is a FROM item with a change's columns.
func (n *node) Nulls() string { return "(SELECT (NULL::" + n.Type() + ").*) " + n.Var() }

// Changed is the condition that the node has changes.
func (n *node) Changed() string { return "cardinality(" + n.Var() + ") > 0" }

// Retracts reports whether some of its changes may be retractions.
func (n *node) Retracts() bool { return !n.Node.AppendOnly() }

// Starts reports whether the node has rows before any event has come.
func (n *node) Starts() bool {
	switch op := n.Node.Op.(type) {
	case *planner.Constant:
		return true
	case *planner.Partial:
		return len(op.Body.Keys) == 0 && n.readers[0].Node.Exchange() == nil
	case *planner.Rerun:
		return op.Grouped && len(op.By) == 0
	}
	return false
}

// whenInputsChange runs the statements that set the node's changes, and declares its variable.
func (n *node) whenInputsChange(body ...Statement) Statement {
	conditions := slices.Compact(append(mapped(n.In, (*node).Changed), optional(n.Starts(), "_progress.starts")...))
	return n.declaring(ifSQL(strings.Join(conditions, " OR "), body...))
}

func (n *node) declaring(s Statement) Statement {
	s.Comment = oneLine(n.Var() + ": " + n.Describe())
	return s.sets(n.Type()+"[]", n.Var())
}

// typed is a node with a query that has the types of its columns.
type typed struct {
	*node
	Values []string
	From   string
}

func (n *node) typeOf(values []string, from string) Statement {
	return run("change type", typed{n, values, from})
}

// types is for a node whose columns are its inputs'.
func (n *node) types() Statement {
	return n.typeOf(n.Names(""), strings.Join(mapped(n.In, (*node).Nulls), ", "))
}

// typeOfBody is for a node whose columns come from a tree over its inputs.
func (n *node) typeOfBody(body algebra.Rel, more string) Statement {
	printer := &algebra.Printer{Source: func(leaf *algebra.Stored, columns algebra.Columns) string {
		return "SELECT " + indent(7, commas(aliased(leaf, columns))) + " FROM " + n.In[leaf.Number].Nulls()
	}}
	return n.typeOf(n.Names("typed."), more+only(more != "", ", LATERAL ")+algebra.Bracket(printer.Select(body, n.columns()))+" typed")
}

// aliased lists columns of a leaf. Its identity is the id under a name of its own.
func aliased(leaf *algebra.Stored, columns algebra.Columns) []string {
	return mapped(columns, func(c *algebra.Column) string {
		return only(c == leaf.Identity && c != planner.ID, "_id AS ") + c.Name
	})
}

// differ is the condition that two versions of a row differ in any bit of some columns. Unlike <>, it suits every type.
func differ(columns algebra.Columns, a, b string) string {
	if len(columns) == 0 {
		return "false"
	}
	return "record_image_ne(ROW(" + strings.Join(columns.Names(a), ", ") + "), ROW(" + strings.Join(columns.Names(b), ", ") + "))"
}

// sameValues is what a row must pass to have the values of the one after a prefix, when the two have one key.
func sameValues(key *planner.Key, columns algebra.Columns, prefix string) string {
	return only(!key.Exact(), strings.Join(mapped(columns, func(c *algebra.Column) string {
		return " AND " + c.Name + " IS NOT DISTINCT FROM " + prefix + c.Name
	}), ""))
}

// Differ is differ for all of the node's columns.
func (n *node) Differ(a, b string) string { return differ(n.columns(), a, b) }

// asJSON spells columns for a person.
func asJSON(columns algebra.Columns, prefix string) string {
	var list []string
	for i, name := range labels(columns) {
		list = append(list, prefix+columns[i].Name+" AS "+ident(name))
	}
	return "(SELECT to_jsonb(_shown) FROM (SELECT " + indent(4, commas(list)) + ") _shown)"
}

// labels gives the user's names for columns. One has its own name if the user's is too long for a name, or is taken.
func labels(columns algebra.Columns) (names []string) {
	const maxLabel = 60
	for _, c := range columns {
		names = append(names, either(c.Label == "" || len(c.Label) > maxLabel || slices.Contains(names, c.Label), c.Name, c.Label))
	}
	return names
}
