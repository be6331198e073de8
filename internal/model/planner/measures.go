package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// measuring is a Group that is being built, with the calls of the Partial before it.
type measuring struct {
	*builder
	*Group
	retracts bool
	calls    []*algebra.Call
}

// plainGroup totals each batch before any exchange, so that a hot key costs a row for each batch. Only an extreme that
// can be retracted needs the rows themselves.
func (b *builder) plainGroup(n *Node, r *algebra.Group) *Node {
	m := &measuring{builder: b, Group: &Group{Keys: r.Keys}, retracts: !n.AppendOnly()}
	if m.retracts && len(r.Keys) > 0 {
		m.Rows = m.count(nil, "rows")
	}
	for _, call := range r.Calls {
		m.add(call)
	}
	n.routeWithin(r.Keys)
	var rows []*Node
	if m.retracts && slices.ContainsFunc(r.Calls, isExtreme) {
		n = m.sortValues(n)
		rows = []*Node{n}
	}
	n = b.keyBy(partial(n, r.Keys, m.calls), r.Keys)
	if n.Exchange() != nil {
		n = partial(n, r.Keys, m.again())
	}
	m.Key = n.keyed()
	return &Node{Op: m.Group, Inputs: append([]*Node{n}, rows...), Columns: r.Outputs(), Table: &Table{Keyed: true}}
}

func partial(n *Node, keys algebra.Columns, calls []*algebra.Call) *Node {
	body := &algebra.Group{In: leafOf(0, n), Keys: keys, Calls: calls}
	if key := n.keyed(); len(keys) > 0 && key.within(keys) {
		body.Keys = algebra.Columns{Locator}.With(keys...)
	}
	return &Node{Op: &Partial{Body: body}, Inputs: []*Node{n}, Columns: keys.With(algebra.Results(calls)...)}
}

// sortValues gives a node whose rows can be read in the order of each extreme.
func (m *measuring) sortValues(n *Node) *Node {
	var orders [][]algebra.Sort
	for _, measure := range m.Measures {
		if measure.Of != nil {
			orders = append(orders, []algebra.Sort{{By: algebra.Ref(measure.Of)}})
			n = m.indexable(n, orders[len(orders)-1])
		}
	}
	n = ranked(m.keyBy(n, m.Keys), orders...)
	for i := range m.Measures {
		if measure := &m.Measures[i]; measure.Of != nil {
			_, measure.Order = m.inOrder(n, []algebra.Sort{{By: algebra.Ref(measure.Of)}})
			n.keepBest(Best{By: m.Keys, Order: measure.Order, Reverse: measure.Fold == Greatest})
		}
	}
	return n
}

// again gives the calls that total the subtotals of several partitions.
func (m *measuring) again() (calls []*algebra.Call) {
	for _, call := range m.calls {
		function := call.Function
		if slices.ContainsFunc(m.Totals, func(t Total) bool { return t.Result == call.Result }) {
			// It is a null, and must keep its type.
			function = "max"
		}
		calls = append(calls, &algebra.Call{Result: call.Result, Function: function, Args: []*algebra.Expr{algebra.Ref(call.Result)}})
	}
	return calls
}

func (m *measuring) add(call *algebra.Call) {
	var value *algebra.Expr
	counted := call.Filter
	if !call.Star {
		value = call.Args[0]
		counted = both(call.Filter, algebra.Format(algebra.Boolean, "? IS DISTINCT FROM NULL", value))
	}
	switch name := call.Name; {
	case name == "count":
		m.measure(call.Result, Count, "sum", algebra.Ref(Diff), counted)
	case name == "sum" || name == "avg":
		m.addSum(call, counted)
	case isExtreme(call) && m.retracts:
		removed := m.namer.New("removed", "")
		m.measure(call.Result, folds[name], name, value, algebra.Compare(algebra.Ref(Diff), ">", algebra.Constant("0", "")))
		m.call(removed, name, value, algebra.Compare(algebra.Ref(Diff), "<", algebra.Constant("0", "")))
		m.Measures[len(m.Measures)-1].Removed, m.Measures[len(m.Measures)-1].Of = removed, value.Column
	case !m.retracts:
		m.measure(call.Result, folds[name], name, value, call.Filter)
	default:
		m.Totals = append(m.Totals, Total{
			Result: call.Result, Function: name, Count: m.count(counted, "values"), Sum: m.count(both(call.Filter, value), "trues"),
		})
	}
}

var folds = map[string]Fold{"min": Least, "max": Greatest, "bool_and": Least, "every": Least, "bool_or": Greatest}

func both(a, b *algebra.Expr) *algebra.Expr { return algebra.All(append(a.Conjuncts(), b)...) }

func (m *measuring) addSum(call *algebra.Call, counted *algebra.Expr) {
	value := call.Args[0]
	signed := func(function string) *algebra.Expr {
		e := algebra.Format("", "pgjoin."+function+"(?)", value)
		if e.Atomic = true; !m.retracts {
			return e
		}
		return algebra.Format("", "CASE WHEN ? > 0 THEN ? ELSE -? END", algebra.Ref(Diff), e, e)
	}
	total := Total{Result: call.Result, Function: call.Name, Count: m.count(counted, "values")}
	total.Sum = m.shared("total", Sum, signed("_summand"), call.Filter)
	if value.Type != algebra.Bigint {
		total.Marks = m.shared("marks", Sum, signed("_mark"), call.Filter)
	}
	// A null of the aggregate's type, which only Postgres knows.
	m.call(call.Result, call.Name, value, algebra.Any())
	m.Totals = append(m.Totals, total)
}

func (m *measuring) count(filter *algebra.Expr, label string) *algebra.Column {
	return m.shared(label, Count, algebra.Ref(Diff), filter)
}

// shared gives a measure that adds up a value, and makes it unless the group has it.
func (m *measuring) shared(label string, fold Fold, value, filter *algebra.Expr) *algebra.Column {
	printer, wanted := new(algebra.Printer), &algebra.Call{Function: "sum", Args: []*algebra.Expr{value}, Filter: filter}
	if i := slices.IndexFunc(m.calls, func(call *algebra.Call) bool { return printer.Call(call) == printer.Call(wanted) }); i >= 0 {
		return m.calls[i].Result
	}
	column := m.namer.New(label, "")
	m.measure(column, fold, "sum", value, filter)
	return column
}

func (m *measuring) measure(column *algebra.Column, fold Fold, function string, value, filter *algebra.Expr) {
	m.call(column, function, value, filter)
	m.Measures = append(m.Measures, Measure{Column: column, Fold: fold})
}

func (m *measuring) call(result *algebra.Column, function string, value, filter *algebra.Expr) {
	m.calls = append(m.calls, &algebra.Call{Result: result, Function: function, Args: []*algebra.Expr{value}, Filter: filter})
}
