package decode

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unique"

	"github.com/cespare/xxhash/v2"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// eventReader turns a scanned body into an event of one type.
type eventReader struct {
	index         int
	name          string
	fields        []*field
	id            []*field
	time          *field
	routes        []route
	needsTime     bool
	keyIsIdentity bool
	// primaryKey and truncates are the input's. moves and copies say that its rows are looked up, by their id or by their fields.
	primaryKey, truncates, moves, copies bool
	declared                             definition.Event
	// protobuf is nil for an event that is only sent as JSON.
	protobuf *protoReader
	// ofQuery is set for a query's input; see catalog.Query.
	ofQuery bool
	// unused says of each field whether it is sent as null. It is nil if none is.
	unused  []bool
	scratch []byte
	// dates has the zone in which a time that is a date starts.
	dates timeParser
	// tallied counts the messages that were not deletes.
	tallied int
	// source and shape are equal for readers that give the same fields.
	source, shape unique.Handle[string]
}

type route struct {
	key   []*field
	outer bool
}

// fault is a rejection that has yet to be given its event and key. The zero value is none.
type fault struct {
	reason catalog.Reason
	field  string
	detail string
}

func (f fault) found() bool { return f.reason != "" }

func newEventReader(index int, input catalog.Input, from origin) (*eventReader, error) {
	event := input.Event
	r := &eventReader{
		index: index, name: event.Name, declared: event, needsTime: input.NeedsTime, keyIsIdentity: input.KeyIsIdentity,
		primaryKey: input.PrimaryKey, truncates: input.Truncates, moves: input.Moves(), copies: input.Copies(),
	}
	for _, declared := range event.Fields {
		f, err := newField(declared, event.NullValues, from)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", declared.Name, err)
		}
		r.fields = append(r.fields, f)
	}
	for i := 0; len(input.Unused) > 0 && i < len(r.fields); i++ {
		r.unused = append(r.unused, slices.Contains(input.Unused, r.fields[i].name))
	}
	var err error
	if event.Protobuf.Message != "" {
		if r.protobuf, err = newProtoReader(event); err != nil {
			return nil, fmt.Errorf("protobuf: %w", err)
		}
	}
	if r.id, err = r.keyFields(event.ID); err != nil {
		return nil, fmt.Errorf("id: %w", err)
	}
	if n := len(input.Routes); n != 1 && n != 2 {
		return nil, fmt.Errorf("it has %d routes, not one or two", n)
	}
	for _, declared := range input.Routes {
		key, err := r.keyFields(declared.Key)
		if err != nil {
			return nil, fmt.Errorf("key: %w", err)
		}
		r.routes = append(r.routes, route{key, declared.Outer})
	}
	if event.Time != "" || input.NeedsTime {
		r.time = r.field(event.Time)
		timeTypes := []definition.Type{definition.Timestamptz, definition.Date, definition.Bigint}
		if r.time == nil || !slices.Contains(timeTypes, r.time.typ) {
			return nil, fmt.Errorf("time: %q is not a timestamptz, date or bigint field", event.Time)
		}
	}
	if input.DateZone != "" {
		if r.dates.zone, err = time.LoadLocation(input.DateZone); err != nil {
			return nil, fmt.Errorf("time: %w", err)
		}
	}
	return r, nil
}

// isProtobuf lets such an event be sent as JSON too. A brace or a bracket would open a group, which proto3 cannot have.
func (r *eventReader) isProtobuf(body []byte) bool {
	return r != nil && r.protobuf != nil && (len(body) == 0 || body[0] != '{' && body[0] != '[')
}

func (r *eventReader) field(name string) *field {
	for _, f := range r.fields {
		if f.name == name {
			return f
		}
	}
	return nil
}

func (r *eventReader) keyFields(names []string) ([]*field, error) {
	fields := make([]*field, len(names))
	for i, name := range names {
		if fields[i] = r.field(name); fields[i] == nil {
			return nil, fmt.Errorf("%s is not a declared field", name)
		}
		if fields[i].typ == definition.JSONB {
			return nil, fmt.Errorf("%s is jsonb, which cannot identify a row", name)
		}
	}
	return fields, nil
}

// readFields goes on past a bad field, so that its rejection can still give the key.
func (r *eventReader) readFields(isoKeys string) fault {
	var first fault
	for _, f := range r.fields {
		if err := f.read(isoKeys); err != nil && !first.found() {
			first = fault{catalog.Invalid, f.name, err.Error()}
		}
	}
	return first
}

