package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

const advancePoll = 10 * time.Millisecond

var errArrived = errors.New("the lane has got as far as it was to go")

// Advance reads one lane until every partition has had the message with a sequence, and no further. It takes no lease, and also
// reads a join that is paused. Beside the lane's owner it does no harm, but the two slow each other.
func (w *Worker) Advance(ctx context.Context, join *procedures.Join, number int, until uint64) error {
	id := laneID{join.Name, join.Generation, number}
	l := &lane{worker: w, id: id, join: join, caller: newCaller(w.config.Pool, w.slots), log: w.config.Log, metrics: w.metrics.open(id), until: until}
	l.status = &status{log: l.log, metrics: l.metrics, warn: func(string) {}}
	for {
		saved, err := w.positions(ctx, join, number)
		if err != nil || checkpoint(saved).Seq >= until {
			return err
		}
		if join.Spec.Lanes[number].Source != "" {
			if l.status.report, err = loadReport(ctx, w.config.Pool, id); err != nil {
				return err
			}
		}
		lost := l.status.report.Lost
		switch _, err = l.session(ctx); {
		case l.status.current().Lost > lost:
			return errors.New(l.status.current().LastLoss)
		case errors.Is(err, errArrived):
			return nil
		case err != nil && !errors.Is(err, procedures.ErrRefused) && !errors.Is(err, errNeedsMessages):
			return err
		}
		if err := join.CheckCurrent(ctx); err != nil {
			return err
		}
	}
}

// boundedLog ends with errArrived once all partitions have committed the messages up to its lane's `until`.
type boundedLog struct {
	Log
	lane *lane
}

func (b boundedLog) Read(ctx context.Context, saved []catalog.Position, sink Sink) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &boundedSink{Sink: sink, until: b.lane.until, mayLack: b.lane.join.Spec.Lanes[b.lane.id.Lane].Source != ""}
	s.arrive = func() {
		queues := b.lane.status.queues
		for s.arrived = true; queues.leastCommitted() < s.last && ctx.Err() == nil; sleep(ctx, advancePoll) {
			queues.level()
			sink.Tick()
		}
		cancel(errArrived)
	}
	err := b.Log.Read(ctx, saved, s)
	if s.arrived {
		return context.Cause(ctx)
	}
	return err
}

type boundedSink struct {
	Sink
	until, last uint64
	// mayLack says that the log may have discarded the last message.
	mayLack, arrived bool
	arrive           func()
}

func (s *boundedSink) Add(msg Stored) (flush bool) {
	if !s.arrived && msg.Seq <= s.until {
		msg.Backlog = msg.Backlog && msg.Seq < s.until
		s.last, flush = msg.Seq, s.Sink.Add(msg)
	}
	if !s.arrived && msg.Seq >= s.until {
		s.arrive()
	}
	return flush || s.arrived
}

func (s *boundedSink) CaughtUp(time.Time) {
	if !s.arrived && s.mayLack {
		s.arrive()
	}
}
