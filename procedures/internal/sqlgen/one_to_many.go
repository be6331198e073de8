package sqlgen

// oneToMany is equi with one left row for each key.
type oneToMany struct{ equi }

func (k oneToMany) configure(s *step) {
	k.equi.configure(s)
	s.L.Single = true
	s.L.Sequenced, s.R.Sequenced = s.Self(), s.Self()
}

func (k oneToMany) match(s *side, store Statement) Statement {
	if s.IsLeft() {
		return k.equi.match(s, store)
	}
	lost := s.pairs("lost partners", s)
	if s.L.Counted() {
		return sequence(lost, run("sole partners", s), s.link("recount"), store)
	}
	return sequence(lost, ifSQL("_pairs IS NOT NULL", s.link("recount")), run("sole results", s).sets(s.Object("_delta")+"[]", "_deltas"), store)
}

// WithSolePartner is the new row This, counting the partner that it finds and the one that it had.
func (s *side) WithSolePartner() string {
	return s.This().With("_matches", "this._matches + has::integer - had::integer", "_met", "this._met OR has")
}
