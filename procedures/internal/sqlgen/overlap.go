package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// overlap pairs the rows of a key whose lifetimes meet. A row lives from _t plus its side's shift until _to.
type overlap struct{}

func (overlap) configure(s *step) {
	for _, side := range []*side{s.L, s.R} {
		life := side.Lifetime
		side.Ranged, side.Spanned, side.End = true, side.Outer, "change.t"+plus(life.Shift+life.Length)
		if life.Until != "" {
			side.End = side.ticks(life.Until, fmt.Sprintf("(change.%s).%s", side.Initial, ident(life.Until)))
		}
		if days := side.LocalDays(); days > 0 {
			side.End = side.ticks(side.Event.Time, fmt.Sprintf("((change.%s).%s + %d)", side.Initial, ident(side.Event.Time), days))
		}
		if life.UntilNext {
			side.End = "NULL"
			// A new row can undo a pair, so whether a row ever had a partner depends on the order.
			s.Serial, s.SerialRevisions = "_moment.pending_ttl IS DISTINCT FROM _moment.state_ttl", s.Cutoff != nil
		}
	}
	s.SpanSample = fmt.Sprintf("(NULL::%s).%s", s.L.Fields(), ident(s.L.Event.Time))
	if needsTimestamps(s.L) || needsTimestamps(s.R) {
		s.SpanSample = "NULL::timestamptz"
	}
	// A gap's end is not stored.
	s.Unrepeatable = s.Gapped()
}

func needsTimestamps(s *side) bool {
	field, _ := s.Event.Field(s.Event.Time)
	until, _ := s.Event.Field(s.Lifetime.Until)
	return field.Type == definition.Timestamptz || until.Type == definition.Timestamptz ||
		(field.Type == definition.Date && (s.Lifetime.Shift%definition.Day != 0 || s.Lifetime.Length%definition.Day != 0))
}

func (overlap) indexes(s *side) []Index {
	if s.Lifetime.Until != "" {
		return []Index{{On: "_key, (" + s.scale("") + "), _t"}}
	}
	return []Index{{On: "_key, _t" + only(s.Lifetime.UntilNext, ", _row")}}
}

func (overlap) match(s *side, store Statement) Statement {
	starts, find := "starts within its length", search{side: s}
	if s.Other.Lifetime.Until != "" {
		starts, find.Before = "starts within its scale", render("scales", s)
	} else if s.Other.Lifetime.UntilNext {
		starts = "starts with the one before"
	}
	find.Within = render(starts, s) + "\n  AND " + render("lifetimes meet", s)
	return sequence(
		when(s.Lifetime.UntilNext, run("end at the next", s)),
		find.pairAll(either(s.Spanned, run("count spans", s), s.countPairs()), s.link(either(s.Other.Spanned, "recount spans", "recount"))),
		store)
}

func (overlap) reach(r row) string { return r.sql("@._to") + plus(-r.Other.Lifetime.Shift-1) }

func (k overlap) spent(r row) string {
	return and(k.reach(r)+r.settled().Plus()+" <= clocks.other_clock",
		only(r.Lifetime.UntilNext, r.sql("@._to")+r.settled().Plus()+" <= clocks.own_clock"))
}

func (overlap) explain(s *side) explanation {
	return explanation{
		Candidates:   meeting(s, s.This().Span()+" && "+s.Partner().Span()),
		From:         s.This().Start(),
		To:           "this._to - 1",
		PartnerStart: s.Partner().Start(),
		PartnerEnd:   "(partner._to - 1)",
		Mistimed:     render("lifetimes apart", s),
	}
}

// Start is where the row's lifetime begins.
func (r row) Start() string { return r.sql("@._t") + plus(r.Lifetime.Shift) }

// Span is the lifetime. One that ends before it starts is empty.
func (r row) Span() string {
	if r.Lifetime.Until == "" {
		return r.sql("int8range(" + r.Start() + ", @._to)")
	}
	return r.sql(fmt.Sprintf("int8range(%s, CASE WHEN @._to < %[1]s THEN %[1]s ELSE @._to END)", r.Start()))
}

// Gaps are the parts of the lifetime that no partner covers.
func (r row) Gaps() string {
	return "int8multirange(" + r.Span() + r.sql(") - int8multirange(VARIADIC @._spans)")
}

// Scale is an upper bound on the lifetime's length, as a power of 16. Rows of one scale can be searched by their start.
func (r row) Scale() string { return r.scale(r.Alias + ".") }

func (s *side) scale(prefix string) string {
	return fmt.Sprintf("coalesce(length(to_hex(%s_to - %[1]s_t%s)), 16)", prefix, plus(-s.Lifetime.Shift))
}

// SameStart is the time of a row of the other side that starts with This.
func (s *side) SameStart() string { return "this._t" + plus(s.Lifetime.Shift-s.Other.Lifetime.Shift) }
