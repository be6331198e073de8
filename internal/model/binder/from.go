package binder

import (
	"cmp"
	"slices"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/words"
)

// source is an item of FROM, with the names that it brings.
type source struct {
	rel    algebra.Rel
	tables []*table
	fields []field
	// order is that of a subquery, which an aggregate over it follows.
	order []algebra.Sort
	at    int
}

// within gives the scope of an expression over the source.
func (src source) within(outer *scope) *scope {
	return &scope{outer: outer, tables: src.tables, fields: src.fields}
}

func (b *binder) beside(left, right source) source {
	for _, t := range right.tables {
		if t.name != "" && slices.ContainsFunc(left.tables, func(other *table) bool { return other.name == t.name }) {
			algebra.Refuse(right.at, "two tables are called %q; give one an alias", t.name)
		}
	}
	return source{tables: slices.Concat(left.tables, right.tables), fields: slices.Concat(left.fields, right.fields), at: left.at}
}

func (b *binder) from(items []*pg.Node, outer *scope) source {
	if len(items) == 0 {
		return source{rel: algebra.OneRow()}
	}
	all := b.source(items[0], outer, source{})
	for _, item := range items[1:] {
		next := b.source(item, outer, all)
		join := &algebra.Join{Type: algebra.Inner, Left: all.rel, Right: next.rel, At: next.at}
		all = b.beside(all, next)
		all.rel = join
	}
	return all
}

// source takes the items before this one, which it sees if it is lateral.
func (b *binder) source(node *pg.Node, outer *scope, before source) source {
	defer b.descend()()
	switch n := node.Node.(type) {
	case *pg.Node_RangeVar:
		return b.relation(n.RangeVar, outer)
	case *pg.Node_JoinExpr:
		return b.join(n.JoinExpr, outer, before)
	case *pg.Node_RangeFunction:
		return b.tableFunction(n.RangeFunction, before.within(outer))
	case *pg.Node_RangeSubselect:
		if n.RangeSubselect.Lateral {
			outer = before.within(outer)
		}
		return b.derived(b.query(n.RangeSubselect.Subquery.GetSelectStmt(), outer), "", n.RangeSubselect.Alias)
	case *pg.Node_RangeTableSample:
		b.moveTo(n.RangeTableSample.Location)
		b.refuse("TABLESAMPLE gives other rows each time; filter on a hash, such as hashtext(id) %% 100 = 0")
	}
	b.refuse("XMLTABLE and JSON_TABLE are not supported; use jsonb_to_recordset, jsonb_path_query or xpath")
	return source{}
}

func (b *binder) relation(name *pg.RangeVar, s *scope) source {
	at := b.moveTo(name.Location)
	if c := s.cte(name.Relname); c != nil && name.Schemaname == "" {
		q := b.query(c.Ctequery.GetSelectStmt(), c.scope)
		b.at = at
		b.rename(q.Names, c.Ctename, c.Aliascolnames)
		q.at = at
		return b.derived(q, c.Ctename, name.Alias)
	}
	found, err := b.resolve(name.Schemaname, name.Relname)
	if err != nil {
		b.refuse("%v", err)
	}
	scan, q := &algebra.Scan{Input: found.Input}, query{at: at}
	for _, f := range found.Fields {
		scan.Columns, q.Names = append(scan.Columns, b.Namer.New(f.Name, f.Type)), append(q.Names, f.Name)
	}
	for _, id := range found.ID {
		scan.ID = append(scan.ID, scan.Columns[slices.Index(q.Names, id)])
	}
	q.Rel, q.Columns = scan, scan.Columns
	src := b.derived(q, name.Relname, name.Alias)
	src.tables[0].id = scan.ID
	return src
}

