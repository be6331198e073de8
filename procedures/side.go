package procedures

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// side is the left or the right of a plan. One template serves both.
type side struct {
	definition.Side
	P      *plan
	Other  *side
	IsLeft bool
	// Which is "left" or "right", and Letter "l" or "r".
	Which, Letter string
	// Name is in the names of the side's tables: the event's, unless both sides have that.
	Name string
	// Input is the event's place among apply's inputs.
	Input int

	// Outer makes an unmatched row a result. Waits shows it as pending, under the pending TTL.
	Outer, Waits bool
	// Single makes the key a row's whole identity.
	Single bool
	// Decides settles a row's result when it arrives, for good. Picks keeps a row's one partner up to date.
	Decides, Picks bool
	// Passive rows are only ever picked, and a key's newest never expires.
	Passive bool
}

func newSide(p *plan, isLeft bool) *side {
	leftOuter, rightOuter := p.How.Outer()
	picking := p.Is(definition.AsOf, definition.Latest)
	s := &side{Side: p.Right, P: p, Which: "right", Letter: "r", Input: 1, Outer: rightOuter, Passive: picking}
	if isLeft {
		s = &side{Side: p.Left, P: p, IsLeft: true, Which: "left", Letter: "l", Outer: leftOuter}
		s.Single = p.Kind == definition.OneToMany
		s.Decides = p.Kind == definition.Latest || p.Unrevised
		s.Picks = picking && !s.Decides
	}
	s.Waits = !s.Single && !s.Decides && !s.Passive
	s.Name = s.Event.Name
	if p.Self {
		s.Name, s.Input = s.Which, 0
	}
	return s
}

func (s *side) root() *plan { return s.P }

// Obj names one of the side's tables, types or functions.
func (s *side) Obj(what string) string { return s.P.Obj("_" + s.Name + "_" + what) }

// Var names a variable or an index of the side.
func (s *side) Var(what string) string { return ident("_" + s.Which + "_" + what) }

// EventObj names a type of the side's event, which a self-join's sides share.
func (s *side) EventObj(what string) string { return s.P.Obj("_" + s.Event.Name + "_" + what) }

// Events is apply's argument that holds the side's events.
func (s *side) Events() string { return ident("_" + s.Event.Name + "_events") }

// Handler is the function that applies the side's changes.
func (s *side) Handler() string {
	if s.P.Self {
		return s.P.Obj("_on_" + s.Which)
	}
	return s.P.Obj("on_" + s.Event.Name)
}

// KeyColumn is the column of an event that holds the side's key.
func (s *side) KeyColumn() string {
	if s.P.Self && !s.IsLeft {
		return "second_key"
	}
	return "key"
}

// Counted reports whether a row keeps count of its partners.
func (s *side) Counted() bool { return s.Waits || (s.Outer && !s.Decides) }

// Deferred reports whether an unmatched row becomes a result later than at once.
func (s *side) Deferred() bool { return s.Outer && !s.Decides && s.P.Emit != definition.Emit{} }

// Buffered reports whether the side has a pending buffer.
func (s *side) Buffered() bool { return s.Waits || s.Deferred() }

// Identified reports whether an event can refer to a stored row.
func (s *side) Identified() bool { return s.Single || len(s.Event.ID) > 0 || s.Upstream.Join != "" }

// Versioned reports whether the highest version wins, which makes a deleted row leave its version behind.
func (s *side) Versioned() bool { return s.Event.Version != "" && s.Identified() }

// Filtered reports whether the side has a `where`, its own or its event's.
func (s *side) Filtered() bool { return s.Where.SQL != "" || s.Event.Where.SQL != "" }

// Links reports whether the side's pairs have any effect beyond its own rows.
func (s *side) Links() bool {
	return s.Decides || (!s.Other.Decides && (s.Other.Counted() || s.P.EmitsPairs()))
}

// Spanned reports whether a row keeps its partners' lifetimes, because the gaps between them are results.
func (s *side) Spanned() bool { return s.Outer && s.P.Kind == definition.Overlap }

