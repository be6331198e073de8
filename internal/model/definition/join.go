package definition

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

const (
	defaultPartitions = 8
	maxPartitions     = 1024
)

var joinKeys = withKindKeys(rules.ofJoin,
	"query", "kind", "left", "right", "key", "how", "match", "filter", "select", "aggregates", "emit", "store_results",
	"changes", "partitions", "ttl", "cutoff", "keep_results", "delay", "quiet_after", "max_ahead", "indexes", "into")

// declaredJoin is read in the order of the file or when a chain needs it, whichever is first.
type declaredJoin struct {
	at                      value
	join                    Join
	started, done, complete bool
	// onRead is what a query computes on read, which leaves it without a feed.
	onRead []string
	// asksForFeed says that the join has `changes` of its own.
	asksForFeed bool
	// defaultTTL says that its rows expire after the default time, since it sets none.
	defaultTTL bool
}

func (p *parser) readJoins(v value) []Join {
	entries := v.filledEntries()
	for _, entry := range entries {
		entry.checkJoinName()
		p.joins[entry.name] = &declaredJoin{at: entry}
	}
	for _, entry := range entries {
		p.finish(p.joins[entry.name])
	}
	joins := make([]Join, len(p.ordered))
	for i, j := range p.ordered {
		joins[i] = *j
	}
	for i, j := range joins {
		// A feed can gain a column only from stored results.
		if len(p.problems) == 0 && !p.joins[j.Name].asksForFeed && j.KeepsResults() {
			joins[i].Changes.Only = FeedColumns(j.Name, joins)
		}
	}
	return joins
}

func (p *parser) finish(d *declaredJoin) {
	if d.started {
		return
	}
	d.started = true
	var hasSides bool
	d.complete = p.cleanly(func() { hasSides = p.readJoin(&d.join, d.at.object(joinKeys...)) }) && hasSides
	d.done = true
	p.ordered = append(p.ordered, &d.join)
}

// readJoin fills j and reports whether its sides could be resolved.
func (p *parser) readJoin(j *Join, o object) bool {
	j.Name = o.name
	j.Changes = p.readChanges(o.get("changes"))
	p.joins[j.Name].asksForFeed = j.Changes.Record
	if o.get("query").present() {
		return p.readQuery(j, o)
	}
	j.Kind = choice(o.need("kind", "write a query, or use "+words.Alternatives(kindNames())), "", kindNames()...)
	j.TTL, p.joins[j.Name].defaultTTL = readTTLs(o.get("ttl"), 30*day)
	if j.Kind == Custom {
		return p.readCustom(j, o)
	}
	readOptions(j, o)
	left, leftOK := p.readSide(o.need("left", "name an event"), sideKeys)
	right, rightOK := p.readSide(o.need("right", "name an event"), sideKeys)
	j.Left, j.Right = left.Side, right.Side
	j.Select = columns(o.get("select").filledEntries())
	var named []namedColumn
	var ofAggregates [][]namedColumn
	j.Access, named = p.readAccess(o)
	j.Aggregates, ofAggregates = p.readAggregates(o.get("aggregates"))
	if !leftOK || !rightOK || j.Kind == "" {
		return false
	}

	if readKeys(o, &left, &right) {
		j.Partitions = readPartitions(o.get("partitions"), len(left.Key) == 0 || j.StreamScope)
	}
	if !j.Kind.rules().keyedLeft {
		p.checkVersion(left.Side, j.Name)
	} else if j.Partitions > 0 {
		checkTableSide(left.Side, o.get("left"))
	}
	if !j.Kind.rules().rankedRight {
		p.checkVersion(right.Side, j.Name)
	}
	if checkChain(*j, o) {
		readTimes(j, o, &left, &right)
	}
	j.Left, j.Right = left.Side, right.Side
	j.Sources = p.sourcesOf([]Side{j.Left, j.Right})
	if !o.get("select").present() {
		j.Select = defaultSelect(*j, o)
	}
	for i := range j.Aggregates {
		j.findKey(&j.Aggregates[i])
	}
	j.checkAccess(named, ofAggregates)
	return true
}

