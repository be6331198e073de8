package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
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
	backlog                 bool

	batchSize int
	// budget is how many bytes the lane may hold, batches under way included.
	budget func() int
	room   chan struct{}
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

type queue struct {
	items []*item
	// due asks for a call even if there are no items.
	due bool
	// called says that there has been a call since the last tick.
	called    bool
	committed catalog.Position
	wake      chan struct{}
}

func newQueues(r *router, batchSize, slots int, budget func() int) *queues {
	q := &queues{router: r, batchSize: batchSize, budget: budget, head: r.at}
	q.room, q.slots = make(chan struct{}, 1), make(chan struct{}, slots)
	for _, at := range r.saved {
		q.parts = append(q.parts, queue{committed: at, wake: make(chan struct{}, 1)})
	}
	return q
}

func (q *queues) Add(msg Stored) bool {
	q.backlog = msg.Backlog
	q.stagedRows++
	q.stagedBytes += q.router.add(msg)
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
	q.stagedRows, q.stagedBytes = 0, 0
	// In a backlog the reader competes with Postgres for CPU, and eager writers would keep the batches small.
	q.gathering, q.least = q.backlog, 1
	if q.backlog && q.bytes < q.budget() {
		q.least = q.batchSize
	}
	for partition, staged := range q.router.staged {
		p := &q.parts[partition]
		p.items = append(p.items, staged...)
		q.added += messages(staged)
		q.router.unstage(partition)
		ticks := tick && (!q.gathering || !p.called)
		if tick {
			p.called = false
		}
		if ticks || len(p.items) >= q.least {
			p.due = true
			signal(p.wake)
		}
	}
}

func (q *queues) Full() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= q.budget() {
		return q.room
	}
	for i := range q.parts {
		if len(q.parts[i].items) >= max(2*q.batchSize, flushRows) {
			return q.room
		}
	}
	return nil
}

// level brings the partitions without events up to the others, ahead of their next tick.
func (q *queues) level() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.parts {
		if p := &q.parts[i]; !q.gathering && p.committed.Seq < q.head.Seq {
			p.due = true
			signal(p.wake)
		}
	}
}

// serve feeds a partition's writer with whatever gathered during its last call, until ctx ends or a write fails.
func (q *queues) serve(ctx context.Context, w *writer, wrote func()) error {
	p := &q.parts[w.batch.Partition]
	var items []*item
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
		var err error
		var to catalog.Position
		var due bool
		if items, to, due = q.take(p, items[:0]); due {
			err = w.write(ctx, items, to)
		}
		if <-q.slots; err != nil {
			return err
		}
		if due {
			q.release(p, items, w.at)
			recycle(items)
			wrote()
		}
	}
}

func recycle(items []*item) {
	for _, it := range items {
		// The partitions share a step.
		if !it.stepOnly {
			*it = item{}
			spareItems.Put(it)
		}
	}
	clear(items)
}

func (q *queues) take(p *queue, buf []*item) (items []*item, to catalog.Position, due bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !p.due {
		return buf, to, false
	}
	n := 0
	for bytes := 0; n < min(len(p.items), q.batchSize) && bytes < maxBatchBytes; n++ {
		bytes += p.items[n].bytes
	}
	items = append(buf, p.items[:n]...)
	left := copy(p.items, p.items[n:])
	clear(p.items[left:])
	p.items, p.due = p.items[:left], left >= max(q.least, 1)
	p.called = true
	signal(q.room)
	if left == 0 {
		return items, q.head, true
	}
	signal(p.wake)
	return items, items[n-1].after, true
}

func (q *queues) release(p *queue, items []*item, committed catalog.Position) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, it := range items {
		q.bytes -= it.bytes
	}
	q.committed += messages(items)
	p.committed = committed
	signal(q.room)
}

// progress counts the messages added and committed, and gives the stream time of the slowest partition.
func (q *queues) progress() (added, committed uint64, streamTime time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	streamTime = q.parts[0].committed.StreamTime
	for i := range q.parts {
		if at := q.parts[i].committed.StreamTime; at.Before(streamTime) {
			streamTime = at
		}
	}
	return q.added, q.committed, streamTime
}

// leastCommitted gives the sequence up to which every partition has committed.
func (q *queues) leastCommitted() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.MinFunc(q.parts, func(a, b queue) int { return comparePositions(a.committed, b.committed) }).committed.Seq
}

// signal leaves a token in a channel with room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
