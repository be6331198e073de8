package decode

import (
	"errors"
	"strings"
)

// JSON has no NaN and no infinity, yet Python, Jackson and printf write them bare. NaN stands for a missing value, so it
// is null, except in an exact number such as an amount. An infinity is a value: null would hide it, and no sum could ever
// take it out again.

var (
	errNaN      = errors.New("is not a number; to read it as null, list it in the event's `null_values`, which replace the default ones")
	errInfinite = errors.New("is infinite; to read it as null, list it in the event's `null_values`, which replace the default ones")
)

// MaskNonFinite writes a blank string of the same length over each bare NaN and infinity, so that encoding/json can
// check the rest and find its parts.
func MaskNonFinite(text []byte) []byte {
	return replaceNonFinite(text, func(word []byte) string { return `"` + strings.Repeat(" ", len(word)-2) + `"` })
}

// standardJSON writes each bare NaN as null, and each bare infinity as a string.
func standardJSON(text []byte) []byte {
	return replaceNonFinite(text, func(word []byte) string {
		if isNaN(word) {
			return "null"
		}
		return `"` + string(word) + `"`
	})
}

func replaceNonFinite(text []byte, replacement func(word []byte) string) []byte {
	out := make([]byte, 0, len(text))
	for s := (scanner{data: text}); s.pos < len(text); {
		switch start := s.pos; {
		case text[start] == '"':
			s.string()
			out = append(out, text[start:s.pos]...)
		case s.nonFinite() != absent:
			out = append(out, replacement(text[start:s.pos])...)
		default:
			out = append(out, text[start])
			s.pos++
		}
	}
	return out
}

func isNaN(text []byte) bool {
	_, word := cutSign(text)
	return equalFold(word, "nan")
}

func isInfinity(text []byte) bool {
	_, word := cutSign(text)
	return equalFold(word, "inf") || equalFold(word, "infinity")
}

// nonFinite reads a NaN as a null, and an infinity as a number.
func (s *scanner) nonFinite() kind {
	_, rest := cutSign(s.data[s.pos:])
	for _, word := range [...]string{"nan", "infinity", "inf"} {
		if !equalFold(rest[:min(len(word), len(rest))], word) {
			continue
		}
		if s.pos = len(s.data) - len(rest) + len(word); word == "nan" {
			return null
		}
		return number
	}
	return absent
}
