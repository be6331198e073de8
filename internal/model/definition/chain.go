package definition

import (
	"maps"
	"slices"
)

// readUpstream makes up the event of a side that reads the join named by v, and turns that join's feed on.
func (p *parser) readUpstream(side *declaredSide, v value) bool {
	name, ok := v.text()
	if !ok {
		return false
	}
	side.Upstream.Join = name
	declared := p.joins[name]
	if declared == nil {
		v.fail("unknown join %q; %s", name, suggest(name, slices.Sorted(maps.Keys(p.joins))))
		return false
	}
	if declared.started && !declared.done {
		v.fail("reading %s makes a cycle of joins; read an event or an earlier join", name)
		return false
	}
	if p.finish(declared); !declared.complete {
		return false
	}
	upstream := &declared.join
	if upstream.Kind == Custom {
		v.fail("%s is a custom join, whose columns are not declared; read its events instead", name)
		return false
	}
	upstream.Changes.Record = true
	side.Upstream.Partitions = upstream.Partitions
	side.Event = Event{Name: name, Fields: upstream.fieldsOf(upstream.Select)}
	if at := side.at.get("aggregate"); at.present() && !readUpstreamAggregate(side, at, *upstream) {
		return false
	}
	return p.cleanly(func() { side.Event.Time = side.at.get("time").field(side.Event, "an event time", timeTypes) })
}

func readUpstreamAggregate(side *declaredSide, v value, upstream Join) bool {
	name, ok := v.text()
	if !ok {
		return false
	}
	var names []string
	for _, a := range upstream.Aggregates {
		names = append(names, a.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		v.fail("%s has no aggregate %q; %s", upstream.Name, name, suggest(name, names))
		return false
	}
	aggregate := upstream.Aggregates[i]
	if !aggregate.Keyed {
		v.fail("%s is not grouped by the key of %s, so it has no feed; add %s to its group_by",
			name, upstream.Name, upstream.keySpelling())
		return false
	}
	side.Upstream.Aggregate = name
	side.Event = Event{Name: upstream.Name + "_" + name, Fields: upstream.fieldsOf(aggregate.GroupBy)}
	for _, column := range aggregate.Values {
		f := Field{Name: column.Name}
		if column.Func == Count {
			f.Type = Bigint
		}
		side.Event.Fields = append(side.Event.Fields, f)
	}
	if function := "on_" + side.Event.Name; len(function) > maxIdentifier {
		v.fail("the function %s would pass %d bytes; shorten the join's or the aggregate's name", function, maxIdentifier)
	}
	return true
}

func (j Join) fieldsOf(list []Column) []Field {
	var fields []Field
	for _, c := range list {
		fields = append(fields, Field{Name: c.Name, Type: j.TypeOf(c.Expr.SQL)})
	}
	return fields
}

func (j Join) isChain() bool { return j.Left.Upstream.Join != "" || j.Right.Upstream.Join != "" }

// checkChain refuses what depends on arrival order, which an upstream's feed does not keep.
// It reports whether the join passed.
func checkChain(j Join, o object) bool {
	if !j.isChain() {
		return true
	}
	return o.p.cleanly(func() {
		const cause = "depends on arrival order, which a side that reads a join does not have"
		if j.Kind.rules().byArrival {
			o.get("kind").fail("%s %s; use asof, or join events", j.Kind, cause)
		}
		if j.Unrevised {
			o.get("revise").fail("false %s; remove it", cause)
		}
		for _, key := range []string{"cutoff", "delay"} {
			if v := o.get(key); v.present() {
				v.failKey("%s; move it to the upstream join", cause)
			}
		}
		if j.Left.Event.Name == j.Right.Event.Name && j.Left.Upstream != j.Right.Upstream {
			o.get("right").fail("two different inputs would both be called %s; rename one of them", j.Left.Event.Name)
		}
	})
}
