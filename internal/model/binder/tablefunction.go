package binder

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// tableFunction reads a call in FROM. It is written as ROWS FROM, where the names that the function fills and the
// names that the plan uses can differ.
func (b *binder) tableFunction(f *pg.RangeFunction, s *scope) source {
	var q query
	var calls []*algebra.Expr
	var first string
	sql, guessed := "ROWS FROM (", false
	for i, item := range f.Functions {
		node, definitions := item.GetList().Items[0], item.GetList().Items[1].GetList().GetItems()
		if len(f.Coldeflist) > 0 {
			definitions = f.Coldeflist
		}
		// Any function will do here.
		scalars := b.Scalars
		call, name := b.expr(s, node), columnName(node)
		if _, known := setFunctions[call.Name]; !known && len(definitions) == 0 {
			guessed = true
		}
		if len(b.Scalars) > len(scalars) && b.Scalars[len(b.Scalars)-1] == name {
			b.Scalars = b.Scalars[:len(b.Scalars)-1]
		}
		if i == 0 {
			first, q.at = name, call.At
		} else {
			sql += ", "
		}
		calls, sql = append(calls, call), sql+"?"
		q.Names = append(q.Names, functionColumns(call, name, definitions)...)
		if len(definitions) > 0 {
			calls, sql = append(calls, b.columnDefinitions(definitions)), sql+" AS (?)"
		}
	}
	aliases := len(f.Alias.GetColnames())
	scalar := len(q.Names) == 1 && len(calls) == 1
	if scalar && setFunctions[calls[0].Name] == nil {
		q.Names[0] = cmp.Or(f.Alias.GetAliasname(), first)
	}
	if sql += ")"; f.Ordinality {
		if guessed && aliases == 0 {
			algebra.Refuse(q.at, "the columns of %s are not known; name them all, as in WITH ORDINALITY AS t (value, n)", first)
		}
		q.Names, sql, scalar = append(q.Names, "ordinality"), sql+" WITH ORDINALITY", false
	}
	// The elements of an array, too, may be rows.
	if aliases > len(q.Names) && (guessed || calls[0].Name == "unnest") {
		q.Names, scalar = make([]string, aliases), false
	}
	b.rename(q.Names, first, f.Alias.GetColnames())
	for _, name := range q.Names {
		q.Columns = append(q.Columns, b.Namer.New(name, ""))
	}
	q.Rel = &algebra.Function{Call: algebra.Format("", sql, calls...), Columns: q.Columns}
	src := b.derived(q, first, f.Alias)
	src.tables[0].scalar = scalar
	return src
}

func functionColumns(call *algebra.Expr, name string, definitions []*pg.Node) (columns []string) {
	for _, d := range definitions {
		columns = append(columns, d.GetColumnDef().Colname)
	}
	switch {
	case len(columns) > 0:
		return columns
	case setFunctions[call.Name] != nil:
		return slices.Clone(setFunctions[call.Name])
	case call.Name == "unnest":
		return slices.Repeat([]string{name}, len(call.Args))
	}
	return []string{name}
}

func (b *binder) columnDefinitions(definitions []*pg.Node) *algebra.Expr {
	items := make([]string, len(definitions))
	for i, d := range definitions {
		items[i] = sqlscan.QuoteName(d.GetColumnDef().Colname) + " " + b.typeName(d.GetColumnDef().TypeName)
	}
	return algebra.Constant(strings.Join(items, ", "), "")
}
