package definition

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/binder"
	"github.com/pgjoin/pgjoin/internal/model/planner"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
	"github.com/pgjoin/pgjoin/internal/model/words"
)

var queryKeys = []string{"query", "key", "partitions", "changes", "ttl", "indexes", "into"}

// readQuery fills a join that is written as SQL, and reports whether it could be planned.
func (p *parser) readQuery(j *Join, o object) bool {
	for key, v := range o.values {
		if !slices.Contains(queryKeys, key) {
			v.failKey("does not go with query; say it in the query, or use a kind")
		}
	}
	j.Kind, j.How, j.StoreResults = Query, Inner, true
	if j.TTL, _ = readTTLs(o.get("ttl"), Forever); j.TTL.Pending != nil {
		o.get("ttl").fail("no row of a query waits for a partner; remove pending")
	}
	if j.TTL.Results != Forever && j.TTL.State == Forever {
		o.get("ttl").fail("results expire that long after the rows that made them, which never do; set state too")
	}
	key := o.get("key")
	if j.OneKey = key.present(); len(key.list()) > 0 {
		key.fail("a query finds its own keys; remove this, or write [] to put all rows in one partition")
	}
	j.Partitions = readPartitions(o.get("partitions"), j.OneKey)
	var named []namedColumn
	j.Access, named = p.readAccess(o)

	at := o.get("query")
	locate, ok := p.readQueryText(j, at)
	if !ok {
		return false
	}
	var broken bool
	j.Sources = p.sources
	plan, err := j.plan(func(schema, name string) (Side, error) {
		side, err := p.findInput(j.Name, schema, name)
		broken = broken || errors.Is(err, errReported)
		return side, err
	})
	if refusal, ok := errors.AsType[*algebra.Refusal](err); ok && !broken {
		p.problems = append(p.problems, problem{locate(refusal.At), at.path + ": " + strings.ReplaceAll(refusal.Text, "\n", " ")})
	}
	if err != nil {
		return false
	}
	j.adopt(plan)
	j.Sources = p.sourcesOf(j.Inputs)
	for _, input := range j.Inputs {
		p.checkVersion(input, j.Name)
	}
	if p.joins[j.Name].onRead = plan.OnRead; len(plan.OnRead) > 0 && j.Changes.Record {
		o.get("changes").failKey("%s is computed on read, so the query has no feed; remove that part, or set key: [] "+
			"to keep it in one partition", plan.OnRead[0])
	}
	checkColumns(named, plan.View.Names, func(namedColumn) string {
		if len(plan.OnRead) == 0 {
			return ""
		}
		return plan.OnRead[0] + " is computed on read, so the results are not stored; remove that part, or set key: [] to keep it in one partition"
	})
	return true
}

// readQueryText gives the function that finds a byte of the query in its file.
func (p *parser) readQueryText(j *Join, v value) (locate func(offset int) Place, ok bool) {
	var text string
	inFile := v.placeIn
	ok = p.cleanly(func() {
		if !v.is(yaml.MappingNode) {
			text, _ = v.text()
			return
		}
		var path string
		path, text = p.readTextFile(v.object("file").need("file", "name the file that holds the SELECT"), "a SELECT")
		inFile = func(offset int) Place { return Place{path, 1, 1}.after(text[:min(offset, len(text))]) }
	})
	if !ok {
		return nil, false
	}
	// YAML joins the lines of any text but one after a |, and a comment would then swallow the next line.
	tokens, _ := sqlscan.Scan(text)
	for _, t := range tokens {
		if t.Kind == sqlscan.LineComment && inFile(t.Start).Line != inFile(t.Start+len(strings.TrimSpace(text[t.Start:t.End]))-1).Line {
			p.problems = append(p.problems, problem{inFile(t.Start), v.path + ": YAML joins these lines, so this comment would hide the next; write query: | to keep them apart"})
			return nil, false
		}
	}
	start := len(text) - len(strings.TrimLeft(text, " \t\n"))
	j.Query, j.Place = strings.TrimRight(text[start:], " \t\n"), inFile(start)
	return func(offset int) Place { return inFile(start + offset) }, true
}

