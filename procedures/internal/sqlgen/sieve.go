package sqlgen

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// sieve gives the tests of the side's `where` that a worker can make, or nil. An event that is filtered deletes the row that
// it corrects, so where events can do that, only a test of what names the row rules one out.
func (s *side) sieve() *catalog.Sieve {
	if s.Versioned() || s.Upstream.Join != "" || s.located() {
		return nil
	}
	naming := slices.Concat(s.Key, optional(!s.Single, s.Event.ID...))
	tests := those(slices.Concat(sqlscan.Comparisons(s.Event.Where.SQL), sqlscan.Comparisons(s.Where.SQL)), func(c sqlscan.Comparison) bool {
		field, declared := s.Event.Field(c.Column)
		return declared && isPlain(c, field.Type) && (!s.Identified() || slices.Contains(naming, c.Column))
	})
	if len(tests) == 0 {
		return nil
	}
	return &catalog.Sieve{Tests: tests, Cutoff: s.Cutoff}
}

// isPlain reports whether a comparison needs no cast and no collation.
func isPlain(c sqlscan.Comparison, of definition.Type) bool {
	equality := c.Operator == sqlscan.In || c.Operator == sqlscan.NotIn
	switch c.Sort {
	case sqlscan.String:
		return of == definition.Text && equality
	case sqlscan.Boolean:
		return of == definition.Boolean && equality
	case sqlscan.Number:
		return of == definition.Bigint || of == definition.Numeric
	}
	return true
}
