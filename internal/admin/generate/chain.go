package generate

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// asInstalled gives the joins as a database has them after the changes, so that a later change knows a chain's columns.
func asInstalled(before, joins []definition.Join, changes []Change) []definition.Join {
	joins = slices.Clone(joins)
	for i, join := range joins {
		if c := changeOf(changes, join.Name); c != nil {
			joins[i] = c.to
		} else {
			joins[i], _ = find(before, join.Name)
		}
	}
	return joins
}

func changeOf(changes []Change, name string) *Change {
	if i := slices.IndexFunc(changes, func(c Change) bool { return c.join() == name }); i >= 0 {
		return &changes[i]
	}
	return nil
}

// settleChains has joins created again where a chain and its upstream leave no other way. Upstreams come first.
func settleChains(changes []Change, to []definition.Join) {
	for _, c := range slices.Backward(changes) {
		for _, side := range c.to.Reads() {
			upstream := changeOf(changes, side.Upstream.Join)
			if c.action != "" && c.action != alter && upstream != nil && upstream.action == rebuild && !feeds(upstream.from, side) {
				upstream.action = recreate
				upstream.obstacle = c.join() + " needs the new one at once; to keep the data, change and rebuild " +
					upstream.join() + " first"
			}
		}
	}
	// A chain's position in its upstream's feed means nothing once that feed starts over.
	for i := range changes {
		c := &changes[i]
		for _, side := range c.from.Reads() {
			if upstream := changeOf(changes, side.Upstream.Join); c.action != drop && upstream != nil &&
				(upstream.action == recreate || upstream.action == drop) {
				c.to, _ = find(to, c.join())
				c.action, c.obstacle = recreate, "the feed of "+upstream.join()+" does not go on"
			}
		}
	}
}

// feeds reports whether a join's feed has all that a side reads.
func feeds(upstream definition.Join, side definition.Side) bool {
	names := definition.Names(upstream.ResultFields())
	if side.Upstream.Aggregate != "" {
		names = nil
	}
	for _, a := range upstream.Aggregates {
		if a.Name == side.Upstream.Aggregate {
			names = definition.Names(upstream.AggregateFields(a))
		}
	}
	return upstream.Changes.Record &&
		!slices.ContainsFunc(side.Event.Fields, func(f definition.Field) bool { return !slices.Contains(names, f.Name) })
}
