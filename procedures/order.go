package procedures

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// eventOrder sorts a batch's events by input, stored key and stored id. That costs less here than in Postgres.
type eventOrder struct {
	// names holds each event's key, and then its id.
	names  []byte
	places []place
}

// place is one event. Its key starts at key, and its id at id; an absent one is empty. What names its row ends at named, which
// leaves the id out where a key has one row.
type place struct {
	input, index        int32
	key, id, named, end int32
}

// fill takes the events in the batch's order.
func (o *eventOrder) fill(b *Batch, inputs []catalog.Input) {
	o.names, o.places = o.names[:0], o.places[:0]
	for i, e := range b.Events {
		p := place{input: int32(e.Input), index: int32(i), key: int32(len(o.names))}
		if e.Keys[0] != nil {
			o.names = appendStoredKey(o.names, b.Partition, e.Keys[0])
		}
		p.id = int32(len(o.names))
		if e.ID != nil {
			o.names = appendStoredID(o.names, e.ID)
		}
		p.end = int32(len(o.names))
		if p.named = p.end; inputs[e.Input].KeyIsIdentity {
			p.named = p.id
		}
		o.places = append(o.places, p)
	}
}

func (o *eventOrder) sort() {
	slices.SortFunc(o.places, func(a, b place) int { return cmp.Or(o.compareRows(a, b), cmp.Compare(a.index, b.index)) })
}

// compareRows can take key and id as one, since no key is a prefix of another.
func (o *eventOrder) compareRows(a, b place) int {
	if a.input != b.input {
		return cmp.Compare(a.input, b.input)
	}
	return bytes.Compare(o.names[a.key:a.named], o.names[b.key:b.named])
}

// repeats reports whether the ith event may be of the same row as the one before it.
func (o *eventOrder) repeats(i int) bool {
	return i > 0 && o.compareRows(o.places[i-1], o.places[i]) == 0
}

func (o *eventOrder) key(p place) []byte { return o.between(p.key, p.id) }

func (o *eventOrder) id(p place) []byte { return o.between(p.id, p.end) }

func (o *eventOrder) between(start, end int32) []byte {
	if start == end {
		return nil
	}
	return o.names[start:end]
}
