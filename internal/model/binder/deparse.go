package binder

import (
	"strconv"
	"strings"

	pg "github.com/sqlc-dev/oliphant"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// opaque reads an expression that the planner need not understand. The deparser prints it with a parameter for each
// operand, and those are read in turn. So no text of the user's is ever copied, and every constant is quoted afresh.
func (b *binder) opaque(s *scope, node *pg.Node) *algebra.Expr {
	var operands []*pg.Node
	shell := hollow(content(node), &operands)
	if call, ok := shell.Interface().(*pg.FuncCall); ok {
		// The forms with keywords, such as EXTRACT, want constants in certain places.
		call.Funcformat = pg.CoercionForm_COERCE_EXPLICIT_CALL
	}
	wrapped := new(pg.Node).ProtoReflect()
	wrapped.Set(variant(node), protoreflect.ValueOfMessage(shell))

	args := b.exprs(s, operands)
	text, order := b.deparse(wrapped.Interface().(*pg.Node))
	e := &algebra.Expr{Text: text}
	for _, i := range order {
		e.Args = append(e.Args, args[i])
	}
	return e
}

// variant is the field of a Node that is set, or nil.
func variant(node *pg.Node) protoreflect.FieldDescriptor {
	m := node.ProtoReflect()
	return m.WhichOneof(m.Descriptor().Oneofs().Get(0))
}

func content(node *pg.Node) protoreflect.Message {
	return node.ProtoReflect().Get(variant(node)).Message()
}

// location gives -1 for a node that has none.
func location(node *pg.Node) int32 {
	m := content(node)
	if field := m.Descriptor().Fields().ByName("location"); field != nil {
		return int32(m.Get(field).Int())
	}
	return -1
}

// hollow copies a node of the tree, with a parameter in the place of each operand.
func hollow(m protoreflect.Message, operands *[]*pg.Node) protoreflect.Message {
	switch n := m.Interface().(type) {
	case *pg.TypeName:
		return proto.Clone(n).ProtoReflect()
	case *pg.Node:
		if isOperand(n) {
			*operands = append(*operands, n)
			return pg.MakeParamRefNode(int32(len(*operands)), -1).ProtoReflect()
		}
	}
	shell, fields := m.New(), m.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !m.Has(field):
		case field.Message() == nil:
			shell.Set(field, m.Get(field))
		case field.IsList():
			for items, at := m.Get(field).List(), 0; at < items.Len(); at++ {
				shell.Mutable(field).List().Append(protoreflect.ValueOfMessage(hollow(items.Get(at).Message(), operands)))
			}
		default:
			shell.Set(field, protoreflect.ValueOfMessage(hollow(m.Get(field).Message(), operands)))
		}
	}
	return shell
}

// isOperand tells an expression from a piece of one.
func isOperand(node *pg.Node) bool {
	switch node.Node.(type) {
	case nil, *pg.Node_List, *pg.Node_String_, *pg.Node_Integer, *pg.Node_Boolean, *pg.Node_AStar, *pg.Node_AIndices,
		*pg.Node_CaseWhen, *pg.Node_NamedArgExpr, *pg.Node_ResTarget,
		*pg.Node_JsonValueExpr, *pg.Node_JsonKeyValue, *pg.Node_JsonArgument:
		return false
	}
	return true
}

// deparse gives an expression's text, cut at its parameters, and the operand that each of those stands for.
func (b *binder) deparse(node *pg.Node) (text []string, operands []int) {
	stmt := &pg.SelectStmt{
		TargetList: []*pg.Node{pg.MakeResTargetNodeWithVal(node, -1)},
		Op:         pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT,
	}
	sql, err := pg.Deparse(&pg.ParseResult{Stmts: []*pg.RawStmt{{Stmt: &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: stmt}}}}})
	sql = strings.TrimPrefix(sql, "SELECT ")
	tokens := sqlscan.Code(sql)
	if err != nil || len(tokens) == 0 {
		b.refuse("this expression is not supported; put it in an immutable function of your own")
	}
	text, end := []string{""}, 0
	for _, t := range tokens {
		last := &text[len(text)-1]
		*last += sql[end:t.Start]
		switch raw := sql[t.Start:t.End]; {
		case t.Kind == sqlscan.QuotedName:
			*last += sqlscan.QuoteName(t.Text)
		case raw[0] == '$':
			number, _ := strconv.Atoi(raw[1:]) // The deparser writes no dollar quotes.
			text, operands = append(text, ""), append(operands, number-1)
		case strings.ContainsAny(raw, "$\n"):
			b.refuse("%s is not supported here; use a plain word", raw)
		default:
			*last += raw
		}
		end = t.End
	}
	return text, operands
}

func (b *binder) typeName(t *pg.TypeName) string {
	// The keywords for these two would imply a length of one.
	if path := names(t.Names); len(t.Typmods) == 0 && (builtIn(path) == "bpchar" || builtIn(path) == "bit") {
		return functionName(path) + strings.Repeat("[]", len(t.ArrayBounds))
	}
	text, operands := b.deparse(&pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: pg.MakeParamRefNode(1, -1), TypeName: t}}})
	if len(operands) != 1 {
		b.refuse("a type takes no parameters; write a number")
	}
	return strings.TrimPrefix(text[1], "::")
}
