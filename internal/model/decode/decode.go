// Package decode turns messages into typed events. It parses every value itself, because one value that Postgres
// refuses would fail a whole batch.
package decode

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const (
	opMember = "_op"
	opDelete = "delete"
	// maxDetail bounds, in characters, a publisher's own account of a fault.
	maxDetail = 500
	// maxMessageBytes keeps any jsonb value below Postgres's 256 MiB, however it grows in binary form.
	maxMessageBytes = 16 << 20
)

// Result is what became of a message: it is Ignored, or has a Rejection, or else is an Event.
type Result struct {
	Event catalog.Event
	// Vacated, if set, is a delete that comes first, also before a Rejection: the message took a row from its key or id.
	Vacated   *catalog.Event
	Rejection *catalog.Rejection
	// IfMissing is the rejection of a delete that turns out to find no row.
	IfMissing *catalog.Rejection
	Ignored   bool
}

// Decoder decodes the messages of one lane for one join. It is for one goroutine.
type Decoder struct {
	source      definition.Source
	fingerprint unique.Handle[string]
	naming      definition.TypeFrom
	// readers has an entry for every event of the source, which is nil if the join does not take it.
	readers map[string]*eventReader

	scanner scanner
	// body wants the members of all the join's events, so that one pass serves wherever the type stands.
	body     member
	op, name *member
	scratch  []byte
	// lastRead is the reader of the last event that was decoded.
	lastRead *eventReader

	// envelope is nil for plain messages. Otherwise it scans a message into outer, and then its row into body.
	envelope envelope
	outer    member
	outside  []*outside
	// message is the one at hand.
	message catalog.Message
	// splitter is nil for a join whose functions cannot stop within a message.
	splitter *splitter
}

type envelope interface {
	decode(msg catalog.Message, h headers) Result
}

// New prepares a decoder for one of spec's lanes.
func New(spec catalog.Spec, lane catalog.Lane) (*Decoder, error) {
	i := slices.IndexFunc(spec.Sources, func(s definition.Source) bool { return s.Name == lane.Source })
	if i < 0 {
		return nil, fmt.Errorf("the lane reads source %q, which the join does not have", lane.Source)
	}
	source := spec.Sources[i]
	d := &Decoder{source: source, fingerprint: fingerprint(source), naming: source.Naming(), readers: map[string]*eventReader{}}
	from := origin{row: &d.body, message: &d.outer, outside: &d.outside}
	if spec.Versions.Wire > 1 && !source.IsBucket() {
		d.splitter = newSplitter(source.Elements)
	}
	switch source.Envelope {
	case "", definition.Plain:
		if from.message = &d.body; source.Elements != "" && d.splitter != nil {
			from.message = &d.splitter.outer
		}
	case definition.CloudEvents:
		d.envelope = newCloudEvents(d)
	case definition.KeyValue:
		d.envelope = bucket{d}
	case definition.Debezium:
		changes := newDebezium(d)
		d.envelope, from.columns = changes, &changes.columns
	default:
		return nil, fmt.Errorf("source %s: the envelope %q is unknown", source.Name, source.Envelope)
	}
	d.op = d.body.child(opMember)
	if path, isOuter := strings.CutPrefix(d.naming.Path, definition.EnvelopePrefix); isOuter && source.Elements != "" {
		d.name = from.message.path(path)
	} else if d.naming.Path != "" && d.envelope != nil {
		d.name = d.outer.path(d.naming.Path)
	} else if d.naming.Path != "" {
		d.name = d.body.path(d.naming.Path)
	}
	for _, name := range source.Events {
		d.readers[name] = nil
	}
	for i, input := range spec.Inputs {
		ofSource := input.Upstream.Join == "" && !input.Event.IsTable() && input.Event.Source == source.Name
		if !ofSource && !slices.Contains(lane.Inputs, i) {
			continue
		}
		if spec.Versions.Functions < 2 {
			// The clocks must agree with the join's SQL, whose dates all start in UTC.
			input.DateZone = ""
		}
		reader, err := newEventReader(i, input, from)
		if err != nil {
			return nil, fmt.Errorf("event %s: %w", input.Event.Name, err)
		}
		reader.source, reader.shape = d.fingerprint, fingerprint(input.Event)
		reader.ofQuery = spec.Query != nil
		d.readers[input.Event.Name] = reader
	}
	return d, nil
}

// Decode reads one message, or one of the elements that Split has found in it. The result shares no memory with the message or with later results.
func (d *Decoder) Decode(msg catalog.Message) Result {
	h := d.readHeaders(msg)
	name := d.outerName(msg, h)
	reader, declared := d.readers[name]
	if h.fromFeed || declared && reader == nil {
		return Result{Ignored: true}
	}
	if len(msg.Body) > maxMessageBytes {
		h.failure = fmt.Sprintf("the message has %d bytes; the limit is %d", len(msg.Body), maxMessageBytes)
	}
	askBody := !declared && h.event == "" && d.name != nil
	if d.envelope == nil && !declared && !askBody && h.failure == "" {
		return d.unknown([]byte(name))
	}
	if d.splitter != nil && msg.Element == 0 && h.failure == "" {
		// Split has left it whole, so it is a batch only if that is empty or faulty.
		if b, isBatch := d.cut(msg, h); isBatch && b.err == nil {
			return Result{Ignored: true}
		} else if isBatch {
			h.failure = b.err.Error()
		}
	}
	d.splitter.readOuter(msg.Outer)
	d.message = msg
	for _, o := range d.outside {
		o.read(msg)
	}
	if d.envelope != nil && h.failure == "" {
		return d.envelope.decode(msg, h)
	}
	if problem := d.scan(reader, msg.Body, h); problem.found() {
		if !declared {
			name = ""
		}
		return reject(name, problem)
	}
	if askBody {
		inBody := nameIn(d.name, &d.scratch)
		if reader, declared = d.readers[string(inBody)]; !declared {
			return d.unknown(inBody)
		}
		if reader == nil {
			return Result{Ignored: true}
		}
	}
	return d.event(reader, h)
}

