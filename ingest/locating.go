package ingest

import (
	"context"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/locate"
)

// locating is the Sink of a lane whose rows have to be looked up. It gathers messages, so that one call serves many.
type locating struct {
	*queues
	load func([]Stored) error
	// horizon is the locator's. Messages before it are held for as long as there is room.
	horizon uint64
	// err ends the reading. Nothing passes after it, since time would move on without the messages.
	err   error
	fail  func(error)
	held  []Stored
	bytes int
}

// readLocating is read, with the look-ups if the lane needs them.
func (l *lane) readLocating(ctx context.Context, log Log, saved []catalog.Position, q *queues) error {
	if q.router.locator == nil {
		return l.read(ctx, log, saved, q)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The lane's own caller would have the reader wait its turn behind the batches.
	caller := newCaller(l.worker.config.Pool, l.worker.slots)
	sink := &locating{queues: q, fail: cancel, horizon: q.router.locator.Horizon(), load: func(held []Stored) error {
		return q.router.load(ctx, held, q.reached(), func(ctx context.Context, input int, asked []locate.Question, at time.Time) (rows []locate.Row, err error) {
			err = caller.call(ctx, func(ctx context.Context) (err error) {
				rows, err = l.join.Locate(ctx, input, asked, at)
				return err
			})
			return rows, err
		})
	}}
	if err := l.read(ctx, log, saved, sink); sink.err == nil {
		return err
	}
	return sink.err
}

func (s *locating) Add(msg Stored) bool {
	s.held, s.bytes = append(s.held, msg), s.bytes+len(msg.Body)
	return len(s.held) >= 4*flushRows || s.bytes >= 4*flushBytes
}

func (s *locating) Flush() {
	const mostRows, mostBytes = 50_000, 16 << 20
	if n := len(s.held); n > 0 && s.held[n-1].Seq < s.horizon && n < mostRows && s.bytes < mostBytes {
		return
	}
	if s.release() {
		s.queues.Flush()
	}
}

func (s *locating) Tick() {
	if s.release() {
		s.queues.Tick()
	}
}

func (s *locating) CaughtUp(at time.Time) {
	if s.release() {
		s.queues.CaughtUp(at)
	}
}

func (s *locating) release() bool {
	if s.err == nil && len(s.held) > 0 {
		s.err = s.load(s.held)
	}
	if s.err != nil {
		s.fail(s.err)
		return false
	}
	for _, msg := range s.held {
		s.queues.Add(msg)
	}
	clear(s.held)
	s.held, s.bytes = s.held[:0], 0
	return true
}

// load decodes the messages that will be added next, and looks up their rows.
func (r *router) load(ctx context.Context, messages []Stored, committed locate.Progress, find locate.Finder) error {
	var all []decode.Result
	for i := range messages {
		msg := &messages[i]
		if msg.foreign || msg.Seq <= r.at.Seq {
			continue
		}
		msg.Message.Seq, msg.Message.StoredAt = msg.Seq, msg.StoredAt
		start := len(all)
		for _, element := range r.decoder.Elements(msg.Message) {
			all = append(all, r.decoder.Decode(element))
		}
		msg.decoded = all[start:]
	}
	return r.locator.Load(ctx, all, later(r.at.StreamTime, messages[0].streamTime()), committed, find)
}
