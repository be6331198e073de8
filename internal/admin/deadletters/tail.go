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

const (
	fetchSize = 500
	// patience is how long a consumer may withhold a message that the stream has.
	patience = 10 * time.Second
)

// tail reads a lane's messages on from its oldest dead letter.
type tail struct {
	source definition.Source
	spec   catalog.Lane
	epoch  int
	// since is the time of the oldest dead letter that has no sequence in this epoch.
	since time.Time
	// last is the sequence after which to read on, and delivered the consumer's own count.
	last, delivered uint64

	opened bool
	// stream is nil if it has gone, or is not the one that the join last read.
	stream   jetstream.Stream
	lane     conn.Lane
	consumer jetstream.Consumer
	info     *jetstream.StreamInfo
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
	t.stream = stream
	if t.lane, err = conn.FindLane(ctx, stream, t.source, t.spec); err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{Description: "pgjoin replay", InactiveThreshold: 5 * time.Minute}
	if !t.since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &t.since
		if t.consumer, err = conn.CreateConsumer(ctx, stream, config); err != nil {
			return err
		}
		t.last = min(t.last, t.consumer.CachedInfo().Delivered.Stream)
		t.close(ctx)
	}
	config.DeliverPolicy, config.OptStartTime, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, nil, t.last+1
	config.FilterSubjects = t.lane.FiltersAfter(t.last)
	if t.consumer, err = conn.CreateConsumer(ctx, stream, config); err != nil {
		return err
	}
	return conn.CheckConsumer(ctx, js.Conn(), stream, t.consumer)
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
	if t.stream == nil || t.last >= end.Seq {
		return nil
	}
	for heard := time.Now(); t.last < end.Seq; {
		before := t.last
		if err := errors.Join(ctx.Err(), t.fetch(visit)); err != nil {
			return err
		}
		if t.last > before {
			heard = time.Now()
			continue
		}
		more, err := t.holdsMore(ctx, end.Seq)
		switch {
		case err != nil:
			return err
		case !more:
			t.last = end.Seq
		case time.Since(heard) > patience:
			return errors.New("the consumer has gone silent; replay again")
		}
	}
	// The stream may have discarded messages ahead of the reader.
	t.info, err = t.stream.Info(ctx)
	return err
}

func (t *tail) fetch(visit func(catalog.Message, moment) error) error {
	batch, err := t.consumer.FetchNoWait(conn.BatchSize(t.consumer, fetchSize))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if t.delivered++; meta.Sequence.Consumer != t.delivered {
			return errors.New("a message was lost on its way; replay again")
		}
		t.last = max(t.last, meta.Sequence.Stream)
		subject, own := t.lane.TakeAt(msg.Subject(), meta.Sequence.Stream)
		if !own {
			continue
		}
		message := catalog.Message{Subject: subject, Header: msg.Headers(), Body: msg.Data(), Seq: meta.Sequence.Stream, StoredAt: meta.Timestamp}
		if err := visit(message, moment{catalog.Place{Seq: meta.Sequence.Stream}, meta.Timestamp.UnixMicro()}); err != nil {
			return err
		}
	}
	return batch.Error()
}

// holdsMore asks the stream itself, because an empty fetch proves nothing.
func (t *tail) holdsMore(ctx context.Context, upTo uint64) (bool, error) {
	// This makes the client ask the leader, and not a replica that may be behind.
	t.stream.CachedInfo().Config.AllowDirect = false
	for _, filter := range t.lane.Filters {
		msg, err := t.stream.GetMsg(ctx, t.last+1, jetstream.WithGetMsgSubject(filter))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil || msg.Sequence <= upTo {
			return true, err
		}
	}
	return false, nil
}

func (t *tail) close(ctx context.Context) {
	if t.consumer != nil {
		// One that is left behind goes by its InactiveThreshold.
		_ = t.stream.DeleteConsumer(context.WithoutCancel(ctx), t.consumer.CachedInfo().Name)
	}
}
