package deadletters

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// tail reads a lane's messages on from its oldest dead letter.
type tail struct {
	source definition.Source
	spec   catalog.Lane
	epoch  int
	// since is the time of the oldest dead letter that has no sequence in this epoch.
	since time.Time
	// last is the sequence after which to start.
	last uint64

	opened bool
	// stream is nil if it has gone, or is not the one that the join last read.
	stream jetstream.Stream
	scan   *conn.Scan
	info   *jetstream.StreamInfo
}

// hasSeq reports whether a dead letter's sequence is a place in the stream as it is now.
func (t *tail) hasSeq(l *deadLetter) bool { return l.fields == nil && l.epoch == t.epoch }

func (t *tail) include(l *deadLetter, bySeq bool) {
	if bySeq {
		// Later elements of its own message may supersede it.
		t.last = min(t.last, l.seq-uint64(min(l.message.Element, 1)))
	} else if t.since.IsZero() || l.at.Before(t.since) {
		t.since = l.at
	}
}

func (t *tail) covers(l *deadLetter) bool {
	switch {
	case t.stream == nil || t.info.State.NumDeleted > 0:
		return false
	case l.fields == nil:
		return t.hasSeq(l) && t.info.State.FirstSeq <= l.seq+1
	case t.epoch > 0 && conn.Began(t.info).After(l.at):
		// The letter came from an earlier stream.
		return false
	default:
		return t.info.State.FirstSeq <= 1 || t.info.State.Msgs > 0 && t.info.State.FirstTime.Before(l.at)
	}
}

func (t *tail) open(ctx context.Context, js jetstream.JetStream, end catalog.Position) error {
	t.opened = true
	stream, err := js.Stream(ctx, t.source.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if t.info = stream.CachedInfo(); end.Seq > 0 && conn.Began(t.info).UnixMicro() > end.StoredAt.UnixMicro() {
		return nil
	}
	lane, err := conn.FindLane(ctx, stream, t.source, t.spec)
	if err != nil {
		return err
	}
	if !t.since.IsZero() {
		config := conn.ScanConfig()
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &t.since
		consumer, err := conn.CreateConsumer(ctx, stream, config)
		if err != nil {
			return err
		}
		t.last = min(t.last, consumer.CachedInfo().Delivered.Stream)
		conn.DeleteConsumer(ctx, stream, consumer)
	}
	if t.scan, err = conn.OpenScan(ctx, js, stream, lane, t.last); err == nil {
		t.stream = stream
	}
	return err
}

// readTo visits the messages up to a position, and perhaps some more.
func (t *tail) readTo(ctx context.Context, js jetstream.JetStream, end catalog.Position, visit func(catalog.Message, moment) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read stream %s: %w", t.source.Stream, err)
		}
	}()
	if end.Epoch != t.epoch {
		return fmt.Errorf("%w: the stream was replaced", procedures.ErrRefused)
	}
	if !t.opened {
		if err := t.open(ctx, js, end); err != nil {
			return err
		}
	}
	if t.stream == nil || t.scan.Last >= end.Seq {
		return nil
	}
	err = t.scan.ReadTo(ctx, end.Seq, func(msg catalog.Message) error {
		return visit(msg, moment{catalog.Place{Seq: msg.Seq}, msg.StoredAt.UnixMicro()})
	})
	if err != nil {
		return err
	}
	// The stream may have discarded messages ahead of the reader.
	t.info, err = t.stream.Info(ctx)
	return err
}

func (t *tail) close(ctx context.Context) {
	if t.scan != nil {
		t.scan.Close(ctx)
	}
}
