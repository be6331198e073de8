package ingest

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// maxLead is how many sequences a lane may wait for another's consumer to catch up with it.
const maxLead = 200_000

// tapKey is the same for taps that give the same messages.
type tapKey struct{ stream, filters string }

// taps are a worker's consumers. Each lane starts with its own, and moves to another's where that is at its place or a little
// behind. Lanes that keep pace thus share the reading and the decoding.
type taps struct {
	mu   sync.Mutex
	open map[tapKey][]*tap
}

// start creates a consumer of the messages after a sequence, and gives a cursor on it.
func (all *taps) start(
	ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, filters []string, after uint64, isWorking func() bool,
) (*cursor, error) {
	puller, err := newPuller(ctx, js, stream, filters, after)
	if err != nil {
		return nil, err
	}
	t := &tap{
		key:    tapKey{stream.CachedInfo().Config.Name, strings.Join(filters, " ")},
		puller: puller, moved: make(chan struct{}, 1), newest: &chunk{last: after, backlog: puller.pendingAtStart > backlogRows},
	}
	// Nobody may join before the lane has checked its stream.
	t.isPrivate.Store(true)
	c := t.attach(t.newest, isWorking)
	ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	go t.run(ctx)

	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[tapKey][]*tap{}
	}
	all.open[t.key] = append(all.open[t.key], t)
	return c, nil
}

// attach needs the tap's mu, once that runs.
func (t *tap) attach(at *chunk, isWorking func() bool) *cursor {
	c := &cursor{tap: t, ready: make(chan struct{}, 1), isWorking: isWorking, at: at}
	t.cursors = append(t.cursors, c)
	signal(c.ready)
	return c
}

// company gives a second cursor, on a tap with at least as many lanes, to a lane that has read up to a sequence. It gives nil
// if none suits. A lane that has caught up does not wait for a backlog.
func (all *taps) company(own *cursor, last uint64, backlog bool) *cursor {
	all.mu.Lock()
	defer all.mu.Unlock()
	own.mu.Lock()
	lanes := len(own.cursors)
	own.mu.Unlock()
	for _, t := range all.open[own.key] {
		if t == own.tap || t.isPrivate.Load() {
			continue
		}
		t.mu.Lock()
		var c *cursor
		at := t.oldest()
		isNear := at.last <= last && last-at.last <= maxLead
		if isNear && t.err == nil && len(t.cursors) >= lanes && (backlog || !t.newest.backlog && !t.isAhead(at)) {
			c = t.attach(at, own.isWorking)
		}
		t.mu.Unlock()
		if c != nil {
			// Or the two lanes could swap.
			own.isPrivate.Store(lanes == 1)
			return c
		}
	}
	return nil
}

// leave ends a cursor, and the consumer with its last.
func (all *taps) leave(ctx context.Context, c *cursor) {
	all.mu.Lock()
	c.mu.Lock()
	c.cursors = slices.DeleteFunc(c.cursors, func(other *cursor) bool { return other == c })
	if c.at == nil {
		c.leftBehind--
	}
	c.at = nil
	isLast := len(c.cursors) == 0 && c.leftBehind == 0
	c.mu.Unlock()
	if isLast {
		all.open[c.key] = slices.DeleteFunc(all.open[c.key], func(t *tap) bool { return t == c.tap })
	}
	all.mu.Unlock()
	if signal(c.moved); isLast {
		c.stop()
		c.puller.close(ctx)
	}
}
