package decode

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const needsFullIdentity = "; Debezium sends a deleted row's other columns only if its table has REPLICA IDENTITY FULL"

// filler matches what Debezium writes for a column that the database did not send: null, or its type's zero.
var filler = regexp.MustCompile(`^(null|false|\[\]|"\{\}"|"?(0+(\.0+)?)?"?|"AA=="|"1970-01-01T00:00:00(\.0+)?Z"|"0{8}(-0{4}){3}-0{12}")$`)

// debezium reads change events in the JSON converter's form, with or without their schema.
type debezium struct {
	*Decoder
	schema, payload, operation, before, after, origin *member
	// collection names the event where a MongoDB change has no table.
	collection *member
	columns    columns
	row        []byte
}

func newDebezium(d *Decoder) *debezium {
	child := d.outer.child
	return &debezium{
		Decoder: d, schema: child("schema"), payload: child("payload"),
		operation: child("op"), before: child("before"), after: child("after"), origin: child("source"),
		collection: child("source").child("collection"),
	}
}

func (z *debezium) decode(msg catalog.Message, h headers) Result {
	change := bytes.TrimSpace(msg.Body)
	if len(change) == 0 || string(change) == "null" {
		return Result{Ignored: true}
	}
	err := z.scanner.scanObject(change, &z.outer)
	schema, payload := z.schema.value, z.payload.value
	// A row of a file may have a column named payload.
	if err == nil && payload.kind != absent && !z.isChange() && (schema.kind != absent || !h.fromPublisher) {
		if change = payload.raw; payload.kind == null {
			return Result{Ignored: true}
		}
		err = z.scanner.scanObject(change, &z.outer)
	}
	switch {
	case err != nil:
		return invalid("", err.Error())
	case z.isChange():
		return z.change(msg, h, schema)
	case !h.fromPublisher && isBookkeeping(change):
		return Result{Ignored: true}
	}
	z.columns.active = false
	return z.bareRow(msg, h, "the message is not a Debezium change event, with op and before or after")
}

func (z *debezium) isChange() bool {
	return z.operation.value.isString() &&
		(z.before.value.kind != absent || z.after.value.kind != absent || z.origin.value.kind == composite)
}

// isBookkeeping recognises a heartbeat, a transaction's boundary and a change of schema.
func isBookkeeping(object []byte) bool {
	members := membersOf(object)
	has := func(name string) bool { return members[name] != nil }
	return has("ts_ms") && len(members) == 1 || has("status") && has("event_count") || has("source") && has("ddl")
}

func membersOf(object []byte) (members map[string]json.RawMessage) {
	if json.Unmarshal(object, &members) != nil {
		_ = json.Unmarshal(standardJSON(object), &members) // The scanner has checked it.
	}
	return members
}

func (z *debezium) change(msg catalog.Message, h headers, schema value) Result {
	op := string(nameIn(z.operation, &z.scratch))
	if op == "m" {
		// A logical decoding message belongs to no table.
		return Result{Ignored: true}
	}
	name := z.envelopeName(msg, h)
	if name == "" && z.source.TypeFrom == (definition.TypeFrom{}) {
		name = string(nameIn(z.collection, &z.scratch))
	}
	reader, result := z.reader(name)
	if reader == nil {
		return result
	}
	if err := z.columns.use(schema); err != nil {
		return invalid(reader.name, err.Error())
	}
	switch op {
	case "c", "r", "u":
		if z.scanRow(z.after) {
			return z.upsert(reader, h, op == "u")
		}
		return invalid(reader.name, "the change event has no row in `after`")
	case "d":
		if problem := z.deletion(reader, &result.Event); problem.found() {
			return reader.reject(problem)
		}
		if reader.copies && z.holdsOnlyKey(reader) {
			result.IfMissing = reader.reject(fault{reason: catalog.NoKey, detail: "no row equals the one in `before`: declare the primary key as `id`" +
				needsFullIdentity}).Rejection
		}
		return result
	case "t":
		if reader.truncates {
			return Result{Event: catalog.Event{Input: reader.index, Truncate: true}}
		}
		return invalid(reader.name, "the table was truncated, but the join still holds its rows; "+
			"a truncate is applied only if the event has an id or `id_scope: stream`, and the join is up to date; rebuild the join then")
	}
	return invalid(reader.name, `the op "`+quote([]byte(op))+`" is not c, r, u, d or t`)
}

