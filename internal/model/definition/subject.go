package definition

import (
	"slices"
	"strings"
	"unicode"
)

// subject reads a NATS subject, which may hold wildcards.
func (v value) subject() (string, bool) {
	subject, ok := v.text()
	if !ok {
		return "", false
	}
	tokens := strings.Split(subject, ".")
	for i, t := range tokens {
		switch {
		case t == "":
			v.fail("%q has an empty token; remove the extra dot", subject)
		case strings.ContainsFunc(t, isBlank):
			v.fail("%q holds white space; write several subjects as a list", subject)
		case len(t) > 1 && strings.ContainsAny(t, "*>"):
			v.fail("%q has a wildcard inside a token; * and > must stand alone between dots", subject)
		case t == ">" && i < len(tokens)-1:
			v.fail("%q has > before its end; use * for one token", subject)
		default:
			continue
		}
		return "", false
	}
	return subject, true
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }

// overlapping returns a filter that shares a subject with the given one.
func overlapping(filters []string, filter string) (string, bool) {
	i := slices.IndexFunc(filters, func(other string) bool { return Overlaps(other, filter) })
	if i < 0 {
		return "", false
	}
	return filters[i], true
}

// Intersect gives the tokens of the pattern that matches what both a and b do, if there is one. It narrows b's in
// place, because a worker calls it for each message.
func Intersect(a, b string) (tokens []string, ok bool) {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		switch {
		case as[i] == ">":
			return bs, true
		case bs[i] == ">":
			return append(bs[:i], as[i:]...), true
		case bs[i] == "*":
			bs[i] = as[i]
		case as[i] != "*" && as[i] != bs[i]:
			return nil, false
		}
	}
	return bs, len(as) == len(bs)
}

// Overlaps reports whether some subject matches both patterns.
func Overlaps(a, b string) bool {
	_, ok := Intersect(a, b)
	return ok
}

// Covers reports whether every subject that inner matches is matched by outer.
func Covers(outer, inner string) bool {
	both, ok := Intersect(outer, inner)
	return ok && strings.Join(both, ".") == inner
}
