package sqlgen

import (
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// constantNode gives rows that depend on no input.
type constantNode struct {
	*node
	Op *planner.Constant
}

func (c constantNode) types() Statement {
	return sequence(c.typeOfBody(c.Op.Rows, ""), run("try constant rows", c))
}

func (c constantNode) changes() Statement { return c.whenInputsChange(run("constant rows", c)) }

// Body is the query for the rows.
func (c constantNode) Body() string { return new(algebra.Printer).Select(c.Op.Rows, c.columns()) }

// mapNode makes rows of each row alone.
type mapNode struct {
	*node
	Op *planner.Map
}

func (m mapNode) types() Statement { return m.typeOfBody(m.Op.Body, "") }

func (m mapNode) functions() []Function {
	return optional(m.Op.CanFail, Function{Head: run("guarded", guarded{m.node, m.First(), m.Query("_rows"), m.First().Node.Columns, m.First().Node.KeyColumns()})})
}

func (m mapNode) changes() Statement {
	if !m.Op.CanFail {
		return when(m.IsRead(), m.whenInputsChange(run("map rows", m)))
	}
	call := run("call guarded", guardedCall{m.node, m.First().Var(), m.Var()}).sets("pgjoin._failure[]", "_failures")
	if events, ok := m.First().operator().(eventsNode); ok {
		return m.whenInputsChange(call, run("note failed events", events))
	}
	return m.whenInputsChange(call, run("report failed rows", m))
}

// Query gives the changes that come of those in an array.
func (m mapNode) Query(array string) string {
	printer := &algebra.Printer{Source: func(_ *algebra.Stored, columns algebra.Columns) string {
		return "SELECT " + indent(7, commas(columns.Names(""))) + " FROM unnest(" + array + ")"
	}}
	columns := algebra.Columns{planner.Diff, planner.Locator, planner.ID}.With(m.columns()...).With(m.Op.Ordinals...)
	return "SELECT " + indent(7, m.Row("mapped._diff", "mapped._key", withOrdinals("mapped._id", m.Op.Ordinals...), m.Names(""))) +
		"\nFROM " + algebra.Bracket(printer.Select(m.Op.Body, columns)) + " mapped"
}

// withOrdinals tells apart the rows that one row gives. An ordinal is null where an outer join found none.
func withOrdinals(id string, ordinals ...*algebra.Column) string {
	for _, c := range ordinals {
		id += " || int4send(coalesce(" + c.Name + ", 0)::integer)"
	}
	return id
}

// guarded is a node's function that runs a query on an array of changes, and leaves out those on which that fails.
type guarded struct {
	*node
	Of         *node
	Query      string
	shown, key algebra.Columns
}

// Key spells that of a failing change, if its dead letter has one.
func (g guarded) Key() string { return spellKey(g.key) }

func spellKey(key algebra.Columns) string {
	return either(len(key) == 0, "NULL", asJSON(key, "change."))
}

// Fields spells a failing change for its dead letter.
func (g guarded) Fields() string { return asJSON(g.shown, "change.") }

type guardedCall struct {
	*node
	From, Into string
}

// Origin names the inputs that a node's rows come from, for a dead letter.
func (n *node) Origin() string { return strings.Join(n.Node.Sources(n.InputNames()), ", ") }

// unionNode passes on the rows of all its inputs.
type unionNode struct {
	*node
	Op *planner.Union
}

// types has Postgres resolve each column as a UNION does.
func (u unionNode) types() Statement {
	return u.typeOf(mapped(u.columns(), func(c *algebra.Column) string {
		var branches []string
		for i, in := range u.In {
			if value := u.Op.Of(i, algebra.Columns{c})[0].String(); value != "NULL" {
				branches = append(branches, "SELECT "+value+" FROM "+in.Nulls())
			}
		}
		return algebra.Bracket(strings.Join(either(branches == nil, []string{"SELECT NULL"}, branches), "\nUNION ALL\n")) + " AS " + c.Name
	}), "")
}

func (u unionNode) changes() Statement { return u.whenInputsChange(run("unite rows", u)) }

// Branches has a query for each input, whose number starts the ids of its rows.
func (u unionNode) Branches() (queries []string) {
	for i, in := range u.In {
		id := fmt.Sprintf(`'\x%02x'::bytea || change._id`, i)
		queries = append(queries, "SELECT "+indent(7, u.Row("change._diff", "change._key", id, mapped(u.Op.Of(i, u.columns()), (*algebra.Expr).String)))+
			"\nFROM unnest("+in.Var()+") change")
	}
	return queries
}
