package sqlscan

import (
	"slices"
	"strconv"

	"github.com/sqlc-dev/oliphant"
)

// Operator says how a Comparison tests its column.
type Operator string

// The operators. In and NotIn stand for = and <> too.
const (
	In        Operator = "in"
	NotIn     Operator = "not in"
	Less      Operator = "<"
	AtMost    Operator = "<="
	Greater   Operator = ">"
	AtLeast   Operator = ">="
	IsNull    Operator = "is null"
	IsNotNull Operator = "is not null"
)

// Sort is that of a constant.
type Sort string

// The sorts. A test for null has none.
const (
	String  Sort = "string"
	Number  Sort = "number"
	Boolean Sort = "boolean"
)

// Comparison tests a column against constants of one sort. A join's spec stores it as JSON.
type Comparison struct {
	Column   string   `json:"column"`
	Operator Operator `json:"operator"`
	Sort     Sort     `json:"sort,omitempty"`
	Values   []string `json:"values,omitempty"`
}

var operators = map[string]Operator{"=": In, "<>": NotIn, "<": Less, "<=": AtMost, ">": Greater, ">=": AtLeast}

// Comparisons lists those that must all hold for a condition to be true. It leaves out whatever else the condition asks.
func Comparisons(condition string) []Comparison {
	tree, err := oliphant.Parse("SELECT WHERE (" + condition + "\n)")
	if err != nil || len(tree.Stmts) != 1 {
		return nil
	}
	return comparisons(tree.Stmts[0].GetStmt().GetSelectStmt().GetWhereClause())
}

func comparisons(node *oliphant.Node) (all []Comparison) {
	if and := node.GetBoolExpr(); and.GetBoolop() == oliphant.BoolExprType_AND_EXPR {
		for _, part := range and.Args {
			all = append(all, comparisons(part)...)
		}
		return all
	}
	if c := comparison(node); c.Column != "" && c.Operator != "" {
		return []Comparison{c}
	}
	return nil
}

// comparison lacks its column or its operator if the node is none.
func comparison(node *oliphant.Node) Comparison {
	if not := node.GetBoolExpr(); not.GetBoolop() == oliphant.BoolExprType_NOT_EXPR {
		return Comparison{column(not.Args[0]), In, Boolean, []string{"false"}}
	}
	if test := node.GetNullTest(); test != nil {
		if test.Nulltesttype == oliphant.NullTestType_IS_NULL {
			return Comparison{Column: column(test.Arg), Operator: IsNull}
		}
		return Comparison{Column: column(test.Arg), Operator: IsNotNull}
	}
	e := node.GetAExpr()
	if e == nil {
		return Comparison{column(node), In, Boolean, []string{"true"}}
	}
	if len(e.Name) != 1 || !slices.Contains([]oliphant.A_Expr_Kind{oliphant.A_Expr_Kind_AEXPR_OP, oliphant.A_Expr_Kind_AEXPR_IN}, e.Kind) {
		return Comparison{}
	}
	c := Comparison{Column: column(e.Lexpr), Operator: operators[e.Name[0].GetString_().GetSval()]}
	operands := []*oliphant.Node{e.Rexpr}
	if e.Kind == oliphant.A_Expr_Kind_AEXPR_IN {
		operands = e.Rexpr.GetList().GetItems()
	}
	for i, operand := range operands {
		sort, value := constant(operand.GetAConst())
		if sort == "" || i > 0 && sort != c.Sort {
			return Comparison{}
		}
		c.Sort, c.Values = sort, append(c.Values, value)
	}
	return c
}

// column gives the name in a reference to one, with or without its table's, or else "".
func column(node *oliphant.Node) string {
	parts := node.GetColumnRef().GetFields()
	if len(parts) == 0 || len(parts) > 2 {
		return ""
	}
	return parts[len(parts)-1].GetString_().GetSval()
}

func constant(c *oliphant.A_Const) (Sort, string) {
	switch {
	case c.GetSval() != nil:
		return String, c.GetSval().Sval
	case c.GetIval() != nil:
		return Number, strconv.Itoa(int(c.GetIval().Ival))
	case c.GetFval() != nil:
		return Number, c.GetFval().Fval
	case c.GetBoolval() != nil:
		return Boolean, strconv.FormatBool(c.GetBoolval().Boolval)
	}
	return "", ""
}
