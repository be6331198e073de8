package binder

import (
	"slices"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/words"
)

// maxSets bounds the work that one event can cause.
const maxSets = 64

// grouping is a GROUP BY that is being read. A set lists places in keys.
type grouping struct {
	*binder
	sel  *selection
	keys []*algebra.Expr
}

// group puts a Group under a selection, and makes all that is above read the Group's columns.
func (b *binder) group(sel *selection, stmt *pg.SelectStmt, having []*algebra.Expr) {
	found, g := sel.scope.calls, &grouping{binder: b, sel: sel}
	sets := g.product(stmt.GroupClause)
	columns := b.compute(&sel.rel, g.keys)
	group := &algebra.Group{In: sel.rel, Keys: algebra.Columns{}.With(columns...), Calls: found.aggregates, At: b.at}
	if len(group.Calls) > 0 {
		group.At = group.Calls[0].At
	}
	always := group.Keys
	if len(sets) > 1 {
		for _, set := range sets {
			keys := algebra.Columns{}
			for _, i := range set {
				keys = keys.With(columns[i])
			}
			if !stmt.GroupDistinct || !slices.ContainsFunc(group.Sets, func(s algebra.Columns) bool { return len(s) == len(keys) && s.Has(keys...) }) {
				group.Sets, always = append(group.Sets, keys), always.Within(keys)
			}
		}
	}

	grouped := func(e *algebra.Expr) *algebra.Expr {
		e = e.Replace(func(part *algebra.Expr) *algebra.Expr {
			for i, key := range g.keys {
				if part == key || key.Op != algebra.Literal && part.Op == key.Op && part.String() == key.String() {
					return algebra.Ref(columns[i])
				}
			}
			return nil
		})
		for _, column := range e.Columns().Within(found.own).Without(group.Keys) {
			b.addDependent(group, column, always, sel.scope, e)
		}
		return e
	}
	for i, value := range sel.values {
		sel.values[i] = grouped(value)
	}
	for i, condition := range having {
		having[i] = grouped(condition)
	}
	for _, w := range found.windows {
		for _, slot := range w.slots() {
			*slot = grouped(*slot)
		}
	}
	for _, call := range group.Calls {
		for i := 0; call.IsGrouping() && i < len(call.Args); i++ {
			call.Args[i] = grouped(call.Args[i])
		}
	}
	sel.rel = algebra.Filtered(group, having...)
}

// addDependent groups by a column too, which changes nothing if its table's primary key is in every group.
func (b *binder) addDependent(group *algebra.Group, column *algebra.Column, keys algebra.Columns, s *scope, in *algebra.Expr) {
	if !slices.ContainsFunc(s.tables, func(t *table) bool {
		owns := t.present == column || slices.ContainsFunc(t.fields, func(f field) bool { return f.column == column })
		return owns && len(t.id) > 0 && keys.Has(t.id...)
	}) {
		if call := in.Find(func(e *algebra.Expr) bool { return isMisspelt(e.Name) && e.Columns().Has(column) }); call != nil {
			algebra.Refuse(call.At, "%s is no aggregate, and %s is not grouped; %s", call.Name, column.Label, words.Suggest(call.Name, aggregates))
		}
		if ref := in.Find(func(e *algebra.Expr) bool { return e.Column == column }); ref != nil {
			in = ref
		}
		algebra.Refuse(in.At, "%s is neither grouped nor aggregated; add it to GROUP BY, or put it in an aggregate such as max. "+
			"If it is in an aggregate of your own, add FILTER (WHERE true) to that", column.Label)
	}
	group.Keys = append(group.Keys, column)
	for i, set := range group.Sets {
		group.Sets[i] = set.With(column)
	}
}

func isMisspelt(function string) bool {
	return words.Closest(function, []string{"count", "sum", "avg", "min", "max"}) != ""
}

// product gives the sets of a list of items: one for each way to take a set of every item.
func (g *grouping) product(items []*pg.Node) [][]int {
	all := [][]int{nil}
	for _, item := range items {
		var next [][]int
		for _, set := range g.sets(item) {
			for _, before := range all {
				next = append(next, slices.Concat(before, set))
			}
		}
		all = g.bounded(next)
	}
	return all
}

func (g *grouping) bounded(sets [][]int) [][]int {
	if len(sets) > maxSets {
		g.refuse("there are more than %d grouping sets, and each event would change them all; list those that you need", maxSets)
	}
	return sets
}

func (g *grouping) sets(item *pg.Node) [][]int {
	if row := item.GetRowExpr(); row != nil && row.RowFormat == pg.CoercionForm_COERCE_IMPLICIT_CAST {
		return g.product(row.Args)
	}
	set := item.GetGroupingSet()
	if set == nil {
		return [][]int{{g.key(item)}}
	}
	g.moveTo(set.Location)
	all := [][]int{nil}
	if set.Kind == pg.GroupingSetKind_GROUPING_SET_SETS {
		all = nil
	}
	for _, part := range set.Content {
		switch sets := g.sets(part); set.Kind {
		case pg.GroupingSetKind_GROUPING_SET_ROLLUP:
			all = append(all, slices.Concat(all[len(all)-1], sets[0]))
		case pg.GroupingSetKind_GROUPING_SET_CUBE:
			for _, without := range all {
				all = append(all, slices.Concat(without, sets[0]))
			}
		default:
			all = append(all, sets...)
		}
		g.bounded(all)
	}
	return all
}

// key reads an item, in which a column of FROM comes before an output of the same name.
func (g *grouping) key(item *pg.Node) int {
	s := *g.sel.scope
	s.calls = nil
	place := -1
	if ref := item.GetColumnRef(); len(ref.GetFields()) != 1 || !slices.Contains(fieldNames(s.fields), names(ref.Fields)[0]) {
		place = g.output(g.sel, item, "GROUP BY")
	}
	var key *algebra.Expr
	if place < 0 {
		key = g.expr(&s, item)
	} else if key = g.sel.values[place]; key.Columns().Meets(g.sel.scope.calls.results()) {
		algebra.Refuse(key.At, "GROUP BY cannot use an aggregate or a window function; group again in an outer query")
	}
	if i := slices.IndexFunc(g.keys, func(e *algebra.Expr) bool { return e.String() == key.String() }); i >= 0 {
		return i
	}
	g.keys = append(g.keys, key)
	return len(g.keys) - 1
}
