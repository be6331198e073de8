package sqlgen

// latestRow gives each left row, for good, the last right row that arrived before it.
type latestRow struct{ picking }

func (k latestRow) configure(s *step) {
	s.L.Decides, s.OneKey = true, s.StreamScope
	s.L.Follows, s.R.Follows = true, true
	k.picking.configure(s)
}

func (latestRow) indexes(s *side) []Index {
	return optional(s.Passive, Index{On: only(!s.OneKey, "_key, ") + "_seq"})
}

func (latestRow) match(s *side, store Statement) Statement {
	if s.Passive {
		return sequence(s.uncover(), store)
	}
	return choice{s, render("latest", s)}.decide(store)
}

func (latestRow) reach(row) string { return "" }

func (latestRow) spent(r row) string {
	if r.Decides {
		return "true"
	}
	return render("superseded", r)
}

func (latestRow) explain(s *side) explanation {
	return explanation{
		Partners: render("partners in results", s),
		Mistimed: render("came later", s),
		Fallback: only(s.OneKey, "had been displaced by a row of another key, or their result was not kept"),
	}
}
