package procedures

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// plan is a join with all that the templates need to know about it worked out.
type plan struct {
	definition.Join
	// S is the quoted schema.
	S    string
	L, R *side
	// Sides are in the order in which a round takes them.
	Sides []*side
	// Events has one side for each of apply's inputs.
	Events []*side
	Self   bool
	// Matcher is the prefix of the templates that find this kind's pairs.
	Matcher string

	// Outputs are the select columns, then whatever else the aggregates read.
	Outputs []output
	Checks  []check
	Groups  []*aggregate

	SpecJSON string
	// Upgrading says that the join exists, and gets new functions. CarriedOver says that it gets another's rows.
	Upgrading, CarriedOver bool
}

var matchers = map[definition.Kind]string{
	definition.Equi:      "predicate",
	definition.OneToMany: "predicate",
	definition.Interval:  "predicate",
	definition.Overlap:   "predicate",
	definition.AsOf:      "pick",
	definition.Latest:    "pick",
	definition.Once:      "queue",
}

func newPlan(join definition.Join) (*plan, error) {
	spec, err := specJSON(join.Name, Spec(join))
	p := &plan{Join: join, S: ident(join.Name), SpecJSON: spec}
	if join.Kind == definition.Custom {
		p.planCustom()
		return p, err
	}
	p.Self, p.Matcher = selfJoin(join), matchers[join.Kind]
	p.L, p.R = newSide(p, true), newSide(p, false)
	p.L.Other, p.R.Other = p.R, p.L
	p.Sides = []*side{p.L, p.R}
	if p.R.Passive {
		// A left row then finds its partner at once, in place of being revised.
		p.Sides = []*side{p.R, p.L}
	}
	p.Events = []*side{p.L, p.R}
	if p.Self {
		p.Events = []*side{p.L}
	}
	p.planOutputs()
	return p, err
}

func (p *plan) root() *plan { return p }

// Wire is the version of the form in which apply takes a batch.
func (*plan) Wire() int { return wireVersion }

// View gives the statement that makes one of the join's views have a query.
func (p *plan) View(name, query string) string {
	if p.Upgrading {
		return fmt.Sprintf("SELECT pgjoin._upgrade_view(%s, %s, %s);", literal(p.Name), literal(name), block(query))
	}
	return fmt.Sprintf("CREATE VIEW %s AS\n%s;", p.Obj(name), query)
}

// Obj qualifies a name with the join's schema.
func (p *plan) Obj(name string) string { return p.S + "." + ident(name) }

// Is reports whether the join is of one of the kinds.
func (p *plan) Is(kinds ...definition.Kind) bool { return slices.Contains(kinds, p.Kind) }

// Hook names a template of the join's matcher.
func (p *plan) Hook(part string) string { return p.Matcher + "." + part }

// Stored reports whether results are kept in a table, which retracting old ones needs even if no view shows it.
func (p *plan) Stored() bool { return p.StoreResults || p.DropResults }

// SameKeys reports whether both sides are keyed by fields of the same names.
func (p *plan) SameKeys() bool { return slices.Equal(p.Left.Key, p.Right.Key) }

// Chained lists the inputs that read another join's feed.
func (p *plan) Chained() []*side {
	return slices.DeleteFunc(slices.Clone(p.Events), func(s *side) bool { return s.Upstream.Join == "" })
}

// Timed reports whether results come or go by the passing of time alone.
func (p *plan) Timed() bool { return p.L.Deferred() || p.R.Deferred() || p.DropResults }

// Gapped reports whether one left row can have many unmatched results.
func (p *plan) Gapped() bool { return p.L.Spanned() }

// UntilNext reports whether a new row can cut another's lifetime short.
func (p *plan) UntilNext() bool { return p.L.Lifetime.UntilNext || p.R.Lifetime.UntilNext }

// Settled is how far behind its clock a side's rows are all known: no longer on time, and no longer held.
func (p *plan) Settled() definition.Ticks {
	if p.Delay != nil {
		return max(*p.Cutoff, *p.Delay)
	}
	return *p.Cutoff
}

// changeColumn is a column of a change on its way to a side.
type changeColumn struct{ Name, Type string }

// ChangeColumns lists what the rounds and handlers need to know of an event.
func (p *plan) ChangeColumns() []changeColumn {
	columns := []changeColumn{
		{"arrival", "bigint"}, {"at", "timestamptz"}, {"n", "integer"},
		{"deleted", "boolean"}, {"known", "boolean"}, {"is_left", "boolean"},
	}
	if p.UsesTime() {
		columns = append(columns, changeColumn{"t", "bigint"})
	}
	if p.UsesClock() {
		columns = append(columns, changeColumn{"clock", "bigint"}, changeColumn{"own_clock", "bigint"}, changeColumn{"other_clock", "bigint"})
	}
	if p.Delay != nil {
		columns = append(columns, changeColumn{"seq", "bigint"}, changeColumn{"ticket", "bigint"},
			changeColumn{"early", "boolean"}, changeColumn{"releases", "boolean"})
	}
	return append(columns, changeColumn{"key", "bytea"}, changeColumn{"id", "bytea"},
		changeColumn{"l", p.L.EventObj("fields")}, changeColumn{"r", p.R.EventObj("fields")})
}

// SpanSample is a null of the type that valid_from and valid_to have.
func (p *plan) SpanSample() string {
	const day = definition.Ticks(24 * time.Hour / time.Microsecond)
	for _, s := range p.Sides {
		field, _ := s.Event.Field(s.Event.Time)
		until, _ := s.Event.Field(s.Lifetime.Until)
		if field.Type == definition.Timestamptz || until.Type == definition.Timestamptz ||
			(field.Type == definition.Date && (s.Lifetime.Shift%day != 0 || s.Lifetime.Length%day != 0)) {
			return "NULL::timestamptz"
		}
	}
	return fmt.Sprintf("(NULL::%s).%s", p.L.EventObj("fields"), ident(p.L.Event.Time))
}

// PairsInMemory is how many pairs a pass handles at a time, which bounds what Postgres holds for a hot key.
func (*plan) PairsInMemory() int { return 20_000 }

// EmitsPairs is false when only unmatched rows are results.
func (p *plan) EmitsPairs() bool { return p.How != definition.Anti }

// KeyedGroups are the aggregates whose groups go with their join key.
func (p *plan) KeyedGroups() []*aggregate {
	return slices.DeleteFunc(slices.Clone(p.Groups), func(a *aggregate) bool { return !a.Keyed })
}

// Freezes reports whether an expired row can leave results behind for the results TTL.
func (p *plan) Freezes() bool { return p.Stored() && !p.DropResults }

// TTLValues are the TTLs that are not for ever.
func (p *plan) TTLValues() []ttlValue {
	return slices.DeleteFunc(ttlValues(p.TTL), func(t ttlValue) bool { return t.Value == "forever" })
}

// KeyIndexes lists, for each way in which the select spells the join key, the columns to index.
func (p *plan) KeyIndexes() [][]string {
	var indexes [][]string
	seen := make([]int, len(p.Left.Key))
	for _, column := range p.Select {
		field, ok := p.KeyField(column.Expr.SQL)
		// The sides' keys differ only where a right row can be a result by itself.
		if !ok || (seen[field] > 0 && !p.R.Outer) {
			continue
		}
		if seen[field] == len(indexes) {
			indexes = append(indexes, nil)
		}
		indexes[seen[field]] = append(indexes[seen[field]], column.Name)
		seen[field]++
	}
	return indexes
}
