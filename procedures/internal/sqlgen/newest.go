package sqlgen

// picking is what asof and latest share. A left row's partner is the first right row in an index's order, and a key's newest
// right row never expires.
type picking struct{}

func (picking) configure(s *step) {
	s.R.Passive, s.R.Sequenced, s.R.Ranged = true, true, !s.OneKey
	s.L.Picks, s.L.Ranged, s.L.Sequenced = !s.L.Decides, !s.L.Decides, s.L.Decides
	// Whether a right row is forgotten depends on earlier changes, and they on the row.
	s.SerialRevisions = s.Cutoff != nil
	// A result that is never revised may be of a row that has since been corrected.
	s.Unrepeatable = s.L.Decides && len(s.corrected()) > 0
}

// choice is a left side with the query for the partner of its row This.
type choice struct {
	*side
	Best string
}

func (c choice) decide(store Statement) Statement {
	return sequence(c.pairs("decide", c), c.link("recount"), store)
}

// Kept is the condition under which a decision is a result.
func (c choice) Kept() string {
	return and(only(!c.Outer, "(best.whole)._row IS NOT NULL"), only(!c.emitsPairs(), "(best.whole)._row IS NULL"))
}

// uncover removes the expired rows that would become a key's newest when a right side's changes take that away.
func (s *side) uncover() Statement {
	return when(s.Identified(), ifSQL("_old_rows IS NOT NULL", s.finds("find uncovered"), s.expire()))
}

// Newest says that a right row is the newest of its key.
func (r row) Newest() string { return render("newest", r) }

// NewestFirst orders right rows.
func (r row) NewestFirst() string {
	version := only(r.Event.Version != "", r.Field(r.Event.Version)+" DESC NULLS LAST, ")
	return only(r.ByTime, r.sql("@._t DESC, ")+version) + r.sql("@._seq DESC")
}

// Age is the column by which right rows are ordered first.
func (s *side) Age() string { return either(s.ByTime, "_t", "_seq") }
