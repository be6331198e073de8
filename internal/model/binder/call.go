package binder

import (
	"slices"
	"strings"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// calls gathers the aggregates and window functions of one SELECT. Its expressions read their results as columns.
type calls struct {
	aggregates []*algebra.Call
	windows    []*windowCall
	// named is the WINDOW clause, own has the columns of FROM, and order is that in which FROM gives its rows.
	named []*pg.Node
	own   algebra.Columns
	order []algebra.Sort
}

func (c *calls) results() algebra.Columns {
	results := algebra.Results(c.aggregates)
	for _, w := range c.windows {
		results = append(results, w.Result)
	}
	return results
}

// builtIn gives a function's name if that may be one of PostgreSQL's own.
func builtIn(path []string) string {
	if len(path) == 1 || path[0] == "pg_catalog" {
		return path[len(path)-1]
	}
	return ""
}

// functionName leaves a name that is known to need no quotes without them.
func functionName(path []string) string {
	if len(path) == 1 && slices.Contains(aggregates, path[0]) {
		return path[0]
	}
	quoted := make([]string, len(path))
	for i, part := range path {
		quoted[i] = sqlscan.QuoteName(part)
	}
	return strings.Join(quoted, ".")
}

func (b *binder) function(s *scope, node *pg.Node) *algebra.Expr {
	f := node.GetFuncCall()
	at := b.moveTo(f.Location)
	path := names(f.Funcname)
	name := builtIn(path)
	switch {
	case name == "now" || name == "transaction_timestamp":
		return now()
	case slices.Contains(clockFunctions, name), name == "age" && len(f.Args) == 1:
		b.refuse("%s reads the server's clock; compare a row's time with now(), which is stream time", name)
	case slices.Contains(volatileFunctions, name):
		b.refuse("%s can give another value each time, so its results could not be retracted; "+
			"have the producer send the value, or call it when you read the results", name)
	case foreignFunctions[name] != "" && len(path) == 1:
		b.refuse("PostgreSQL has no %s; %s. If the function is your own, put its schema before it", name, foreignFunctions[name])
	case f.Over != nil:
		return b.window(s, f)
	case slices.Contains(aggregates, name) || f.AggStar || f.AggDistinct || f.AggFilter != nil || len(f.AggOrder) > 0:
		return b.aggregate(s, b.call(&scope{outer: s}, f))
	}
	e := b.opaque(s, node)
	e.Name, e.Type, e.Atomic, e.At = name, resultType(name, e.Args), true, at
	if _, e.Set = setFunctions[name]; !e.Set {
		b.Scalars = append(b.Scalars, path[len(path)-1])
	}
	return e
}

func (b *binder) call(s *scope, f *pg.FuncCall) *algebra.Call {
	path, at := names(f.Funcname), b.at
	call := &algebra.Call{
		Name: builtIn(path), Function: functionName(path), At: at, Args: b.exprs(s, f.Args), Order: b.sorts(s, f.AggOrder),
		Star: f.AggStar, Distinct: f.AggDistinct, Variadic: f.FuncVariadic, WithinGroup: f.AggWithinGroup,
	}
	if f.AggFilter != nil {
		call.Filter = b.condition(s, f.AggFilter)
	}
	b.at = call.At
	return call
}

func (b *binder) sorts(s *scope, items []*pg.Node) (order []algebra.Sort) {
	for _, item := range items {
		sort := b.direction(item.GetSortBy())
		sort.By = b.expr(s, item.GetSortBy().Node)
		order = append(order, sort)
	}
	return order
}

func (b *binder) aggregate(s *scope, call *algebra.Call) *algebra.Expr {
	if s.calls == nil {
		b.refuse("an aggregate is not allowed here; use HAVING, or compute it in a subquery")
	}
	var read algebra.Columns
	for _, slot := range call.Slots() {
		if read = read.With((*slot).Columns()...); (*slot).ReturnsSet() {
			b.refuse("an aggregate cannot take a set-returning function; call that in FROM")
		}
	}
	if len(read) > 0 && !read.Meets(s.calls.own) {
		b.refuse("this aggregate reads only columns of the outer query; compute it there")
	}
	if len(call.Order) == 0 && !call.Distinct && strings.Contains(call.Name, "_agg") {
		call.Order = slices.Clone(s.calls.order)
	}
	printer := new(algebra.Printer)
	if i := slices.IndexFunc(s.calls.aggregates, func(c *algebra.Call) bool { return printer.Call(c) == printer.Call(call) }); i >= 0 {
		return algebra.Ref(s.calls.aggregates[i].Result)
	}
	call.Result = b.Namer.New(call.Name, resultType(call.Name, call.Args))
	call.Result.Label = call.Describe()
	s.calls.aggregates = append(s.calls.aggregates, call)
	return algebra.Ref(call.Result)
}
