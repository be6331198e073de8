package ingest

import (
	"cmp"
	"context"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

func (it item) truncates() bool { return it.event.Truncate }

// writeTruncating is write for items of which one is a truncate. The partition stands just before that while its rows are
// deleted, so a worker that takes over goes on with those that are left.
func (w *writer) writeTruncating(ctx context.Context, items []item, to catalog.Position) error {
	i := slices.IndexFunc(items, item.truncates)
	if i > 0 {
		if err := w.write(ctx, items[:i], items[i-1].after); err != nil {
			return err
		}
	}
	truncate := &items[i].event
	for route := range w.join.Spec.Inputs[truncate.Input].Routes {
		if err := w.deleteAll(ctx, truncate, route); err != nil {
			return err
		}
	}
	truncate.Truncate = false
	return w.write(ctx, items[i:], to)
}

func (w *writer) deleteAll(ctx context.Context, truncate *procedures.Event, route int) error {
	nulls := decode.Record(w.join.Spec.Inputs[truncate.Input], func(string) []byte { return nil })
	for last := (*catalog.Event)(nil); ; {
		rows, err := w.join.Truncate(ctx, truncate.Input, route, w.batch.Partition, last, defaultBatchSize)
		if err != nil || len(rows) == 0 {
			return err
		}
		deletes := make([]item, len(rows))
		for i, row := range rows {
			row.Fields = nulls
			deletes[i] = item{whole: true, after: w.at, event: procedures.Event{
				Event: row, Seq: truncate.Seq, At: cmp.Or(w.at.StreamTime, truncate.At), Clocks: w.at.Clocks, Copy: true, Message: truncate.Message,
			}}
		}
		if err := w.write(ctx, deletes, w.at); err != nil {
			return err
		}
		last = &rows[len(rows)-1]
	}
}
