package procedures

import (
	"cmp"
	"encoding/json"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// Batch is a stretch of one lane, as far as it concerns one partition. An empty one is a tick.
type Batch struct {
	Partition int
	Lane      int
	// Stream names the place of the batch's dead letters.
	Stream string
	// From is the position that the partition must be at; only its Epoch, Seq and Within are compared.
	From, To catalog.Position

	// Events, Rejects and Steps are in the lane's order.
	Events  []*Event
	Rejects []Reject
	Steps   []Step
	Ignored int
	// Filtered counts the events that were left out because their input's Sieve refuses them.
	Filtered int
	// Applied and Duplicate count the messages that the worker has judged by itself, since their rows lay in other partitions.
	Applied, Duplicate int
	// Final says that the input has ended: held rows are released and unmatched outer rows emitted.
	Final bool
	// Careful asks apply to look for the events that fail, and to make dead letters of them, in place of failing as a whole.
	// That takes longer, and it may miss some. Apply sets Failed to how many it found.
	Careful bool
	Failed  int
	// Forecast asks Apply to set DueIn: the stream time after To until something expires or is emitted, which is negative if
	// that is overdue. It holds until the partition gets events, a clock moves or a TTL changes. The first release's
	// functions always give zero.
	Forecast bool
	DueIn    time.Duration
	// Receivers is set by Apply to the partitions to which a query's step has sent rows. Each takes them in its next call.
	Receivers []int
}

// Event is a decoded message, stamped by the lane's reader. Of its Keys, only those of this partition are set.
type Event struct {
	catalog.Event
	Seq uint64
	// At is the message's stream time, and Clocks are the lane's clocks before it.
	At     time.Time
	Clocks [2]int64
	// Copy marks what the ledger leaves out, so that a message counts once: the second delivery of an event whose
	// routes lead to two partitions, and the delete that comes with a row's move to another key or id.
	Copy bool
	// Message is sent only where the input has KeepMessage, or the batch is Careful.
	Message catalog.Message
}

// Reject is a message that becomes a dead letter.
type Reject struct {
	catalog.Rejection
	Seq     uint64
	At      time.Time
	Message catalog.Message
}

// Step is the lane's clocks after they moved, at message Seq or in the silence after it.
type Step struct {
	Seq    uint64
	At     time.Time
	Clocks [2]int64
	// Element is that of the message, if it holds several.
	Element int
}

// eventsBefore counts the batch's events up to a step.
func (b *Batch) eventsBefore(s Step) int {
	after := catalog.Place{Seq: s.Seq, Element: cmp.Or(s.Element, catalog.Whole)}
	return sort.Search(len(b.Events), func(i int) bool {
		return catalog.Place{Seq: b.Events[i].Seq, Element: b.Events[i].Message.Element}.Compare(after) > 0
	})
}

// Read is how many messages the ledger counts for the batch.
func (b *Batch) Read() int {
	read := len(b.Rejects) + b.Ignored + b.Filtered + b.Applied + b.Duplicate
	for _, e := range b.Events {
		if !e.Copy {
			read++
		}
	}
	return read
}

// encode gives apply's arguments: the partition, a pgjoin._batch, an array of events for each input and, from its
// second version on, the version of the wire form, whether to be careful and to forecast, the worker's own counts,
// and the places within a message at which the batch starts and ends.
func (j *Join) encode(b *Batch, buffers *buffers) [][]byte {
	arrays, counts := buffers.reset(len(j.Spec.Inputs)), make([]int, len(j.Spec.Inputs))
	order, sorted := &buffers.order, j.Spec.Versions.Wire > 1
	if order.fill(b, j.Spec.Inputs); sorted {
		order.sort()
	}
	for i, at := range order.places {
		counts[at.input]++
		j.encodeEvent(&arrays[at.input], b, order, i)
	}

	var partition, head wire
	partition.word(b.Partition)
	j.encodeHead(&head, b, b.Read())
	params := [][]byte{partition.buf, head.buf}
	for input, array := range arrays {
		// The head is written again in place, now that the length is known.
		(&wire{buf: array.buf[:0]}).arrayHead(userType, counts[input])
		params = append(params, array.buf)
	}
	if version := j.Spec.Versions.Wire; version > 1 {
		var last, counted wire
		counted.arrayHead(pgtype.Int4OID, 3)
		for _, n := range [...]int{b.Applied, b.Duplicate, b.Filtered} {
			counted.four(n)
		}
		last.word(min(version, LatestVersions().Wire))
		params = append(params, last.buf, boolBytes(b.Careful), boolBytes(b.Forecast), counted.buf,
			encodePlace(b.From.Within), encodePlace(b.To.Within))
	}
	return params
}

// encodePlace gives a bigint[], which is null for none.
func encodePlace(p catalog.Place) []byte {
	if p == (catalog.Place{}) {
		return nil
	}
	var w wire
	w.arrayHead(pgtype.Int8OID, 2)
	w.eight(int64(p.Seq))
	w.eight(int64(p.Element))
	return w.buf
}

// buffers are kept between calls, as a full batch takes megabytes.
type buffers struct {
	arrays []wire
	order  eventOrder
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// reset gives empty arrays.
func (b *buffers) reset(count int) []wire {
	for len(b.arrays) < count {
		b.arrays = append(b.arrays, wire{})
	}
	for i := range count {
		b.arrays[i].buf = b.arrays[i].buf[:0]
		b.arrays[i].arrayHead(userType, 0)
	}
	return b.arrays[:count]
}

func (j *Join) encodeHead(w *wire, b *Batch, read int) {
	w.word(18)
	w.int8(j.Generation)
	w.int4(b.Lane)
	w.text(b.Stream)
	w.int4(b.From.Epoch)
	w.int8(int64(b.From.Seq))
	w.int4(b.To.Epoch)
	w.int8(int64(b.To.Seq))
	w.time(b.To.StoredAt)
	w.time(b.To.StreamTime)
	w.int8(b.To.Clocks[0])
	w.int8(b.To.Clocks[1])
	w.int8s(b.To.Quiet[:])
	w.int4(len(b.Events))
	w.int4(read)
	w.int4(b.Ignored)
	w.bool(b.Final)
	w.records(len(b.Rejects), 8, func(i int) {
		r := &b.Rejects[i]
		w.int8(int64(r.Seq))
		w.time(r.At)
		w.text(r.Event)
		w.text(string(r.Reason))
		w.text(r.Field)
		w.jsonb(r.Key)
		w.text(r.Detail)
		encodeMessage(w, r.Message)
	})
	w.records(len(b.Steps), 4, func(i int) {
		s := &b.Steps[i]
		if j.Spec.Versions.Wire > 1 {
			w.int8(int64(b.eventsBefore(*s)))
		} else {
			w.int8(int64(s.Seq))
		}
		w.time(s.At)
		w.int8(s.Clocks[0])
		w.int8(s.Clocks[1])
	})
}

// encodeEvent writes the ith event of an order.
func (j *Join) encodeEvent(w *wire, b *Batch, order *eventOrder, i int) {
	at := order.places[i]
	e, input := b.Events[at.index], &j.Spec.Inputs[at.input]
	// The first wire form has every field but the last, whether or not the join uses it.
	first := j.Spec.Versions.Wire < 2
	start := w.open()
	w.word(eventFields(first, len(input.Routes) > 1, j.Spec.Clock != nil))
	w.int4(int(at.index) + 1)
	w.int8(int64(e.Seq))
	w.time(e.At)
	w.bool(e.Delete)
	w.bool(!e.Copy)
	w.bytea(order.key(at))
	if first || len(input.Routes) > 1 {
		var room [storedBytes]byte
		w.bytea(appendStoredKey(room[:0], b.Partition, e.Keys[1]))
	}
	if e.ID != nil && len(e.ID) == 0 {
		// It is the stored id of a row that is alone under its key.
		w.bytea(e.ID)
	} else {
		w.bytea(order.id(at))
	}
	if first || j.Spec.Clock != nil {
		w.int8(e.Clocks[0])
		w.int8(e.Clocks[1])
	}
	if b.Careful || input.KeepMessage {
		encodeMessage(w, e.Message)
	} else {
		w.field(userType, nil)
	}
	w.field(userType, e.Fields)
	if !first {
		w.bool(order.repeats(i))
	}
	w.close(start)
}

func eventFields(firstForm, secondKey, clocks bool) int {
	if firstForm {
		return 12
	}
	count := 10
	if secondKey {
		count++
	}
	if clocks {
		count += 2
	}
	return count
}

func encodeMessage(w *wire, m catalog.Message) {
	w.word(userType)
	start := w.open()
	w.word(3)
	w.text(m.Subject)
	w.jsonb(headersJSON(m.StoredHeader()))
	w.bytea(append([]byte{}, m.Body...))
	w.close(start)
}

func headersJSON(header map[string][]string) []byte {
	if len(header) == 0 {
		return nil
	}
	clean := make(map[string][]string, len(header))
	for name, values := range header {
		for _, value := range values {
			clean[storable(name)] = append(clean[storable(name)], storable(value))
		}
	}
	text, _ := json.Marshal(clean) // a map of strings always marshals
	return text
}

// storable replaces what Postgres refuses in text, since a dead letter must never fail.
func storable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