// findInput resolves a name in FROM. An event comes before a join of its name.
func (p *parser) findInput(reader, schema, name string) (side Side, err error) {
	if event := p.events[name]; event != nil && schema == "" {
		if !event.sound {
			err = errReported
		}
		return Side{Event: event.event}, err
	}
	join, aggregate := splitName(schema, name)
	switch {
	case len(p.events) == 0:
		return side, errReported
	case p.joins[join] == nil && p.events[schema+"."+name] != nil:
		return side, fmt.Errorf("a dot parts a join from its aggregate; write the event's name in quotes, as %q", schema+"."+name)
	case p.joins[join] == nil && schema != "" && p.events[name] != nil:
		return side, fmt.Errorf("an event has no schema; write %s alone", name)
	case p.joins[join] == nil && schema == "public":
		return side, fmt.Errorf("a query reads a table through an event; declare one with `table: public.%s`, and name that", name)
	case p.joins[join] == nil:
		known := slices.Concat(slices.Sorted(maps.Keys(p.events)), slices.Sorted(maps.Keys(p.joins)))
		known = slices.DeleteFunc(known, func(other string) bool { return other == reader && p.events[other] == nil })
		return side, fmt.Errorf("there is no event or join named %q; %s", join, words.SuggestName(join, known))
	}
	upstream, err := p.upstream(join)
	if err != nil {
		return side, err
	}
	side = Side{Event: Event{Name: join, Fields: upstream.ResultFields()}, Upstream: Upstream{Join: join, Partitions: upstream.Partitions}}
	if aggregate != "" {
		err = side.readAggregate(aggregate, *upstream)
	}
	return side, err
}

// splitName gives the join that a name in FROM may stand for, and its aggregate if that is meant.
func splitName(schema, name string) (join, aggregate string) {
	switch {
	case schema == "":
		return name, ""
	case name == "results":
		return schema, ""
	}
	return schema, name
}

// InputNames are those of the join's Inputs.
func (j Join) InputNames() (names []string) {
	for _, in := range j.Inputs {
		names = append(names, in.Event.Name)
	}
	return names
}

// Plan gives the steps of a query that has been checked.
func (j Join) Plan() (*planner.Plan, error) {
	inputs := j.Inputs
	return j.plan(func(schema, name string) (Side, error) {
		join, aggregate := splitName(schema, name)
		for _, in := range inputs {
			if in.Upstream.Join == join && in.Upstream.Aggregate == aggregate || in.Upstream.Join == "" && schema == "" && in.Event.Name == name {
				return in, nil
			}
		}
		return Side{}, fmt.Errorf("%s is not among the join's inputs", name)
	})
}

// plan sets the inputs, in the order in which the query first names them.
func (j *Join) plan(find func(schema, name string) (Side, error)) (*planner.Plan, error) {
	j.Inputs = nil
	options := planner.Options{Partitions: j.Partitions, OneKey: j.OneKey, Feed: j.Changes.Record, Indexed: slices.Concat(j.Lookups()...)}
	bound, err := binder.Bind(j.Query, func(schema, name string) (binder.Relation, error) {
		side, err := find(schema, name)
		if err != nil {
			return binder.Relation{}, err
		}
		i := slices.IndexFunc(j.Inputs, func(other Side) bool { return other.Event.Name == side.Event.Name })
		if i < 0 {
			version := slices.IndexFunc(side.Event.Fields, func(f Field) bool { return f.Name == side.Event.Version })
			options.Inputs = append(options.Inputs, planner.Input{
				Version: version, Feed: side.Upstream.Join != "", Lasts: side.Event.Lasts(), Copies: j.HasCopies(side),
			})
			i, j.Inputs = len(j.Inputs), append(j.Inputs, side)
		} else if j.Inputs[i].Upstream != side.Upstream {
			return binder.Relation{}, fmt.Errorf("two different inputs would both be called %s; rename one of them", side.Event.Name)
		}
		relation := binder.Relation{Input: i, ID: side.Event.ID}
		for _, f := range side.Event.Fields {
			if !f.Added {
				relation.Fields = append(relation.Fields, binder.Field{Name: f.Name, Type: algebra.Type(f.Type)})
			}
		}
		return relation, nil
	})
	if err != nil {
		return nil, err
	}
	if len(j.Inputs) == 0 {
		return nil, &algebra.Refusal{Text: "the query reads no event and no join; name one in FROM"}
	}
	return planner.New(bound, options)
}

// adopt takes from a plan what other joins and the workers need to know.
func (j *Join) adopt(plan *planner.Plan) {
	for i, name := range plan.View.Names {
		j.Columns = append(j.Columns, Field{Name: name, Type: Type(plan.View.Columns[i].Type)})
	}
	for i, n := range plan.Inputs {
		events := n.Op.(*planner.Events)
		j.Inputs[i].Key = []string{}
		for _, column := range events.Route {
			j.Inputs[i].Key = append(j.Inputs[i].Key, j.Inputs[i].Event.Fields[slices.Index(events.Fields, column)].Name)
		}
	}
}
