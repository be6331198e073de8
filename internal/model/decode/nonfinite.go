package decode

import (
	"errors"
	"strconv"
)

// JSON has no NaN and no infinity, yet Python, Jackson and printf write them bare. NaN stands for a missing value, so
// it is null. An infinity is a value: null would hide it, and no sum could ever take it out again.

var errInfinite = errors.New("is infinite; to read it as null, list it in the event's `null_values`")

// StandardJSON gives JSON with each bare NaN as null and each bare infinity as a string, which the decoder reads alike.
func StandardJSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for s := (scanner{data: text}); s.pos < len(text); {
		start, k := s.pos, absent
		if text[start] == '"' {
			s.string()
		} else if k = s.nonFinite(); k == absent {
			s.pos++
		}
		switch token := text[start:s.pos]; k {
		case null:
			out = append(out, "null"...)
		case number:
			out = strconv.AppendQuote(out, string(token))
		default:
			out = append(out, token...)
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
