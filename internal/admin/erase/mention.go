package erase

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	number = regexp.MustCompile(`^[-+.0-9]+$`)
	uuid   = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

// mention finds a value in a message that may not even parse.
type mention struct {
	// sure finds it standing by itself, or a number after the field's name. loose also finds a number anywhere, and the value as part
	// of an address or a compound, which may well be someone else's.
	sure, loose *regexp.Regexp
	// raw are the spellings to look for in a binary message, where nothing marks a value's ends.
	raw [][]byte
}

// newMention takes the value's spellings and the field's names.
func newMention(spellings, names []string) (m mention) {
	const word, joiner = `\pL\pN`, `\-._@+`
	var sure, loose []string
	for _, spelling := range spellings {
		value, before := regexp.QuoteMeta(spelling), `(?:^|[^`+word+joiner+`]|(?:^|[^`+word+`])[`+joiner+`])`
		if uuid.MatchString(spelling) {
			value = "(?i:" + value + ")"
		}
		if number.MatchString(spelling) {
			before = `(?:^|[^` + word + `_])(?:` + strings.Join(quoted(names), "|") + `)[\s"'\\]*[:=][\s"'\\\[]*`
		} else {
			m.raw = append(m.raw, []byte(spelling))
		}
		sure = append(sure, before+value+`(?:$|[^`+word+joiner+`]|[`+joiner+`](?:$|[^`+word+`]))`)
		loose = append(loose, `(?:^|[^`+word+`])`+value+`(?:$|[^`+word+`])`)
	}
	m.sure, m.loose = regexp.MustCompile(strings.Join(sure, "|")), regexp.MustCompile(strings.Join(loose, "|"))
	return m
}

func quoted(names []string) (all []string) {
	for _, name := range names {
		all = append(all, regexp.QuoteMeta(name))
	}
	return all
}

// isIn also looks behind JSON's escapes.
func (m mention) isIn(message []byte) bool {
	if m.sure.Match(message) {
		return true
	}
	if isBinary := !utf8.Valid(message) || bytes.ContainsFunc(message, isControl); isBinary {
		return slices.ContainsFunc(m.raw, func(value []byte) bool { return bytes.Contains(message, value) })
	}
	for rest := message; bytes.IndexByte(rest, '\\') >= 0; {
		var text string
		if text, rest = nextString(rest); m.isIn([]byte(text)) {
			return true
		}
	}
	return false
}

// isInSubject takes each token by itself too.
func (m mention) isInSubject(subject string) bool {
	return m.isIn([]byte(subject + " " + strings.ReplaceAll(subject, ".", " ")))
}

func isControl(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }

// nextString cuts the first JSON string off a text, which need not be valid JSON as a whole.
func nextString(message []byte) (text string, rest []byte) {
	start := bytes.IndexByte(message, '"')
	if start < 0 {
		return "", nil
	}
	decoder := json.NewDecoder(bytes.NewReader(message[start:]))
	if decoder.Decode(&text) != nil {
		return "", message[start+1:]
	}
	return text, message[start+int(decoder.InputOffset()):]
}
