package sqlgen

import (
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// rerunNode runs a part of the query again for each unit that a batch touched. A unit has the type of the first input's
// changes, and one that is retracted gives no rows.
type rerunNode struct {
	*node
	Op *planner.Rerun
}

func (r rerunNode) types() Statement {
	return r.typeOfBody(r.Op.Body, only(r.Op.Lateral == nil, "(SELECT (NULL::"+r.First().Type()+").*) _unit"))
}

func (r rerunNode) functions() []Function {
	shown := either(r.Op.Lateral == nil, r.Op.By, r.First().Node.Columns)
	return []Function{{Head: run("guarded", guarded{r.node, r.First(), render("rerun units", r), shown, r.Op.By})}}
}

func (r rerunNode) changes() Statement {
	return r.whenInputsChange(
		run(either(r.Op.Lateral == nil, "touched keys", "touched rows"), r).sets(r.First().Type()+"[]", r.Units()),
		run("call guarded", guardedCall{r.node, r.Units(), r.Var()}).sets("pgjoin._failure[]", "_failures"),
		run("report failed rows", r),
		run("add old rows", r),
		run("net changes", netting{r.node, r.Var()}),
		r.write(true))
}

// Units is the variable that holds them.
func (r rerunNode) Units() string { return r.Var() + "_units" }

// Body is the query for the rows of the unit _unit.
func (r rerunNode) Body() string {
	printer := &algebra.Printer{Source: func(leaf *algebra.Stored, columns algebra.Columns) string {
		if r.Op.Lateral != nil && leaf.Number == 0 {
			return "SELECT " + indent(7, commas(columns.Names(planner.Unit)))
		}
		return r.In[leaf.Number].lookUp(byKey(planner.Unit+"_key", r.Op.Orders[leaf.Number])).forLeaf(leaf, columns)
	}}
	return printer.Select(r.Op.Body, r.columns().With(optional(!r.Op.Grouped, planner.ID)...).With(r.ordinals()...))
}

func (r rerunNode) ordinals() algebra.Columns {
	if r.Op.Lateral == nil || r.Op.Lateral.Ordinal == nil {
		return nil
	}
	return algebra.Columns{r.Op.Lateral.Ordinal}
}

// Made is a change for a row of the Body.
func (r rerunNode) Made() string {
	id := either(r.Op.Grouped, groupID(r.Op.Key, r.Op.By, planner.Unit), withOrdinals("made._id", r.ordinals()...))
	return r.Row("1", planner.Unit+"_key", id, r.Names("made."))
}

// Distinct lists what tells two keys apart.
func (r rerunNode) Distinct() []string {
	return append([]string{"_key"}, optional(!r.Op.Key.Exact(), r.Op.By.Names("")...)...)
}

// OfUnit is what a stored row must pass beside having the unit's key.
func (r rerunNode) OfUnit() string {
	switch {
	case len(r.ordinals()) > 0:
		return ` AND _id BETWEEN _unit._id AND _unit._id || '\xff'::bytea`
	case r.Op.Lateral != nil:
		return " AND _id = _unit._id"
	}
	return sameValues(r.Op.Key, r.Op.By, planner.Unit)
}

// affecting is a stream within a lateral subquery.
type affecting struct {
	rerunNode
	Part  *node
	Where string
}

// Parts lists them.
func (r rerunNode) Parts() (parts []affecting) {
	for i, where := range r.Op.Lateral.Affects {
		parts = append(parts, affecting{r, r.In[i+1], strings.Join(mapped(where, new(algebra.Printer).Condition), "\nAND ")})
	}
	return parts
}

// Outer gives the outer rows under the key of a change.
func (a affecting) Outer() string {
	return a.First().lookUp(byKey("change._key", a.Op.Orders[0])).All()
}
