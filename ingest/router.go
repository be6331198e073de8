package ingest

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/locate"
	"github.com/pgjoin/pgjoin/procedures"
)

// item is one message as it concerns one partition: ignored, a rejection, or else an event.
// Or it is only a move of the clocks.
type item struct {
	// event always has Seq and At. It has its Message, which a dead letter needs, only if the item is kept whole.
	event procedures.Event
	// vacated has the deletes that go before event when a row moves within the partition. Being one item, they
	// are never cut apart, which a position could not record.
	vacated   []procedures.Event
	rejection *catalog.Rejection
	// With a verdict, event is not sent, but only counted under that heading.
	verdict locate.Verdict
	// An ignored item is only counted. It is sifted if it counts as filtered.
	ignored, sifted bool
	// step says that the clocks moved to those of after, and stepOnly that there is no message for this partition.
	step, stepOnly bool
	// after is the lane's position after the message, so that a batch can end here.
	after catalog.Position
	// whole says that a slot cannot hold the item.
	whole bool
}

// lacksMessage reports whether the item is an event that could not become a dead letter.
func (it item) lacksMessage() bool { return !it.whole && !it.ignored }

// router decodes a lane's messages, stamps them and sorts them into partitions.
type router struct {
	// decoder is nil on a lane that reads a feed or a table.
	decoder      *decode.Decoder
	partitioning decode.Partitioning
	// locator is nil unless rows have to be looked up. Messages must then be loaded before they are added.
	locator *locate.Locator
	// sieves has one for each input, which may be nil.
	sieves []*decode.Sieve
	// clocks is nil for a join without event time.
	clocks *clocks
	// elsewhere is what the join's other lanes were last known to have seen.
	elsewhere atomic.Pointer[quiet]
	// saved is where each partition stood at the start; it has had the messages up to there.
	saved []catalog.Position
	// ahead holds, in order, the saved positions that the router has yet to pass.
	ahead []catalog.Position
	at    catalog.Position
	// staged holds each partition's items until the caller takes them.
	staged []pack
	// dropsMessages lets an event go without its message, unless the join itself may reject it.
	dropsMessages bool
}

func newRouter(join *procedures.Join, lane int, saved []catalog.Position) (*router, error) {
	ahead := slices.SortedFunc(slices.Values(saved), comparePositions)
	r := &router{partitioning: decode.PartitioningOf(join.Spec), saved: saved, ahead: ahead, at: ahead[0], staged: make([]pack, len(saved))}
	if spec := join.Spec.Lanes[lane]; spec.Upstream == "" && spec.Mirror == "" {
		var err error
		if r.decoder, err = decode.New(join.Spec, spec); err != nil {
			return nil, permanentError{err}
		}
		r.locator = locate.New(join.Spec, locate.ProgressOf(saved))
	}
	r.sieves = make([]*decode.Sieve, len(join.Spec.Inputs))
	for i, input := range join.Spec.Inputs {
		// The first wire form has no place for their count.
		if join.Spec.Versions.Wire > 1 {
			r.sieves[i] = decode.NewSieve(input)
		}
	}
	if rules := join.Spec.Clock; rules != nil {
		r.clocks = &clocks{Clock: *rules, inputs: join.Spec.Inputs, carried: join.Spec.Lanes[lane].Inputs}
	}
	r.elsewhere.Store(&quiet{})
	return r, nil
}

// add stages a message for the partitions that lack it, and returns the memory that takes.
func (r *router) add(msg Stored) (bytes int) {
	if msg.Seq <= r.at.Seq {
		return 0
	}
	// A partition may have saved an advance made in the silence before this message. The others must see it too.
	for len(r.ahead) > 0 && r.ahead[0].Reached().Seq < msg.Seq {
		bytes += r.advance(r.ahead[0].StreamTime, quietOf(r.ahead[0]))
		r.ahead = r.ahead[1:]
	}
	bytes += r.caughtUp(msg.streamTime())
	if msg.foreign {
		r.pass(&msg, catalog.Whole)
		return bytes
	}
	msg.Message.Seq, msg.Message.StoredAt = msg.Seq, msg.StoredAt
	var elements []catalog.Message
	if msg.ready == nil {
		elements = r.decoder.Split(msg.Message)
	}
	if elements == nil {
		return bytes + r.route(&msg, catalog.Whole)
	}
	msg.memo = nil
	for _, msg.Message = range elements {
		reached := catalog.Place{Seq: msg.Seq, Element: msg.Element}
		if msg.Element == len(elements) {
			reached.Element = catalog.Whole
		}
		if reached.Compare(r.at.Reached()) > 0 {
			bytes += r.route(&msg, reached.Element)
		}
	}
	return bytes
}

// pass moves the lane past an element of a message, or past the Whole.
func (r *router) pass(msg *Stored, element int) {
	if r.at.Within = (catalog.Place{Seq: msg.Seq, Element: element}); element == catalog.Whole {
		r.at.Seq, r.at.StoredAt, r.at.Within = msg.Seq, msg.StoredAt, catalog.Place{}
	}
}