// derived makes a table of a query's columns.
func (b *binder) derived(q query, name string, alias *pg.Alias) source {
	t := &table{name: cmp.Or(alias.GetAliasname(), name), present: b.Namer.New("present", algebra.Boolean)}
	b.rename(q.Names, t.name, alias.GetColnames())
	var rel algebra.Rel = &algebra.Extend{In: q.Rel, Columns: algebra.Columns{t.present}, Values: []*algebra.Expr{algebra.All()}}
	for i, column := range q.Columns {
		// A grouping set may have one of two equal columns, and not the other.
		if slices.Contains(q.Columns[:i], column) {
			column = b.Namer.New(q.Names[i], column.Type)
			rel = algebra.Extended(rel, column, algebra.Ref(q.Columns[i]))
		}
		t.fields = append(t.fields, field{q.Names[i], column})
	}
	return source{rel: rel, tables: []*table{t}, fields: t.fields, order: q.rowOrder(), at: q.at}
}

func (b *binder) rename(columns []string, table string, aliases []*pg.Node) {
	if len(aliases) > len(columns) {
		b.refuse("%s has %d columns, but %d are named; remove a name", table, len(columns), len(aliases))
	}
	copy(columns, names(aliases))
}

func (b *binder) join(j *pg.JoinExpr, outer *scope, before source) source {
	left := b.source(j.Larg, outer, before)
	right := b.source(j.Rarg, outer, b.beside(before, left))
	joined := b.beside(left, right)
	join := &algebra.Join{Type: algebra.Inner, Left: left.rel, Right: right.rel, At: right.at}
	if j.Jointype == pg.JoinType_JOIN_RIGHT || j.Jointype == pg.JoinType_JOIN_FULL {
		if join.IsLateral() {
			algebra.Refuse(right.at, "the right side of a RIGHT or FULL JOIN cannot read the left; use LEFT JOIN")
		}
	}
	switch j.Jointype {
	case pg.JoinType_JOIN_LEFT:
		join.Type = algebra.Left
	case pg.JoinType_JOIN_RIGHT:
		join.Type, join.Left, join.Right = algebra.Left, right.rel, left.rel
	case pg.JoinType_JOIN_FULL:
		join.Type = algebra.Full
	}
	joined.rel = join

	shared := names(j.UsingClause)
	if j.IsNatural {
		shared = slices.DeleteFunc(fieldNames(left.fields), func(name string) bool { return !slices.Contains(fieldNames(right.fields), name) })
	}
	b.at = right.at
	merged := b.using(&joined, join, shared, left, right)
	if j.Quals != nil {
		join.On = b.condition(joined.within(outer), j.Quals).Conjuncts()
	}
	if j.JoinUsingAlias != nil {
		joined.tables = append(joined.tables, &table{name: j.JoinUsingAlias.Aliasname, fields: merged, present: left.tables[0].present})
	}
	if j.Alias == nil {
		return joined
	}
	q := query{Query: algebra.Query{Rel: joined.rel, Names: fieldNames(joined.fields)}, at: joined.at}
	for _, f := range joined.fields {
		q.Columns = append(q.Columns, f.column)
	}
	return b.derived(q, "", j.Alias)
}

// using equates the shared columns, and gives the fields that take the place of each two.
func (b *binder) using(joined *source, join *algebra.Join, shared []string, left, right source) (merged []field) {
	for _, name := range shared {
		side := func(src source, which string) *algebra.Column {
			column := b.findField(src.fields, name)
			if column == nil {
				b.refuse("the %s side of the join has no column %q; %s", which, name, words.SuggestName(name, fieldNames(src.fields)))
			}
			return column
		}
		l, r := side(left, "left"), side(right, "right")
		join.On = append(join.On, compare(algebra.Ref(l), "=", algebra.Ref(r)))
		if join.Left != left.rel {
			l, r = r, l
		}
		if both := (algebra.Columns{l, r}).Refs(); join.Type == algebra.Full || l.Type == "" || l.Type != r.Type {
			l = b.Namer.New(name, resultType("coalesce", both))
			joined.rel = algebra.Extended(joined.rel, l, algebra.Format(l.Type, "coalesce(?, ?)", both...))
		}
		merged = append(merged, field{name, l})
	}
	joined.fields = slices.Concat(merged, slices.DeleteFunc(joined.fields, func(f field) bool { return slices.Contains(shared, f.name) }))
	return merged
}
