package sqlgen

import (
	"fmt"
	"strings"
)

// column is a column of a table or a type, with the value that it has in a new row.
type column struct {
	Name, Type, Note, Value string
	used                    bool
}

type columns []column

func used(list ...column) columns { return those(list, func(c column) bool { return c.used }) }

// Names lists the columns for an INSERT.
func (list columns) Names() []string { return mapped(list, func(c column) string { return c.Name }) }

// Values lists what they get.
func (list columns) Values() []string { return mapped(list, func(c column) string { return c.Value }) }

// Named lists the same for a query.
func (list columns) Named() []string {
	return mapped(list, func(c column) string {
		return c.Value + only(!strings.HasSuffix(c.Value, "."+c.Name), " AS "+c.Name)
	})
}

// Typed lists the columns for a CREATE TYPE.
func (list columns) Typed() []string {
	return mapped(list, func(c column) string { return c.Name + " " + c.Type })
}

// Declared lays them out for a CREATE TABLE.
func (list columns) Declared() string {
	declared := make([]string, len(list))
	for i, c := range list {
		line := fmt.Sprintf("%-11s %-21s %s", c.Name, c.Type+only(i < len(list)-1, ","), only(c.Note != "", "-- "+c.Note))
		declared[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(declared, "\n")
}

// Columns are those of the side's rows, the widest alignment first. The values are in the terms of the template "admit".
func (s *side) Columns() columns {
	kept := func(name, initial string) string {
		return "CASE WHEN corrects THEN stored." + name + only(initial != "NULL", " ELSE "+initial) + " END"
	}
	number, time, fields := "change.arrival", "change.t", "change."+s.Initial
	if s.Delay != nil {
		number = "CASE WHEN held THEN -change.ticket ELSE change.arrival END"
	}
	if s.Versioned() {
		time = "CASE WHEN stays THEN change.t ELSE coalesce(change.t, stored._t) END"
		fields = fmt.Sprintf("CASE WHEN stays OR %s IS NOT NULL THEN %s ELSE stored._fields END", s.NewVersion(), fields)
	}
	met := either(s.Event.Lasts(), "true", either(s.Versioned(), "NOT stays", "false"))
	// Beside a Single side, _seq only tells a self-join which rows are one event's, and their releases may lie apart.
	seq := either(s.Delay != nil && s.L.Single, "change.ticket", "change.arrival")
	return used(
		column{"_row", "bigint NOT NULL", "arrival number; a correction keeps it", kept("_row", number), true},
		column{"_seq", "bigint NOT NULL", "arrival number of the last change", seq, s.Sequenced},
		column{"_at", "timestamptz NOT NULL", either(s.Event.Lasts(), "infinity, since it never expires", "stream time of the last change"),
			either(s.Event.Lasts(), "'infinity'::timestamptz", "dated"), true},
		column{"_since", "timestamptz NOT NULL", "stream time of the arrival", kept("_since", "dated"), s.Buffered()},
		column{"_t", "bigint", "event time, in microseconds unless it is a bigint", time, s.UsesTime()},
		column{"_to", "bigint", "end of the lifetime; null is open", s.End, s.End != ""},
		column{"_partner", "bigint", "_row of the right row that it is joined with", kept("_partner", "NULL"), s.Picks},
		column{"_partner_t", "bigint", "", kept("_partner_t", "NULL"), s.Picks},
		column{"_part", "integer NOT NULL", "partition", "_partition", true},
		column{"_matches", "integer NOT NULL", either(s.Inferred, "partners dated before it", "partners") + ", expired ones included", kept("_matches", "0"), s.Counted()},
		column{"_met", "boolean NOT NULL", "has had a partner" + only(s.Event.Lasts(), ", or needs none in order to stay"), kept("_met", met), s.Waits()},
		column{"_deleted", "boolean NOT NULL", "stays only to remember its version", "NOT stays", s.Versioned()},
		column{"_held", "boolean NOT NULL", "waits for its delay", "held", s.Delay != nil},
		column{"_key", "bytea NOT NULL", "", "change.key", true},
		column{"_id", "bytea NOT NULL", "", "change.id", true},
		column{"_partner_id", "bytea", "", kept("_partner_id", "NULL"), s.Picks},
		column{"_spans", "int8range[] NOT NULL", "its partners' lifetimes", kept("_spans", "'{}'"), s.Spanned},
		column{"_fields", s.Fields() + " NOT NULL", "", fields, true},
	)
}

// EntryColumns are those of the pending buffer, with their values for the row This.
func (s *side) EntryColumns() columns {
	clock := either(s.Emit.Final, "the "+s.Other.Which+" side's clock", "stream time")
	dated := either(s.Waits(), "CASE WHEN this._met THEN this._at ELSE this._since END", "this._at")
	return used(
		column{"_row", "bigint NOT NULL", "", "this._row", true},
		column{"_since", "timestamptz NOT NULL", "", "this._since", true},
		column{"_due", "bigint NOT NULL", "when it becomes a result, by " + clock, "due", s.Deferred()},
		column{"_dated", "timestamptz NOT NULL", "what its TTL counts from", dated, s.Deferred()},
		column{"_part", "integer NOT NULL", "", "_partition", true},
		column{"_met", "boolean NOT NULL", "", "this._met", s.Waits()},
		column{"_shown", "boolean", "is a result; null if it failed to become one", "due <= " + s.EmitClock(), s.Deferred()},
		column{"_key", "bytea NOT NULL", "", "this._key", true},
		column{"_id", "bytea NOT NULL", "", "this._id", true},
	)
}

// ChangeColumns are what the rounds and handlers need to know of an event, with their values for one of this side.
func (s *side) ChangeColumns() columns {
	// An event of a self-join goes to both sides, and counts on the left unless that does not take it.
	counted := and("event.counted", only(s.Self() && !s.IsLeft() && !s.sameKeys(), "event.key IS NULL"))
	fields := func(of *side) column {
		return column{of.Initial, of.Fields(), "", either(of == s, "event.fields", "NULL::"+of.Fields()), true}
	}
	known, early, deleted := "false", "", "event.deleted"
	if s.Upstream.Join != "" {
		deleted = render("deleted or amended", s)
	}
	if s.Identified() {
		known = render("known", s)
	}
	if s.Delay != nil {
		early = render("early", s)
	}
	return used(
		column{"arrival", "bigint", "", "_moment.arrivals + event.n", true},
		column{"at", "timestamptz", "", "event.at", true},
		column{"n", "integer", "", "CASE WHEN " + counted + " THEN event.n END", true},
		column{"deleted", "boolean", "", deleted, true},
		column{"is_left", "boolean", "", fmt.Sprint(s.IsLeft()), true},
		column{"releases", "boolean", "", "false", true},
		column{"early", "boolean", "", early, s.Delay != nil},
		column{"t", "bigint", "", s.EventTime(), s.UsesTime()},
		column{"clock", "bigint", "", s.LateClock(), s.UsesClock()},
		column{"own_clock", "bigint", "", fmt.Sprintf("least(event.%s, _moment.others_%[1]s)", s.Clock()), s.UsesClock()},
		column{"other_clock", "bigint", "", s.Other.slowest("event"), s.UsesClock()},
		column{"seq", "bigint", "", "event.n", s.Delay != nil},
		column{"ticket", "bigint", "", "_moment.arrivals + event.n", s.Delay != nil},
		column{"key", "bytea", "", s.EventKey(), true},
		column{"id", "bytea", "", s.EventID(), true},
		fields(s.L), fields(s.R),
		column{"known", "boolean", "", known, true},
	)
}
