package binder

import (
	"cmp"
	"strings"

	pg "github.com/sqlc-dev/oliphant"
)

// columnName is what PostgreSQL calls an output that has no AS.
func columnName(node *pg.Node) string {
	own, fallback := impliedName(node)
	return cmp.Or(own, fallback, "?column?")
}

// impliedName gives a name that shows through a cast or a CASE, and one that does not.
func impliedName(node *pg.Node) (own, fallback string) {
	switch n := node.GetNode().(type) {
	case *pg.Node_ColumnRef:
		return lastName(n.ColumnRef.Fields), ""
	case *pg.Node_AIndirection:
		if name := lastName(n.AIndirection.Indirection); name != "" {
			return name, ""
		}
		return impliedName(n.AIndirection.Arg)
	case *pg.Node_FuncCall:
		return lastName(n.FuncCall.Funcname), ""
	case *pg.Node_TypeCast:
		own, _ = impliedName(n.TypeCast.Arg)
		return own, lastName(n.TypeCast.TypeName.Names)
	case *pg.Node_CaseExpr:
		own, _ = impliedName(n.CaseExpr.Defresult)
		return own, "case"
	case *pg.Node_CollateClause:
		return impliedName(n.CollateClause.Arg)
	case *pg.Node_SubLink:
		return subqueryName(n.SubLink), ""
	case *pg.Node_AExpr:
		if n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif", ""
		}
	case *pg.Node_MinMaxExpr:
		return strings.ToLower(strings.TrimPrefix(n.MinMaxExpr.Op.String(), "IS_")), ""
	case *pg.Node_XmlExpr:
		return strings.ToLower(strings.TrimPrefix(n.XmlExpr.Op.String(), "IS_")), ""
	case *pg.Node_SqlvalueFunction:
		return valueFunctionName(n.SqlvalueFunction), ""
	case *pg.Node_CoalesceExpr:
		return "coalesce", ""
	case *pg.Node_AArrayExpr:
		return "array", ""
	case *pg.Node_RowExpr:
		return "row", ""
	case *pg.Node_GroupingFunc:
		return "grouping", ""
	}
	return "", ""
}

func lastName(nodes []*pg.Node) (last string) {
	for _, name := range names(nodes) {
		last = cmp.Or(name, last)
	}
	return last
}

func valueFunctionName(f *pg.SQLValueFunction) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(f.Op.String(), "SVFOP_"), "_N"))
}

func subqueryName(link *pg.SubLink) string {
	switch link.SubLinkType {
	case pg.SubLinkType_EXISTS_SUBLINK:
		return "exists"
	case pg.SubLinkType_ARRAY_SUBLINK:
		return "array"
	case pg.SubLinkType_EXPR_SUBLINK:
		stmt := link.Subselect.GetSelectStmt()
		for stmt.Larg != nil {
			stmt = stmt.Larg
		}
		if len(stmt.TargetList) == 0 {
			return "column1"
		}
		target := stmt.TargetList[0].GetResTarget()
		return cmp.Or(target.Name, columnName(target.Val))
	}
	return ""
}
