package ingest

import (
	"context"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

// Under `from: now` the first lane to start marks the present. Every lane stops at that stream time, the relay moves
// its cursors to the end of the feed, and the lanes go on. So no batch mixes the backlog with what came after it.

// gate is a Sink that keeps back whatever follows the mark until the backlog has been skipped. Unlike other Sinks it
// blocks, since its log has nothing to do meanwhile.
type gate struct {
	Sink
	mark time.Time
	// wait reports false if the session ended first.
	wait func() bool
	open bool
}

func (g *gate) Add(msg Stored) bool {
	at := msg.StoredAt
	if msg.ready != nil {
		at = msg.streamTime()
	}
	return g.passes(at) && g.Sink.Add(msg)
}

func (g *gate) CaughtUp(at time.Time) {
	if g.passes(at) {
		g.Sink.CaughtUp(at)
	}
}

func (g *gate) passes(at time.Time) bool {
	if !g.open && at.After(g.mark) {
		g.open = g.wait()
		return g.open
	}
	return true
}

// read is log.Read, behind a gate while the join has a backlog to skip.
func (l *lane) read(ctx context.Context, log Log, saved []catalog.Position, sink Sink) error {
	if !l.join.Publishes() || !l.join.Spec.Publish.FromNow {
		return log.Read(ctx, saved, sink)
	}
	state, err := l.markBacklog(ctx, log)
	if err != nil {
		return err
	}
	if !state.Skipping {
		return log.Read(ctx, saved, sink)
	}
	wait := func() bool { return l.waitAtMark(ctx, sink, state.SkipUntil) }
	return log.Read(ctx, saved, &gate{Sink: sink, mark: state.SkipUntil, wait: wait})
}

// markBacklog goes by the clock of the lane's stream, which dates the messages, or for a chain by the database's.
func (l *lane) markBacklog(ctx context.Context, log Log) (procedures.Relay, error) {
	state, err := relayState(ctx, l.join)
	if err != nil || !state.Skipping || !state.SkipUntil.IsZero() {
		return state, err
	}
	end, err := log.End(ctx)
	if err != nil {
		return state, err
	}
	var now time.Time
	if stream, ok := end.(*jetStreamEnd); ok {
		now = stream.info.TimeStamp
	} else if manual, ok := end.(manualEnd); ok {
		// What is sent at the clock's present time is no backlog.
		now = manual.at.Add(-time.Microsecond)
	}
	if err := l.caller.call(ctx, func(ctx context.Context) error { return l.join.MarkBacklog(ctx, state.ID, now) }); err != nil {
		return state, err
	}
	return relayState(ctx, l.join)
}

func (l *lane) waitAtMark(ctx context.Context, sink Sink, mark time.Time) bool {
	var ticked time.Time
	for ctx.Err() == nil {
		// A full sink ignores CaughtUp, so it is repeated.
		if time.Since(ticked) >= tickEvery {
			sink.CaughtUp(mark)
			sink.Tick()
			ticked = time.Now()
		}
		// A fault here also meets the ticks, which end the session.
		if state, err := relayState(ctx, l.join); err == nil && !state.Skipping {
			return true
		}
		sleep(ctx, feedPollEvery)
	}
	return false
}

// skipBacklog returns once there is no backlog to skip.
func (r *relay) skipBacklog(ctx context.Context) error {
	for {
		state, err := relayState(ctx, r.join)
		if err != nil || !state.Skipping {
			return err
		}
		if state.BacklogRead {
			if err := r.releaseDue(ctx); err != nil {
				return err
			}
			return r.caller.call(ctx, func(ctx context.Context) error { return r.join.SkipBacklog(ctx, state.ID) })
		}
		if r.worker.isManual() {
			// Its partitions tick only once, and the mark has to pass through every step of a query.
			if err := r.worker.finish(ctx, r.join, DrainOptions{}); err != nil {
				return err
			}
		}
		if !sleep(ctx, feedPollEvery) {
			return ctx.Err()
		}
	}
}

// releaseDue ticks each partition until no row is due, because a partition reaches the mark before it has worked off
// the deadlines that this passes.
func (r *relay) releaseDue(ctx context.Context) error {
	saved, err := r.worker.positions(ctx, r.join, 0)
	if err != nil {
		return err
	}
	apply := func(ctx context.Context, batch *procedures.Batch) (bool, error) { return r.apply(ctx, ctx, batch) }
	for _, w := range newWriters(r.join, 0, saved, apply) {
		if err := w.write(ctx, nil, w.at); err != nil {
			return err
		}
	}
	return nil
}
