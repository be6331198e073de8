package generate

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// withoutNewColumns gives a chain as it stays when its upstreams only gain columns, which it need not store.
func withoutNewColumns(old, join definition.Join) definition.Join {
	keep := func(old definition.Side, side *definition.Side) {
		if side.Upstream.Join != "" && side.Upstream == old.Upstream && hasFields(side.Event, old.Event.Fields) {
			side.Event.Fields = old.Event.Fields
		}
	}
	keep(old.Left, &join.Left)
	keep(old.Right, &join.Right)
	if join.Query == old.Query && len(join.Inputs) == len(old.Inputs) && slices.Equal(namesOf(join.Columns), namesOf(old.Columns)) {
		join.Inputs = slices.Clone(join.Inputs)
		for i := range join.Inputs {
			keep(old.Inputs[i], &join.Inputs[i])
		}
	}
	return join
}

func namesOf(fields []definition.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

func hasFields(event definition.Event, fields []definition.Field) bool {
	return !slices.ContainsFunc(fields, func(f definition.Field) bool {
		found, ok := event.Field(f.Name)
		return !ok || found.Type != f.Type
	})
}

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
	var names []string
	var columns []definition.Column
	if side.Upstream.Aggregate == "" {
		names = namesOf(upstream.ResultFields())
	}
	for _, a := range upstream.Aggregates {
		if a.Name == side.Upstream.Aggregate {
			columns = a.GroupBy
			for _, value := range a.Values {
				names = append(names, value.Name)
			}
		}
	}
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return upstream.Changes.Record &&
		!slices.ContainsFunc(side.Event.Fields, func(f definition.Field) bool { return !slices.Contains(names, f.Name) })
}
