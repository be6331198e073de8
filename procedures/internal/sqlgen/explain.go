package sqlgen

import (
	"cmp"
	"strings"
)

// explanation is what a kind can say of the row This. pgjoin._explain_rows puts it into words.
type explanation struct {
	*side
	// Partners is a query for the _row of a left row's partners. Candidates, in its place, gives those that are its partners
	// if both rows are alive. Without either, all right rows are candidates.
	Partners, Candidates string
	// From and To are the first and last time at which a partner suits it, if there is such a window. PartnerStart and
	// PartnerEnd are what is compared with those, if not the partner's time.
	From, To, PartnerStart, PartnerEnd string
	// Mistimed and Unfit are WHEN clauses that say what is wrong with the time of Partner, or with the rest of it. Fallback is
	// what to say if none of them applies.
	Mistimed, Unfit, Fallback string
}

func (s *step) explain() Function {
	both := []*side{s.L, s.R}
	return function(run("explain", s),
		run("spell key", s).sets("bytea[]", "_keys"),
		each(both, func(side *side) Statement { return run("list rows", side).sets(side.Rows()+"[]", side.Variable()) }),
		when(s.Timed() || s.R.Passive || s.L.Queued || s.Match.SQL != "", run("find partition", s).sets("integer", "_partition")),
		when(s.Match.SQL != "", run("find horizons", s).sets("record", "_moment")),
		each(both, func(side *side) Statement {
			e := s.kind.explain(side)
			e.side = side
			return run("facts", e).sets("jsonb", "_"+side.Which+"s")
		}),
		run("explain rows", s))
}

// Facts lists them under the names that pgjoin._explain_rows reads.
func (e explanation) Facts() []string {
	this := e.This()
	fact := func(wanted bool, name, template string) column {
		if !wanted {
			return column{}
		}
		return column{Name: name, Value: render(template, e), used: true}
	}
	plain := func(name, value string) column { return column{Name: name, Value: value, used: value != ""} }
	array := func(query string) string { return only(e.IsLeft() && query != "", "ARRAY(\n    "+indent(4, query)+")") }
	return append([]string{"this.*"}, used(
		plain("label", e.label()),
		plain("idle", literal(either(e.Waits(), "waiting", either(e.Passive, "stored", "unmatched")))),
		fact(e.Passive, "newest", "newest fact"),
		plain("matchable", this.Matchable()),
		plain("filter", only(e.Filter.SQL != "", "true")),
		plain("other_where", only(e.Other.Filtered(), "true")),
		plain("unit", only(e.UsesTime(), e.Unit())),
		plain("window_from", e.From),
		plain("window_to", e.To),
		fact(e.Delay != nil, "release", "release fact"),
		fact(e.Deferred(), "emission", "emission fact"),
		plain("partners", array(e.Partners)),
		plain("candidates", array(e.Candidates)),
		plain("nearest", only(e.Searches(), "coalesce(miss.nearest, 0)")),
		plain("mistimed", only(e.Searches(), "miss.mistimed")),
		plain("unfit", only(e.Searches(), "miss.unfit")),
	).Named()...)
}

// label names the row as people know it.
func (e explanation) label() string {
	if len(e.Event.ID) == 0 {
		return "'#' || (abs(this._row) & (1::bigint << 52) - 1)"
	}
	return "concat_ws('/', " + strings.Join(mapped(e.Event.ID, e.This().Field), ", ") + ")"
}

// Unit names that of event time.
func (s *step) Unit() string {
	return "pgjoin._unit((NULL::" + s.L.Fields() + ")." + ident(s.L.Event.Time) + ")"
}

// Searches reports whether more can be said of a row without a partner than what the other side's newest row shows.
func (e explanation) Searches() bool { return !e.Passive && e.Mistimed+e.Unfit+e.Suits() != "" }

// Distances are how far Partner is too early and too late.
func (e explanation) Distances() string {
	return e.From + " - " + cmp.Or(e.PartnerEnd, "partner._t") + ", " + cmp.Or(e.PartnerStart, "partner._t") + " - (" + e.To + ")"
}

// Closest orders the other side's rows.
func (e explanation) Closest() []string {
	return filled(only(e.From != "", "partner._t IS NULL, greatest(early, late, 0)"), only(e.Decides, "partner._seq > this._row"), "partner._row DESC")
}

// Mistiming says what is wrong with the time of Partner, if anything.
func (e explanation) Mistiming() string { return choose("", e.Mistimed) }

// Unfitness says what else is.
func (e explanation) Unfitness() string {
	this, partner := e.This(), e.Partner()
	// The user's `match` may fail on rows that the join itself never compares.
	compared := all("mistimed IS NULL", this.Alive(), this.Present(), this.Matchable(), only(e.Counted(), this.Unmatched()),
		only(e.Decides, "NOT EXISTS ("+e.Partners+")"), partner.Alive(), partner.Present())
	unmet := "WHEN NOT (" + indent(8, compared) + ") THEN NULL\nWHEN NOT " + e.Matches() + " THEN 'fails the match condition'"
	return choose(e.Fallback, e.Unfit, only(e.Match.SQL != "", unmet))
}

// choose makes a CASE of WHEN clauses and a text for when none applies. Any of them may be empty.
func choose(fallback string, clauses ...string) string {
	fallback = either(fallback == "", "NULL::text", literal(fallback))
	if clauses = filled(clauses...); len(clauses) == 0 {
		return fallback
	}
	return "CASE " + indent(5, strings.Join(clauses, "\n")) + " ELSE " + fallback + " END"
}
