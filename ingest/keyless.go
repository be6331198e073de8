package ingest

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// awaitKeyless holds a lane of a split source until lane 0 has joined what was stored before the split, when subjects
// need not have held the key. Otherwise a correction or a delete would overtake its row.
func (l *jetStreamLog) awaitKeyless(ctx context.Context, stream jetstream.Stream, lane conn.Lane, from catalog.Position, sink Sink) error {
	if l.spec.Partition == 0 || from.Seq > 0 && from.Seq >= lane.SplitAfter {
		return nil
	}
	for {
		saved, err := l.firstLane(ctx)
		if err != nil {
			return err
		}
		first := checkpoint(saved)
		if first.Epoch < from.Epoch {
			first = catalog.Position{}
		}
		if unread, err := holdsAny(ctx, stream, l.source.Subjects, first.Seq, lane.UnfilteredTo); !unread || err != nil {
			return err
		}
		// TTLs go by the slowest lane, and must run while the history is joined.
		if first.Epoch == from.Epoch && first.Seq > 0 && first.Seq < lane.SplitAfter && sink.Full() == nil {
			sink.CaughtUp(first.StoredAt)
			sink.Tick()
		}
		if !sleep(ctx, timerTickEvery) {
			return ctx.Err()
		}
	}
}