// outerName is the event's name as the headers or the subject give it.
func (d *Decoder) outerName(msg catalog.Message, h headers) string {
	if h.event != "" {
		return h.event
	}
	return subjectToken(msg.Subject, d.naming.Token)
}

// envelopeName is the event's name once the envelope has been scanned.
func (d *Decoder) envelopeName(msg catalog.Message, h headers) string {
	if h.event != "" || d.name == nil {
		return d.outerName(msg, h)
	}
	return string(nameIn(d.name, &d.scratch))
}

// reader returns nil, and what becomes of the message, unless the join takes the event.
func (d *Decoder) reader(name string) (*eventReader, Result) {
	reader, declared := d.readers[name]
	if !declared {
		return nil, d.unknown([]byte(name))
	}
	return reader, Result{Ignored: reader == nil}
}

// bareRow reads a message that lacks its source's envelope. Only a publisher of files, which names the event in a
// header, may send one.
func (d *Decoder) bareRow(msg catalog.Message, h headers, complaint string) Result {
	if !h.fromPublisher {
		return invalid("", complaint+": "+quote(msg.Body))
	}
	reader, result := d.reader(h.event)
	if reader == nil {
		return result
	}
	if problem := d.scan(reader, msg.Body, h); problem.found() {
		return reject(reader.name, problem)
	}
	return d.event(reader, h)
}

func (d *Decoder) scan(reader *eventReader, body []byte, h headers) fault {
	if h.failure != "" {
		return fault{reason: catalog.Invalid, detail: printable([]byte(h.failure), maxDetail)}
	}
	if _, err := d.scanBody(reader, body); err != nil {
		return fault{reason: catalog.Invalid, detail: err.Error()}
	}
	return fault{}
}

// scanBody scans the fields of an event, whose reader is nil if it has yet to be named. It returns them as JSON.
func (d *Decoder) scanBody(reader *eventReader, body []byte) (row []byte, err error) {
	if row = body; reader.isProtobuf(body) {
		if row, err = reader.protobuf.toJSON(body); err != nil {
			return nil, err
		}
	}
	return row, d.scanner.scanObject(row, &d.body)
}

func (d *Decoder) event(reader *eventReader, h headers) (result Result) {
	problem := reader.readFields(h.iso)
	isDelete, badOp := d.isDelete(h)
	if result.Event.Delete = isDelete; !isDelete {
		reader.tally()
	}
	if !problem.found() {
		problem = badOp
	}
	if !problem.found() {
		problem = reader.build(&result.Event)
	}
	if problem.found() {
		result = reader.reject(problem)
		result.Vacated = reader.withdrawn(problem)
		return result
	}
	if m := &d.message; reader.copies && !isDelete {
		result.Event.ID = Digest(fmt.Append(nil, m.Seq, m.Element, m.StoredAt.UnixMicro()))
	}
	d.lastRead = reader
	return result
}

// isDelete refuses any other operation, since a misspelt delete would otherwise be stored as a row.
func (d *Decoder) isDelete(h headers) (bool, fault) {
	const remedy = ` is not an operation; write "delete", or leave it out`
	if h.op != "" && h.op != opDelete {
		return false, fault{catalog.Invalid, opMember, `the ` + OpHeader + ` header "` + quote([]byte(h.op)) + `"` + remedy}
	}
	v := d.op.value
	if v.kind == absent || v.kind == null {
		return h.op == opDelete, fault{}
	}
	if text, err := v.text(&d.scratch); err != nil || string(text) != opDelete {
		return false, fault{catalog.Invalid, opMember, quote(v.raw) + remedy}
	}
	return true, fault{}
}

func (d *Decoder) unknown(name []byte) Result {
	if d.source.IgnoreUnknown {
		return Result{Ignored: true}
	}
	detail := `"` + quote(name) + `" is not a declared event`
	if len(name) == 0 {
		detail = "the message names no event in " + describeNaming(d.naming)
	}
	detail += "; expected one of: " + strings.Join(d.source.Events, ", ")
	return reject(quote(name), fault{reason: catalog.UnknownType, detail: detail})
}

func reject(event string, problem fault) Result {
	return Result{Rejection: &catalog.Rejection{
		Reason: problem.reason,
		Event:  event,
		Field:  problem.field,
		Detail: problem.detail,
	}}
}

func invalid(event, detail string) Result {
	return reject(event, fault{reason: catalog.Invalid, detail: detail})
}
