package session

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// disjoint drops the filters that another one covers: sources may share subjects, but a stream refuses an overlap.
func disjoint(filters []string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(filters)))
	return slices.DeleteFunc(slices.Clone(all), func(filter string) bool {
		return slices.ContainsFunc(all, func(other string) bool {
			return other != filter && definition.Covers(other, filter)
		})
	})
}
