package publish

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
)

const headersPerFetch = 2048

var errHeadersLost = errors.New("some of its messages were lost on the way here")

// readHeaders visits every message from sequence first to last. It fails rather than miss one.
func readHeaders(ctx context.Context, stream jetstream.Stream, first, last uint64, visit func(nats.Header)) error {
	consumer, err := conn.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: first, HeadersOnly: true, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	// NATS removes an idle consumer itself, should this fail.
	defer func() { _ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) }()

	var received uint64
	for ctx.Err() == nil {
		batch, err := consumer.FetchNoWait(conn.BatchSize(consumer, headersPerFetch))
		if err != nil {
			return err
		}
		before := received
		for msg := range batch.Messages() {
			meta, err := msg.Metadata()
			if err != nil {
				return err
			}
			if received++; meta.Sequence.Consumer != received {
				return errHeadersLost
			}
			if meta.Sequence.Stream <= last {
				visit(msg.Headers())
			}
			if meta.Sequence.Stream >= last {
				return nil
			}
		}
		if err := batch.Error(); err != nil {
			return err
		}
		if received > before {
			continue
		}
		// Either the last messages have been deleted, or the server is slow.
		switch info, err := consumer.Info(ctx); {
		case err != nil:
			return err
		case info.Delivered.Consumer != received:
			return errHeadersLost
		case info.NumPending == 0:
			return nil
		}
	}
	return ctx.Err()
}
