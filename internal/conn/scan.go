package conn

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const (
	fetchSize = 500
	// patience is how long a consumer may withhold a message that the stream has.
	patience = 10 * time.Second
)

// Scan reads a lane's messages once, for a command. Unlike a worker it gives up at the first fault.
type Scan struct {
	// Last is the sequence up to which it has read.
	Last uint64

	stream   jetstream.Stream
	lane     Lane
	consumer jetstream.Consumer
	// delivered is the consumer's own count.
	delivered uint64
}

// ScanConfig is that of a command's consumer.
func ScanConfig() jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{Description: "pgjoin command", InactiveThreshold: 5 * time.Minute}
}

// OpenScan starts after a sequence.
func OpenScan(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, lane Lane, after uint64) (*Scan, error) {
	config := ScanConfig()
	config.DeliverPolicy, config.OptStartSeq, config.FilterSubjects = jetstream.DeliverByStartSequencePolicy, after+1, lane.FiltersAfter(after)
	consumer, err := CreateConsumer(ctx, stream, config)
	if err != nil {
		return nil, err
	}
	s := &Scan{Last: after, stream: stream, lane: lane, consumer: consumer}
	if err := CheckConsumer(ctx, js.Conn(), stream, consumer); err != nil {
		s.Close(ctx)
		return nil, err
	}
	return s, nil
}

// ReadTo visits the messages up to a sequence, and perhaps some more.
func (s *Scan) ReadTo(ctx context.Context, end uint64, visit func(catalog.Message) error) error {
	for heard := time.Now(); s.Last < end; {
		before := s.Last
		if err := errors.Join(ctx.Err(), s.fetch(visit)); err != nil {
			return err
		}
		if s.Last > before {
			heard = time.Now()
			continue
		}
		more, err := s.holdsMore(ctx, end)
		switch {
		case err != nil:
			return err
		case !more:
			s.Last = end
		case time.Since(heard) > patience:
			return errors.New("the consumer has gone silent; run this again")
		}
	}
	return nil
}

func (s *Scan) fetch(visit func(catalog.Message) error) error {
	batch, err := s.consumer.FetchNoWait(BatchSize(s.consumer, fetchSize))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if s.delivered++; meta.Sequence.Consumer != s.delivered {
			return errors.New("a message was lost on its way; run this again")
		}
		s.Last = max(s.Last, meta.Sequence.Stream)
		subject, own := s.lane.TakeAt(msg.Subject(), meta.Sequence.Stream)
		if !own {
			continue
		}
		if err := visit(catalog.Message{Subject: subject, Header: msg.Headers(), Body: msg.Data(), Seq: meta.Sequence.Stream, StoredAt: meta.Timestamp}); err != nil {
			return err
		}
	}
	return batch.Error()
}

// holdsMore asks the stream itself, because an empty fetch proves nothing.
func (s *Scan) holdsMore(ctx context.Context, upTo uint64) (bool, error) {
	// This makes the client ask the leader, and not a replica that may be behind.
	s.stream.CachedInfo().Config.AllowDirect = false
	for _, filter := range s.lane.Filters {
		msg, err := s.stream.GetMsg(ctx, s.Last+1, jetstream.WithGetMsgSubject(filter))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil || msg.Sequence <= upTo {
			return true, err
		}
	}
	return false, nil
}

// Close deletes the consumer.
func (s *Scan) Close(ctx context.Context) { DeleteConsumer(ctx, s.stream, s.consumer) }

// DeleteConsumer does its best. One that is left behind goes by its InactiveThreshold.
func DeleteConsumer(ctx context.Context, stream jetstream.Stream, consumer jetstream.Consumer) {
	_ = stream.DeleteConsumer(context.WithoutCancel(ctx), consumer.CachedInfo().Name)
}
