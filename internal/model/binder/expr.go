package binder

import (
	"slices"
	"strconv"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

func (b *binder) exprs(s *scope, nodes []*pg.Node) (all []*algebra.Expr) {
	for _, node := range nodes {
		all = append(all, b.expr(s, node))
	}
	return all
}

// condition is expr for a place where null counts as false.
func (b *binder) condition(s *scope, node *pg.Node) *algebra.Expr {
	if link := node.GetSubLink(); link.GetSubLinkType() == pg.SubLinkType_ANY_SUBLINK {
		return b.quantified(s, link, false)
	}
	if e := node.GetBoolExpr(); e != nil && e.Boolop != pg.BoolExprType_NOT_EXPR {
		return b.connective(s, e, b.condition)
	}
	e := b.expr(s, node)
	if e.ReturnsSet() {
		b.refuse("a condition cannot call a set-returning function; call it in FROM, or within EXISTS")
	}
	return e
}

func (b *binder) expr(s *scope, node *pg.Node) *algebra.Expr {
	defer b.descend()()
	at := b.moveTo(location(node))
	e := b.read(s, node)
	e.At, b.at = at, at
	return e
}

func (b *binder) read(s *scope, node *pg.Node) *algebra.Expr {
	switch n := node.Node.(type) {
	case *pg.Node_ColumnRef:
		return b.columnRef(s, n.ColumnRef)
	case *pg.Node_AConst:
		return constant(n.AConst)
	case *pg.Node_BoolExpr:
		return b.connective(s, n.BoolExpr, b.expr)
	case *pg.Node_AExpr:
		return b.operator(s, node)
	case *pg.Node_TypeCast:
		return b.cast(s, n.TypeCast)
	case *pg.Node_FuncCall:
		return b.function(s, node)
	case *pg.Node_SubLink:
		return b.subquery(s, n.SubLink)
	case *pg.Node_SqlvalueFunction:
		return b.valueFunction(n.SqlvalueFunction)
	case *pg.Node_GroupingFunc:
		return b.aggregate(s, &algebra.Call{Name: "grouping", Function: "GROUPING", At: int(n.GroupingFunc.Location), Args: b.exprs(&scope{outer: s}, n.GroupingFunc.Args)})
	case *pg.Node_ParamRef:
		b.refuse("a query takes no parameters; write the value, or filter the results when you read them")
	case *pg.Node_JsonArrayAgg, *pg.Node_JsonObjectAgg, *pg.Node_JsonArrayQueryConstructor:
		b.refuse("this form of JSON aggregate is not supported; use jsonb_agg or jsonb_object_agg")
	}
	e := b.opaque(s, node)
	switch n := node.Node.(type) {
	case *pg.Node_NullTest, *pg.Node_BooleanTest:
		e.Total, e.Type = true, algebra.Boolean
	case *pg.Node_CoalesceExpr, *pg.Node_MinMaxExpr:
		e.Total, e.Atomic, e.Name, e.Type = unify(e.Args), true, columnName(node), resultType("coalesce", e.Args)
	case *pg.Node_CaseExpr:
		e.Op = algebra.Case
		tests, results := e.Branches()
		e.Total = unify(results) && unify(tests)
	case *pg.Node_CollateClause:
		e.Total = true
	case *pg.Node_RowExpr:
		if slices.ContainsFunc(n.RowExpr.Args, func(arg *pg.Node) bool { return isStar(arg.GetColumnRef()) }) {
			b.refuse("* is not supported within a row; list the columns")
		}
		e.Total, e.Atomic, e.Op, e.Name = true, true, algebra.Row, "row"
	case *pg.Node_AIndirection:
		if slices.ContainsFunc(n.AIndirection.Indirection, func(step *pg.Node) bool { return step.GetAStar() != nil }) {
			b.refuse("the fields of this value are not known before the migration; name each")
		}
		// Without brackets, a field of a column would be a column of a table.
		e.Text[0], e.Text[1] = e.Text[0]+"(", ")"+e.Text[1]
	}
	return e
}

func constant(c *pg.A_Const) *algebra.Expr {
	e := algebra.Constant("NULL", "")
	switch v := c.Val.(type) {
	case *pg.A_Const_Ival:
		e.Text[0] = strconv.Itoa(int(v.Ival.GetIval()))
	case *pg.A_Const_Fval:
		e.Text[0] = v.Fval.GetFval()
	case *pg.A_Const_Boolval:
		e.Text[0], e.Type = strconv.FormatBool(v.Boolval.GetBoolval()), algebra.Boolean
	case *pg.A_Const_Sval:
		e.Text[0] = sqlscan.QuoteText(v.Sval.GetSval())
	case *pg.A_Const_Bsval:
		e.Text[0] = sqlscan.QuoteText(v.Bsval.GetBsval()) + `::"bit"`
	}
	e.Atomic = e.Text[0][0] != '-'
	return e
}

func (b *binder) connective(s *scope, e *pg.BoolExpr, read func(*scope, *pg.Node) *algebra.Expr) *algebra.Expr {
	defer b.descend()()
	args := make([]*algebra.Expr, len(e.Args))
	for i, arg := range e.Args {
		args[i] = read(s, arg)
	}
	switch e.Boolop {
	case pg.BoolExprType_AND_EXPR:
		return algebra.All(args...)
	case pg.BoolExprType_OR_EXPR:
		return algebra.Any(args...)
	}
	return algebra.Negate(args[0])
}

func (b *binder) operator(s *scope, node *pg.Node) *algebra.Expr {
	e := node.GetAExpr()
	name := builtIn(names(e.Name))
	switch e.Kind {
	case pg.A_Expr_Kind_AEXPR_BETWEEN, pg.A_Expr_Kind_AEXPR_NOT_BETWEEN, pg.A_Expr_Kind_AEXPR_BETWEEN_SYM, pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM:
		return b.between(s, e)
	case pg.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		return compare(b.expr(s, e.Lexpr), algebra.NullSafeEqual, b.expr(s, e.Rexpr))
	case pg.A_Expr_Kind_AEXPR_OP:
		if algebra.IsComparison(name) && e.Lexpr != nil {
			return compare(b.expr(s, e.Lexpr), name, b.expr(s, e.Rexpr))
		}
	case pg.A_Expr_Kind_AEXPR_LIKE, pg.A_Expr_Kind_AEXPR_ILIKE, pg.A_Expr_Kind_AEXPR_SIMILAR:
		// Each is an operator, and the grammar has put any ESCAPE in a call.
		node = pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, e.Name, e.Lexpr, e.Rexpr, e.Location)
	}
	result := b.opaque(s, node)
	switch e.Kind {
	case pg.A_Expr_Kind_AEXPR_OP:
		result.Name, result.Type = name, resultType(name, result.Args)
	case pg.A_Expr_Kind_AEXPR_IN:
		result.Name, result.Total = map[string]string{"=": "in", "<>": "not in"}[name], unify(result.Args)
	case pg.A_Expr_Kind_AEXPR_DISTINCT, pg.A_Expr_Kind_AEXPR_NULLIF:
		result.Total = unify(result.Args)
	}
	return result
}

