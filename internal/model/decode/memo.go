package decode

import (
	"encoding/json"
	"sync/atomic"
	"unique"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Memo lets the decoders of several joins share the work on one message. The first to read its fields leaves them here, and
// the others only make their own keys from those. The zero value is empty.
type Memo struct {
	claimed, filled atomic.Bool

	// reader is the first's. Only what never changes is read from it.
	reader *eventReader
	fields []byte
	// absent has a bit for each field that the message lacks.
	absent uint64
}

func fingerprint[T definition.Source | definition.Event](declared T) unique.Handle[string] {
	text, _ := json.Marshal(declared) // A spec is stored as JSON.
	return unique.Make(string(text))
}

// DecodeShared is Decode for a message that other decoders may read too, at the same time. memo may be nil.
func (d *Decoder) DecodeShared(msg catalog.Message, memo *Memo) Result {
	// A change of a row may move it to another key, which differs from join to join.
	if memo == nil || d.source.Envelope == definition.Debezium || d.source.IsBucket() {
		return d.Decode(msg)
	}
	if memo.filled.Load() {
		if result, ok := d.recall(memo); ok {
			return result
		}
	}
	d.lastRead = nil
	result := d.Decode(msg)
	if d.lastRead != nil && !result.Event.Delete {
		memo.fill(d.lastRead, result.Event.Fields)
	}
	return result
}

func (m *Memo) fill(reader *eventReader, fields []byte) {
	var absent uint64
	for i, f := range reader.fields {
		// Each join warns of a rounded time by itself.
		if i >= 64 || f.watch.Rounded == recentMessages {
			return
		}
		if f.state == fieldAbsent {
			absent |= 1 << i
		}
	}
	if m.claimed.CompareAndSwap(false, true) {
		if reader.unused != nil {
			fields = reader.appendRecord(nil, nil)
		}
		m.reader, m.fields, m.absent = reader, fields, absent
		m.filled.Store(true)
	}
}

// recall reports false where the message has to be read after all, as it has for a rejection.
func (d *Decoder) recall(m *Memo) (result Result, ok bool) {
	if m.reader.source != d.fingerprint {
		return result, false
	}
	reader := d.readers[m.reader.name]
	if reader == nil {
		return Result{Ignored: true}, true
	}
	if reader.shape != m.reader.shape {
		return result, false
	}
	record := m.fields[countSize:]
	for i, f := range reader.fields {
		var value []byte
		value, record = nextValue(record)
		switch f.encoded = append(f.encoded[:0], value...); {
		case value != nil:
			f.state = fieldSet
		case m.absent&(1<<i) != 0:
			f.state = fieldAbsent
		default:
			f.state = fieldNull
		}
	}
	if reader.build(&result.Event).found() {
		return result, false
	}
	reader.tally()
	return result, true
}
