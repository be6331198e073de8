package sqlgen

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// flow is a join that is written as SQL, with the nodes that keep it current.
type flow struct {
	*step
	Planned *planner.Plan
	Nodes   []*node
}

func newFlow(join definition.Join) *flow {
	f := &flow{step: &step{Join: join, Schema: ident(join.Name)}}
	for i, side := range join.Inputs {
		f.Inputs = append(f.Inputs, &input{f.step, side, i})
	}
	if f.Planned, f.err = join.Plan(); f.err != nil {
		return f
	}
	for _, planned := range f.Planned.Nodes {
		n := &node{flow: f, Node: planned}
		for _, in := range planned.Inputs {
			n.In = append(n.In, f.node(in))
			f.node(in).readers = append(f.node(in).readers, n)
		}
		f.Nodes = append(f.Nodes, n)
	}
	return f
}

func (f *flow) node(n *planner.Node) *node { return f.Nodes[n.Number-1] }

// operators gives the nodes, each as what writes the SQL for its sort.
func (f *flow) operators() []operator { return mapped(f.Nodes, (*node).operator) }

func planQuery(join definition.Join, carriedOver bool) Plan {
	f := newFlow(join)
	if f.err != nil {
		return Plan{Overview: run("use settings", f), last: run("distribute", f), step: f.step}
	}
	f.checkEvents()
	passes := each(those(f.Inputs, (*input).Filtered), func(in *input) Statement { return run("passes", filter{input: in, Function: in.Passes()}) })

	p := Plan{Overview: run("query overview", f), afterTables: []Statement{run("finish tables", f)}, last: run("finish query", f), step: f.step}
	p.Types = sequence(each(f.Inputs, (*input).fieldsType),
		when(!carriedOver, each(f.fed(), func(in *input) Statement { return run("check query feed", in) })),
		f.checks(), run("check query", f), each(f.operators(), operator.types)).Body
	p.Working = sequence(each(f.Inputs, (*input).eventType), when(len(passes.Body) > 0, run("user functions", userFunctions{f.step, passes.Body}))).Body
	for _, op := range f.operators() {
		p.Tables, p.Functions = append(p.Tables, op.tables()...), append(p.Functions, op.functions()...)
	}
	p.Tables = append(p.Tables, optional(len(f.Exchanges()) > 0, f.outbox())...)
	p.Tables = append(p.Tables, f.forgotten())
	p.Functions = slices.Concat(p.Functions, []Function{f.forecast(), f.apply(), f.sweep(), f.explain(), f.verify()}, f.finders(f.shelves()),
		optional(len(f.fed()) > 0, f.readFeed(func(in *input) Statement { return run("query feed event", in) })),
		optional(f.Changes.Record, Function{Head: run("query fed rows", f)}))
	p.Views = []View{{"results", run("query results", f)}, {"pending", run("pending view", f)}}
	return p.withAccess(f.served()).withLogs()
}

// describe adds to a spec what only the plan knows.
func (f *flow) describe(spec *catalog.Spec) {
	if f.err != nil {
		return
	}
	spec.Query, spec.Timers = &catalog.Query{Hops: f.Planned.Hops, Key: append([]string{}, labels(f.Planned.Key())...)}, f.Planned.HasClock()
	spec.Query.Ordered = len(f.Planned.View.Order) > 0
	for i, n := range f.Planned.Inputs {
		events := f.node(n).operator().(eventsNode)
		spec.Inputs[i].Unused, spec.Inputs[i].Sieve = events.unused(), events.sieve()
		f.Inputs[i].describeIdentity(&spec.Inputs[i])
		f.Inputs[i].describeRows(&spec.Inputs[i])
	}
	describeTargets(spec, f.served())
	spec.Holdings = f.holdings()
}