// route stages one event, which takes the lane as far as an element of its message.
func (r *router) route(msg *Stored, element int) (bytes int) {
	it := new(item)
	outcome := r.stamp(it, msg, element)
	var room [4]int
	partitions := room[:0]
	switch {
	case it.sifted, msg.ready != nil && msg.ready.replaced:
		// A worker of the first release applies it. It is counted once only if both count it in the same partition.
		partitions = r.partitioning.Append(partitions, &it.event.Event)[:1]
	case it.event.Truncate:
		for partition := range r.staged {
			partitions = append(partitions, partition)
		}
	case it.verdict != 0 || outcome.Rejection != nil:
		partitions = append(partitions, outcome.Home)
	case it.ignored || it.rejection != nil:
		partitions = append(partitions, int((msg.Seq+uint64(msg.Element))%uint64(len(r.staged))))
	default:
		partitions = r.partitioning.Append(partitions, &it.event.Event)
	}
	own := len(partitions)
	for _, d := range outcome.Deletes {
		if !slices.Contains(partitions, d.Partition) {
			partitions = append(partitions, d.Partition)
		}
	}
	if it.step {
		bytes += r.stageStep(partitions...)
	}
	if len(partitions) == 1 && outcome.Deletes == nil {
		return bytes + r.stage(partitions[0], it)
	}
	for i, partition := range partitions {
		share := r.share(*it, outcome.Deletes, partition, i < own)
		share.event.Copy = i > 0
		bytes += r.stage(partition, &share)
	}
	return bytes
}

// share cuts an item down to one of its partitions, which may have only deletes to take.
func (r *router) share(it item, deletes []locate.Part, partition int, hasEvent bool) item {
	for _, d := range deletes {
		if d.Partition == partition {
			vacated := it.event
			vacated.Event, vacated.Copy = d.Event, true
			it.vacated = append(it.vacated, vacated)
		}
	}
	if last := len(it.vacated) - 1; !hasEvent {
		it.event, it.vacated, it.rejection, it.verdict = it.vacated[last], it.vacated[:last], nil, 0
	} else if it.verdict == 0 && it.rejection == nil {
		r.partitioning.Narrow(&it.event.Event, partition)
	}
	return it
}

// stamp decodes a message and moves the lane past it. With advance, it is all that changes the lane's position.
func (r *router) stamp(it *item, msg *Stored, element int) (outcome locate.Outcome) {
	var result decode.Result
	if msg.ready != nil {
		result = msg.ready.Result
	} else if msg.decoded != nil {
		result = msg.decoded[max(msg.Element-1, 0)]
	} else {
		result = r.decoder.DecodeShared(msg.Message, msg.memo)
	}
	it.rejection, it.ignored = result.Rejection, result.Ignored
	it.event = procedures.Event{Event: result.Event, Seq: msg.Seq, At: later(r.at.StreamTime, msg.StoredAt), Clocks: r.at.Clocks}
	r.pass(msg, element)
	if r.clocks != nil {
		var heard *catalog.Event
		if !it.ignored && it.rejection == nil {
			if it.rejection = r.clocks.future(result.Event, it.event.At); it.rejection == nil {
				heard = &result.Event
			}
		}
		r.clocks.hear(&r.at, heard, it.event.At)
		it.step = r.clocks.Steps && r.at.Clocks != it.event.Clocks
	}
	if it.rejection == result.Rejection {
		outcome = r.locator.Resolve(&result, r.at.Reached(), it.event.Clocks)
		outcome.Deletes = append(outcome.Deletes, locate.Spread(r.partitioning, result.Vacated)...)
		if it.rejection, it.verdict = cmp.Or(outcome.Rejection, it.rejection), outcome.Verdict; result.Event.Truncate {
			it.verdict = locate.Applied
		}
	}
	isPlain := it.rejection == nil && it.verdict == 0 && outcome.Deletes == nil
	if msg.ready == nil && !it.ignored && isPlain {
		input := result.Event.Input
		it.sifted = r.sieves[input].Refuses(result.Event, it.event.Clocks[min(input, 1)])
		it.ignored = it.sifted
	}
	// A slot has no room for clocks. A join with those may also have a cutoff, and then needs the messages of late events.
	it.whole = r.clocks != nil || !it.ignored && (!r.dropsMessages || !isPlain)
	if it.whole && !it.ignored {
		it.event.Message = msg.Message
	}
	it.after = r.at
	return outcome
}

// caughtUp lets stream time pass without a message, and returns the memory that takes.
func (r *router) caughtUp(at time.Time) (bytes int) {
	return r.advance(at, *r.elsewhere.Load())
}

func (r *router) advance(at time.Time, elsewhere quiet) (bytes int) {
	r.at.StreamTime = later(r.at.StreamTime, at)
	if r.clocks == nil {
		return 0
	}
	before := r.at.Clocks
	r.clocks.idle(&r.at, elsewhere)
	if !r.clocks.Steps || r.at.Clocks == before {
		return 0
	}
	return r.stageStep()
}

func (r *router) stage(partition int, it *item) (bytes int) {
	if it.after.Reached().Compare(r.saved[partition].Reached()) <= 0 {
		return 0
	}
	return r.staged[partition].add(it)
}

// stageStep gives the lane's clocks to the partitions that lack them, except those that get them with a message.
func (r *router) stageStep(except ...int) (bytes int) {
	it := &item{step: true, stepOnly: true, whole: true, after: r.at}
	for partition, saved := range r.saved {
		if !slices.Contains(except, partition) && comparePositions(r.at, saved) > 0 {
			bytes += r.staged[partition].add(it)
		}
	}
	return bytes
}

// footprint estimates the memory that a whole item keeps alive.
func (it *item) footprint() int {
	const perHeader = 128
	e := &it.event
	size := int(unsafe.Sizeof(*it)) + len(e.Message.Subject) + len(e.Message.Body) + len(e.Message.Outer) +
		len(e.Fields) + len(e.ID) + len(e.Keys[0]) + len(e.Keys[1])
	for name, values := range e.Message.Header {
		for _, value := range values {
			size += perHeader + len(name) + len(value)
		}
	}
	for _, v := range it.vacated {
		size += int(unsafe.Sizeof(v)) + len(v.Fields) + len(v.ID) + len(v.Keys[0]) + len(v.Keys[1])
	}
	if it.rejection != nil {
		size += len(it.rejection.Detail) + len(it.rejection.Key)
	}
	return size
}
