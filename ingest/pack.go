package ingest

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

// pack is a run of one partition's items. The usual item is a slot and some data, which hold no pointers: in a backlog, the
// collector would otherwise spend more time on the queues than the reader does.
type pack struct {
	slots []slot
	// data and whole are in the order of their slots.
	data  []byte
	whole []item
	// bytes is the memory that the items take. messages leaves out those that are only a step, and wanted those that are only counted.
	bytes, messages, wanted int
}

// slot stands for an item. Its times are in Unix microseconds.
type slot struct {
	// seq is the event's, and passed the position's. They differ if that is at an element within the message.
	seq, passed              uint64
	at, storedAt, streamTime int64
	element                  int32
	// sizes are those of the event's fields, id and keys, or -1 for nil.
	sizes                                [4]int32
	input                                uint16
	whole, ignored, sifted, delete, copy bool
}

const slotBytes = int(unsafe.Sizeof(slot{}))

var sparePacks = sync.Pool{New: func() any { return new(pack) }}

func newPack() *pack { return sparePacks.Get().(*pack) }

func (p *pack) reset() {
	clear(p.whole)
	*p = pack{slots: p.slots[:0], data: p.data[:0], whole: p.whole[:0]}
}

func (p *pack) recycle() {
	p.reset()
	sparePacks.Put(p)
}

func (p *pack) len() int { return len(p.slots) }

func partsOf(e *catalog.Event) [4]*[]byte {
	return [...]*[]byte{&e.Fields, &e.ID, &e.Keys[0], &e.Keys[1]}
}

// add returns the memory that the item takes.
func (p *pack) add(it *item) (bytes int) {
	s := slot{whole: it.whole, ignored: it.ignored, sifted: it.sifted}
	if it.whole {
		p.whole = append(p.whole, *it)
		return p.count(s, it)
	}
	e := &it.event
	s.seq, s.input, s.delete, s.copy = e.Seq, uint16(e.Input), e.Delete, e.Copy
	s.passed, s.element = it.after.Seq, int32(it.after.Within.Element)
	s.at, s.storedAt, s.streamTime = e.At.UnixMicro(), it.after.StoredAt.UnixMicro(), it.after.StreamTime.UnixMicro()
	for i, part := range partsOf(&e.Event) {
		if s.sizes[i] = int32(len(*part)); *part == nil {
			s.sizes[i] = -1
		}
		p.data = append(p.data, *part...)
	}
	return p.count(s, nil)
}

// count appends a slot, whose item is given if it is kept whole.
func (p *pack) count(s slot, whole *item) (bytes int) {
	p.slots = append(p.slots, s)
	// The buffers are reused, and so have about as much room to spare.
	bytes = 2 * (slotBytes + s.dataBytes())
	if whole != nil {
		bytes += whole.footprint()
	}
	p.bytes += bytes
	if whole == nil || !whole.stepOnly {
		p.messages++
	}
	if !s.ignored || whole != nil && whole.step {
		p.wanted++
	}
	return bytes
}

func (s *slot) dataBytes() (bytes int) {
	for _, size := range s.sizes {
		bytes += int(max(size, 0))
	}
	return bytes
}

// extend adds another pack's items.
func (p *pack) extend(other *pack) {
	p.slots, p.data, p.whole = append(p.slots, other.slots...), append(p.data, other.data...), append(p.whole, other.whole...)
	p.bytes, p.messages, p.wanted = p.bytes+other.bytes, p.messages+other.messages, p.wanted+other.wanted
}

// cut keeps as many items as fit both limits, and at least one. It returns the rest.
func (p *pack) cut(items, bytes int) (rest *pack) {
	rest = newPack()
	if p.len() <= items && p.bytes <= bytes {
		return rest
	}
	all := *p
	*p = pack{slots: all.slots[:0]}
	data, whole := 0, 0
	for i := 0; i < min(items, all.len()) && p.bytes < bytes; i++ {
		s := all.slots[i]
		if data += s.dataBytes(); s.whole {
			p.count(s, &all.whole[whole])
			whole++
		} else {
			p.count(s, nil)
		}
	}
	p.data, p.whole = all.data[:data], all.whole[:whole]
	rest.extend(&pack{
		slots: all.slots[p.len():], data: all.data[data:], whole: all.whole[whole:],
		bytes: all.bytes - p.bytes, messages: all.messages - p.messages, wanted: all.wanted - p.wanted,
	})
	clear(all.whole[whole:])
	return rest
}

// unpack appends the items, which share the pack's memory. A slot's position is like another of the lane's in all that
// it does not hold.
func (p *pack) unpack(items []item, like catalog.Position) []item {
	items = slices.Grow(items, p.len())
	data, whole := p.data, p.whole
	for i := range p.slots {
		s := &p.slots[i]
		if s.whole {
			items, whole = append(items, whole[0]), whole[1:]
			continue
		}
		like.Seq, like.StoredAt, like.StreamTime = s.passed, time.UnixMicro(s.storedAt), time.UnixMicro(s.streamTime)
		if like.Within = (catalog.Place{}); s.element > 0 {
			like.Within = catalog.Place{Seq: s.seq, Element: int(s.element)}
		}
		items = append(items, item{ignored: s.ignored, sifted: s.sifted, after: like, event: procedures.Event{
			Event: catalog.Event{Input: int(s.input), Delete: s.delete},
			Seq:   s.seq, At: time.UnixMicro(s.at), Clocks: like.Clocks, Copy: s.copy,
		}})
		for j, part := range partsOf(&items[len(items)-1].event.Event) {
			if size := s.sizes[j]; size >= 0 {
				*part, data = data[:size:size], data[size:]
			}
		}
	}
	return items
}
