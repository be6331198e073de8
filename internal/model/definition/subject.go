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

// Overlaps reports whether some subject matches both patterns.
func Overlaps(a, b string) bool {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		if as[i] == ">" || bs[i] == ">" {
			return true
		}
		if as[i] != bs[i] && as[i] != "*" && bs[i] != "*" {
			return false
		}
	}
	return len(as) == len(bs)
}

// Covers reports whether every subject that inner matches is matched by outer.
func Covers(outer, inner string) bool {
	outers, inners := strings.Split(outer, "."), strings.Split(inner, ".")
	for i := range min(len(outers), len(inners)) {
		if outers[i] == ">" {
			return true
		}
		if inners[i] == ">" || outers[i] != inners[i] && outers[i] != "*" {
			return false
		}
	}
	return len(outers) == len(inners)
}
