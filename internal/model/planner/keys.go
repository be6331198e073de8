package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// Key says how a locator or a partition follows from a row. One with no parts is the same for all rows, and lies in the first partition.
type Key struct {
	Parts []Part
	// Common is set where the sides of a join must bring their hashed values to one type.
	Common *Common
	// Rekey is what computes it, unless the worker does.
	Rekey *Rekey
}

// Part is a value of a Key, which each of the columns holds. One that is not Exact is hashed, so two values may share a key.
type Part struct {
	Same  algebra.Columns
	Exact bool
}

// Common has, for each side, its node and its hashed columns.
type Common struct {
	Sides   []*Node
	Columns [][]*algebra.Column
}

func newKey(columns []*algebra.Column) *Key {
	key := new(Key)
	for _, c := range columns {
		key.Parts = append(key.Parts, Part{Same: algebra.Columns{c}, Exact: c.Type.Encodable()})
	}
	return key
}

// Exact reports whether rows with one locator have equal values.
func (k *Key) Exact() bool {
	return !slices.ContainsFunc(k.Parts, func(p Part) bool { return !p.Exact })
}

// Columns has one for each part.
func (k *Key) Columns() (columns algebra.Columns) {
	for _, part := range k.Parts {
		columns = append(columns, part.Same[0])
	}
	return columns
}

// Hashed has a column for each part that is not exact.
func (k *Key) Hashed() (columns []*algebra.Column) {
	for _, part := range k.Parts {
		if !part.Exact {
			columns = append(columns, part.Same[0])
		}
	}
	return columns
}

func (k *Key) all() (columns algebra.Columns) {
	for _, part := range k.Parts {
		columns = columns.With(part.Same...)
	}
	return columns
}

// within reports whether rows that agree in the columns agree in the key.
func (k *Key) within(columns algebra.Columns) bool {
	return k != nil && !slices.ContainsFunc(k.Parts, func(p Part) bool { return !p.Same.Meets(columns) })
}

// places gives the place among the columns of each part, or nil unless all are exact and there.
func (k *Key) places(columns []*algebra.Column) []int {
	if !k.within(columns) || !k.Exact() {
		return nil
	}
	places := []int{}
	for _, part := range k.Parts {
		places = append(places, slices.IndexFunc(columns, func(c *algebra.Column) bool { return part.Same.Has(c) }))
	}
	return places
}

// is reports whether the key is that of exactly these columns, in their order.
func (k *Key) is(columns []*algebra.Column) bool {
	return k != nil && k.Exact() && slices.EqualFunc(k.Parts, columns, func(p Part, c *algebra.Column) bool { return p.Same.Has(c) })
}

// rename gives nil if a part is left with no column.
func (k *Key) rename(to func(part int, same algebra.Columns) algebra.Columns) *Key {
	if k == nil {
		return nil
	}
	renamed := &Key{Common: k.Common, Rekey: k.Rekey}
	for i, part := range k.Parts {
		if part.Same = to(i, part.Same); len(part.Same) == 0 {
			return nil
		}
		renamed.Parts = append(renamed.Parts, part)
	}
	return renamed
}

// route is the Events nodes that a node's rows come from, each with the field that a column holds.
// It is nil unless the worker could send all of them to the partition of that column.
func (n *Node) route(column *algebra.Column) map[*Events]*algebra.Column {
	if !n.Columns.Has(column) {
		return nil
	}
	switch op := n.Op.(type) {
	case *Events:
		if !op.routed && column.Type.Encodable() && (op.anyRoute || op.ID.Has(column)) {
			return map[*Events]*algebra.Column{op: column}
		}
	case *Map:
		return n.Inputs[0].route(op.origin(column))
	case *Clock:
		return n.Inputs[0].route(column)
	case *Union:
		all := map[*Events]*algebra.Column{}
		for i, in := range n.Inputs {
			found := in.route(op.Of(i, algebra.Columns{column})[0].Column)
			if found == nil || column.Type == "" {
				return nil
			}
			for events, field := range found {
				if all[events] != nil && all[events] != field {
					return nil
				}
				all[events] = field
			}
		}
		return all
	}
	return nil
}

// routeBy has the worker send a node's events to the partitions of the columns, if it can.
func (n *Node) routeBy(columns []*algebra.Column) {
	routes := map[*Events]algebra.Columns{}
	for _, c := range columns {
		found := n.route(c)
		if found == nil {
			clear(routes)
			break
		}
		for events, field := range found {
			routes[events] = append(routes[events], field)
		}
	}
	for events, fields := range routes {
		events.Route = fields
	}
	n.fixRoutes()
}

