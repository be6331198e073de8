package sqlgen

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// joinNode pairs the changes of each side with the rows of the other. Both sides have been written by then, so a row
// is `kept` if the batch did not add it, and the rows that the batch retracted are only in the arrays.
type joinNode struct {
	*node
	Op *planner.Join
}

// Left and Right are its inputs.
func (j joinNode) Left() *node  { return j.In[0] }
func (j joinNode) Right() *node { return j.In[1] }

// Outer reports whether a left row without a partner is a result, and Marks whether only the left rows are.
func (j joinNode) Outer() bool { return j.Op.Type != algebra.Inner }
func (j joinNode) Marks() bool { return j.Op.Type == algebra.Mark }

func (j joinNode) types() Statement {
	return j.typeOf(j.selected("", "", "false"), j.Left().Nulls()+", "+j.Right().Nulls())
}

func (j joinNode) changes() Statement {
	crosses := j.Left().Retracts() && j.Right().Retracts()
	return j.whenInputsChange(
		when(crosses, ifSQL(j.Left().Changed()+" AND "+j.Right().Changed(), run("pair retractions", j).sets("bytea[]", optional(j.Outer(), j.Var()+"_paired")...))),
		ifSQL(j.Left().Changed(), run("pair left changes", j)),
		ifSQL(j.Right().Changed(), run("pair right changes", j)))
}

// Crosses reports whether a left row that goes may have had a partner that goes too.
func (j joinNode) Crosses() bool { return j.Outer() && j.Left().Retracts() && j.Right().Retracts() }

// values gives the node's columns from those of each side. An empty right prefix stands for no partner.
func (j joinNode) values(left, right, mark string) []string {
	return mapped(j.columns(), func(c *algebra.Column) string {
		switch {
		case c == j.Op.Mark:
			return mark
		case j.Left().Node.Columns.Has(c):
			return left + c.Name
		}
		return either(right == "NULL", right, right+c.Name)
	})
}

func (j joinNode) selected(left, right, mark string) []string {
	list := j.values(left, right, mark)
	if i := slices.Index(j.columns(), j.Op.Mark); i >= 0 {
		list[i] += " AS " + j.Op.Mark.Name
	}
	return list
}

// ID is that of a result, from those of its rows. One is enough where it has no other partner.
func (j joinNode) ID(left, right string) string {
	switch {
	case j.Marks() || j.Op.Unique[1]:
		return left
	case !j.Outer():
		return only(!j.Op.Unique[0], left+" || ") + right
	case j.Op.Unique[0]:
		return `coalesce('\x01'::bytea || ` + right + `, '\x00'::bytea || ` + left + `)`
	}
	return left + ` || coalesce('\x01'::bytea || ` + right + `, '\x00')`
}

// Pair is the result of a row of a query that has both sides' columns, and the ids _left and _right.
func (j joinNode) Pair(diff string) string {
	return j.Row(diff, "_key", j.ID("_left", "_right"), j.values("", "", "true"))
}

// Lone is the result of such a row's left half when that has no partner.
func (j joinNode) Lone(diff string) string {
	return j.Row(diff, "_key", j.ID("_left", "NULL::bytea"), j.values("", "NULL", "false"))
}

// Found is the result of a changed left row l, with the row r that was looked up for it, if any.
func (j joinNode) Found() string {
	mark := "r._id IS NOT NULL" + only(j.Crosses(), " OR "+j.WasPaired())
	return j.Row("l._diff", "l._key", j.ID("l._id", "r._id"), j.values("l.", "r.", mark))
}

// WasPaired is the condition that l goes together with a partner.
func (j joinNode) WasPaired() string {
	return "l._diff < 0 AND (l._id IN (SELECT unnest(" + j.Var() + "_paired))) IS TRUE"
}

// Both is the select list of such a query, over the rows l and r.
func (j joinNode) Both() []string {
	return slices.Concat([]string{"l._id AS _left", "r._id AS _right"}, j.Left().Node.Columns.Names("l."), j.Right().Node.Columns.Names("r."))
}

// Required lists the conditions under which a row of a side can have a partner.
func (j joinNode) Required(side int) []string {
	return mapped(j.Op.Required[side], func(c *algebra.Column) string { return c.Name + " IS DISTINCT FROM NULL" })
}

// On lists the further conditions for a pair.
func (j joinNode) On() []string { return mapped(j.Op.On, new(algebra.Printer).Condition) }

// Partners is a query for the rows of a side that pair with the other side's row under an alias.
// If a condition is given, a row that the batch added counts only when that holds.
func (j joinNode) Partners(side int, alias, added string) string {
	kept := "(partner._id IN (SELECT _id FROM unnest(" + j.In[side].Var() + ") WHERE _diff > 0)) IS NOT TRUE"
	where := slices.Concat(j.Required(1-side), j.On(), optional(added != "true", either(added == "false", kept, "("+added+" OR "+kept+")")))
	return "SELECT * FROM " + algebra.Bracket(j.In[side].lookUp(byKey(alias+"._key", j.Op.Orders[side])).All()) + " partner" +
		only(len(where) > 0, "\nWHERE "+strings.Join(where, "\n  AND "))
}

// LeftAdds is the condition that the changed left row is added.
func (j joinNode) LeftAdds() string { return either(j.Left().Retracts(), "l._diff > 0", "true") }

// Retracted gives the rows that a side retracts, as far as they can have had a partner.
func (j joinNode) Retracted(side int) string {
	return "SELECT * FROM unnest(" + j.In[side].Var() + ") WHERE " + and(append([]string{"_diff < 0"}, j.Required(side)...)...)
}

// joinLookup reads a join's rows from those of its sides.
type joinLookup struct {
	joinNode
	Lefts reading
}

// Selected is its select list.
func (j joinLookup) Selected() []string {
	return append([]string{"l._key", j.ID("l._id", "r._id") + " AS _id"}, j.selected("l.", "r.", "r._id IS NOT NULL")...)
}
