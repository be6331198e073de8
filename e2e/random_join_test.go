package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	ref "github.com/pgjoin/pgjoin/e2e/reference"
)

var eventNames = [2]string{ref.Left: "a", ref.Right: "b"}

// randomJoin is one definition written twice: as YAML, and for the reference.
type randomJoin struct {
	ref.Definition
	storeResults, changes bool
	// unit is the ticks in a usual step of event time: 1 for bigint, a second for timestamptz, 0 for no time at all.
	unit int64
	// events and join are the lines under those keys.
	events, join []string
}

func drawJoin(d dice, kind ref.Kind) *randomJoin {
	j := &randomJoin{Definition: ref.Definition{Kind: kind, IgnoreUnknown: d.oneIn(3)}}
	if kind == ref.AsOf || kind == ref.Latest || kind == ref.Overlap {
		j.How = cycle(d, 0, ref.Inner, ref.LeftOuter, ref.LeftOuter, ref.Anti)
	} else {
		j.How = cycle(d, 0, ref.Inner, ref.LeftOuter, ref.Full, ref.RightOuter, ref.Anti)
	}
	j.set("kind", string(kind))
	j.set("how", string(j.How))
	clocks := j.drawTime(d)
	j.drawKindOptions(d)
	j.drawSides(d)
	j.drawClocks(d, clocks)

	if d.oneIn(3) {
		match := pick(d, matches...)
		j.Match = match.fn
		j.set("match", match.sql)
	}
	if d.oneIn(4) {
		filter := pick(d, inScope(j.How, filters)...)
		j.Filter = filter.fn
		j.set("filter", filter.sql)
	}
	j.drawSelect(d)
	j.storeResults = kind != ref.Equi && kind != ref.OneToMany || !d.oneIn(4)
	if !j.storeResults {
		j.set("store_results", "false")
	}
	if j.changes = !d.oneIn(3); j.changes {
		j.set("changes", "true")
	}
	j.drawAggregates(d)
	j.drawTTLs(d)
	return j
}

func (j *randomJoin) set(key, value string) { j.join = append(j.join, key+": "+value) }

func (j *randomJoin) drawSides(d dice) {
	j.SelfJoin = cycle(d, 1, false, false, true, false)
	one, two := []string{"k"}, []string{"k", "k2"}
	key := pick(d, one, one, one, one, one, two, two, nil)
	keys := [2][]string{key, key}
	if j.SelfJoin && d.oneIn(2) {
		keys = [2][]string{one, {"k2"}}
	}

	keyType := pick(d, "bigint", "text", "numeric")
	j.Inputs[ref.Left] = j.drawEvent(d, ref.Left, keyType)
	if j.SelfJoin {
		j.Inputs[ref.Right] = j.Inputs[ref.Left]
	} else {
		j.Inputs[ref.Right] = j.drawEvent(d, ref.Right, keyType)
	}
	j.drawSide(d, ref.Left, keys[ref.Left])
	j.drawSide(d, ref.Right, keys[ref.Right])
}

func (j *randomJoin) drawEvent(d dice, side ref.Side, keyType string) (in ref.Input) {
	fields := fmt.Sprintf("k: %s, k2: %[1]s, id: bigint, v: bigint, g: bigint, x: %s",
		keyType, pick(d, "bigint", "numeric", "double"))
	var event []string
	if j.unit != 0 {
		fields += fmt.Sprintf(", t: %s, e: %[1]s", map[int64]string{1: "bigint", second: "timestamptz"}[j.unit])
		in.Time, event = "t", append(event, "time: t")
	}
	if !d.oneIn(5) {
		in.ID, event = []string{"id"}, append(event, "id: [id]")
	}
	needsNoID := j.Kind == ref.OneToMany && side == ref.Left && !j.SelfJoin || j.Kind == ref.AsOf && side == ref.Right
	if (in.ID != nil || needsNoID) && d.oneIn(2) {
		in.Version, event = "v", append(event, "version: v")
	}
	if d.oneIn(4) {
		condition := pick(d, wheres...)
		in.Where, event = condition.fn, append(event, "where: "+condition.sql)
	}
	j.events = append(j.events, eventNames[side]+": "+flowMap(append(event, "fields: {"+fields+"}")))
	return in
}

func (j *randomJoin) drawSide(d dice, side ref.Side, key []string) {
	in, event := &j.Inputs[side], eventNames[side]
	if j.SelfJoin {
		event = eventNames[ref.Left]
	}
	in.Key = key
	entries := []string{"event: " + event, "key: " + flowList(key)}
	if d.oneIn(6) || j.SelfJoin && d.oneIn(3) {
		ofEvent, ofSide := in.Where, pick(d, wheres...)
		in.Where = func(f ref.Fields) bool { return (ofEvent == nil || ofEvent(f)) && ofSide.fn(f) }
		entries = append(entries, "where: "+ofSide.sql)
	}
	if j.Kind == ref.Overlap {
		var yaml string
		in.Lifetime, yaml = j.drawLifetime(d, side)
		entries = append(entries, "lifetime: "+yaml)
	}
	j.set([]string{"left", "right"}[side], flowMap(entries))
}

// keyColumns spells the join key so that no kind of result has it null for want of a side.
func (j *randomJoin) keyColumns() (key columns) {
	for i, name := range j.Inputs[ref.Left].Key {
		l, r := left(name), right(j.Inputs[ref.Right].Key[i])
		switch j.How {
		case ref.Full:
			key.add(name, coalesce(l, r))
		case ref.RightOuter:
			key.add(name, r)
		default:
			key.add(name, l)
		}
	}
	return key
}