// compare takes two rows apart for an equality, whose pairs can then be keys.
func compare(left *algebra.Expr, operator string, right *algebra.Expr) *algebra.Expr {
	checkMoment(left, string(right.Type))
	checkMoment(right, string(left.Type))
	whole := algebra.Compare(like(left, right), operator, like(right, left))
	if !whole.IsEquality() || left.Name != "row" || right.Name != "row" || len(left.Args) != len(right.Args) {
		return whole
	}
	pairs := make([]*algebra.Expr, len(left.Args))
	for i := range pairs {
		pairs[i] = compare(left.Args[i], operator, right.Args[i])
	}
	return algebra.All(pairs...)
}

// between reads each operand anew for each use, since no subquery may stand in two places.
func (b *binder) between(s *scope, e *pg.A_Expr) *algebra.Expr {
	bounds := e.Rexpr.GetList().Items
	within := func(low, high *pg.Node) *algebra.Expr {
		return algebra.All(compare(b.expr(s, e.Lexpr), ">=", b.expr(s, low)), compare(b.expr(s, e.Lexpr), "<=", b.expr(s, high)))
	}
	result := within(bounds[0], bounds[1])
	if e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN_SYM || e.Kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM {
		result = algebra.Any(result, within(bounds[1], bounds[0]))
	}
	if e.Kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN || e.Kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM {
		return algebra.Negate(result)
	}
	return result
}

func (b *binder) cast(s *scope, cast *pg.TypeCast) *algebra.Expr {
	e := &algebra.Expr{Text: []string{"", "::" + b.typeName(cast.TypeName)}, Args: []*algebra.Expr{b.expr(s, cast.Arg)}, Atomic: true}
	if len(cast.TypeName.ArrayBounds) == 0 {
		name := builtIn(names(cast.TypeName.Names))
		e.Name, e.Type = "::"+name, castTypes[name]
		e.Args[0] = fixedMoment(e.Args[0], name)
	}
	return e
}

func now() *algebra.Expr {
	return &algebra.Expr{Op: algebra.Now, Type: algebra.Timestamptz, Total: true, Atomic: true}
}

func (b *binder) valueFunction(f *pg.SQLValueFunction) *algebra.Expr {
	to := "date"
	switch f.Op {
	case pg.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP, pg.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP_N:
		return now()
	case pg.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP, pg.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP_N:
		to = "timestamp"
	case pg.SQLValueFunctionOp_SVFOP_CURRENT_DATE:
	default:
		b.refuse("%s depends on who asks, or when; use it when you read the results", valueFunctionName(f))
	}
	e := algebra.Format(castTypes[to], "?::"+to, now())
	e.Name, e.Atomic, e.Args[0].At = "::"+to, true, b.at
	return e
}
