package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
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
	puller  *puller
	auditor *auditor
	// last is the stream's sequence of the last message delivered, and lastAtLook what it was at the last look.
	last, lastAtLook uint64
	// These are counted in ticks, not by the clock, so that a pause of this process is not blamed on the server.
	silent, withheld time.Duration
	// quorum is the run of looks at which a replicated stream had one.
	quorum  streak
	copying copying
}

func (r *reading) run(ctx context.Context) error {
	ticker := time.NewTicker(r.tick)
	defer ticker.Stop()
	for {
		inbox, full := r.puller.inbox, r.sink.Full()
		if full != nil {
			inbox, r.silent, r.withheld = nil, 0, 0
		} else if err := r.puller.ask(); err != nil {
			return err
		}
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-full:
		case msg := <-inbox:
			before := r.last
			if err = r.deliver(msg); err == nil && before < r.lane.UnfilteredTo && r.last >= r.lane.UnfilteredTo {
				err = r.narrow(ctx)
			}
		case <-ticker.C:
			err = r.look(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// narrow replaces a consumer without filters by one with the lane's.
func (r *reading) narrow(ctx context.Context) error {
	narrower, err := newPuller(ctx, r.js, r.stream, r.lane.Filters, r.last)
	if err != nil {
		return err
	}
	wide := r.puller
	defer wide.close(ctx)
	r.puller = narrower
	// If the old consumer is still there, both are of the stream that was checked.
	if _, err := wide.unread(ctx); err != nil {
		return err
	}
	return wide.check()
}

// deliver passes on a message and those that wait behind it.
func (r *reading) deliver(msg *nats.Msg) error {
	r.silent = 0
	for {
		stored, ok, err := r.puller.take(msg)
		if err != nil {
			return err
		}
		var flush bool
		if ok {
			r.last, r.withheld = max(r.last, stored.Seq), 0
			r.auditor.delivered(stored.Seq)
			subject, own := r.lane.TakeAt(stored.Subject, stored.Seq)
			stored.Subject, stored.foreign, stored.heldAt = subject, !own, r.auditor.HeldAt
			flush = r.sink.Add(stored)
		}
		if flush || len(r.puller.inbox) == 0 {
			r.sink.Flush()
			return nil
		}
		msg = <-r.puller.inbox
	}
}

// look checks on the stream, advances stream time if the lane has caught up, and ticks.
func (r *reading) look(ctx context.Context) error {
	if err := r.puller.check(); err != nil {
		return err
	}
	// The server's time comes first: what was stored by then is at or below this LastSeq.
	info, err := streamInfo(ctx, r.stream)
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
	// A busy lane need not ask. What waits in an idle lane's inbox is most likely a heartbeat.
	behind := r.lastAtLook < r.last && r.last < info.State.LastSeq && len(r.puller.inbox) > 0
	r.lastAtLook = r.last
	if !behind {
		if behind, err = holdsAny(ctx, r.stream, r.lane.Filters, r.last, info.State.LastSeq); err != nil {
			return err
		}
	}
	var unread uint64
	if behind {
		r.withheld += r.tick
		if unread, err = r.puller.unread(ctx); err != nil {
			return err
		}
	} else {
		r.withheld = 0
	}
	if err := r.puller.check(); err != nil {
		return err
	}
	if r.silent += r.tick; max(r.silent, r.withheld) > maxSilence {
		return errors.New("the consumer has gone silent")
	}

	at, known := r.completeUntil(info, behind)
	r.record(info, unread, !behind)
	if known && !behind {
		r.sink.CaughtUp(at)
	}
	r.sink.Tick()
	return nil
}

// withHoles looks again, for the list of deleted sequences, if the auditor needs it.
func (r *reading) withHoles(ctx context.Context, info *jetstream.StreamInfo) (*jetstream.StreamInfo, error) {
	if !r.auditor.needsHoles(info.State) {
		return info, nil
	}
	return streamInfo(ctx, r.stream, jetstream.WithDeletedDetails(true))
}

func (r *reading) record(info *jetstream.StreamInfo, unread uint64, caughtUp bool) {
	if lost := r.auditor.look(info.State, r.last, caughtUp); lost > 0 {
		r.status.lose(r.auditor.audit, lost, r.auditor.describe(r.source.Stream, lost))
	}
	r.status.looked(r.auditor.audit, info.TimeStamp, unread)
}
