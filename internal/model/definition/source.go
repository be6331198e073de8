package definition

import (
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

const (
	maxStreamName   = 255
	maxSubjectToken = 255
)

// DefaultSource is the source that exists when the file declares none, or when there is no file.
func DefaultSource() Source {
	return Source{Name: "default", Stream: "PGJOIN", Subjects: []string{"events.>"}, Lanes: [][]string{{"events.>"}}, Implicit: true}
}

func (p *parser) readSources(v value) {
	if !v.present() {
		v.name = DefaultSource().Name
		p.sources = []Source{readSource(v)}
		return
	}
	for _, entry := range v.filledEntries() {
		entry.checkName("-.")
		source := readSource(entry)
		for _, earlier := range p.sources {
			source.checkSharing(entry, earlier)
		}
		p.sources = append(p.sources, source)
	}
}

func readSource(v value) Source {
	o := v.object("stream", "subjects", "lanes", "type_from", "envelope", "split", "unknown_types")
	s := Source{
		Name:          v.name,
		TypeFrom:      readTypeFrom(o.get("type_from")),
		Envelope:      choice(o.get("envelope"), Plain, Plain, CloudEvents, Debezium),
		IgnoreUnknown: choice(o.get("unknown_types"), "reject", "reject", "ignore") == "ignore",
		Elements:      o.get("split").dottedPath(),
		Events:        []string{},
	}
	if implicit := DefaultSource(); v.name == implicit.Name && !o.get("stream").present() && !o.get("subjects").present() {
		s.Stream, s.Subjects, s.Implicit = implicit.Stream, implicit.Subjects, true
	} else {
		s.Stream = readStream(o.need("stream", "name the JetStream stream to read"))
		subjects := o.need("subjects", "list the subjects to read, such as [shop.>]")
		if !v.p.cleanly(func() { s.Subjects = readSubjects(subjects) }) || !subjects.present() {
			return s
		}
	}
	if lanes := o.get("lanes"); lanes.is(yaml.MappingNode) {
		s.readSplit(lanes)
	} else {
		s.Lanes = readLanes(lanes, s.Subjects)
	}
	return s
}

func readStream(v value) string {
	name, _ := v.text()
	if strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, isBlank) || len(name) > maxStreamName {
		v.fail(`%q cannot name a NATS stream; use up to %d bytes without white space or . * > / \`, name, maxStreamName)
	}
	return name
}

func readSubjects(v value) []string {
	var subjects []string
	for _, item := range v.filledList() {
		subject, ok := item.subject()
		if !ok {
			continue
		}
		if other, found := overlapping(subjects, subject); found {
			item.fail("%s overlaps %s, which NATS refuses; keep the wider one", subject, other)
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

func readLanes(v value, subjects []string) [][]string {
	if !v.present() {
		return [][]string{slices.Clone(subjects)}
	}
	var lanes [][]string
	var taken []string
	for _, lane := range v.filledList() {
		var filters []string
		for _, item := range lane.filledList() {
			filter, ok := item.subject()
			if !ok {
				continue
			}
			if other, found := overlapping(taken, filter); found {
				item.fail("%s overlaps %s, so a message would be read twice; make the lanes disjoint", filter, other)
			}
			if !slices.ContainsFunc(subjects, func(subject string) bool { return Covers(subject, filter) }) {
				item.fail("%s lies outside the source's subjects; keep it within %s", filter, words.Alternatives(subjects))
			}
			filters, taken = append(filters, filter), append(taken, filter)
		}
		lanes = append(lanes, filters)
	}
	return lanes
}

func readTypeFrom(v value) TypeFrom {
	var from TypeFrom
	place, ok := v.object("token", "header", "path").only("token", "header", "path")
	if !ok {
		return from
	}
	switch place.name {
	case "token":
		from.Token = place.integer(1, maxSubjectToken, 0)
	case "header":
		from.Header = place.headerName()
	default:
		from.Path = place.dottedPath()
	}
	return from
}

func (v value) headerName() string {
	name, _ := v.text()
	if strings.ContainsFunc(name, func(r rune) bool { return r == ':' || r > unicode.MaxASCII || isBlank(r) }) {
		v.fail("%q cannot name a header; use ASCII without white space or a colon", name)
	}
	return name
}

func (v value) dottedPath() string {
	path, ok := v.text()
	if ok && slices.Contains(strings.Split(path, "."), "") {
		v.fail("%q has an empty step; write a path such as meta.type", path)
	}
	return path
}

// attach finds the source that an event names, and lists the event on it.
func (p *parser) attach(event object) string {
	var names []string
	for _, s := range p.sources {
		if !s.IsBucket() {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	v := event.get("source")
	if len(names) > 1 && !event.need("source", "with several sources, name "+words.Alternatives(names)).present() {
		return ""
	}
	name := choice(v, names[0], names...)
	if i := slices.Index(names, name); i >= 0 {
		p.sources[i].Events = append(p.sources[i].Events, event.name)
	}
	return name
}

// sourcesOf returns the sources that the sides read, in the file's order.
func (p *parser) sourcesOf(sides []Side) []Source {
	var used []Source
	for _, source := range p.sources {
		if slices.ContainsFunc(sides, func(s Side) bool { return s.Event.Source == source.Name }) {
			used = append(used, source)
		}
	}
	return used
}
