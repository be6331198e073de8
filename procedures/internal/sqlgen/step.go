package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// step turns the events of its inputs into results. It holds the decisions that its statements share.
type step struct {
	definition.Join
	// Schema is quoted.
	Schema string
	// Inputs are in the order of apply's arguments. A self-join has one, which feeds both sides.
	Inputs []*input
	L, R   *side
	// Sides are in the order in which a round takes them.
	Sides []*side
	kind  kind

	// OneKey makes a change matter to the rows of every key.
	OneKey bool
	// Serial is a condition under which each change keeps its exact place among those of its key.
	// SerialRevisions asks the same of corrections and deletes.
	Serial          string
	SerialRevisions bool
	// SpanSample is a null of the type of valid_from and valid_to, if results have those.
	SpanSample string
	// Unrepeatable says that the stored rows do not suffice to work a result out again.
	Unrepeatable bool

	// Outputs are the select columns, then whatever else the aggregates read.
	Outputs []output
	Groups  []*aggregate
	Checks  []check

	// carriedOver says that the join gets another's rows.
	carriedOver bool
	err         error
}

// input is one sort of event that a step takes.
type input struct {
	*step
	definition.Side
	// Index is its place among apply's arguments.
	Index int
}

func newStep(join definition.Join) *step {
	s := &step{Join: join, Schema: ident(join.Name), kind: kinds[join.Kind]}
	leftOuter, rightOuter := join.How.Outer()
	s.L = newSide(input{s, join.Left, 0}, "left", leftOuter)
	s.R = newSide(input{s, join.Right, either(s.Self(), 0, 1)}, "right", rightOuter)
	s.L.Other, s.R.Other = s.R, s.L
	s.Inputs = append([]*input{&s.L.input}, optional(!s.Self(), &s.R.input)...)
	s.kind.configure(s)
	// A left row then finds its partner at once, in place of being revised.
	s.Sides = either(s.R.Passive, []*side{s.R, s.L}, []*side{s.L, s.R})
	s.planOutputs()
	return s
}

func (s *step) owner() *step { return s }

// Object qualifies a name with the join's schema.
func (s *step) Object(name string) string { return s.Schema + "." + ident(name) }

// Title says what sort of join it is.
func (s *step) Title() string { return fmt.Sprintf("%s %s join", s.Kind, s.How) }

// Self reports whether both sides are one input.
func (s *step) Self() bool { return selfJoin(s.Join) }

// Wire is the version of the form in which apply takes a batch.
func (*step) Wire() int { return WireVersion }

// PairsInMemory is how many pairs are handled at a time, which bounds what Postgres holds for a hot key.
func (*step) PairsInMemory() int { return 20_000 }

// Timed reports whether results come or go by the passing of time alone.
func (s *step) Timed() bool { return s.DropResults || slices.ContainsFunc(s.Sides, (*side).Deferred) }

// Gapped reports whether one left row can have many unmatched results.
func (s *step) Gapped() bool { return s.L.Spanned }

// HasKeyedGroups reports whether an aggregate's groups go with their join key.
func (s *step) HasKeyedGroups() bool { return len(s.KeyedGroups()) > 0 }

// KeyedGroups lists such aggregates.
func (s *step) KeyedGroups() []*aggregate {
	return those(s.Groups, func(a *aggregate) bool { return a.Keyed })
}

// freezes reports whether an expired row can leave results behind for the results TTL.
func (s *step) freezes() bool { return s.KeepsResults() && !s.DropResults }

// emitsPairs is false when only unmatched rows are results.
func (s *step) emitsPairs() bool { return s.How != definition.Anti }

func (s *step) corrected() []*side { return those([]*side{s.L, s.R}, (*side).Identified) }

func (s *step) sameKeys() bool { return slices.Equal(s.Left.Key, s.Right.Key) }

// Reader is the side that takes the input, or in a self-join the left.
func (in *input) Reader() *side { return either(in.Index == 0, in.L, in.R) }

// Fields is the type of the event's fields.
func (in *input) Fields() string { return in.Object("_" + in.Event.Name + "_fields") }

// EventType is the type in which the worker sends the event.
func (in *input) EventType() string { return in.Object("_" + in.Event.Name + "_event") }

// Events is apply's argument that holds the events.
func (in *input) Events() string { return ident("_" + in.Event.Name + "_events") }

// HasSecondKey reports whether the input goes to both sides.
func (in *input) HasSecondKey() bool { return in.L != nil && in.Self() }

// Clock names the input's clock in a moment or an event.
func (in *input) Clock() string { return fmt.Sprintf("clock_%d", in.Index) }

// Identified reports whether an event can refer to an earlier one.
func (in *input) Identified() bool {
	return len(in.Event.ID) > 0 || in.Upstream.Join != "" || in.Copies()
}

// Reflects reports whether the input follows rows that are kept elsewhere. A change of any bit of one then counts, and a version
// that cannot be joined still takes the last one away.
func (in *input) Reflects() bool { return in.Upstream.Join != "" || in.Event.Lasts() }

// Filtered reports whether there is a `where`, the side's own or its event's.
func (in *input) Filtered() bool { return in.Where.SQL != "" || in.Event.Where.SQL != "" }

// KeyAsJSON spells the key of a value of the fields' type.
func (in *input) KeyAsJSON(fields string) string {
	pairs := mapped(in.Key, func(name string) string { return literal(name) + ", (" + fields + ")." + ident(name) })
	return "jsonb_build_object(" + strings.Join(pairs, ", ") + ")"
}

func (in *input) fieldsType() Statement {
	return run(either(in.Upstream.Join != "", "upstream fields type", "fields type"), in)
}

func (in *input) eventType() Statement { return run("event type", in) }
