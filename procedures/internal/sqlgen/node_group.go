package sqlgen

import (
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// partialNode totals a batch of changes by group.
type partialNode struct {
	*node
	Op *planner.Partial
}

func (p partialNode) types() Statement { return p.typeOfBody(p.Op.Body, "") }

func (p partialNode) changes() Statement { return p.whenInputsChange(run("total changes", p)) }

// Key is that of a subtotal, if its rows have one.
func (p partialNode) Key() string {
	if len(p.Op.Body.Keys) == 0 {
		return `'\x00'`
	}
	return either(p.Op.Body.Keys.Has(planner.Locator), "_key", "NULL")
}

// Body is the query for the subtotals.
func (p partialNode) Body() string {
	printer := &algebra.Printer{Source: func(*algebra.Stored, algebra.Columns) string { return "SELECT * FROM unnest(" + p.First().Var() + ")" }}
	return printer.Select(p.Op.Body, p.Op.Body.Outputs())
}

// groupNode adds subtotals to the groups that it stores.
type groupNode struct {
	*node
	Op *planner.Group
}

func (g groupNode) types() Statement {
	list := g.Op.Keys.Names("")
	for _, m := range g.Op.Measures {
		list = append(list, m.Column.Name+only(m.Fold == planner.Count, "::bigint"))
	}
	for _, t := range g.Op.Totals {
		list = append(list, only(t.IsBoolean(), "false AS ")+t.Result.Name)
	}
	return g.typeOf(list, g.First().Nulls())
}

func (g groupNode) changes() Statement {
	return g.declaring(ifSQL(g.First().Changed(), run("add subtotals", g), g.write(true)))
}

// SameGroup is what a stored row must pass beside having the subtotal's key.
func (g groupNode) SameGroup() string { return sameValues(g.Op.Key, g.Op.Keys, "batch.") }

// Merged is the select list of the measures as they will be.
func (g groupNode) Merged() []string {
	return mapped(g.Op.Measures, func(m planner.Measure) string {
		stored, batch := "stored."+m.Column.Name, "batch."+m.Column.Name
		value := fmt.Sprintf("%s(%s, %s)", m.Fold, stored, batch)
		switch {
		case m.Fold == planner.Count:
			value = fmt.Sprintf("coalesce(%s, 0) + coalesce(%s, 0)", stored, batch)
		case m.Fold == planner.Sum:
			value = fmt.Sprintf("coalesce(%s + %s, %[1]s, %[2]s)", stored, batch)
		case m.Removed != nil:
			value = render("look up extreme", nextExtreme{g, m, value})
		}
		return value + " AS " + m.Column.Name
	})
}

// nextExtreme is a minimum or a maximum that may have been retracted.
type nextExtreme struct {
	groupNode
	Measure   planner.Measure
	Otherwise string
}

// Values gives the group's rows.
func (e nextExtreme) Values() string {
	return e.In[1].lookUp(byKey("batch._key", e.Measure.Order)).All()
}

// Will is the group as it will be.
func (g groupNode) Will() string {
	values := mapped(g.Op.Keys, func(c *algebra.Column) string { return "coalesce(stored." + c.Name + ", batch." + c.Name + ")" })
	for _, m := range g.Op.Measures {
		values = append(values, "merged."+m.Column.Name)
	}
	for _, t := range g.Op.Totals {
		values = append(values, total(t, "batch."))
	}
	return g.Row("1", "batch._key", "coalesce(stored._id, "+groupID(g.Op.Key, g.Op.Keys, "batch.")+")", values)
}

// total works an aggregate out from the measures. The row after the prefix has a null of its type.
func total(t planner.Total, sample string) string {
	count, sum, marks := "merged."+t.Count.Name, "merged."+t.Sum.Name, "NULL"
	if t.Marks != nil {
		marks = "merged." + t.Marks.Name
	}
	value := fmt.Sprintf("pgjoin._sum(%s, %s, %s)", sum, marks, sample+t.Result.Name)
	switch {
	case t.Function == "avg":
		value = "pgjoin._mean(" + value + ", " + count + "::bigint)"
	case t.IsBoolean():
		value = "coalesce(" + sum + ", 0)" + either(t.Function == "bool_or", " > 0", " = "+count)
	}
	return "CASE WHEN " + count + " > 0 THEN " + value + " END"
}

// groupID is the id of a key's one row. Values that share a hash differ in their bytes.
func groupID(key *planner.Key, columns algebra.Columns, prefix string) string {
	if key.Exact() {
		return "substr(" + prefix + "_key, 2)"
	}
	return "substr(sha256(record_send(ROW(" + strings.Join(columns.Names(prefix), ", ") + "))), 1, 12)"
}

// Stays is the condition that the group still has rows.
func (g groupNode) Stays() string {
	if g.Op.Rows == nil {
		return "true"
	}
	return "merged." + g.Op.Rows.Name + " > 0"
}

// Shows is the condition that a change of the group matters to the nodes after it.
func (g groupNode) Shows() string {
	return differ(g.Node.Columns.Without(g.Op.Keys), "(was).", "(will).")
}

// Moves is the condition that the group has to be written.
func (g groupNode) Moves() string {
	return differ(mapped(g.Op.Measures, func(m planner.Measure) *algebra.Column { return m.Column }), "(was).", "(will).")
}
