package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// CreateSeeded is Create for a successor that is to start from the stored rows of its join.
func CreateSeeded(next definition.Join) (string, error) {
	p := plan(next, true)
	if s := p.step; s.L != nil {
		p.Functions = append(p.Functions, function(run("seed", s).sets(s.Object("_outcome"), "_outcome"),
			when(s.KeepsResults(), run("seed frozen results", s)),
			each(s.Sides, func(side *side) Statement { return run("seed rows", side).sets(side.Rows()+"[]", side.Variable()) }),
			s.flush()))
	}
	return p.create([]string{Call("_want_rows", next.Name)})
}

// SeedTable has the rows that pgjoin._copy_rows has put by for the side.
func (s *side) SeedTable() string { return s.Object(s.SeedName()) }

// SeedName is that table's name.
func (s *side) SeedName() string { return fmt.Sprintf("_seed_%d_%d", s.Index, s.shelf().Route) }

// Seeded is the row `seed` of that table as one of the side's.
func (s *side) Seeded() string {
	return s.As("seed").With("_to", s.End, "_spans", "'{}'")
}

// Unplaced is the condition that the row cannot be stored, since it could be neither a partner nor a result.
func (s *side) Unplaced() string {
	return only(!s.Outer && len(s.Placing()) > 0, "NOT seed._deleted AND "+s.NullField()+" IS NOT NULL")
}

// FrozenKept is the condition that the join has results of a frozen one's sort.
func (s *step) FrozenKept() string {
	return fmt.Sprintf("CASE WHEN _r = 0 THEN %t WHEN _l = 0 THEN %t ELSE %t END", s.L.Outer, s.R.Outer, s.emitsPairs())
}
