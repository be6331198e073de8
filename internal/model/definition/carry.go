package definition

import (
	"slices"
	"strings"
)

// TypeToken is the subject token that names a message's event, counted from 1, or 0 if none does.
func (s Source) TypeToken() int {
	if s.TypeFrom == (TypeFrom{}) && s.Envelope != CloudEvents && s.Envelope != Debezium {
		return 2
	}
	return s.TypeFrom.Token
}

// Carries reports whether a lane can carry an event. It cannot if its filters all name other events, and then it must
// not hold back the event's clock. An event that no lane is meant for can come on any, named by a header.
func (s Source) Carries(lane int, event string) bool {
	n := s.TypeToken()
	admits := func(filters []string) bool {
		return slices.ContainsFunc(filters, func(filter string) bool {
			tokens := strings.Split(filter, ".")
			return len(tokens) < n || tokens[n-1] == event || !slices.Contains(s.Events, tokens[n-1])
		})
	}
	return n == 0 || s.Split.Count > 0 || admits(s.Lanes[lane]) || !slices.ContainsFunc(s.Lanes, admits)
}
