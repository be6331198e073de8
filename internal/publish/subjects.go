package publish

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// filler stands for a wildcard that carries nothing, and for an event that has no usable name.
const filler = "_"

const longestToken = 128

// laneSubjects picks a subject for an event in each lane that suits it best. The subjects lie both in the lane's
// filters and in what the stream stores. The event's name fills the wildcard at typeToken, which counts from 1.
func laneSubjects(lanes [][]string, stored, declared []string, event string, typeToken int) []string {
	var subjects []string
	best := 0
	for _, filters := range lanes {
		var laneSubject string
		laneBest := 0
		for _, pattern := range overlaps(filters, stored) {
			if fit := suitability(pattern, declared, event); fit > laneBest {
				laneBest, laneSubject = fit, fill(pattern, event, typeToken)
			}
		}
		switch {
		case laneBest > best:
			best, subjects = laneBest, []string{laneSubject}
		case laneBest == best && best > 0:
			subjects = append(subjects, laneSubject)
		}
	}
	return subjects
}

// suitability ranks a pattern that spells out the event above a neutral one, and that above another event's.
func suitability(pattern, declared []string, event string) int {
	switch {
	case slices.Contains(pattern, event):
		return 3
	case !slices.ContainsFunc(pattern, func(token string) bool { return slices.Contains(declared, token) }):
		return 2
	}
	return 1
}

// overlaps returns, as tokens, the patterns of the subjects that match both a filter and a stored pattern.
func overlaps(filters, stored []string) [][]string {
	var patterns [][]string
	for _, filter := range filters {
		for _, other := range stored {
			if pattern, ok := definition.Intersect(filter, other); ok {
				patterns = append(patterns, pattern)
			}
		}
	}
	return patterns
}

func fill(pattern []string, event string, typeToken int) string {
	tokens := slices.Clone(pattern)
	if last := len(tokens) - 1; tokens[last] == ">" {
		tokens[last] = event
		if typeToken > len(tokens) {
			tokens = append(tokens[:last], slices.Repeat([]string{"*"}, typeToken-last)...)
		}
	}
	for i, token := range tokens {
		switch {
		case token != "*":
		case i+1 == typeToken:
			tokens[i] = event
		default:
			tokens[i] = filler
		}
	}
	return strings.Join(tokens, ".")
}

// asToken returns a name that is safe in a subject and in a header, or else filler.
func asToken(name string) string {
	unsafe := func(r rune) bool { return r <= ' ' || r == 0x7f || r == '\uFFFD' || strings.ContainsRune(".*>", r) }
	if name == "" || len(name) > longestToken || strings.ContainsFunc(name, unsafe) {
		return filler
	}
	return name
}

func tokenAt(subject string, n int) string {
	if tokens := strings.Split(subject, "."); n >= 1 && n <= len(tokens) {
		return tokens[n-1]
	}
	return ""
}
