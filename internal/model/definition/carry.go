package definition

import (
	"slices"
	"strings"
)

// Naming is `type_from` with the default spelled out, which may set two parts. A token is then tried before a path.
func (s Source) Naming() TypeFrom {
	switch {
	case s.TypeFrom != TypeFrom{}:
		return s.TypeFrom
	case s.IsBucket():
		return TypeFrom{}
	case s.Envelope == CloudEvents:
		return TypeFrom{Path: "type"}
	case s.Envelope == Debezium:
		return TypeFrom{Path: "source.table"}
	}
	return TypeFrom{Token: 2, Path: "type"}
}

// Carries reports whether a lane can carry an event. It cannot if its filters all name other events, and then it must
// not hold back the event's clock. An event that no lane is meant for can come on any, named by a header.
func (s Source) Carries(lane int, event string) bool {
	n := s.Naming().Token
	admits := func(filters []string) bool {
		return slices.ContainsFunc(filters, func(filter string) bool {
			tokens := strings.Split(filter, ".")
			return len(tokens) < n || tokens[n-1] == event || !slices.Contains(s.Events, tokens[n-1])
		})
	}
	return n == 0 || s.Split.Count > 0 || admits(s.Lanes[lane]) || !slices.ContainsFunc(s.Lanes, admits)
}
