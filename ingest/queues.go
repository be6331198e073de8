package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/locate"
)

const (
	// The reader takes the queues' lock once for this much, or whenever it runs out of messages.
	flushRows, flushBytes = 256, 256 << 10
	maxBatchBytes         = 8 << 20
	// backlogRows is how many unread messages make a backlog.
	backlogRows = 1000
)

// queues is the Sink that stands between a lane's reader and its partitions' writers.
type queues struct {
	// These belong to the reader.
	router                  *router
	stagedRows, stagedBytes int
	// skipped counts those of the staged rows that no partition lacks.
	skipped uint64
	backlog bool

	queueLimits
	room chan struct{}
	// slots bounds the calls under way.
	slots chan struct{}

	mu    sync.Mutex
	parts []queue
	// head is the lane's position after everything that is queued.
	head  catalog.Position
	bytes int
	// gathering says that there is a backlog, so a partition may wait for a full batch.
	gathering bool
	// least is how many items make a partition due between ticks.
	least int
	// added and committed count messages.
	added, committed uint64
}

// queueLimits are what a lane's worker allows it. The functions are asked often, since their answers change.
type queueLimits struct {
	batchSize, calls int
	// budget is how many bytes the lane may hold, batches under way included.
	budget func() int
	// rest is how long a partition that has nothing to do may go without a tick.
	rest func() time.Duration
	// expectsFailures says that events should keep their messages.
	expectsFailures func() bool
	// isManual says that stream time moves only on request. Partitions then tick whenever they are behind, and never otherwise.
	isManual bool
}

type queue struct {
	items *pack
	// due asks for a call even if there are no items.
	due bool
	// owed says that other partitions have sent it rows since its last call began.
	owed bool
	// called says that there has been a call since the last tick.
	called    bool
	committed catalog.Position
	// idleUntil is the last stream time at which the partition was seen to be idle.
	idleUntil time.Time
	// dueAt is the stream time until which the partition has nothing to do, as forecast at calledAt. It is zero if that is not known.
	dueAt, calledAt time.Time
	wake            chan struct{}
}

func newQueues(r *router, limits queueLimits) *queues {
	q := &queues{router: r, queueLimits: limits, head: r.at}
	q.room, q.slots = make(chan struct{}, 1), make(chan struct{}, limits.calls)
	for _, at := range r.saved {
		q.parts = append(q.parts, queue{items: new(pack), committed: at, wake: make(chan struct{}, 1)})
	}
	r.dropsMessages = !q.expectsFailures()
	return q
}

func (q *queues) Add(msg Stored) bool {
	q.backlog = msg.Backlog
	q.stagedRows++
	bytes := q.router.add(msg)
	if q.stagedBytes += bytes; bytes == 0 {
		q.skipped++
	}
	return q.stagedRows >= flushRows || q.stagedBytes >= flushBytes
}

func (q *queues) CaughtUp(at time.Time) {
	q.backlog = false
	// An advance may add steps, and a later one does as well as this.
	if q.Full() == nil {
		q.stagedBytes += q.router.caughtUp(at)
	}
}

func (q *queues) Flush() { q.flush(false) }
func (q *queues) Tick()  { q.flush(true) }

func (q *queues) flush(tick bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.head = q.router.at
	q.bytes += q.stagedBytes
	q.added, q.committed = q.added+q.skipped, q.committed+q.skipped
	q.stagedRows, q.stagedBytes, q.skipped = 0, 0, 0
	// In a backlog the reader competes with Postgres for CPU, and eager writers would keep the batches small.
	q.gathering, q.least = q.backlog, 1
	if q.backlog && q.bytes < q.budget() {
		q.least = q.batchSize
	}
	q.router.dropsMessages = !q.expectsFailures()
	for partition := range q.parts {
		p, staged := &q.parts[partition], &q.router.staged[partition]
		if staged.len() > 0 {
			p.items.extend(staged)
			q.added += uint64(staged.messages)
			staged.reset()
		}
		if q.isIdle(p) {
			p.idleUntil = q.head.StreamTime
		}
		ticks := tick && (!q.gathering || !p.called) && !q.rests(p)
		if tick {
			p.called = false
		}
		if ticks || q.hasEnough(p) || p.owed && !q.gathering {
			p.due = true
			signal(p.wake)
		}
	}
}

// hasEnough reports whether a partition's items are worth a call. Ignored messages are only counted, and can wait for a tick.
func (q *queues) hasEnough(p *queue) bool {
	return p.items.wanted >= max(q.least, 1) || p.items.len() >= q.batchSize || p.items.len() > 0 && q.bytes >= q.budget()
}

