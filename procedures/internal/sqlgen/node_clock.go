package sqlgen

import (
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// clockNode compares a value of each row with stream time. Its table holds the rows for which the outcome is yet to change.
type clockNode struct {
	*node
	Op *planner.Clock
}

func (c clockNode) types() Statement {
	return c.typeOf(c.values("", "false AS "+c.Op.Flag.Name), c.First().Nulls())
}

func (c clockNode) values(prefix, flag string) []string {
	return mapped(c.columns(), func(column *algebra.Column) string { return either(column == c.Op.Flag, flag, prefix+column.Name) })
}

func (c clockNode) tables() []Table {
	tables := c.node.tables()
	tables[0].Indexes = append(tables[0].Indexes, Index{On: "_part, " + c.Op.Value.Name, Where: c.Op.Value.Name + " IS NOT NULL"})
	return tables
}

func (c clockNode) changes() Statement {
	return sequence(
		c.whenInputsChange(run("time rows", c), c.write(false)),
		run("count due rows", c).sets("integer", "_due"),
		ifSQL("_due > 0", run("flip rows", c), run("delete rows", c)),
		c.leaveOutForgotten())
}

// DueAt is the condition that a row's outcome has changed by a time. It is null while no time is known.
func (c clockNode) DueAt(now string) string {
	test := (&algebra.Printer{Now: "nullif(" + now + ", '-infinity')"}).Expr(c.Op.Test)
	return either(c.Op.Ripens(), test, "NOT ("+test+")")
}

// Flagged is a change with the outcome that a row has while it waits, or after that.
func (c clockNode) Flagged(diff, prefix, waits string) string {
	return c.Row(diff, prefix+"_key", prefix+"_id", c.values(prefix, either(c.Op.Ripens(), "NOT "+waits, waits)))
}

// LiveValues has the outcome at the time `reached.stream_time`.
func (c clockNode) LiveValues() string {
	waits := "(CASE WHEN " + c.Op.Value.Name + " IS NOT NULL THEN (" + c.DueAt("reached.stream_time") + ") IS NOT TRUE END)"
	return strings.Join(c.values("", only(c.Op.Ripens(), "NOT ")+waits+" AS "+c.Op.Flag.Name), ", ")
}

// Waiting gives the partition's rows, first those whose time comes first.
func (c clockNode) Waiting() string {
	return strings.ReplaceAll("FROM "+c.Rows()+"\nWHERE _part = _partition AND @ IS NOT NULL ORDER BY @", "@", c.Op.Value.Name)
}
