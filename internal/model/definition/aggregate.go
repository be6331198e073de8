package definition

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

func (p *parser) readAggregates(v value) (aggregates []Aggregate, named [][]namedColumn) {
	for _, entry := range v.entries() {
		entry.checkAggregateName()
		o := entry.object("group_by", "values", "indexes", "into")
		a := Aggregate{Name: entry.name, GroupBy: columns(o.get("group_by").entries())}
		for _, column := range o.need("values", `add one such as {total: {count: "*"}}`).filledEntries() {
			if slices.ContainsFunc(a.GroupBy, func(c Column) bool { return c.Name == column.name }) {
				column.failKey("group_by has a column of this name too; rename one of them")
			}
			a.Values = append(a.Values, readValue(column))
		}
		var own []namedColumn
		a.Access, own = p.readAccess(o)
		aggregates, named = append(aggregates, a), append(named, own)
	}
	return aggregates, named
}

func readValue(v value) Value {
	v.checkIdentifier(maxIdentifier)
	if !v.is(yaml.MappingNode) {
		v.wrongType("a function and its argument", "write it like {sum: r.amount}")
		return Value{Name: v.name}
	}
	o := v.object("count", "sum", "avg", "min", "max", "where")
	column := Value{Name: v.name, Where: o.get("where").expr()}
	if argument, ok := o.only("count", "sum", "avg", "min", "max"); ok {
		column.Func, column.Expr = Func(argument.name), argument.expr()
		if column.Expr.SQL == "*" && column.Func != Count {
			argument.fail(`only count takes "*"; give %s an expression`, column.Func)
		}
		if tokens := sqlscan.Code(column.Expr.SQL); len(tokens) > 0 && tokens[0].Is("distinct") {
			argument.fail("DISTINCT is not kept incrementally; group by that expression and count the groups in a query")
		}
	}
	return column
}

// findKey marks an aggregate whose groups each lie within one join key.
func (j Join) findKey(a *Aggregate) {
	leftOuter, rightOuter := j.How.Outer()
	var names []string
	for i := range j.Left.Key {
		at := slices.IndexFunc(a.GroupBy, func(c Column) bool {
			index, ok := j.KeyField(c.Expr.SQL)
			ref, _ := parseReference(c.Expr.SQL)
			// The side that an unmatched row lacks is null, which would gather all keys in one group.
			return ok && index == i && (ref.left != "" || !leftOuter) && (ref.right != "" || !rightOuter)
		})
		if at < 0 {
			return
		}
		names = append(names, a.GroupBy[at].Name)
	}
	a.Keyed, a.KeyColumns = true, names
}

// keySpelling shows the group_by expressions that would make an aggregate keyed.
func (j Join) keySpelling() string {
	var parts []string
	for i := range j.Left.Key {
		left, right := "l."+quoteIdentifier(j.Left.Key[i]), "r."+quoteIdentifier(j.Right.Key[i])
		switch j.How {
		case Full:
			parts = append(parts, "coalesce("+left+", "+right+")")
		case Right:
			parts = append(parts, right)
		default:
			parts = append(parts, left)
		}
	}
	return strings.Join(parts, " and ")
}
