package sqlgen

import (
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// asOf gives each left row the right row that is closest to it in event time.
type asOf struct{ picking }

func (k asOf) configure(s *step) {
	s.L.Decides, s.R.ByTime = s.Unrevised, true
	// A left row that is never revised must find all the older right rows released.
	s.R.Follows = s.Unrevised
	k.picking.configure(s)
}

func (asOf) indexes(s *side) []Index {
	switch {
	case s.Passive:
		return []Index{{On: "_key, _t, " + only(s.Event.Version != "", "((_fields)."+ident(s.Event.Version)+") NULLS FIRST, ") + "_seq"}}
	case s.Picks:
		return []Index{{On: "_key, _t"}}
	}
	return nil
}

func (asOf) match(s *side, store Statement) Statement {
	left := asOfSearch{side: s.L}
	switch {
	case s.Decides:
		return choice{s, left.Best()}.decide(store)
	case s.Picks:
		return sequence(ifSQL("_old_rows IS NOT NULL", s.pairs("partners before", left)), s.pairs("pick again", left),
			s.countPairs(), s.link("recount"), store)
	case s.L.Decides:
		return sequence(s.uncover(), store)
	}
	return sequence(s.uncover(), run("find touched", left).sets(s.Object("_pair")+"[]", "_touched"), store,
		s.pairs("revise", left), s.link("recount picks"))
}

func (asOf) reach(r row) string {
	if r.Direction == definition.Backward {
		return r.sql("@._t") + only(r.Inexact, " - 1")
	}
	return r.sql("least(" + strings.Join(filled(asOfSearch{side: r.side}.Tolerated("@._t", 1), "@._t + abs(@._partner_t - @._t)"), ", ") + ")")
}

// A right row is spent once no left row that can still change is able to pick it.
func (k asOf) spent(r row) string {
	settled := fmt.Sprintf("pgjoin._behind(least(clocks.own_clock, clocks.other_clock), %s)", r.settled())
	switch {
	case r.Decides:
		return "true"
	case r.Picks:
		return k.reach(r) + r.settled().Plus() + " <= clocks.other_clock"
	case r.Direction == definition.Forward:
		return r.sql("@._t <= ") + settled
	}
	reasons := []string{"false"}
	if r.Tolerance != nil {
		reasons[0] = asOfSearch{side: r.side}.Tolerated(r.sql("@._t"), either[definition.Ticks](r.Direction == definition.Nearest, 2, 1)) + " <= " + settled
	}
	if r.Match.SQL == "" {
		reasons = append(reasons, render("superseded in time", supersession{r, settled}))
	}
	return "(" + strings.Join(reasons, " OR ") + ")"
}

// supersession is a right row, and the time before which no left row can change any more.
type supersession struct {
	row
	Before string
}

func (asOf) explain(s *side) explanation {
	if !s.IsLeft() {
		return explanation{}
	}
	left := asOfSearch{side: s}
	bound := func(looks bool, sign definition.Ticks) string {
		return either(looks, either(s.Tolerance == nil, "NULL::bigint", left.Tolerated("this._t", sign)), "this._t")
	}
	return explanation{
		Partners: render(either(s.Picks, "picked partner", "partners in results"), s),
		From:     bound(left.LooksBack(), -1),
		To:       bound(left.LooksAhead(), 1),
		Mistimed: render("asof mistimed", s),
	}
}

// asOfSearch is a look-up of the partner of the left row This.
type asOfSearch struct{ *side }

// LooksBack reports whether an earlier right row can be picked.
func (a asOfSearch) LooksBack() bool { return a.Direction != definition.Forward }

// LooksAhead reports whether a later one can.
func (a asOfSearch) LooksAhead() bool { return a.Direction != definition.Backward }

// Best is the query.
func (a asOfSearch) Best() string {
	return render(either(a.LooksBack(), either(a.LooksAhead(), "asof nearest", "asof backward"), "asof forward"), a)
}

// Candidate is what any right row needs in order to be picked.
func (a asOfSearch) Candidate() string {
	partner := a.Partner()
	return all(partner.InKey("this._key"), partner.Present(), only(a.Unrevised, "partner._seq < this._seq"), partner.Alive(), a.Suits())
}

// Tolerated is a time moved by a multiple of the tolerance, or "" if there is none.
func (a asOfSearch) Tolerated(time string, times definition.Ticks) string {
	if a.Tolerance == nil {
		return ""
	}
	return time + plus(*a.Tolerance*times)
}

// neighbour is the next right row on one side of a changed one.
type neighbour struct {
	*side
	Later bool
}

// TouchedFrom is the earliest time of a left row that the right row changed can matter to.
func (a asOfSearch) TouchedFrom() string {
	return a.touched(a.LooksAhead(), false, "greatest", earliest)
}

// TouchedTo is the latest.
func (a asOfSearch) TouchedTo() string { return a.touched(a.LooksBack(), true, "least", latest+" - 1") }

func (a asOfSearch) touched(matters, later bool, tightest, limit string) string {
	if !matters {
		return "changed._t"
	}
	// Under `match`, the next right row may not suit a left row that lies beyond it.
	next := only(a.Match.SQL == "", render("neighbour", neighbour{a.R, later}))
	return tightest + "(" + strings.Join(filled(a.Tolerated("changed._t", either[definition.Ticks](later, 1, -1)), limit, next), ", ") + ")"
}
