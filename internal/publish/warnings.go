package publish

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// Names to suggest come from an event's first messages, so that they cost little.
const (
	sampledMessages = 200
	mostNames       = 2000
	deepestName     = 8
)

// warnings gives what the joins' decoders have to say of all the records, each once.
func (p *publisher) warnings() (texts []string) {
	for _, o := range p.router.outlets {
		for _, j := range o.readers {
			var unseen []decode.Absence
			// The records that were skipped may have had any field.
			if p.progress.Skipped == 0 {
				unseen = j.decoder.Unseen()
			}
			for _, a := range unseen {
				texts = append(texts, p.census[a.Event].describe(a))
			}
			for _, w := range j.decoder.Warnings() {
				if !slices.Contains(unseen, w.Absence) {
					texts = append(texts, w.Text)
				}
			}
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// census notes the names that each event's messages have, since a field that never comes is most often misspelt.
type census map[string]*eventCensus

type eventCensus struct {
	// wrappers are the prefixes under which the source's envelope keeps fields.
	wrappers []string
	declared []string
	messages int
	names    map[string]bool
}

func newCensus(def *definition.File) census {
	if def == nil {
		return nil
	}
	c := census{}
	for _, event := range def.Events {
		e := &eventCensus{wrappers: wrappers[def.SourceOf(event).Envelope], names: map[string]bool{}}
		for _, field := range event.Fields {
			e.declared = append(e.declared, field.Paths()...)
		}
		c[event.Name] = e
	}
	return c
}

var wrappers = map[definition.Envelope][]string{
	definition.CloudEvents: {"data."},
	definition.Debezium:    {"after.", "before.", "payload.after.", "payload.before."},
}

func (c census) add(record records.Record) {
	e := c[record.Event]
	if e == nil || e.messages >= sampledMessages || record.Header[decode.ErrorHeader] != nil {
		return
	}
	e.messages++
	walk(decode.MaskNonFinite(record.Body), "", deepestName, func(path string) {
		for _, wrapper := range e.wrappers {
			if inner, ok := strings.CutPrefix(path, wrapper); ok {
				path = inner
				break
			}
		}
		const longestName = 200
		if len(e.names) < mostNames && len(path) <= longestName && !slices.Contains(e.declared, path) {
			e.names[path] = true
		}
	})
}

// walk visits the dotted path of each member of a JSON object.
func walk(text []byte, prefix string, depth int, visit func(path string)) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(text, &members) // Anything else has no members.
	for name, value := range members {
		visit(prefix + name)
		if depth > 1 && value[0] == '{' {
			walk(value, prefix+name+".", depth-1, visit)
		}
	}
}

func (e *eventCensus) describe(a decode.Absence) string {
	text := fmt.Sprintf("no %s message has %q, so %s.%s is always null", a.Event, a.Path, a.Event, a.Field)
	if near := nearest(a.Path, slices.Sorted(maps.Keys(e.names))); near != "" {
		text += fmt.Sprintf("; they have %q: rename the field, or give it `from: %s`", near, near)
	}
	return text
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
