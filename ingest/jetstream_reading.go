package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// maxSilence is how long a consumer may send no heartbeat, or withhold a stored message, before it is replaced.
const maxSilence = 3 * time.Second

// reading is one unbroken read of the stream.
type reading struct {
	*jetStreamLog
	lane    conn.Lane
	sink    Sink
	stream  jetstream.Stream
	created time.Time
	cursor  *cursor
	// taken are messages from the cursor that have yet to be delivered.
	taken   []Stored
	auditor *auditor
	// last is the stream's sequence of the last message delivered, and backlog says that many followed that.
	last    uint64
	backlog bool
	// emptyTo is a sequence up to which the stream is known to hold no more for the lane.
	emptyTo uint64
	// seen is the stream at the last look, and heard and flowed are the tap's counts then.
	seen          *jetstream.StreamInfo
	heard, flowed uint64
	// These are counted in ticks, not by the clock, so that a pause of this process is not blamed on the server.
	silent, withheld time.Duration
	// quorum is the run of looks at which a replicated stream had one.
	quorum  streak
	copying copying
}

// tickOrigin puts the ticks of all lanes in step, so that those on one tap can share a look.
var tickOrigin = time.Now()

func (r *reading) untilTick() time.Duration { return r.tick - time.Since(tickOrigin)%r.tick }

func (r *reading) run(ctx context.Context) error {
	timer := time.NewTimer(r.untilTick())
	defer timer.Stop()
	for err := r.seekCompany(ctx); ; {
		if err != nil {
			return err
		}
		ready, full := r.cursor.ready, r.sink.Full()
		if full != nil {
			ready, r.silent, r.withheld = nil, 0, 0
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-full:
		case <-ready:
			err = r.deliver(ctx)
		case <-r.status.hurry:
			err = r.look(ctx, 0)
		case <-timer.C:
			if err = r.look(ctx, r.tick); err == nil && full == nil {
				err = r.seekCompany(ctx)
			}
			timer.Reset(r.untilTick())
		}
	}
}

func (r *reading) startTap(ctx context.Context) (*cursor, error) {
	return r.taps.start(ctx, r.js, r.stream, r.lane.FiltersAfter(r.last), r.last, r.status.queues.isWorking)
}

// ownTap gives the lane a new consumer, with the filters that it needs from here on.
func (r *reading) ownTap(ctx context.Context) error {
	next, err := r.startTap(ctx)
	if err != nil {
		return err
	}
	return r.moveTo(ctx, next)
}

func (r *reading) seekCompany(ctx context.Context) error {
	if r.cursor.isPrivate.Load() {
		return nil
	}
	next := r.taps.company(r.cursor, r.last, r.backlog)
	if next == nil {
		return nil
	}
	if next.puller.exists(ctx) != nil {
		// Its own lanes will find out.
		r.taps.leave(ctx, next)
		return nil
	}
	return r.moveTo(ctx, next)
}

// moveTo goes on at another cursor. If the old consumer is still there, both are of the stream that was checked.
func (r *reading) moveTo(ctx context.Context, next *cursor) error {
	old := r.cursor
	defer r.taps.leave(ctx, old)
	r.cursor, r.taken = next, nil
	return old.puller.exists(ctx)
}

// deliver passes on some of the messages that wait.
func (r *reading) deliver(ctx context.Context) (err error) {
	if len(r.taken) == 0 {
		if r.taken, err = r.cursor.take(); errors.Is(err, errLeftBehind) {
			return r.ownTap(ctx)
		} else if err != nil || len(r.taken) == 0 {
			return err
		}
	}
	before := r.last
	for flush := false; !flush && len(r.taken) > 0; r.taken = r.taken[1:] {
		stored := r.taken[0]
		if stored.Seq <= r.last {
			continue
		}
		r.last, r.backlog = stored.Seq, stored.Backlog
		r.auditor.delivered(stored.Seq)
		subject, own := r.lane.TakeAt(stored.Subject, stored.Seq)
		stored.Subject, stored.foreign, stored.heldAt = subject, !own, r.auditor.HeldAt
		flush = r.sink.Add(stored)
	}
	r.sink.Flush()
	signal(r.cursor.ready)
	if before < r.lane.UnfilteredTo && r.last >= r.lane.UnfilteredTo {
		return r.ownTap(ctx)
	}
	return nil
}

