package session

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Stream is what the sources that share a stream need of it.
type Stream struct {
	Subjects []string
	// Split is the source whose lanes the stream has to make, or zero.
	Split definition.Source
}

// Streams gathers the sources' streams by name.
func Streams(sources []definition.Source) map[string]Stream {
	streams := map[string]Stream{}
	for _, source := range sources {
		stream := streams[source.Stream]
		stream.Subjects = disjoint(append(stream.Subjects, source.Subjects...))
		if stream.Split.Split.Count == 0 && source.Split.Count > 0 {
			stream.Split = source
		}
		streams[source.Stream] = stream
	}
	return streams
}

// disjoint drops the filters that another one covers: sources may share subjects, but a stream refuses an overlap.
func disjoint(filters []string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(filters)))
	return slices.DeleteFunc(slices.Clone(all), func(filter string) bool {
		return slices.ContainsFunc(all, func(other string) bool {
			return other != filter && definition.Covers(other, filter)
		})
	})
}
