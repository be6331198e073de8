package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// erase removes what pgjoin._erase_found has found in one partition. Both sides go in one call, so that neither shows as unmatched.
func (s *step) erase() Function {
	both := []*side{s.R, s.L}
	return function(run("erase", s).sets(s.Object("_outcome"), "_outcome"),
		each(both, func(side *side) Statement {
			return run("take erased rows", side).sets(side.Rows()+"[]", side.Variable()).sets("bytea[]", "_keys", "_ids")
		}),
		each(both, func(side *side) Statement { return run("erase rows", side) }),
		s.flush(),
		when(s.KeepsResults(), run("find erased results", s),
			each(s.folded(), func(r ranked) Statement { return run("restore values", r) }), s.flush()),
		each(s.Groups, func(a *aggregate) Statement {
			erase := run("erase groups", a)
			return either(a.Fed(), erase.sets("pgjoin._feed_row[]", "_feed"), erase)
		}))
}

// Found is the array of a table's rows that the function has been given.
func (s *step) Found(table string) string {
	return fmt.Sprintf("(_found ->> %s)::%s[]", literal(table), s.Object(table))
}

// FoundRows is Found for the side's.
func (s *side) FoundRows() string { return s.Found(s.part("rows")) }

// FoundGroups is Found for the aggregate's.
func (a *aggregate) FoundGroups() string { return a.Found(a.part("groups")) }

// Retraction is the delta that takes away the stored result _result.
func (s *step) Retraction() string {
	identity := s.identity("", "", "")
	for i, c := range identity {
		identity[i].Value = "_result." + c.Name
	}
	return s.delta("-1", identity, s.NoOutputs())
}

// FindsByRight reports whether an index leads from a right row to its results.
func (s *step) FindsByRight() bool { return s.freezes() }

// passesErasure reports whether the rows that an erasure takes from the node's table can be retracted from what follows it.
// An input's are deleted by events.
func (n *node) passesErasure() bool {
	_, isInput := n.Node.Op.(*planner.Events)
	return n.Node.Table != nil && !isInput && n.IsRead() && (n.rewrites() || n.isFed())
}

// ErasureNeeds is Needed for those retractions.
func (n *node) ErasureNeeds() string { return marksOf(n.Planned.NeedsOf(n.Node)) }
