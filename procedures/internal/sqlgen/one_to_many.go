package sqlgen

// oneToMany is equi with one left row for each key.
type oneToMany struct{ equi }

func (k oneToMany) configure(s *step) {
	k.equi.configure(s)
	s.L.Single = true
	s.L.Sequenced, s.R.Sequenced = s.Self(), s.Self()
	// Where any right row of a key is a partner, one look-up tells whether there is one.
	s.L.Inferred = s.L.Counted() && !s.L.Buffered() && s.emitsPairs() && s.L.Suits() == "" && s.Delay == nil
}

func (k oneToMany) match(s *side, store Statement) Statement {
	if s.IsLeft() {
		return k.equi.match(s, store)
	}
	lost := s.pairs("lost partners", s)
	results := run("sole results", s).sets(s.Object("_delta")+"[]", "_deltas")
	switch {
	case s.L.Inferred:
		return sequence(lost, ifSQL("_pairs IS NOT NULL", s.pairDeltas()),
			run("find first partners", s).sets(s.L.Rows()+"[]", "_matched"), results.sets("bytea[]", "_earlier"), store,
			ifSQL("_pairs IS NOT NULL OR _earlier IS NOT NULL",
				run("count earlier partners", s), run("find last partners", s).sets(s.L.Rows()+"[]", "_unmatched")),
			settling{s.L, "_matched", "_unmatched", ""}.settle())
	case s.L.Counted():
		return sequence(lost, run("sole partners", s), s.link("recount"), store)
	}
	return sequence(lost, ifSQL("_pairs IS NOT NULL", s.link("recount")), results, store)
}

// WithSolePartner is the new row This, counting the partner that it finds and the one that it had.
func (s *side) WithSolePartner() string {
	return s.This().With("_matches", "this._matches + has::integer - had::integer", "_met", "this._met OR has")
}