// fixRoutes is for a node whose keys something is about to rely on.
func (n *Node) fixRoutes() {
	if events, ok := n.Op.(*Events); ok {
		events.routed = len(events.Route) > 0
	}
	for _, in := range n.Inputs {
		in.fixRoutes()
	}
}

// routeWithin is routeBy for as many of the columns as the worker can use.
func (n *Node) routeWithin(columns algebra.Columns) {
	n.routeBy(slices.DeleteFunc(slices.Clone(columns), func(c *algebra.Column) bool { return n.route(c) == nil }))
}

// keyBy gives a node whose locator is that of the columns, and whose rows lie together if they agree in those.
func (b *builder) keyBy(n *Node, columns algebra.Columns) *Node {
	n.routeWithin(columns)
	rekey := &Rekey{Key: newKey(columns)}
	if b.Partitions > 1 && !n.spread().within(columns) {
		rekey.To = rekey.Key
	} else if key := n.keyed(); key.within(columns) && key.all().Has(columns...) {
		return n
	}
	return rekey.after(n)
}

func (r *Rekey) after(n *Node) *Node {
	r.Key.Rekey = r
	_, r.Additive = n.Op.(*Partial)
	source := n
	for isMap(source) {
		source = source.Inputs[0]
	}
	events, fromEvents := source.Op.(*Events)
	oneSender := fromEvents && (source.Table == nil || !events.anyRoute)
	r.Moves = !r.Additive && !oneSender
	return &Node{Op: r, Inputs: []*Node{n}, Columns: n.Columns}
}

func isMap(n *Node) bool {
	_, ok := n.Op.(*Map)
	return ok
}

// keyTogether gives each side of a join the same key, and brings the rows of a key to one partition.
// Each side has as many columns, of which those at one place are compared.
func (b *builder) keyTogether(sides []*Node, columns [][]*algebra.Column) *Key {
	var exact, hashed []int
	for i, c := range columns[0] {
		for _, side := range columns {
			b.equal = append(b.equal, algebra.Columns{c, side[i]})
		}
		if slices.ContainsFunc(columns, func(side []*algebra.Column) bool { return side[i].Type != c.Type }) || !c.Type.Encodable() {
			hashed = append(hashed, i)
		} else {
			exact = append(exact, i)
		}
	}
	spread := b.spreadOf(sides, columns, exact)
	order := slices.Concat(spread, slices.DeleteFunc(slices.Clone(exact), func(i int) bool { return slices.Contains(spread, i) }), hashed)
	var common *Common
	if len(hashed) > 0 {
		common = &Common{Sides: slices.Clone(sides)}
		for _, side := range columns {
			common.Columns = append(common.Columns, at(side, hashed))
		}
	}

	for i, n := range sides {
		n.routeBy(at(columns[i], spread))
	}
	var key *Key
	for i, n := range slices.Backward(sides) {
		key = newKey(at(columns[i], order))
		for part := range hashed {
			key.Parts[len(exact)+part].Exact, key.Common = false, common
		}
		rekey := &Rekey{Key: key}
		switch by := at(columns[i], spread); {
		case b.Partitions == 1:
		case len(spread) == len(order), len(spread) == 0:
			if common != nil || !n.spread().is(at(columns[i], order)) {
				rekey.To = key
			}
		case !n.spread().is(by):
			rekey.To = newKey(by)
		}
		if rekey.To != nil || common != nil || !n.keyed().is(at(columns[i], order)) {
			sides[i] = rekey.after(n)
		}
	}
	return key
}

// spreadOf chooses the places of the columns that decide the partition, so that as few sides as possible need an exchange.
func (b *builder) spreadOf(sides []*Node, columns [][]*algebra.Column, exact []int) (best []int) {
	routable := func(side int) []int {
		return slices.DeleteFunc(slices.Clone(exact), func(i int) bool { return sides[side].route(columns[side][i]) == nil })
	}
	stays := func(places []int) (count int) {
		for i, n := range sides {
			if own := routable(i); n.spread().is(at(columns[i], places)) || !slices.ContainsFunc(places, func(p int) bool { return !slices.Contains(own, p) }) {
				count++
			}
		}
		return count
	}
	best = exact
	for i, n := range sides {
		for _, places := range [][]int{routable(i), n.spread().places(columns[i])} {
			if len(places) > 0 && !slices.ContainsFunc(places, func(p int) bool { return !slices.Contains(exact, p) }) && stays(places) > stays(best) {
				best = places
			}
		}
	}
	return best
}

func at(columns []*algebra.Column, places []int) []*algebra.Column {
	picked := make([]*algebra.Column, len(places))
	for i, place := range places {
		picked[i] = columns[place]
	}
	return picked
}
