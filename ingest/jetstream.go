package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// jetStreamLog is the Log of subject filters on a stream.
type jetStreamLog struct {
	js     jetstream.JetStream
	taps   *taps
	source definition.Source
	spec   catalog.Lane
	// firstLane loads the positions of a split source's lane 0.
	firstLane func(context.Context) ([]catalog.Position, error)
	// erased counts the messages after one sequence and up to another that an erasure has deleted.
	erased func(ctx context.Context, stream string, after, until uint64) (uint64, error)
	// timers says that something waits for stream time to pass.
	timers bool
	// isRedated says that the positions lack the stream's own times, by which its history is checked.
	isRedated bool
	// tick is the time between two looks at the stream.
	tick                     time.Duration
	margin, replicatedMargin time.Duration
	status                   *status
}

func (l *jetStreamLog) Read(ctx context.Context, saved []catalog.Position, sink Sink) error {
	stream, err := openStream(ctx, l.js, l.source, l.spec)
	if err != nil {
		return err
	}
	lane, err := findLane(ctx, stream, l.source, l.spec)
	if err != nil {
		return err
	}
	from := checkpoint(saved)
	if err := l.awaitKeyless(ctx, stream, lane, from, sink); err != nil {
		return err
	}
	r := &reading{jetStreamLog: l, lane: lane, sink: sink, stream: stream, last: from.Seq}
	if r.cursor, err = r.startTap(ctx); err != nil {
		return err
	}
	defer func() { l.taps.leave(ctx, r.cursor) }()

	// Checked after the consumer exists, because it would not outlive a later change of the stream.
	info, err := settledInfo(ctx, stream, slices.MaxFunc(saved, comparePositions), l.replicatedMargin)
	if err != nil {
		return err
	}
	if err := checkStream(info.Config, l.source, l.spec); err != nil {
		return permanentError{err}
	}
	if err := l.checkHistory(ctx, history{stream, info, l.status.audit()}, saved); err != nil {
		return err
	}
	r.created = info.Created
	r.auditor = newAuditor(l.status.audit(), from, info, readsAll(info.Config, lane.Filters))
	if info, err = r.withHoles(ctx, info); err != nil {
		return err
	}
	// A hold on stream time must be in place before the first message.
	r.completeUntil(info, true)
	r.record(ctx, info, r.cursor.puller.pendingAtStart, false)
	r.backlog = r.cursor.puller.pendingAtStart > backlogRows
	r.cursor.isPrivate.Store(false)

	err = r.run(ctx)
	if r.auditor.exact && r.auditor.skipped > 0 {
		// The positions may already be past these gaps, and then no later reader would see them.
		r.record(context.WithoutCancel(ctx), r.seen, 0, false)
	}
	return err
}

// checkHistory returns a *MovedError if the stream is not the one that the positions were saved in.
func (l *jetStreamLog) checkHistory(ctx context.Context, h history, saved []catalog.Position) error {
	if l.isRedated {
		return nil
	}
	furthest := slices.MaxFunc(saved, comparePositions)
	if err := h.awaitCopy(ctx, furthest); err != nil {
		return err
	}
	moved, err := h.relocate(ctx, saved)
	if moved == nil {
		return err
	}
	epoch, before := moved[0].Epoch, h.known
	if before.Epoch == epoch {
		return &MovedError{moved}
	}

	if furthest.Seq > before.Head {
		before.Head, before.HeadTime = furthest.Seq, furthest.StoredAt
	}
	safe := before.settled(checkpoint(saved).Seq)
	survivor, err := h.lastStoredBy(ctx, h.oldUntil(epoch-1, before.HeadTime))
	if err != nil {
		return err
	}
	if survivor != nil {
		safe = max(safe, survivor.Sequence)
	}
	lost := max(before.Head, safe) - safe
	after := audit{
		Epoch: epoch, Started: true, Deleted: h.info.State.NumDeleted,
		Created: h.info.Created, CreatedBefore: before.createdIn(epoch - 1),
		// Until the new epoch's first look, these still tell the old stream from the new.
		First: before.First, FirstTime: before.FirstTime,
	}
	l.status.metrics.resets.Inc()
	l.status.lose(after, lost, describeReset(l.source.Stream, epoch, lost))
	return &MovedError{moved}
}

// jetStreamEnd is the End of a jetStreamLog.
type jetStreamEnd struct {
	*jetStreamLog
	info    *jetstream.StreamInfo
	filters []string
	// heldAt is where stream time was held at the start, or zero.
	heldAt time.Time
}

func (l *jetStreamLog) End(ctx context.Context) (End, error) {
	stream, err := openStream(ctx, l.js, l.source, l.spec)
	if err != nil {
		return nil, err
	}
	lane, err := findLane(ctx, stream, l.source, l.spec)
	if err != nil {
		return nil, err
	}
	// Only a consumer shows its server's version, and a drain must not wait for a lane that refuses that server.
	if len(lane.Filters) > 1 {
		if probe, err := newPuller(ctx, l.js, stream, lane.Filters, stream.CachedInfo().State.LastSeq); err == nil {
			probe.close(ctx)
		} else if errors.Is(err, conn.ErrUnsafeServer) {
			return nil, permanentError{err}
		}
	}
	info, err := streamInfo(ctx, stream)
	return &jetStreamEnd{l, info, lane.Filters, l.status.audit().HeldAt}, err
}

func (e *jetStreamEnd) Reached(ctx context.Context, saved []catalog.Position) (bool, error) {
	stream, err := openStream(ctx, e.js, e.source, e.spec)
	if err != nil {
		return false, err
	}
	from := checkpoint(saved)
	if unread, err := holdsAny(ctx, stream, e.filters, from.Seq, e.info.State.LastSeq); unread || err != nil {
		return false, err
	}
	if e.isRedated {
		return true, nil
	}
	// A sequence proves nothing if it is another stream's.
	info, err := streamInfo(ctx, stream)
	if err != nil {
		return false, err
	}
	if moved, err := (history{stream, info, e.status.audit()}).relocate(ctx, saved); moved != nil || err != nil {
		return false, err
	}
	if e.awaitsTime(info, saved) {
		return false, nil
	}
	// Nothing may be left only because it was discarded. Then the lane's owner must have had its chance to say so.
	discarded := from.Seq < e.info.State.LastSeq && (info.State.FirstSeq > from.Seq+1 || info.State.NumDeleted > 0)
	return !discarded || e.status.lookedSince(e.info.TimeStamp), nil
}

// awaitsTime reports whether stream time has yet to pass, and can. Only a lane that runs for a while fires the timers of a
// silent stream or moves a hold, and where there are nothing but drains, none would.
func (e *jetStreamEnd) awaitsTime(info *jetstream.StreamInfo, saved []catalog.Position) bool {
	if cause, _ := cutOff(info); cause != "" || info.Config.Replicas > 1 && !hasQuorum(info) {
		return false
	}
	margin := e.margin
	if info.Config.Replicas > 1 || hasOrigins(info.Config) {
		margin = e.replicatedMargin
	}
	return e.timers && !allReach(saved, e.info.TimeStamp.Add(-margin)) || !e.heldAt.IsZero() && e.status.audit().HeldAt.Equal(e.heldAt)
}