func (f *flow) apply() Function {
	return function(
		run("apply", f).
			sets("pgjoin._moment := "+render("begin query", f), "_moment").
			sets("pgjoin._moment", "_end").sets("timestamptz", "_dated").
			sets("integer := 0", "_applied", "_duplicate", "_filtered", "_failed").sets("boolean := false", "_more"),
		when(f.Tracks(), run("read progress", f).sets("pgjoin._progress", "_progress")),
		run("find end", f),
		when(len(f.Exchanges()) > 0, f.receive()),
		each(f.Nodes, func(n *node) Statement {
			return sequence(n.operator().changes(), when(n.passesErasure(), run("retract erased rows", n)))
		}),
		when(f.Changes.Record, run("query feed", f)),
		each(f.Nodes[:len(f.Inputs)], func(n *node) Statement { return n.operator().(eventsNode).rejectFailed() }),
		run("end query", f))
}

// Tracks reports whether apply has to know how far the partitions have got, or whether it has been called before.
func (f *flow) Tracks() bool {
	return f.Planned.Hops > 0 || slices.ContainsFunc(f.Nodes, (*node).Starts)
}

// QueryKey is the query's place in the definition.
func (f *flow) QueryKey() string { return "joins." + f.Name + ".query" }

// PrimaryKeys gives the id of each input, as JSON.
func (f *flow) PrimaryKeys() (string, error) {
	ids := map[string][]string{}
	for _, in := range f.Inputs {
		ids[in.Event.Name] = append([]string{}, in.Event.ID...)
	}
	text, err := json.Marshal(ids)
	return string(text), err
}

// Scalars is the planner's list, without repeats.
func (f *flow) Scalars() []string {
	return slices.Compact(slices.Sorted(slices.Values(f.Planned.Scalars)))
}

// PlacedQuery is the user's text, after a comment by which the migration runner can say where an error is.
func (f *flow) PlacedQuery() string {
	place := f.Place
	if place.File == "" {
		return f.Query
	}
	place.File = baseName(place.File)
	return "-- " + f.QueryKey() + " at " + place.String() + "\n" + f.Query
}

// baseName keeps a migration the same wherever it is generated.
func baseName(path string) string {
	return oneLine(path[strings.LastIndexAny(path, `/\`)+1:])
}

// oneLine makes a text safe for a comment, also within a function's body.
func oneLine(text string) string {
	return strings.NewReplacer("\n", " ", "\r", " ", "$", "S").Replace(text)
}

// Steps describes the plan, for the top of the migration.
func (f *flow) Steps() []string {
	return mapped(f.Nodes, func(n *node) string { return oneLine(n.Var() + ": " + n.Describe()) })
}

// ResultsQuery is that of the view.
func (f *flow) ResultsQuery() string {
	view := f.Planned.View
	printer := &algebra.Printer{
		Now: "(SELECT min(stream_time) FROM pgjoin._all_partitions() WHERE join_name = " + literal(f.Name) + ")",
		Source: func(leaf *algebra.Stored, columns algebra.Columns) string {
			return f.node(f.Planned.Kept[leaf.Number]).lookUp(lookup{}).forLeaf(leaf, columns)
		},
	}
	return "SELECT " + indent(7, commas(f.Shown(""))) + "\nFROM " + printer.From(view.Rel, view.Read()) +
		only(len(view.Order) > 0, "\nORDER BY "+printer.Order(view.Order))
}

// Shown is the select list that gives the results their names.
func (f *flow) Shown(prefix string) (list []string) {
	for i, name := range f.Planned.View.Names {
		list = append(list, prefix+f.Planned.View.Columns[i].Name+" AS "+ident(name))
	}
	return list
}

// Results is the node that has them, if the view computes nothing.
func (f *flow) Results() *node { return f.node(f.Planned.Kept[0]) }

// FeedKey is the key under which a query's input takes the row _event of a feed.
func (in *input) FeedKey() string {
	return either(len(in.Key) == 0, "change.identity", in.keyBytes("_event"))
}
