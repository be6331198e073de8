package binder

import (
	"slices"
	"strings"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
	"github.com/pgjoin/pgjoin/internal/model/words"
)

// scope is what names mean at one level of a query.
type scope struct {
	outer  *scope
	tables []*table
	// fields are those that need no table's name, in the order of *.
	fields []field
	ctes   []*cte
	// calls is nil where aggregates and window functions are not allowed.
	calls *calls
}

// table is a named item of FROM.
type table struct {
	name   string
	fields []field
	// present is null where an outer join has no row of the table.
	present *algebra.Column
	id      algebra.Columns
	// scalar says that the table's name stands for its one value, as a function's does.
	scalar bool
}

type field struct {
	name   string
	column *algebra.Column
}

type cte struct {
	*pg.CommonTableExpr
	scope *scope
}

func fieldNames(fields []field) (all []string) {
	for _, f := range fields {
		all = append(all, f.name)
	}
	return all
}

func (s *scope) table(name string) *table {
	for ; s != nil; s = s.outer {
		if i := slices.IndexFunc(s.tables, func(t *table) bool { return t.name == name }); i >= 0 {
			return s.tables[i]
		}
	}
	return nil
}

func (s *scope) cte(name string) *cte {
	for ; s != nil; s = s.outer {
		if i := slices.IndexFunc(s.ctes, func(c *cte) bool { return c.Ctename == name }); i >= 0 {
			return s.ctes[i]
		}
	}
	return nil
}

// findField gives nil if there is none of the name.
func (b *binder) findField(fields []field, name string) (found *algebra.Column) {
	for _, f := range fields {
		if f.name == name && found != nil {
			b.refuse("the column %q is ambiguous; put its table's name before it, or join with USING", name)
		}
		if f.name == name {
			found = f.column
		}
	}
	return found
}

func (b *binder) needTable(s *scope, qualifier []string) *table {
	name := qualifier[len(qualifier)-1]
	t := s.table(name)
	if t == nil {
		var known []string
		for ; s != nil; s = s.outer {
			for _, t := range s.tables {
				known = append(known, t.name)
			}
		}
		if len(known) == 0 {
			b.refuse("no table named %q is in sight here; add it to FROM, or make the subquery LATERAL", name)
		}
		b.refuse("no table named %q is in sight here; %s", name, words.Suggest(name, known))
	}
	return t
}

func (b *binder) columnRef(s *scope, ref *pg.ColumnRef) *algebra.Expr {
	b.moveTo(ref.Location)
	path := names(ref.Fields)
	name, qualifier := path[len(path)-1], path[:len(path)-1]
	switch {
	case isStar(ref) && len(qualifier) == 0:
		b.refuse("* is not allowed here; name a column")
	case isStar(ref):
		return wholeRow(b.needTable(s, qualifier))
	case len(qualifier) > 0:
		t := b.needTable(s, qualifier)
		column := b.findField(t.fields, name)
		if column == nil {
			b.refuse("%s has no column %q; %s", t.name, name, words.SuggestName(name, fieldNames(t.fields)))
		}
		return algebra.Ref(column)
	}
	var known []string
	for level := s; level != nil; level = level.outer {
		if column := b.findField(level.fields, name); column != nil {
			return algebra.Ref(column)
		}
		known = append(known, fieldNames(level.fields)...)
	}
	t := s.table(name)
	if t == nil && strings.HasPrefix(b.sql[b.at:], `"`) && words.Closest(name, known) == "" {
		b.refuse("there is no column %q; if that is a text, put it in single quotes", name)
	}
	if t == nil {
		b.refuse("there is no column %q; %s", name, words.SuggestName(name, known))
	}
	return wholeRow(t)
}

func isStar(ref *pg.ColumnRef) bool {
	return ref != nil && ref.Fields[len(ref.Fields)-1].GetAStar() != nil
}

// wholeRow is a subquery, since only that gives the fields of a row their names.
func wholeRow(t *table) *algebra.Expr {
	if t.scalar {
		return algebra.Ref(t.fields[0].column)
	}
	row := &algebra.Expr{Op: algebra.Row, Total: true, Atomic: true, Text: []string{"(SELECT _row FROM (SELECT "}}
	separator := ", "
	for i, f := range t.fields {
		if i == len(t.fields)-1 {
			separator = ""
		}
		row.Args, row.Text = append(row.Args, algebra.Ref(f.column)), append(row.Text, " AS "+sqlscan.QuoteName(f.name)+separator)
	}
	row.Text[len(row.Args)] += ") _row WHERE "
	row.Args, row.Text = append(row.Args, algebra.Ref(t.present)), append(row.Text, ")")
	return row
}
