package ingest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

// A table is polled every tablePollEvery. One that has busyTable changes a second is polled less often if those would keep
// Postgres at work for over a third of the time. That leaves the server to the application, and larger batches cost less.
const (
	tablePollEvery, slowestTablePoll = 30 * time.Millisecond, 240 * time.Millisecond
	busyTable, tableDuty             = 1000, 3
)

// tableLog is the Log of the changes of one of the user's tables.
type tableLog struct {
	procedures.Mirror
	spec  catalog.Spec
	lane  catalog.Lane
	watch *tableWatch
	// nextPoll is when the busiest of the join's tables is next polled, since tickOrigin. The others wait for that too.
	nextPoll *atomic.Int64
	caller   *caller
	status   *status
}

// tableWatch polls a table for all the lanes of a worker that read it.
type tableWatch struct {
	mu   sync.Mutex
	head procedures.MirrorHead
	// asked and checked are when the last call began, and the last thorough one.
	asked, checked time.Time
}

// capture gives a recent head, unless there is more to take.
func (l *tableLog) capture(ctx context.Context) (procedures.MirrorHead, error) {
	w := l.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if w.head.Complete && now.Sub(w.asked) < tablePollEvery/2 {
		return w.head, nil
	}
	thorough := now.Sub(w.checked) >= tickEvery
	err := l.caller.call(ctx, func(ctx context.Context) (err error) {
		w.head, err = l.Capture(ctx, thorough)
		return err
	})
	if w.asked = now; thorough && err == nil {
		w.checked = now
	}
	return w.head, err
}

// tableReading is one Read of a tableLog.
type tableReading struct {
	*tableLog
	sink     Sink
	decoder  *decode.Table
	head     procedures.MirrorHead
	last     uint64
	limit    int
	lookedAt time.Time
}

func (l *tableLog) Read(ctx context.Context, saved []catalog.Position, sink Sink) error {
	decoder, err := decode.NewTable(l.spec, l.lane)
	if err != nil {
		return permanentError{err}
	}
	r := &tableReading{tableLog: l, sink: sink, decoder: decoder, last: checkpoint(saved).Seq, limit: pageRows}
	for began := time.Now(); ; {
		before, interval := r.last, time.Since(began)
		began = time.Now()
		if r.head, err = l.capture(ctx); err != nil {
			return err
		}
		for r.last < r.head.Seq {
			if err := r.readPage(ctx); err != nil {
				return err
			}
		}
		// Time waits for a table that is still being read, or a timeout would fire for a partner that is yet to come.
		if r.head.Complete {
			sink.CaughtUp(r.head.At)
			sink.Flush()
		}
		if r.look(); r.head.Complete && !r.pause(ctx, began, float64(r.last-before) > busyTable*interval.Seconds()) {
			return ctx.Err()
		}
	}
}

// pause waits for the next poll, and reports false if ctx ended first.
func (r *tableReading) pause(ctx context.Context, began time.Time, isBusy bool) bool {
	const step = 2 * time.Millisecond
	// Lanes that poll at the same moments can share a call.
	next := time.Now().Add(tablePollEvery - time.Since(tickOrigin)%tablePollEvery)
	for working := isBusy; working; {
		working = sleep(ctx, step) && r.status.queues.isWorking() && time.Since(began) < slowestTablePoll/tableDuty
		r.nextPoll.Store(int64(began.Sub(tickOrigin) + min(tableDuty*time.Since(began), slowestTablePoll)))
	}
	return sleep(ctx, time.Until(next)) && sleep(ctx, time.Duration(r.nextPoll.Load())-time.Since(tickOrigin))
}

func (r *tableReading) readPage(ctx context.Context) error {
	var page []procedures.RowChange
	err := r.caller.call(ctx, func(ctx context.Context) (err error) {
		page, err = r.Mirror.Read(ctx, r.last, r.head.Seq, r.limit, pageBytes)
		return err
	})
	if err != nil {
		return err
	}
	defer r.sink.Flush()
	if len(page) == 0 {
		// The last versions were of rows that have gone, and were removed before this join began.
		r.last = r.head.Seq
		r.sink.Add(Stored{Seq: r.last, StoredAt: r.head.At, foreign: true, ready: new(readyMessage)})
		return nil
	}
	if r.limit = nextLimit(r.limit, len(page)); page[len(page)-1].Seq == r.head.Seq {
		r.limit = pageRows
	}
	flushed := true
	for _, change := range page {
		if flushed {
			if err := awaitRoom(ctx, r.sink, r.look); err != nil {
				return err
			}
		}
		r.last = change.Seq
		msg := Stored{
			Message: catalog.Message{Body: change.After}, Seq: change.Seq, StoredAt: r.head.At,
			Backlog: !r.head.Complete || r.head.Seq > change.Seq+backlogRows,
			ready:   &readyMessage{Result: r.decoder.Change(change.Before, change.After)},
		}
		if flushed = r.sink.Add(msg); flushed {
			r.sink.Flush()
		}
	}
	return nil
}

// look ticks and reports the lag, if that is due.
func (r *tableReading) look() {
	if time.Since(r.lookedAt) < tickOf(r.spec) {
		return
	}
	unread := max(r.head.Seq, r.last) - r.last
	if !r.head.Complete {
		unread += backlogRows + 1
	}
	r.lookedAt = time.Now()
	r.status.looked(audit{}, r.head.At, unread)
	r.sink.Tick()
}

// tableEnd is the End of a tableLog. Its head is known once the mirror has had all that was committed at its start.
type tableEnd struct {
	*tableLog
	head procedures.MirrorHead
}

func (l *tableLog) End(context.Context) (End, error) { return &tableEnd{tableLog: l}, nil }

func (e *tableEnd) Reached(ctx context.Context, saved []catalog.Position) (bool, error) {
	if !e.head.Complete {
		err := e.caller.call(ctx, func(ctx context.Context) (err error) {
			e.head, err = e.Capture(ctx, true)
			return err
		})
		if needsOperator(err) {
			return false, permanentError{err}
		} else if err != nil || !e.head.Complete {
			return false, err
		}
	}
	return checkpoint(saved).Seq >= e.head.Seq && (!e.spec.Timers || allReach(saved, e.head.At)), nil
}