// Ranged reports whether the side is searched in an order of its own within a key.
func (s *side) Ranged() bool {
	return s.P.Is(definition.Interval, definition.Overlap) || s.Picks || (s.Passive && !s.P.StreamScope)
}

// Sequenced reports whether a row remembers the arrival number of its last change.
func (s *side) Sequenced() bool {
	return s.Passive || s.Decides || (s.P.Self && s.P.Kind == definition.OneToMany)
}

// Forgets reports whether rows go once the clocks have passed them. Without a window, they can always match.
func (s *side) Forgets() bool {
	return s.P.Cutoff != nil && !s.P.Is(definition.Equi, definition.OneToMany)
}

// Clock names the side's clock in a moment or an event.
func (s *side) Clock() string { return fmt.Sprintf("clock_%d", s.Input) }

// tableColumn is a column of a side's rows. The template "new <name>" gives its value.
type tableColumn struct {
	Name, Type, Note string
	used             bool
}

// Columns lists the columns of the side's rows, the widest alignment first.
func (s *side) Columns() []tableColumn {
	overlap := s.P.Kind == definition.Overlap
	return slices.DeleteFunc([]tableColumn{
		{"_row", "bigint NOT NULL", "arrival number; a correction keeps it", true},
		{"_seq", "bigint NOT NULL", "arrival number of the last change", s.Sequenced()},
		{"_at", "timestamptz NOT NULL", "stream time of the last change", true},
		{"_since", "timestamptz NOT NULL", "stream time of the arrival", s.Buffered()},
		{"_t", "bigint", "event time, in microseconds unless it is a bigint", s.P.UsesTime()},
		{"_to", "bigint", "end of the lifetime; null is open", overlap},
		{"_partner", "bigint", "_row of the right row that it is joined with", s.Picks},
		{"_partner_t", "bigint", "", s.Picks},
		{"_part", "integer NOT NULL", "", true},
		{"_matches", "integer NOT NULL", "partners, expired ones included", s.Counted()},
		{"_met", "boolean NOT NULL", "has had a partner", s.Waits},
		{"_deleted", "boolean NOT NULL", "stays only to remember its version", s.Versioned()},
		{"_held", "boolean NOT NULL", "waits for its delay", s.P.Delay != nil},
		{"_key", "bytea NOT NULL", "", true},
		{"_id", "bytea NOT NULL", "", true},
		{"_partner_id", "bytea", "", s.Picks},
		{"_spans", "int8range[] NOT NULL", "its partners' lifetimes", s.Spanned()},
		{"_fields", s.EventObj("fields") + " NOT NULL", "", true},
	}, func(c tableColumn) bool { return !c.used })
}

// Row spells the row under an alias, with the columns named in pairs of name and SQL replaced.
func (s *side) Row(alias string, replace ...string) string {
	var values []string
	for _, c := range s.Columns() {
		value := alias + "." + c.Name
		if i := slices.Index(replace, c.Name); i >= 0 {
			value = replace[i+1]
		}
		values = append(values, value)
	}
	return strings.Join(values, ", ")
}

// Whole spells the row under an alias of the side's table. On Citus a bare alias would have the type of a shard.
func (s *side) Whole(alias string) string { return "ROW(" + alias + ".*)::" + s.Obj("rows") }

// row is a side under an alias, for the templates that speak of one row.
type row struct {
	*side
	A string
	// B is the alias of a second row, where a template needs one.
	B string
}

// As gives the side an alias, and perhaps a second.
func (s *side) As(alias string, second ...string) row { return row{s, alias, strings.Join(second, "")} }

// L is the alias of the left row, given that B is of the other side.
func (r row) L() string {
	if r.IsLeft {
		return r.A
	}
	return r.B
}

// R is the alias of the right row.
func (r row) R() string {
	if r.IsLeft {
		return r.B
	}
	return r.A
}