// scanRow also takes a row in a string, as MongoDB's connector sends it.
func (z *debezium) scanRow(image *member) bool {
	row, err := image.value.text(&z.row)
	return image.value.kind > null && err == nil && z.scanner.scanObject(row, &z.body) == nil
}

// upsert reads the row just scanned. If an update's old row names another place, that one is vacated.
func (z *debezium) upsert(reader *eventReader, h headers, isUpdate bool) Result {
	result := z.event(reader, h)
	// The copy of a row whose key has become null goes all the same.
	isOut := result.Rejection != nil && (!reader.copies || !reader.lacksValue(result.Rejection.Field))
	var old catalog.Event
	if !isUpdate || isOut {
		return result
	}
	if problem := z.deletion(reader, &old); reader.copies && problem.reason == catalog.Invalid {
		// The row that it replaces is a dead letter, and both have to be replayed.
		return reader.reject(problem)
	} else if problem.found() {
		return result
	}
	switch {
	case reader.copies, reader.moves && !bytes.Equal(old.ID, result.Event.ID):
		result.Vacated = &old
	case !reader.moves:
		result.Vacated = reader.vacated(old, result.Event)
	}
	return result
}

// deletion builds the delete of the row in `before`.
func (z *debezium) deletion(reader *eventReader, event *catalog.Event) fault {
	if !z.scanRow(z.before) {
		reader.forget()
		return fault{reason: catalog.NoKey, detail: "the delete has no row in `before`" + needsFullIdentity}
	}
	var problem fault
	for _, f := range reader.fields {
		// A fault in any other field does not stop the row from being found.
		if err := f.read(""); err != nil && reader.identifies(f) && !problem.found() {
			problem = fault{catalog.Invalid, f.name, err.Error()}
		}
	}
	if problem.found() {
		return problem
	}
	if reader.primaryKey {
		z.dropUnsent(reader)
	} else if !reader.copies {
		z.dropFillers(reader)
	}
	event.Delete = true
	if problem = reader.build(event); problem.reason == catalog.NoKey && !reader.primaryKey {
		problem.detail += needsFullIdentity
	}
	return problem
}

// dropFillers makes the fillers absent if the old row holds no more than a primary key. Taken for values, they would
// send the delete to the wrong key, or make it stale or late.
func (z *debezium) dropFillers(reader *eventReader) {
	isFiller := func(f *field) bool {
		return f.state != fieldAbsent && filler.Match(f.raw) && !slices.Contains(reader.id, f)
	}
	if !slices.ContainsFunc(reader.fields, isFiller) || !z.holdsOnlyKey(reader) {
		return
	}
	for _, f := range reader.fields {
		if isFiller(f) {
			f.state = fieldAbsent
		}
	}
}

func (z *debezium) holdsOnlyKey(reader *eventReader) bool {
	values := 0
	for _, raw := range membersOf(z.body.value.raw) {
		if !filler.Match(raw) {
			values++
		}
	}
	// With no value at all and no id, the primary key is itself a zero.
	return values <= max(1, len(reader.id)) && (values > 0 || len(reader.id) > 0)
}

// dropUnsent makes absent what may be a filler or a column's default, neither of which can be told from a value. The id finds
// the row. A key does no harm, and a version stays unless it is one with which rows usually start.
func (z *debezium) dropUnsent(reader *eventReader) {
	for i, f := range reader.fields {
		declared := reader.declared.Fields[i]
		isStart := filler.Match(f.raw) || string(f.raw) == "1" || bytes.Equal(f.raw, z.columns.types[declared.Column()].Default)
		keeps := reader.isKey(f)
		if f.name == reader.declared.Version {
			keeps = !isStart
		}
		keeps = keeps || slices.Contains(reader.id, f)
		if declared.InRow() && !keeps || f.state == fieldInvalid {
			f.state = fieldAbsent
		}
	}
}

// identifies reports whether a delete needs a field to find its row.
func (r *eventReader) identifies(f *field) bool {
	return r.copies || slices.Contains(r.id, f) || !r.primaryKey && r.isKey(f)
}

func (r *eventReader) isKey(f *field) bool {
	return slices.ContainsFunc(r.routes, func(route route) bool { return slices.Contains(route.key, f) })
}

// forget keeps an earlier message's key out of a rejection.
func (r *eventReader) forget() {
	for _, f := range r.fields {
		f.state = fieldAbsent
	}
}
