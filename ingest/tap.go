package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/decode"
)

const (
	// A tap reads at most this far ahead of its slowest lane.
	windowMessages, windowBytes = 2048, 2 << 20
	// A lane is left behind once it has kept another without work for maxHoldUp, of which half of the time that passes is
	// forgiven. In a backlog the lanes wait for each other's turns in Postgres, so each adds holdUpStep to that.
	holdUpStep, maxHoldUp = 50 * time.Millisecond, 200 * time.Millisecond
	// infoLife is how long the lanes of a tap, which look at its stream together, make do with one answer.
	infoLife = 50 * time.Millisecond
)

var errLeftBehind = errors.New("the lane has fallen behind the others on its consumer")

// tap passes a consumer's messages to the lanes that read it, each at its own cursor.
type tap struct {
	key    tapKey
	puller *puller
	stop   context.CancelFunc
	// moved wakes the tap when a cursor has.
	moved chan struct{}
	// heard counts all that the server has sent, heartbeats too, and flowed its messages. Both also rise while the window is full,
	// since that silence is not the server's.
	heard, flowed atomic.Uint64
	// isPrivate keeps other lanes from a tap whose lane was too slow for them, until that has caught up.
	isPrivate atomic.Bool

	mu      sync.Mutex
	newest  *chunk
	cursors []*cursor
	// leftBehind counts the cursors that have yet to learn that they were, and need the consumer until then.
	leftBehind int
	err        error

	infoMu sync.Mutex
	info   jetstream.StreamInfo
	infoAt time.Time
}

// chunk is a run of messages. The chunks form a list, whose start is freed as the last cursor leaves it.
type chunk struct {
	messages []Stored
	next     *chunk
	// last is the stream's sequence that the tap had reached with it. count and bytes are the tap's totals by then.
	last         uint64
	count, bytes int
	backlog      bool
}

// cursor is one lane's place on a tap.
type cursor struct {
	*tap
	// ready is signalled when there may be more to take.
	ready chan struct{}
	// isWorking reports whether the lane has something to do besides reading.
	isWorking func() bool

	// The tap's mu guards the rest. at is the last chunk that was taken, or nil if the lane was left behind.
	at *chunk
	// heldUp is how long the lane had kept others without work, as of blamedAt.
	heldUp   time.Duration
	blamedAt time.Time
}

func (t *tap) run(ctx context.Context) {
	for ctx.Err() == nil {
		if !t.isFull() {
			if err := t.pull(ctx); err != nil {
				t.publish(nil, err)
				return
			}
			continue
		}
		start, slowest := time.Now(), t.slowest()
		select {
		case <-ctx.Done():
		case <-t.moved:
		case <-time.After(holdUpStep):
			t.heard.Add(1)
			t.flowed.Add(1)
		}
		t.blame(slowest, time.Since(start))
	}
}

// pull waits for a message, and passes it on with those that wait behind it.
func (t *tap) pull(ctx context.Context) error {
	if err := t.puller.ask(); err != nil {
		return err
	}
	var msg *nats.Msg
	select {
	case <-ctx.Done():
		return ctx.Err()
	case msg = <-t.puller.inbox:
	}
	t.heard.Add(1)
	waiting := min(len(t.puller.inbox), flushRows-1)
	c := &chunk{messages: make([]Stored, 0, 1+waiting)}
	defer t.publish(c, nil)
	for ; ; msg, waiting = <-t.puller.inbox, waiting-1 {
		stored, ok, err := t.puller.take(msg)
		if ok {
			c.messages, c.bytes = append(c.messages, stored), c.bytes+msg.Size()
		}
		if err != nil || waiting == 0 || c.bytes >= flushBytes {
			return err
		}
	}
}

func (t *tap) publish(c *chunk, err error) {
	if err == nil && len(c.messages) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err = err; err == nil {
		t.flowed.Add(1)
		if len(t.cursors) > 1 {
			memos := make([]decode.Memo, len(c.messages))
			for i := range memos {
				c.messages[i].memo = &memos[i]
			}
		}
		end := &c.messages[len(c.messages)-1]
		c.last, c.backlog = end.Seq, end.Backlog
		c.count, c.bytes = t.newest.count+len(c.messages), t.newest.bytes+c.bytes
		t.newest.next, t.newest = c, c
	}
	for _, reader := range t.cursors {
		signal(reader.ready)
	}
}

// oldest is the chunk of the slowest cursor. The caller holds mu.
func (t *tap) oldest() *chunk {
	oldest := t.newest
	for _, c := range t.cursors {
		if c.at.count < oldest.count {
			oldest = c.at
		}
	}
	return oldest
}

func (t *tap) isFull() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isAhead(t.oldest())
}

// isAhead reports whether the tap has read a whole window since a chunk. The caller holds mu.
func (t *tap) isAhead(of *chunk) bool {
	return t.newest.count-of.count >= windowMessages || t.newest.bytes-of.bytes >= windowBytes
}

// slowest lists the cursors that keep the window full.
func (t *tap) slowest() []*cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.cursors), func(c *cursor) bool { return !t.isAhead(c.at) })
}

// blame charges a wait to those of the cursors that were waiting for Postgres, if another lane had no work meanwhile.
func (t *tap) blame(slowest []*cursor, waited time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.ContainsFunc(t.cursors, func(c *cursor) bool { return c.at == t.newest && !c.isWorking() }) {
		return
	}
	limit, now := maxHoldUp, time.Now()
	if t.newest.backlog {
		limit += time.Duration(len(t.cursors)) * holdUpStep
	}
	for _, c := range slowest {
		if c.at == nil || waited < holdUpStep && !c.isWorking() {
			continue
		}
		c.heldUp, c.blamedAt = max(c.heldUp+waited-now.Sub(c.blamedAt)/2, waited/2), now
		if c.heldUp >= limit && c.at != t.newest {
			c.at = nil
			t.leftBehind++
			signal(c.ready)
		}
	}
	t.cursors = slices.DeleteFunc(t.cursors, func(c *cursor) bool { return c.at == nil })
}

// streamInfo gives a recent one, if that has seen the message last.
func (t *tap) streamInfo(ctx context.Context, stream jetstream.Stream, last uint64) (*jetstream.StreamInfo, error) {
	t.infoMu.Lock()
	defer t.infoMu.Unlock()
	if time.Since(t.infoAt) > infoLife || t.info.State.LastSeq < last {
		info, err := streamInfo(ctx, stream)
		if err != nil {
			return nil, err
		}
		t.info, t.infoAt = *info, time.Now()
	}
	return new(t.info), nil
}

// take gives the next messages, if there are any. They are shared, and must not be changed.
func (c *cursor) take() ([]Stored, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at == nil {
		return nil, errLeftBehind
	}
	if c.at.next == nil {
		return nil, c.err
	}
	c.at = c.at.next
	signal(c.moved)
	signal(c.ready)
	return c.at.messages, nil
}

// waiting counts the messages that the tap has ready.
func (c *cursor) waiting() (count int, leftBehind bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at == nil {
		return 0, true
	}
	return c.newest.count - c.at.count, false
}
