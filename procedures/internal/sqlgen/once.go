package sqlgen

// once uses each row at most once. The pending buffers are two queues, and a key's nth left row takes its nth right row.
type once struct{ equi }

func (once) configure(s *step) {
	s.L.Queued, s.R.Queued, s.Unrepeatable = true, true, len(s.corrected()) > 0
	// Where not every row suits every other, a round holds one row of a key, which takes the first that suits it.
	s.Serial = only(s.L.Suits() != "", "true")
}

func (once) match(s *side, store Statement) Statement {
	return sequence(s.pairs("take from the queue", s), s.countPairs(), s.link("recount"), store)
}

func (once) spent(r row) string { return r.sql("@._matches > 0") }

func (once) explain(s *side) explanation {
	return explanation{Partners: render("partners in results", s), Unfit: render("used", s)}
}
