package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/binder"
)

// Input is an event or a feed that a query reads.
type Input struct {
	// Version is the place of the field that holds it, or -1.
	Version int
	Feed    bool
	// Lasts says that its rows never expire.
	Lasts bool
	// Copies says that it has deletes but no id. Equal rows then share a key, by which a worker finds one of them.
	Copies bool
}

// Options are what a plan depends on beside its query.
type Options struct {
	Inputs     []Input
	Partitions int
	// OneKey is `key: []`, which lets a step have all rows at once.
	OneKey bool
	// Feed says that the changes of the results are recorded.
	Feed bool
	// Indexed names the columns of the results that have to be columns of a table.
	Indexed []string
}

type builder struct {
	Options
	namer *algebra.Namer
	plan  *Plan
	// built has the nodes that Stored leaves stand for in the trees that the builder makes for itself.
	built  []*Node
	stores map[*Node]*Node
	// equal has the columns that joins compare.
	equal []algebra.Columns
}

// New plans a query, whose tree it uses up. Its error is an *algebra.Refusal.
func New(query binder.Result, options Options) (plan *Plan, err error) {
	defer algebra.CatchRefusal(&err)
	b := &builder{Options: options, namer: query.Namer, stores: map[*Node]*Node{}}
	b.plan = &Plan{View: query.Query, Inputs: make([]*Node, len(options.Inputs)), Scalars: query.Scalars}
	shown := query.Read()
	rel := prune(query.Rel, shown)
	separateTime(rel)
	carryGuards(rel)
	rel = b.pushDown(b.lift(rel), nil)
	rel = prune(b.limitRanks(rel, nil), shown)
	b.plan.View.Rel = b.view(rel)
	b.plan.testsNulls = query.NotIn && len(b.plan.OnRead) > 0
	breakTies(b.plan.View.Rel)
	if view := &b.plan.View; len(view.Order) > 0 {
		view.Order = thenBy(view.Order, identity(view.Rel))
	}
	b.finish(b.plan.View.Read().With(algebra.Used(b.plan.View.Rel)...))
	return b.plan, nil
}

// finish numbers the nodes that the view depends on, and leaves each only the columns that are read later.
func (b *builder) finish(shown algebra.Columns) {
	p := b.plan
	hops, needs := map[*Node]int{}, map[*Node]algebra.Columns{}
	var visit func(*Node)
	visit = func(n *Node) {
		if n.Number > 0 {
			return
		}
		for _, in := range n.Inputs {
			visit(in)
			hops[n] = max(hops[n], hops[in])
		}
		if n.Exchange() != nil {
			hops[n]++
		}
		p.Nodes, p.Hops = append(p.Nodes, n), max(p.Hops, hops[n])
		if n.Number = len(p.Nodes); n.Table != nil {
			n.Table.Key, n.Table.Unique = n.keyed(), n.oneRowToAKey()
		}
	}
	for i := range p.Inputs {
		// The events of an input that cannot change the results are only counted.
		if p.Inputs[i] == nil {
			p.Inputs[i] = &Node{Op: &Events{Input: i}}
		}
		visit(p.Inputs[i])
	}
	for _, n := range p.Kept {
		visit(n)
		needs[n] = shown
	}
	p.cutSteps(hops)
	p.planExpiry()
	b.widenKeys()
	for _, n := range slices.Backward(p.Nodes) {
		n.Columns = n.Columns.Within(needs[n].With(n.kept()...))
		if op, ok := n.Op.(*Map); ok {
			op.Body = narrow(op.Body, n.Columns)
		}
		for _, in := range n.Inputs {
			needs[in] = needs[in].With(n.Columns...).With(n.Op.uses()...)
		}
		if union, ok := n.Op.(*Union); ok {
			for i, in := range n.Inputs {
				needs[in] = needs[in].With(algebra.ColumnsOf(union.Of(i, n.Columns)...)...)
			}
		}
	}
}

// kept lists the columns that a node needs of its own rows.
func (n *Node) kept() (columns algebra.Columns) {
	if n.Table != nil {
		for _, sort := range slices.Concat(slices.Concat(n.Table.Orders...), n.Table.ReadOrder) {
			columns = columns.With(sort.By.Column)
		}
	}
	switch op := n.Op.(type) {
	case *Events:
		return columns.With(op.Version)
	case *Clock:
		return columns.With(op.Value, op.Flag)
	case *Rerun:
		return columns.With(op.By...)
	case *Partial:
		return n.Columns
	case *Rekey:
		return columns.With(op.Key.Columns()...)
	}
	return columns
}

// Of gives an input's values for some of the outputs.
func (u *Union) Of(input int, columns algebra.Columns) []*algebra.Expr {
	values := make([]*algebra.Expr, len(columns))
	for i, c := range columns {
		if values[i] = u.Values[input][slices.Index(u.Outputs, c)]; values[i] == nil {
			values[i] = algebra.Constant("NULL", "")
		}
	}
	return values
}

func (*Events) uses() algebra.Columns    { return nil }
func (*Constant) uses() algebra.Columns  { return nil }
func (*Union) uses() algebra.Columns     { return nil }
func (*Store) uses() algebra.Columns     { return nil }
func (m *Map) uses() algebra.Columns     { return algebra.Used(m.Body) }
func (p *Partial) uses() algebra.Columns { return algebra.Used(p.Body) }
func (c *Clock) uses() algebra.Columns   { return algebra.Columns{c.Value} }
func (r *Rekey) uses() algebra.Columns   { return r.Key.Columns() }

func (j *Join) uses() algebra.Columns {
	return algebra.ColumnsOf(j.On...).With(j.Required[0]...).With(j.Required[1]...)
}

func (r *Rerun) uses() algebra.Columns { return algebra.Used(r.Body).With(r.By...) }

func (g *Group) uses() algebra.Columns {
	used := g.Columns()
	for _, m := range g.Measures {
		used = used.With(m.Removed, m.Of)
	}
	return used
}
