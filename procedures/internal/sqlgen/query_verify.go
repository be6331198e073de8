package sqlgen

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// Each table is compared with what its node would make of all the live rows of its inputs at once. Those come from the nearest
// tables before it, through a CTE for each node in between.

func (f *flow) verify() Function {
	return function(run("verify", f).sets("pgjoin._moment := jsonb_populate_record(NULL::pgjoin._moment, '{}')", "_moment"),
		each(those(f.Nodes, func(n *node) bool { return n.Node.HoldsRows() && len(n.In) > 0 }), (*node).verify))
}

func (n *node) verify() Statement {
	v := verified{node: n}
	for _, in := range n.In {
		v.gather(in)
	}
	if i := slices.IndexFunc(v.Sources, func(source *node) bool { return source.Node.Word() == "events" && source.Node.Table == nil }); i >= 0 {
		return run("cannot verify", unstored{n, v.Sources[i].Origin()})
	}
	if rerun, ok := n.operator().(rerunNode); ok {
		return run("verify rerun", verifiedRerun{v, rerun}).sets("jsonb[]", "_differences").
			sets(n.First().Type()+"[]", rerun.Units()).sets(n.Type()+"[]", n.Var())
	}
	return run("verify table", v).sets("jsonb[]", "_differences")
}

type unstored struct {
	*node
	Events string
}

// verified is a table with the nodes from whose rows it is worked out, each after its inputs.
type verified struct {
	*node
	Sources []*node
}

func (v *verified) gather(n *node) {
	if slices.Contains(v.Sources, n) {
		return
	}
	for i := 0; !n.Node.HoldsRows() && i < len(n.In); i++ {
		v.gather(n.In[i])
	}
	v.Sources = append(v.Sources, n)
}

// Tables lists the numbers of those that must not have lost rows.
func (v verified) Tables() string {
	tables := those(append([]*node{v.node}, v.Sources...), func(n *node) bool { return n.Node.HoldsRows() })
	return strings.Join(mapped(tables, func(n *node) string { return strconv.Itoa(n.Node.Number) }), ", ")
}

// compared leaves out the measures of a group, which may differ in ways that do not show.
func (n *node) compared() algebra.Columns {
	if group, ok := n.Node.Op.(*planner.Group); ok {
		return group.Keys.With(n.Node.Columns...)
	}
	return n.Node.Columns
}

// Compared spells what is compared of a row.
func (v verified) Compared(prefix string) string { return asJSON(v.compared(), prefix) }

// Expected is the query for the rows that the table should have.
func (v verified) Expected() string {
	if group, ok := v.operator().(groupNode); ok {
		return render("expected groups", group)
	}
	return "TABLE " + v.First().Live()
}

type verifiedRerun struct {
	verified
	Rerun rerunNode
}

// Live names the CTE with the node's live rows.
func (n *node) Live() string { return "live" + n.Var() }

// AllLive is its query. A row has its partition beside the columns of a change.
func (n *node) AllLive() string {
	if n.Node.HoldsRows() {
		return render("live stored", n)
	}
	switch op := n.operator().(type) {
	case constantNode:
		return render("live constant", op)
	case mapNode:
		return render(either(op.Op.CanFail, "live guarded", "live map"), op)
	case unionNode:
		return render("live union", op)
	case rekeyNode:
		return render(either(op.Op.To == nil, "live rekey", "live exchange"), op)
	case partialNode:
		return render("live partial", op)
	case joinNode:
		return render("live join", op)
	default:
		return render("live clock", op)
	}
}

// Listed lists the node's columns, after others.
func (n *node) Listed() string {
	return strings.Join(append([]string{""}, n.Node.Columns.Names("")...), ", ")
}

// Padded builds a change from a live row, which lacks what only the node's table needs.
func (n *node) Padded(prefix string) string {
	return n.Row("1", prefix+"_key", prefix+"_id", mapped(n.columns(), func(c *algebra.Column) string {
		return either(n.Node.Columns.Has(c), prefix+c.Name, "NULL")
	}))
}

// overLive is a tree's query over the live rows of the node's first input.
func (n *node) overLive(body algebra.Rel, more ...*algebra.Column) string {
	printer := &algebra.Printer{Source: func(*algebra.Stored, algebra.Columns) string { return "TABLE " + n.First().Live() }}
	return printer.Select(body, algebra.Columns(more).With(n.Node.Columns...))
}

// LiveRows is the map's.
func (m mapNode) LiveRows() string {
	return m.overLive(m.Op.Body, planner.Diff, planner.Partition, planner.Locator, planner.ID)
}

// LiveRows is the subtotals, each of a whole group.
func (p partialNode) LiveRows() string {
	body := *p.Op.Body
	body.Keys = body.Keys.Without(algebra.Columns{planner.Locator})
	return p.overLive(&body)
}

// LiveBranches has a query for each input.
func (u unionNode) LiveBranches() (queries []string) {
	for i, in := range u.In {
		row := u.Row("1", "_key", "_id", mapped(u.Op.Of(i, u.columns()), (*algebra.Expr).String))
		queries = append(queries, "SELECT _part, "+indent(7, row)+" AS change FROM "+in.Live())
	}
	return queries
}

// LiveOn is the condition for a pair of live rows l and r.
func (j joinNode) LiveOn() string {
	return and(slices.Concat([]string{"r._part = l._part AND r._key = l._key"}, j.Required(0), j.On())...)
}

// LiveValues is the select list of such a pair, or of a left row that is marked.
func (j joinNode) LiveValues() []string { return j.selected("l.", "r.", "r._id IS NOT NULL") }

// Totals is the select list of a group's columns, from the subtotals of all its rows.
func (g groupNode) Totals() []string {
	return mapped(g.compared(), func(c *algebra.Column) string {
		value := "merged." + c.Name
		if i := slices.IndexFunc(g.Op.Totals, func(t planner.Total) bool { return t.Result == c }); i >= 0 {
			value = total(g.Op.Totals[i], "merged.")
		}
		if slices.ContainsFunc(g.Op.Measures, func(m planner.Measure) bool { return m.Column == c && m.Fold == planner.Count }) {
			value = "coalesce(" + value + ", 0)"
		}
		return value + " AS " + c.Name
	})
}