// partitionCounts lists the counts of partitions to try.
func (j *randomJoin) partitionCounts() []int {
	if j.StreamScope || len(j.Inputs[ref.Left].Key) == 0 {
		return []int{1}
	}
	return []int{1, 8}
}

// columns gives a mapping of names to expressions in both forms.
type columns struct {
	yaml []string
	fns  map[string]ref.Expr
}

func (c *columns) add(name string, e expr) {
	if c.fns == nil {
		c.fns = map[string]ref.Expr{}
	}
	c.yaml, c.fns[name] = append(c.yaml, fmt.Sprintf("%s: %q", name, e.sql)), e.fn
}

func (j *randomJoin) drawSelect(d dice) {
	var selected columns
	// A narrow select makes equal rows, which must be told apart all the same.
	if !d.oneIn(6) {
		selected = j.keyColumns()
		wide := []expr{left("id"), left("x"), right("id"), right("x")}
		if j.unit != 0 {
			wide = append(wide, left("t"), right("t"))
		}
		if j.Kind == ref.Overlap {
			wide = append(wide, bound("valid_from"), bound("valid_to"))
		}
		for _, e := range inScope(j.How, wide) {
			selected.add(strings.ReplaceAll(e.sql, ".", "_"), e)
		}
	}
	selected.add("y", pick(d, inScope(j.How, amounts)...))
	j.Select = selected.fns
	j.set("select", flowMap(selected.yaml))
}

func (j *randomJoin) drawAggregates(d dice) {
	j.Aggregates = map[string]ref.Aggregate{}
	var lines []string
	for _, shape := range []struct {
		name           string
		byKey, byOther bool
	}{{"by_key", true, false}, {"by_other", false, true}, {"by_both", true, true}} {
		needed := !j.storeResults && len(lines) == 0
		if !needed && !d.oneIn(3) {
			continue
		}
		var by columns
		if shape.byKey {
			by = j.keyColumns()
		}
		if shape.byOther {
			by.add("g", pick(d, inScope(j.How, groups)...))
		}
		measures, values := j.drawMeasures(d)
		keyed := shape.byKey || len(j.Inputs[ref.Left].Key) == 0
		j.Aggregates[shape.name] = ref.Aggregate{GroupBy: by.fns, Values: measures, Keyed: keyed}
		lines = append(lines, fmt.Sprintf("  %s: {group_by: %s, values: %s}", shape.name, flowMap(by.yaml), values))
	}
	if len(lines) > 0 {
		j.join = slices.Concat(j.join, []string{"aggregates:"}, lines)
	}
}

func (j *randomJoin) drawMeasures(d dice) (measures map[string]ref.Measure, yaml string) {
	measures = map[string]ref.Measure{}
	var entries []string
	for i := range d.between(1, 5) {
		function, of := pick(d, ref.Sum, ref.Max, ref.Count, ref.Min, ref.Avg), pick(d, inScope(j.How, amounts)...)
		if function == ref.Count && d.oneIn(2) {
			of = star
		}
		parts := []string{fmt.Sprintf("%s: %q", function, of.sql)}
		var condition cond
		if d.oneIn(3) {
			condition = pick(d, inScope(j.How, filters)...)
			parts = append(parts, "where: "+condition.sql)
		}
		name := fmt.Sprint(function, i)
		measures[name] = ref.Measure{Func: function, Of: of.fn, Where: condition.fn}
		entries = append(entries, name+": "+flowMap(parts))
	}
	return measures, flowMap(entries)
}

func (j *randomJoin) drawTTLs(d dice) {
	const defaultState = 30 * 24 * time.Hour
	var entries []string
	draw := func(name string, low, high int) time.Duration {
		seconds := d.between(low, high)
		entries = append(entries, fmt.Sprintf("%s: %ds", name, seconds))
		return time.Duration(seconds) * time.Second
	}
	j.TTL = ref.TTLs{Pending: ref.Forever, State: defaultState, Results: ref.Forever}
	if !d.oneIn(4) {
		j.TTL.State = draw("state", 5, 12)
	}
	// Unless pending is the shorter, batching may decide whether a lifetime cut short ever had a partner.
	if d.oneIn(2) || j.Inputs[ref.Left].Lifetime.UntilNext || j.Inputs[ref.Right].Lifetime.UntilNext {
		j.TTL.Pending = draw("pending", 1, 4)
	}
	// The sweeper decides when ttl.results starts for a forgotten row.
	if d.oneIn(2) && !j.Forgets() && !j.DropResults {
		j.TTL.Results = draw("results", 1, 15)
	}
	if len(entries) > 0 {
		j.set("ttl", flowMap(entries))
	}
}

// yaml writes a file that holds the join once for each count of partitions.
func (j *randomJoin) yaml(partitions ...int) string {
	var text string
	if j.IgnoreUnknown {
		text = "sources: {default: {unknown_types: ignore}}\n"
	}
	text += "events:\n  " + strings.Join(j.events, "\n  ") + "\njoins:\n"
	for _, n := range partitions {
		text += fmt.Sprintf("  %s:\n    partitions: %d\n    %s\n", joinName(n), n, strings.Join(j.join, "\n    "))
	}
	return text
}

func joinName(partitions int) string { return fmt.Sprint("p", partitions) }

func flowList(items []string) string  { return "[" + strings.Join(items, ", ") + "]" }
func flowMap(entries []string) string { return "{" + strings.Join(entries, ", ") + "}" }
