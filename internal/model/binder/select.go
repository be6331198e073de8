package binder

import (
	"slices"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// query is a SELECT at any level.
type query struct {
	algebra.Query
	// literals has the outputs that are bare constants, whose type a UNION may still decide.
	literals map[*algebra.Column]*algebra.Expr
	// inherited is the order of its FROM, which its rows are still in.
	inherited []algebra.Sort
	at        int
}

// rowOrder is that in which PostgreSQL gives the rows, as far as it is known.
func (q query) rowOrder() []algebra.Sort {
	if len(q.Order) > 0 {
		return slices.Clone(q.Order)
	}
	return slices.Clone(q.inherited)
}

// selection is a SELECT whose expressions have been read, and are yet to be given their places in the tree.
type selection struct {
	rel   algebra.Rel
	scope *scope
	names []string
	// values has the outputs, and then whatever else ORDER BY and DISTINCT ON need.
	values []*algebra.Expr
}

func (b *binder) query(stmt *pg.SelectStmt, outer *scope) query {
	defer b.descend()()
	switch {
	case stmt == nil:
		b.refuse("a query cannot change data; write only SELECTs")
	case stmt.IntoClause != nil:
		b.moveTo(stmt.IntoClause.Rel.Location)
		b.refuse("INTO is not allowed; remove it, and read the join's results view")
	case len(stmt.LockingClause) > 0:
		b.refuse("a query locks no rows; remove FOR UPDATE or FOR SHARE")
	}
	outer = b.with(stmt.WithClause, outer)
	switch {
	case stmt.Op != pg.SetOperation_SETOP_NONE:
		return b.sorted(b.setOperation(stmt, outer), stmt, outer)
	case len(stmt.ValuesLists) > 0:
		return b.sorted(b.values(stmt.ValuesLists, outer), stmt, outer)
	}
	return b.plainSelect(stmt, outer)
}

// with gives each CTE the scope of those before it. One is read anew wherever it is used.
func (b *binder) with(clause *pg.WithClause, s *scope) *scope {
	if clause.GetRecursive() {
		b.moveTo(clause.Location)
		b.refuse("a recursive query cannot be kept incrementally; write a join for each level, or recurse over the results when you read them")
	}
	for _, node := range clause.GetCtes() {
		s = &scope{outer: s, ctes: []*cte{{node.GetCommonTableExpr(), s}}}
	}
	return s
}

func (b *binder) plainSelect(stmt *pg.SelectStmt, outer *scope) query {
	src := b.from(stmt.FromClause, outer)
	sel := &selection{rel: src.rel, scope: src.within(outer)}
	if stmt.WhereClause != nil {
		sel.rel = algebra.Filtered(sel.rel, b.condition(sel.scope, stmt.WhereClause).Conjuncts()...)
	}
	found := &calls{named: stmt.WindowClause, own: src.rel.Outputs(), order: src.order}
	sel.scope.calls = found
	b.targets(sel, stmt.TargetList)
	at := b.at
	var having []*algebra.Expr
	if stmt.HavingClause != nil {
		having = b.condition(sel.scope, stmt.HavingClause).Conjuncts()
	}
	order := b.sortKeys(sel, stmt.SortClause)
	var distinctOn []int
	for _, node := range stmt.DistinctClause {
		if node.GetNode() != nil {
			distinctOn = append(distinctOn, b.place(sel, node, "DISTINCT ON"))
		}
	}
	if len(stmt.GroupClause) > 0 || len(found.aggregates) > 0 || stmt.HavingClause != nil {
		b.group(sel, stmt, having)
		src.order = nil
	}
	for _, w := range found.windows {
		if w.ByRows && len(w.Order) == 0 {
			w.Order = slices.Clone(src.order)
		}
	}
	sel.rel = b.windows(sel.rel, found.windows)

	q, columns := b.project(sel, order)
	if q.at, q.inherited = src.at, src.order; len(stmt.FromClause) == 0 {
		q.at = at
	}
	switch {
	case len(distinctOn) > 0:
		first := &algebra.Limit{In: q.Rel, Count: algebra.Constant("1", ""), At: at}
		for _, i := range distinctOn {
			first.Partition = first.Partition.With(columns[i])
		}
		first.Order = slices.DeleteFunc(q.rowOrder(), func(s algebra.Sort) bool { return first.Partition.Has(s.By.Column) })
		q.Rel, q.literals = first, nil
	case len(stmt.DistinctClause) > 0 && len(columns) > len(q.Columns):
		b.refuse("with DISTINCT, ORDER BY can use only what is selected; select it, or use DISTINCT ON")
	case len(stmt.DistinctClause) > 0:
		q.Rel, q.literals, q.inherited = &algebra.Group{In: q.Rel, Keys: algebra.Columns{}.With(columns...), At: at}, nil, nil
	}
	return b.limited(q, stmt)
}

func (b *binder) targets(sel *selection, targets []*pg.Node) {
	for _, node := range targets {
		target := node.GetResTarget()
		b.moveTo(target.Location)
		if ref := target.Val.GetColumnRef(); isStar(ref) {
			fields := sel.scope.fields
			if len(ref.Fields) > 1 {
				fields = b.needTable(sel.scope, names(ref.Fields[:len(ref.Fields)-1])).fields
			}
			for _, f := range fields {
				value := algebra.Ref(f.column)
				value.At = b.at
				sel.names, sel.values = append(sel.names, f.name), append(sel.values, value)
			}
			continue
		}
		value, name := b.expr(sel.scope, target.Val), target.Name
		if name == "" {
			name = columnName(target.Val)
		}
		sel.names, sel.values = append(sel.names, name), append(sel.values, value)
	}
}

// output finds the one that an item of GROUP BY, ORDER BY or DISTINCT ON names or numbers, or gives -1.
func (b *binder) output(sel *selection, node *pg.Node, clause string) int {
	if constant := node.GetAConst(); constant != nil {
		b.moveTo(constant.Location)
		n := int(constant.GetIval().GetIval())
		if n < 1 || n > len(sel.names) {
			b.refuse("%s takes the number of a selected column, from 1 to %d; name a column", clause, len(sel.names))
		}
		return n - 1
	}
	if ref := node.GetColumnRef(); len(ref.GetFields()) == 1 {
		return slices.Index(sel.names, names(ref.Fields)[0])
	}
	return -1
}

// place is output for ORDER BY and DISTINCT ON, which add to the values if they have to.
func (b *binder) place(sel *selection, node *pg.Node, clause string) int {
	if i := b.output(sel, node, clause); i >= 0 {
		return i
	}
	value := b.expr(sel.scope, node)
	if i := slices.IndexFunc(sel.values, func(e *algebra.Expr) bool { return e.String() == value.String() }); i >= 0 {
		return i
	}
	sel.values = append(sel.values, value)
	return len(sel.values) - 1
}

// sortKey is a Sort by one of a selection's values.
type sortKey struct {
	algebra.Sort
	place int
}

func (b *binder) sortKeys(sel *selection, clause []*pg.Node) (keys []sortKey) {
	for _, node := range clause {
		keys = append(keys, sortKey{b.direction(node.GetSortBy()), b.place(sel, node.GetSortBy().Node, "ORDER BY")})
	}
	return keys
}

func (b *binder) direction(by *pg.SortBy) algebra.Sort {
	if by.SortbyDir == pg.SortByDir_SORTBY_USING {
		b.moveTo(by.Location)
		b.refuse("ORDER BY … USING is not supported; write ASC or DESC")
	}
	descending := by.SortbyDir == pg.SortByDir_SORTBY_DESC
	return algebra.Sort{
		Descending: descending,
		NullsFirst: by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || descending && by.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST,
	}
}

// project computes the selection's values, and gives their columns.
func (b *binder) project(sel *selection, order []sortKey) (query, []*algebra.Column) {
	q := query{Query: algebra.Query{Rel: sel.rel, Names: sel.names}, literals: map[*algebra.Column]*algebra.Expr{}}
	columns := b.compute(&q.Rel, sel.values)
	q.Columns = columns[:len(sel.names):len(sel.names)]
	for i, column := range q.Columns {
		if value := sel.values[i]; value.Op == algebra.Literal {
			q.literals[column] = value
		}
		if sel.values[i].Op != algebra.Reference || sel.scope.calls != nil && !sel.scope.calls.own.Has(column) {
			column.Label = sel.names[i]
		}
	}
	for _, key := range order {
		key.By = algebra.Ref(columns[key.place])
		q.Order = append(q.Order, key.Sort)
	}
	return q, columns
}

// compute adds a column for each value that is not one already. Those that return sets run in step, as in a SELECT.
func (b *binder) compute(rel *algebra.Rel, values []*algebra.Expr) []*algebra.Column {
	columns := make([]*algebra.Column, len(values))
	sets := &algebra.Values{Rows: make([][]*algebra.Expr, 1)}
	for i, value := range values {
		if value.ReturnsSet() {
			columns[i] = b.Namer.New(value.Name, "")
			sets.Columns, sets.Rows[0] = append(sets.Columns, columns[i]), append(sets.Rows[0], value)
		}
	}
	if len(sets.Columns) > 0 {
		*rel = &algebra.Join{Type: algebra.Inner, Left: *rel, Right: sets}
	}
	for i, value := range values {
		if columns[i] == nil {
			columns[i] = b.Namer.Hoist(rel, value)
		}
	}
	return columns
}

// sorted adds the ORDER BY and LIMIT of a set operation or a VALUES list.
func (b *binder) sorted(q query, stmt *pg.SelectStmt, outer *scope) query {
	if len(stmt.SortClause) > 0 {
		sel := &selection{rel: q.Rel, scope: &scope{outer: outer}, names: q.Names, values: algebra.Columns(q.Columns).Refs()}
		for i, column := range q.Columns {
			sel.scope.fields = append(sel.scope.fields, field{q.Names[i], column})
		}
		ordered, _ := b.project(sel, b.sortKeys(sel, stmt.SortClause))
		q.Query = ordered.Query
	}
	return b.limited(q, stmt)
}

func (b *binder) limited(q query, stmt *pg.SelectStmt) query {
	limit := &algebra.Limit{
		In: q.Rel, Order: q.rowOrder(), Offset: b.count(stmt.LimitOffset), Count: b.count(stmt.LimitCount),
		WithTies: stmt.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES,
	}
	if limit.At = b.at; limit.Count != nil || limit.Offset != nil {
		q.Rel = limit
	}
	return q
}

func (b *binder) count(node *pg.Node) *algebra.Expr {
	if node == nil || node.GetAConst().GetIsnull() {
		return nil
	}
	if ref := node.GetColumnRef(); ref != nil {
		algebra.Refuse(int(ref.Location), "LIMIT and OFFSET must be constants; compare row_number() with the column")
	}
	count := b.expr(&scope{}, node)
	if count.Has(algebra.Now) || len(count.Subqueries()) > 0 {
		b.refuse("LIMIT and OFFSET must be constants; compare row_number() with the value")
	}
	return count
}