// readOptions reads the keys that do not depend on the sides.
func readOptions(j *Join, o object) {
	kind := j.Kind.rules()
	j.Kind.refuseForeignKeys(o, rules.ofJoin)
	j.How = choice(o.get("how"), Inner, Inner, Left, Right, Full, Anti)
	if kind.leftOuterOnly && (j.How == Right || j.How == Full) {
		o.get("how").fail("kind: %s has no unmatched right rows; use inner, left or anti", j.Kind)
	}
	j.Match, j.Filter = o.get("match").expr(), o.get("filter").expr()
	j.StoreResults = o.get("store_results").boolean(true)
	if !j.StoreResults && !kind.recomputable && j.Kind != "" {
		o.get("store_results").fail("kind: %s needs its stored results; remove this, which is for equi and one_to_many", j.Kind)
	}
	if kind.read != nil {
		kind.read(j, o)
	}
	j.DropResults = !o.get("keep_results").boolean(true)
	if j.DropResults && !o.get("cutoff").present() {
		o.get("keep_results").fail("results are retracted at the cutoff, and there is none; add cutoff")
	}
	j.Emit = readEmit(*j, o)
}

func readEmit(j Join, o object) Emit {
	v := o.get("emit")
	var emit Emit
	switch word, ok := v.text(); {
	case !ok || word == "early":
	case word == "final":
		emit.Final = true
	case !strings.ContainsAny(word, "0123456789"):
		v.fail("unknown value %q; use early, final or a duration such as 15m", word)
	default:
		if after := v.wait(); after != nil {
			emit.After = *after
		}
	}
	switch {
	case emit == Emit{}:
	case j.How == Inner:
		v.fail("an inner join has no unmatched rows to emit; set how to left, right, full or anti")
	case emit.Final && !o.get("cutoff").present():
		v.fail("only a cutoff makes a row final; add cutoff")
	case emit.After > 0 && (j.Kind.rules().decidedAtOnce || j.Unrevised):
		v.fail("no row waits for a partner under kind: latest or revise: false; remove emit")
	}
	return emit
}

func readPartitions(v value, single bool) int {
	if !single {
		return v.integer(1, maxPartitions, defaultPartitions)
	}
	if v.integer(1, maxPartitions, 1) != 1 {
		v.fail("key: [] and scope: stream put every row in one partition; remove partitions")
	}
	return 1
}

func readTTLs(v value, state time.Duration) (ttls TTLs, isDefault bool) {
	o := v.object("pending", "state", "results", "changes", "dead_letters")
	ttls = TTLs{
		State:       o.get("state").ttl(state),
		Results:     o.get("results").ttl(Forever),
		Changes:     o.get("changes").ttl(7 * day),
		DeadLetters: o.get("dead_letters").ttl(30 * day),
	}
	if pending := o.get("pending"); pending.present() {
		ttls.Pending = new(pending.ttl(ttls.State))
	}
	return ttls, !o.get("state").present()
}

func (p *parser) readChanges(v value) Changes {
	if !v.is(yaml.MappingNode) {
		return Changes{Record: v.boolean(false)}
	}
	o := v.object("subject", "from")
	fromNow := choice(o.get("from"), "start", "start", "now") == "now"
	at := o.need("subject", "name one, or write changes: true")
	subject, ok := at.subject()
	if !ok {
		return Changes{}
	}
	if strings.ContainsAny(subject, "*>") {
		at.fail("nothing can be published to the wildcard %s; name one subject", subject)
		return Changes{}
	}
	for _, source := range p.sources {
		if filter, found := overlapping(slices.Concat(source.Subjects, slices.Concat(source.Lanes...)), subject); found {
			at.fail("source %s would read the feed back through %s; publish outside its subjects", source.Name, filter)
		} else if from := source.Mapping().From; from != "" && Overlaps(from, subject) {
			at.fail("the lanes of source %s would rename the feed's subject; publish outside %s", source.Name, from)
		}
	}
	return Changes{Record: true, Subject: subject, FromNow: fromNow}
}

// defaultSelect lists the left fields and then the right ones, a clash prefixed with its event's name.
func defaultSelect(j Join, o object) []Column {
	var list []Column
	taken := map[string]bool{}
	add := func(name, sql string) {
		list = append(list, Column{Name: name, Expr: Expr{SQL: sql, Key: o.path + ".select." + name}})
	}
	addFields := func(alias string, e Event) {
		for _, f := range e.Fields {
			name := f.Name
			// A prefixed name can clash too: payment's id with its own payment_id.
			for clash := taken[name]; clash; clash = clash || taken[name] {
				name = e.Name + "_" + name
				_, clash = e.Field(name)
			}
			if len(name) > maxIdentifier {
				o.fail("%s.%s would become %s in the results, which passes %d bytes; name the columns under select",
					alias, f.Name, name, maxIdentifier)
			}
			taken[name] = true
			add(name, alias+"."+quoteIdentifier(f.Name))
		}
	}
	span := j.Kind.rules().spanColumns
	for _, name := range span {
		taken[name] = true
	}
	addFields("l", j.Left.Event)
	if j.How != Anti {
		addFields("r", j.Right.Event)
	}
	for _, name := range span {
		add(name, name)
	}
	return list
}
