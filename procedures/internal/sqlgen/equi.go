package sqlgen

import "fmt"

// equi pairs all rows of a key. Its pairs are a condition on two rows, so those that an old row had are those that it would
// have now, and need not be stored. Other kinds embed it for what they do not change.
type equi struct{}

func (equi) configure(s *step) { s.L.Timeless, s.R.Timeless = true, true }

func (equi) indexes(*side) []Index { return nil }

func (equi) match(s *side, store Statement) Statement {
	return sequence(search{side: s, Within: s.Partner().Dated()}.pairAll(s.countPairs(), s.link("recount")), store)
}

func (equi) reach(row) string { return "" }

func (equi) spent(row) string { return "false" }

func (equi) explain(s *side) explanation {
	return explanation{Candidates: only(s.Suits() != "", meeting(s, ""))}
}

// search is a look-up of all the partners of the row This.
type search struct {
	*side
	// Within narrows the key's rows down. It may use what Before, a FROM item, gives.
	Before, Within string
}

// pairAll runs the body for a limited number of pairs at a time.
func (s search) pairAll(body ...Statement) Statement {
	tooMany := fmt.Sprintf("cardinality(_outcome.deltas) > %d", s.PairsInMemory())
	return s.pairs("for all pairs", s).loop(append(body, ifSQL(tooMany, s.flush()))...)
}

// meeting is a query for the listed partners of the row This, for explain.
func meeting(s *side, within string) string {
	return render("meeting partners", search{side: s, Within: within})
}