// build makes the event from the fields just read.
func (r *eventReader) build(event *catalog.Event) fault {
	open, problem := r.openRoutes(event.Delete)
	if idSuffices := event.Delete && r.moves && r.hasID(); problem.found() && !idSuffices {
		return problem
	}
	hasID, problem := r.checkID(event.Delete)
	if problem.found() {
		return problem
	}

	buf := r.appendRecord(r.scratch[:0], r.unused)
	recordEnd := len(buf)
	if recordEnd > maxPrintedBytes/maxGrowth {
		if problem := r.checkSize(); problem.found() {
			return problem
		}
	}
	if hasID {
		buf = appendKey(buf, r.id)
	}
	idEnd := len(buf)
	var keyEnds [2]int
	for i, route := range r.routes {
		if !open[i] {
			continue
		}
		start := len(buf)
		if buf = appendKey(buf, route.key); r.ofQuery && r.copies {
			buf = append(buf, RowDigest(r.declared, buf[:recordEnd])...)
		} else if r.ofQuery && len(route.key) == 0 {
			buf = binary.BigEndian.AppendUint64(buf, xxhash.Sum64(buf))
		}
		keyEnds[i] = len(buf)
		if size := len(buf) - start + idEnd - recordEnd; size > maxKeyBytes {
			return tooLong(slices.Concat(route.key, r.id), size)
		}
	}
	r.scratch = buf

	// One allocation holds everything that outlives this call.
	out := slices.Clone(buf)
	event.Input = r.index
	event.Fields = out[:recordEnd:recordEnd]
	if hasID {
		event.ID = out[recordEnd:idEnd:idEnd]
	}
	start := idEnd
	for i, end := range keyEnds {
		if open[i] {
			event.Keys[i], start = out[start:end:end], end
		}
	}
	event.Time, event.HasTime = r.ticks()
	return fault{}
}

// openRoutes says which routes the event can take. It is a fault if there is none.
func (r *eventReader) openRoutes(isDelete bool) (open [2]bool, problem fault) {
	for _, route := range r.routes {
		if f := firstIn(route.key, fieldAbsent); f != nil && !r.ofQuery {
			return open, fault{catalog.NoKey, f.name, "the key field " + f.name + " is missing"}
		}
	}
	needsTime := r.needsTime && !isDelete
	if needsTime && r.time.state == fieldAbsent {
		return open, fault{catalog.Invalid, r.time.name, "the time field " + r.time.name + " is missing"}
	}
	if needsTime && r.time.columns != nil && r.time.endless() != "" {
		return open, fault{catalog.Invalid, r.time.name, "the time field " + r.time.name + " is infinite"}
	}
	nullTime := needsTime && r.time.state == fieldNull
	for i, route := range r.routes {
		open[i] = route.outer || !nullTime && firstIn(route.key, fieldNull) == nil
	}
	if open[0] || open[1] {
		return open, fault{}
	}
	if f := firstIn(r.routes[0].key, fieldNull); f != nil {
		return open, fault{catalog.NoKey, f.name, "the key field " + f.name + " is null"}
	}
	return open, fault{catalog.Invalid, r.time.name, "the time field " + r.time.name + " is null"}
}

func (r *eventReader) hasID() bool {
	return len(r.id) > 0 && !slices.ContainsFunc(r.id, func(f *field) bool { return f.state != fieldSet })
}

func (r *eventReader) checkID(isDelete bool) (hasID bool, problem fault) {
	f, lack := firstIn(r.id, fieldAbsent), "missing"
	if f == nil {
		f, lack = firstIn(r.id, fieldNull), "null"
	}
	switch {
	case f == nil && len(r.id) > 0:
		return true, fault{}
	case isDelete && r.keyIsIdentity, r.copies:
		return false, fault{}
	case f != nil:
		return false, fault{catalog.NoKey, f.name, "the id field " + f.name + " is " + lack}
	case isDelete:
		return false, fault{catalog.Invalid, opMember, r.name + " declares no id, so a delete cannot name its row"}
	}
	return false, fault{}
}

// appendRecord writes the form that Postgres's record_recv reads.
func (r *eventReader) appendRecord(dst []byte, unused []bool) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(r.fields)))
	for i, f := range r.fields {
		switch {
		case f.state != fieldSet || unused != nil && unused[i]:
			dst = appendValue(dst, f.oid, nil)
		case f.encoded == nil:
			dst = appendValue(dst, f.oid, []byte{})
		default:
			dst = appendValue(dst, f.oid, f.encoded)
		}
	}
	return dst
}

func (r *eventReader) ticks() (int64, bool) {
	switch f := r.time; {
	case f == nil || f.state != fieldSet:
		return 0, false
	case f.typ == definition.Timestamptz:
		return timestamptzMicros(f.encoded), true
	case f.typ == definition.Date:
		// It fails only on the abbreviation of a zone.
		midnight, _ := r.dates.instant(moment{days: dateMicros(f.encoded) / microsPerDay})
		return midnight, true
	default:
		return int64(binary.BigEndian.Uint64(f.encoded)), true
	}
}

// reject completes a fault in the fields just read with the first key that they give.
func (r *eventReader) reject(problem fault) Result {
	result := reject(r.name, problem)
	for _, route := range r.routes {
		if result.Rejection.Key = keyJSON(route.key); result.Rejection.Key != nil {
			break
		}
	}
	return result
}

// tooLong blames the longest of the key's and the id's fields.
func tooLong(fields []*field, size int) fault {
	length := func(f *field) int { return len(appendKey(nil, []*field{f})) }
	longest := slices.MaxFunc(fields, func(a, b *field) int { return length(a) - length(b) })
	return fault{catalog.Invalid, longest.name, fmt.Sprintf("%s makes the key and id %d bytes long; the limit is %d",
		quote(longest.raw), size, maxKeyBytes)}
}

func firstIn(fields []*field, state fieldState) *field {
	for _, f := range fields {
		if f.state == state {
			return f
		}
	}
	return nil
}
