package definition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

// readUpstream makes up the event of a side that reads the join named by v.
func (p *parser) readUpstream(side *declaredSide, v value) bool {
	name, ok := v.text()
	if !ok {
		return false
	}
	upstream, err := p.upstream(name)
	if side.Upstream.Join = name; err == nil {
		side.Upstream.Partitions, side.Event = upstream.Partitions, Event{Name: name, Fields: upstream.ResultFields()}
		if v = side.at.get("aggregate"); v.present() {
			if name, ok = v.text(); !ok {
				return false
			}
			err = side.readAggregate(name, *upstream)
		}
	}
	if err != nil {
		if !errors.Is(err, errReported) {
			v.fail("%v", err)
		}
		return false
	}
	return p.cleanly(func() { side.Event.Time = side.at.get("time").field(side.Event, "an event time", timeTypes) })
}

// errReported is for an input that has a problem of its own.
var errReported = errors.New("reported")

// upstream finishes a join that another reads, and turns its feed on.
func (p *parser) upstream(name string) (*Join, error) {
	declared := p.joins[name]
	if declared == nil {
		return nil, fmt.Errorf("unknown join %q; %s", name, words.Suggest(name, slices.Sorted(maps.Keys(p.joins))))
	}
	if declared.started && !declared.done {
		return nil, fmt.Errorf("reading %s makes a cycle of joins; read an event or an earlier join", name)
	}
	switch p.finish(declared); {
	case !declared.complete:
		return nil, errReported
	case declared.join.Kind == Custom:
		return nil, fmt.Errorf("%s is a custom join, whose columns are not declared; read its events instead", name)
	case len(declared.onRead) > 0:
		return nil, fmt.Errorf("%s has no feed, since %s is computed on read; move that part here, or set key: [] there", name, declared.onRead[0])
	}
	declared.join.Changes.Record = true
	return &declared.join, nil
}

// readAggregate makes a side read one of its upstream's aggregates.
func (side *Side) readAggregate(name string, upstream Join) error {
	var names []string
	for _, a := range upstream.Aggregates {
		names = append(names, a.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		return fmt.Errorf("%s has no aggregate %q; %s", upstream.Name, name, words.Suggest(name, names))
	}
	aggregate := upstream.Aggregates[i]
	if !aggregate.Keyed {
		return fmt.Errorf("%s is not grouped by the key of %s, so it has no feed; add %s to its group_by",
			name, upstream.Name, upstream.keySpelling())
	}
	side.Upstream.Aggregate = name
	side.Event = Event{Name: upstream.Name + "_" + name, Fields: upstream.AggregateFields(aggregate)}
	if function := "on_" + side.Event.Name; len(function) > maxIdentifier {
		return fmt.Errorf("the function %s would pass %d bytes; shorten the join's or the aggregate's name", function, maxIdentifier)
	}
	return nil
}

// ResultFields are the columns of the join's results, each with its type where that is plain without a database.
func (j Join) ResultFields() []Field {
	if j.Kind == Query {
		return j.Columns
	}
	return j.fieldsOf(j.Select)
}

// AggregateFields is ResultFields for one of the join's aggregates.
func (j Join) AggregateFields(a Aggregate) []Field {
	fields := j.fieldsOf(a.GroupBy)
	for _, column := range a.Values {
		f := Field{Name: column.Name}
		if column.Func == Count {
			f.Type = Bigint
		}
		fields = append(fields, f)
	}
	return fields
}

func (j Join) fieldsOf(list []Column) []Field {
	var fields []Field
	for _, c := range list {
		fields = append(fields, Field{Name: c.Name, Type: j.TypeOf(c.Expr.SQL)})
	}
	return fields
}

func (j Join) isChain() bool { return j.Left.Upstream.Join != "" || j.Right.Upstream.Join != "" }

// checkChain refuses what depends on arrival order, which neither an upstream's feed nor a table keeps.
// It reports whether the join passed.
func checkChain(j Join, o object) bool {
	read, fix := "a join", "move it to the upstream join"
	if j.Left.Event.Lasts() || j.Right.Event.Lasts() {
		read, fix = "a table or a bucket", "remove it"
	} else if !j.isChain() {
		return true
	}
	return o.p.cleanly(func() {
		cause := "depends on arrival order, which a side that reads " + read + " does not have"
		if j.Kind.rules().byArrival {
			o.get("kind").fail("%s %s; use asof, or join events", j.Kind, cause)
		}
		if j.Unrevised {
			o.get("revise").fail("false %s; remove it", cause)
		}
		o.forbid(cause+"; "+fix, "cutoff", "delay")
		if j.Left.Event.Name == j.Right.Event.Name && j.Left.Upstream != j.Right.Upstream {
			o.get("right").fail("two different inputs would both be called %s; rename one of them", j.Left.Event.Name)
		}
	})
}
