package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// intervalJoin pairs the rows of a key whose times lie within a window of each other.
type intervalJoin struct{}

func (intervalJoin) configure(s *step) { s.L.Ranged, s.R.Ranged = true, true }

func (intervalJoin) indexes(*side) []Index { return []Index{{On: "_key, _t"}} }

func (intervalJoin) match(s *side, store Statement) Statement {
	return sequence(search{side: s, Within: render("interval window", s)}.pairAll(s.countPairs(), s.link("recount")), store)
}

func (intervalJoin) reach(r row) string { return r.sql("@._t") + plus(r.WindowEnd()) }

func (intervalJoin) spent(r row) string {
	return fmt.Sprintf("%s._t <= pgjoin._behind(clocks.other_clock, %s)", r.Alias, r.settled().add(r.WindowEnd()))
}

func (intervalJoin) explain(s *side) explanation {
	return explanation{
		Candidates: meeting(s, render("interval window", s)),
		From:       "this._t" + plus(s.WindowStart()),
		To:         "this._t" + plus(s.WindowEnd()),
		Mistimed:   render("interval mistimed", s),
	}
}

// WindowStart is how long after a row's time the window for its partners opens. A right row sees the window mirrored.
func (s *side) WindowStart() definition.Ticks { return either(s.IsLeft(), s.Low, -s.High) }

// WindowEnd is how long after it that window closes. Both ends are included.
func (s *side) WindowEnd() definition.Ticks { return either(s.IsLeft(), s.High, -s.Low) }