// rests reports whether a partition can skip a tick, which would only move its position and its stream time.
func (q *queues) rests(p *queue) bool {
	if q.isManual || !q.isIdle(p) {
		return false
	}
	rest := q.rest()
	if p.committed.Seq < q.head.Seq {
		// People watch the position and the ledger.
		rest /= 4
	}
	return time.Since(p.calledAt) < rest
}

func (q *queues) isIdle(p *queue) bool {
	return p.items.wanted == 0 && !p.owed && q.head.StreamTime.Before(p.dueAt) && p.committed.Clocks == q.head.Clocks && p.committed.Quiet == q.head.Quiet
}

func (q *queues) Full() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= q.budget() {
		return q.room
	}
	for i := range q.parts {
		if q.parts[i].items.len() >= max(q.batchSize+q.batchSize/4, flushRows) {
			return q.room
		}
	}
	return nil
}

// level brings the partitions without events up to the others, ahead of their next tick, and ends their rest.
func (q *queues) level() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.parts {
		p := &q.parts[i]
		if p.calledAt = (time.Time{}); !q.gathering && p.committed.Seq < q.head.Seq {
			p.due = true
			signal(p.wake)
		}
	}
}

// nudge has partitions take the rows that a query's step has sent them. In a backlog those wait for the next batch or tick.
func (q *queues) nudge(receivers []int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, partition := range receivers {
		p := &q.parts[partition]
		if p.owed = true; !q.gathering {
			p.due = true
			signal(p.wake)
		}
	}
}

// serve feeds a partition's writer with whatever gathered during its last call, until ctx ends or a write fails.
func (q *queues) serve(ctx context.Context, w *writer, wrote func()) error {
	p := &q.parts[w.batch.Partition]
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.wake:
		}
		// A slot is taken before the batch is cut, so that it grows during the wait.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case q.slots <- struct{}{}:
		}
		batch, head, last := q.take(p)
		var err error
		if batch != nil {
			err = writePack(ctx, w, batch, head, last)
		}
		if <-q.slots; err != nil {
			return err
		}
		if batch != nil {
			q.release(p, batch, w)
			batch.recycle()
			wrote()
		}
	}
}

var spareItems = sync.Pool{New: func() any { return new([]item) }}

// writePack takes the partition to the lane's head if these are its last items, and otherwise to the end of them.
func writePack(ctx context.Context, w *writer, batch *pack, head catalog.Position, last bool) error {
	items := spareItems.Get().(*[]item)
	defer spareItems.Put(items)
	*items = batch.unpack((*items)[:0], head)
	defer clear(*items)
	if !last {
		head = (*items)[len(*items)-1].after
	}
	return w.write(ctx, *items, head)
}

// take gives nil unless the partition is due.
func (q *queues) take(p *queue) (batch *pack, head catalog.Position, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	isLevel := p.items.len() == 0 && !p.owed && !p.calledAt.IsZero() && comparePositions(p.committed, q.head) >= 0
	if !p.due || q.isManual && isLevel {
		return nil, head, false
	}
	batch = p.items
	p.items = batch.cut(q.batchSize, maxBatchBytes)
	p.due, p.owed, p.called, p.dueAt = q.hasEnough(p), false, true, time.Time{}
	signal(q.room)
	if p.due {
		signal(p.wake)
	}
	return batch, q.head, p.items.len() == 0
}

func (q *queues) release(p *queue, batch *pack, w *writer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes -= batch.bytes
	q.committed += uint64(batch.messages)
	p.committed, p.dueAt, p.calledAt = w.at, w.dueAt, time.Now()
	signal(q.room)
}

// progress counts the messages added and those that are dealt with, and gives the stream time of the slowest partition.
// An idle one counts as level with the lane.
func (q *queues) progress() (added, done uint64, streamTime time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	done, streamTime = q.committed, q.head.StreamTime
	for i := range q.parts {
		if p := &q.parts[i]; q.isIdle(p) {
			done += uint64(p.items.messages)
		} else {
			streamTime = earlier(streamTime, later(p.committed.StreamTime, p.idleUntil))
		}
	}
	return q.added, done, streamTime
}

// isWorking reports whether a call is under way.
func (q *queues) isWorking() bool { return len(q.slots) > 0 }

// leastCommitted gives the sequence up to which every partition has committed.
func (q *queues) leastCommitted() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.MinFunc(q.parts, func(a, b queue) int { return comparePositions(a.committed, b.committed) }).committed.Seq
}

// reached gives what each partition has committed.
func (q *queues) reached() (progress locate.Progress) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.parts {
		progress = append(progress, q.parts[i].committed.Reached())
	}
	return progress
}

// signal leaves a token in a channel with room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
