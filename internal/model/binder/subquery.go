package binder

import (
	"cmp"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// subquery gives every sort of subquery in terms of two: EXISTS, and one that gives a value.
func (b *binder) subquery(s *scope, link *pg.SubLink) *algebra.Expr {
	at := b.at
	if link.SubLinkType == pg.SubLinkType_ANY_SUBLINK || link.SubLinkType == pg.SubLinkType_ALL_SUBLINK {
		return b.quantified(s, link, true)
	}
	q := b.query(link.Subselect.GetSelectStmt(), s)
	b.at = at
	if link.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK {
		return b.exists(q.Rel)
	}
	if len(q.Columns) != 1 {
		b.refuse("the subquery has %d columns, where one value is wanted; select one, or join the subquery with LATERAL", len(q.Columns))
	}
	if link.SubLinkType == pg.SubLinkType_ARRAY_SUBLINK {
		array := b.total(&q.Rel, "array_agg", algebra.Ref(q.Columns[0]))
		q.Rel.(*algebra.Group).Calls[0].Order = q.rowOrder()
		return algebra.Format("", "coalesce(?, '{}')", b.scalar(q.Rel, array))
	}
	return b.scalar(q.Rel, algebra.Ref(q.Columns[0]))
}

func (b *binder) exists(rel algebra.Rel) *algebra.Expr {
	return &algebra.Expr{Op: algebra.Exists, Rel: rel, Type: algebra.Boolean, Atomic: true, At: b.at}
}

func (b *binder) scalar(rel algebra.Rel, value *algebra.Expr) *algebra.Expr {
	column := b.Namer.Hoist(&rel, value)
	return &algebra.Expr{Op: algebra.Scalar, Rel: rel, Column: column, Type: column.Type, Atomic: true, At: b.at}
}

// total puts a relation under one aggregate over all its rows.
func (b *binder) total(rel *algebra.Rel, name string, args ...*algebra.Expr) *algebra.Expr {
	call := &algebra.Call{Result: b.Namer.New(name, resultType(name, args)), Name: name, Function: name, Args: args, Star: len(args) == 0, At: b.at}
	*rel = &algebra.Group{In: *rel, Calls: []*algebra.Call{call}, At: b.at}
	return algebra.Ref(call.Result)
}

// quantified reads IN, ANY or ALL. `x op ALL` is the negation of `x not-op ANY`, which is true if some row makes it so,
// and otherwise null if some row makes it null. That last test is left out unless null and false must be told apart.
func (b *binder) quantified(s *scope, link *pg.SubLink, nullMatters bool) *algebra.Expr {
	at := b.moveTo(link.Location)
	operator, all := cmp.Or(lastName(link.OperName), "="), link.SubLinkType == pg.SubLinkType_ALL_SUBLINK
	negated := map[string]string{"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}[operator]
	if all && negated != "" {
		operator = negated
	}
	operands := []*pg.Node{link.Testexpr}
	if row := link.Testexpr.GetRowExpr(); row != nil {
		operands = row.Args
	}
	read := func() (algebra.Rel, []*algebra.Expr, []*algebra.Expr) {
		tested, q := b.exprs(s, operands), b.query(link.Subselect.GetSelectStmt(), s)
		if b.at = at; len(q.Columns) != len(tested) {
			b.refuse("%d values are compared with a subquery of %d columns; give both the same number", len(tested), len(q.Columns))
		}
		return q.Rel, tested, algebra.Columns(q.Columns).Refs()
	}
	test := func(left, right []*algebra.Expr) *algebra.Expr {
		if negated != "" {
			return compare(rowOf(left), operator, rowOf(right))
		}
		e := &algebra.Expr{Text: []string{"", " " + operator + " ", ""}, Args: []*algebra.Expr{rowOf(left), rowOf(right)}}
		if all {
			return algebra.Negate(e)
		}
		return e
	}

	rel, left, right := read()
	var found *algebra.Expr
	if extreme := map[string]string{"<": "max", "<=": "max", ">": "min", ">=": "min"}[operator]; extreme != "" && len(left) == 1 && hasExtremes(right[0].Type) {
		bound := b.total(&rel, extreme, right[0])
		found = algebra.Format(algebra.Boolean, "? IS TRUE", compare(left[0], operator, b.scalar(rel, bound)))
	} else {
		found = b.exists(algebra.Filtered(rel, test(left, right).Conjuncts()...))
	}
	if nullMatters {
		b.NotIn = b.NotIn || operator == "="
		rel, left, right = read()
		unknown := b.exists(algebra.Filtered(rel, algebra.Format(algebra.Boolean, "? IS NULL", test(left, right))))
		if len(left) == 1 && negated != "" {
			// This is null for no rows, true if one of them is null, and otherwise false.
			hasNull := b.total(&rel, "bool_or", algebra.Format(algebra.Boolean, "? IS NULL", right[0]))
			unknown = algebra.Format(algebra.Boolean, "(?::integer + (? IS NULL)::integer > 0) IS TRUE", b.scalar(rel, hasNull), left[0])
		}
		found = algebra.Any(found, algebra.All(unknown, algebra.Constant("NULL", "")))
	}
	if all {
		return algebra.Negate(found)
	}
	return found
}

func hasExtremes(t algebra.Type) bool {
	return t != algebra.Boolean && t != algebra.UUID && t != algebra.JSONB
}

func rowOf(values []*algebra.Expr) *algebra.Expr {
	if len(values) == 1 {
		return values[0]
	}
	text := []string{"ROW("}
	for range values[1:] {
		text = append(text, ", ")
	}
	return &algebra.Expr{Op: algebra.Row, Name: "row", Text: append(text, ")"), Args: values, Total: true, Atomic: true}
}