// look checks on the stream, advances stream time if the lane has caught up, and ticks. waited is a tick, or zero for a look in between.
func (r *reading) look(ctx context.Context, waited time.Duration) error {
	waiting, leftBehind := r.cursor.waiting()
	if leftBehind {
		if err := r.ownTap(ctx); err != nil {
			return err
		}
	}
	if err := r.cursor.puller.check(); err != nil {
		return err
	}
	// The server's time comes first: what was stored by then is at or below this LastSeq.
	info, err := r.cursor.streamInfo(ctx, r.stream, r.last)
	if err != nil {
		return err
	}
	if info, err = r.withHoles(ctx, info); err != nil {
		return err
	}
	// The consumer's replica may be a moment ahead of the leader. A rewind would have ended the consumer.
	if !info.Created.Equal(r.created) || info.State.LastSeq < r.last && info.Config.Replicas <= 1 {
		return fmt.Errorf("stream %s was replaced while it was being read", r.source.Stream)
	}
	// Under another transform, new messages pass the filters by, and the lane would seem to have caught up.
	if err := conn.CheckMapping(info.Config, r.source); err != nil {
		return permanentError{err}
	}
	behind, err := r.isBehind(ctx, info.State.LastSeq, waiting+len(r.taken))
	if err != nil {
		return err
	}
	var unread uint64
	if behind {
		if unread, err = r.cursor.puller.unread(ctx); err != nil {
			return err
		}
		waiting, _ = r.cursor.waiting()
		unread += uint64(waiting + len(r.taken))
	} else {
		r.backlog = false
		r.cursor.isPrivate.Store(false)
	}
	if err := r.checkConsumer(behind, waited); err != nil {
		return err
	}

	at, known := r.completeUntil(info, behind)
	r.record(ctx, info, unread, !behind)
	if known && !behind {
		r.sink.CaughtUp(at)
	}
	r.sink.Tick()
	return nil
}

// isBehind reports whether the lane has yet to deliver a message up to a sequence. One that has messages waiting need not ask.
func (r *reading) isBehind(ctx context.Context, upTo uint64, waiting int) (bool, error) {
	if r.last < upTo && waiting > 0 {
		return true, nil
	}
	behind, err := holdsAny(ctx, r.stream, r.lane.Filters, max(r.last, r.emptyTo), upTo)
	if err == nil && !behind {
		r.emptyTo = upTo
	}
	return behind, err
}

func (r *reading) checkConsumer(behind bool, waited time.Duration) error {
	heard, flowed := r.cursor.heard.Load(), r.cursor.flowed.Load()
	if r.silent += waited; heard != r.heard {
		r.silent = waited
	}
	if r.withheld += waited; !behind || flowed != r.flowed {
		r.withheld = 0
	}
	r.heard, r.flowed = heard, flowed
	if err := r.cursor.puller.check(); err != nil {
		return err
	}
	if max(r.silent, r.withheld) > maxSilence {
		return errors.New("the consumer has gone silent")
	}
	return nil
}

// withHoles looks again, for the list of deleted sequences, if the auditor needs it.
func (r *reading) withHoles(ctx context.Context, info *jetstream.StreamInfo) (*jetstream.StreamInfo, error) {
	if !r.auditor.needsHoles(info.State) {
		return info, nil
	}
	return streamInfo(ctx, r.stream, jetstream.WithDeletedDetails(true))
}

func (r *reading) record(ctx context.Context, info *jetstream.StreamInfo, unread uint64, caughtUp bool) {
	r.seen = info
	after := r.auditor.passedBefore
	lost := r.auditor.look(info.State, r.last, caughtUp)
	// A bucket drops each entry that another has replaced.
	if lost > 0 && !r.source.IsBucket() {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		// If they cannot be counted, erased messages are reported with the rest.
		erased, _ := r.erased(ctx, r.source.Stream, after, r.auditor.lookedTo())
		lost -= min(erased, lost)
	}
	if lost > 0 && !r.source.IsBucket() {
		r.status.lose(r.auditor.audit, lost, r.auditor.describe(r.source.Stream, lost))
	}
	r.status.looked(r.auditor.audit, info.TimeStamp, unread)
}
