package publish

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/input"
)

// Names to suggest come from an event's first messages, so that a field which never comes costs little.
const (
	sampledMessages = 200
	mostNames       = 2000
	deepestName     = 8
)

// Absence is a declared field that no message of its event had, which is most often a misspelling.
type Absence struct {
	Event, Field string
	// Path is where the field was looked for, and Near a like name that the messages do have, if any.
	Path, Near string
}

func (a Absence) String() string {
	text := fmt.Sprintf("no %s message has %q, so %s.%s is always null", a.Event, a.Path, a.Event, a.Field)
	if a.Near != "" {
		text += fmt.Sprintf("; they have %q: rename the field, or give it `from: %s`", a.Near, a.Near)
	}
	return text
}

// census notes which declared fields the messages have.
type census []*eventCensus

type eventCensus struct {
	event string
	// wrappers are the prefixes under which the source's envelope keeps fields.
	wrappers []string
	unseen   []Absence
	declared []string
	messages int
	names    map[string]bool
}

func newCensus(def *definition.File) census {
	if def == nil {
		return nil
	}
	var c census
	for _, event := range def.Events {
		e := &eventCensus{event: event.Name, wrappers: wrappers[def.SourceOf(event).Envelope], names: map[string]bool{}}
		for _, field := range event.Fields {
			for _, path := range field.Paths() {
				// The rest are read from the envelope, which may be in headers.
				if !strings.HasPrefix(path, "$.") {
					e.unseen = append(e.unseen, Absence{Event: event.Name, Field: field.Name, Path: path})
				}
			}
			e.declared = append(e.declared, field.Paths()...)
		}
		c = append(c, e)
	}
	return c
}

var wrappers = map[definition.Envelope][]string{
	definition.CloudEvents: {"data."},
	definition.Debezium:    {"after.", "before.", "payload.after.", "payload.before."},
}

func (c census) add(record input.Record) {
	for _, e := range c {
		if e.event == record.Event && len(e.unseen) > 0 && record.Header[decode.ErrorHeader] == nil {
			e.add(record.Body)
		}
	}
}

// encodedData matches a CloudEvent whose fields are inside a string.
var encodedData = regexp.MustCompile(`"data(_base64)?"\s*:\s*"`)

func (e *eventCensus) add(body []byte) {
	mentioned := func(a Absence) bool {
		return bytes.Contains(body, []byte(a.Path[strings.LastIndexByte(a.Path, '.')+1:]+`"`))
	}
	if e.messages >= sampledMessages && !slices.ContainsFunc(e.unseen, mentioned) {
		return
	}
	if e.wrappers != nil && encodedData.Match(body) {
		// They could be any, and a false warning is worse than none.
		e.unseen = nil
		return
	}
	isObject := walk(body, "", deepestName, func(path string) {
		e.saw(path)
		for _, wrapper := range e.wrappers {
			if inner, ok := strings.CutPrefix(path, wrapper); ok {
				e.saw(inner)
			}
		}
	})
	if isObject {
		e.messages++
	}
}

func (e *eventCensus) saw(path string) {
	e.unseen = slices.DeleteFunc(e.unseen, func(a Absence) bool { return a.Path == path })
	const longestName = 200
	if len(e.names) < mostNames && len(path) <= longestName {
		e.names[path] = true
	}
}

// walk visits the dotted path of each member of a JSON object, and reports whether text is one.
func walk(text []byte, prefix string, depth int, visit func(path string)) bool {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil || members == nil {
		return false
	}
	for name, value := range members {
		visit(prefix + name)
		if depth > 1 && value[0] == '{' {
			walk(value, prefix+name+".", depth-1, visit)
		}
	}
	return true
}

func (c census) absences() []Absence {
	var all []Absence
	for _, e := range c {
		if e.messages == 0 {
			continue
		}
		spare := slices.DeleteFunc(slices.Sorted(maps.Keys(e.names)), func(name string) bool {
			return slices.Contains(e.declared, name)
		})
		for _, a := range e.unseen {
			a.Near = nearest(a.Path, spare)
			all = append(all, a)
		}
	}
	return all
}

// nearest finds the name that differs least from path, leaving aside case, punctuation and the objects round it.
func nearest(path string, names []string) (near string) {
	want := letters(path)
	best := len(want)/4 + 1
	for _, name := range names {
		leaf := name[strings.LastIndexByte(name, '.')+1:]
		distance := min(levenshtein.ComputeDistance(want, letters(name)), levenshtein.ComputeDistance(want, letters(leaf)))
		if distance < best || distance == best && len(name) < len(near) {
			best, near = distance, name
		}
	}
	return near
}

func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
