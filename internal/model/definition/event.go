package definition

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A zone must mean the same on a machine without a zone database.

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

var (
	fieldTypes   = []Type{Text, Bigint, Numeric, Double, Boolean, Timestamptz, Date, UUID, JSONB}
	timeTypes    = []Type{Timestamptz, Date, Bigint}
	versionTypes = []Type{Text, Bigint, Numeric, Double, Timestamptz, Date}
	keyTypes     = []Type{Text, Bigint, Numeric, Double, Boolean, Timestamptz, Date, UUID}
	namedFormats = []string{"epoch_s", "epoch_ms", "epoch_us", "epoch_ns", Excel}
)

// declaredEvent keeps an event with its place, for the problems that only a join brings out.
type declaredEvent struct {
	event Event
	at    object
	sound bool
}

func (p *parser) readEvents(v value) []Event {
	var events []Event
	for _, entry := range v.filledEntries() {
		entry.checkName("-.")
		declared := &declaredEvent{}
		declared.sound = p.cleanly(func() {
			declared.at = entry.object("fields", "id", "version", "time", "where", "source", "null_values", "protobuf", "table", "bucket", "id_scope")
			declared.event = p.readEvent(declared.at)
		})
		p.events[entry.name] = declared
		events = append(events, declared.event)
	}
	return events
}

func (p *parser) readEvent(o object) Event {
	e := Event{
		Name:       o.name,
		Where:      o.get("where").expr(),
		NullValues: readNullValues(o.get("null_values")),
	}
	switch {
	case o.get("table").present():
		e.Table = readTable(o)
	case o.get("bucket").present():
		p.attachBucket(&e, o)
	default:
		e.Source = p.attach(o)
	}
	source := sourceOf(p.sources, e)
	message := p.readProtobuf(&e, o.get("protobuf"), source)
	if o.get("protobuf").present() && !o.get("fields").present() {
		e.Fields = protoFields(message)
	} else {
		for _, entry := range o.need("fields", "list them with their types, such as {id: text, amount: numeric}").filledEntries() {
			e.Fields = append(e.Fields, readField(entry, source))
			if checkProtoField(entry, e.Fields[len(e.Fields)-1], message); e.IsTable() {
				checkColumn(entry, e.Fields[len(e.Fields)-1])
			}
		}
	}
	if len(e.Fields) == 0 {
		return e
	}
	if id := o.get("id").fieldList(e, "part of an id"); len(id) > 0 {
		e.ID = id
	}
	if e.IDScope = readIDScope(o.get("id_scope"), e, source); e.Bucket != "" {
		readIDFromKey(&e, o.get("id"))
	}
	e.Version = o.get("version").field(e, "a version", versionTypes)
	e.Time = o.get("time").field(e, "an event time", timeTypes)
	return e
}

func readField(v value, source Source) Field {
	v.checkIdentifier(maxIdentifier)
	f := Field{Name: v.name}
	if !v.is(yaml.MappingNode) {
		f.Type = choice(v, "", fieldTypes...)
		return f
	}
	o := v.object("type", "from", "format", "timezone", "strip_nul")
	f.Type = choice(o.need("type", "use "+words.Alternatives(fieldTypes)), "", fieldTypes...)
	if from := o.get("from"); from.is(yaml.MappingNode) {
		f.Outside = readOutside(from, f.Type)
	} else {
		f.From = readPaths(from, source)
	}
	if len(f.From) > 1 && f.Type == JSONB {
		o.get("from").fail("a jsonb field cannot be joined from parts; name one")
	}
	for _, item := range o.get("format").filledList() {
		f.Formats = append(f.Formats, readFormat(item))
	}
	f.Timezone, f.StripNUL = readTimezone(o.get("timezone")), o.get("strip_nul").boolean(false)
	for _, key := range []string{"format", "timezone"} {
		if option := o.get(key); option.present() && f.Type != "" && f.Type != Timestamptz && f.Type != Date {
			option.failKey("does not apply to a %s field; remove it, or make the field a timestamptz or date", f.Type)
		}
	}
	return f
}

func readPaths(v value, source Source) (paths []string) {
	for _, item := range v.filledList() {
		from, _ := item.text()
		if path, ok := strings.CutPrefix(from, EnvelopePrefix); ok && (source.Envelope == Plain || source.IsBucket()) && source.Elements == "" {
			item.fail("%s reads from an envelope, but the event's source has none; give the source an `envelope`, or write %s", from, path)
		}
		paths = append(paths, from)
	}
	return paths
}

func readOutside(v value, t Type) (from Outside) {
	switch place, _ := v.object("token", "header", "nats").only("token", "header", "nats"); place.name {
	case "token":
		from.Token = place.integer(1, maxSubjectToken, 0)
	case "header":
		from.Header = place.headerName()
	case "nats":
		from.NATS = choice(place, "", StoredAt, Sequence, Element, Subject)
		suited := map[Fact][]Type{StoredAt: {Timestamptz, Date, Text}, Sequence: {Bigint, Numeric, Text}, Element: {Bigint, Numeric, Text}, Subject: {Text}}[from.NATS]
		if suited != nil && t != "" && !slices.Contains(suited, t) {
			place.fail("%s cannot be read as %s; make the field %s", from.NATS, t, words.Alternatives(suited))
		}
	}
	return from
}

func readFormat(v value) string {
	format, ok := v.text()
	if !ok || slices.Contains(namedFormats, format) {
		return format
	}
	if !strings.Contains(format, "%") {
		v.fail(`%q is not a format; write a strftime pattern such as "%%Y-%%m-%%d", or %s`, format, words.Alternatives(namedFormats))
	} else if err := checkPattern(format); err != nil {
		v.fail("%q %v", format, err)
	}
	return format
}

func readTimezone(v value) string {
	zone, ok := v.text()
	if !ok {
		return ""
	}
	// Local would let each worker read the same message differently.
	if _, err := time.LoadLocation(zone); err != nil || zone == "Local" {
		v.fail("unknown time zone %q; use an IANA name such as Europe/Paris, or UTC", zone)
	}
	return zone
}

// readNullValues takes scalars as written, since NULL and "" are the very texts that people list.
func readNullValues(v value) []string {
	if !v.present() {
		return nil
	}
	texts := []string{}
	for _, item := range v.list() {
		if !item.is(yaml.ScalarNode) || item.node.ShortTag() == "!!null" && item.node.Value == "" {
			item.wrongType("text", `write a list such as ["", NA]`)
			continue
		}
		texts = append(texts, item.node.Value)
	}
	return texts
}

// field reads the name of one of e's fields, which must have one of the types that its role allows.
func (v value) field(e Event, role string, types []Type) string {
	name, ok := v.text()
	if !ok {
		return ""
	}
	f, ok := e.Field(name)
	if !ok {
		names := make([]string, len(e.Fields))
		for i, f := range e.Fields {
			names[i] = f.Name
		}
		v.fail("%s has no field %q; %s", e.Name, name, words.Suggest(name, names))
		return ""
	}
	if f.Type != "" && !slices.Contains(types, f.Type) {
		v.fail("%s.%s is %s and cannot be %s; use a field of type %s", e.Name, name, f.Type, role, words.Alternatives(types))
	}
	return name
}

// fieldList reads the fields of a key or an id.
func (v value) fieldList(e Event, role string) []string {
	names := []string{}
	for _, item := range v.list() {
		name := item.field(e, role, keyTypes)
		if name != "" && slices.Contains(names, name) {
			item.fail("%s is listed twice; remove one", name)
		}
		names = append(names, name)
	}
	return names
}
