package ingest

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/procedures"
)

// NextStop gives the time, up to a limit, to which Config.Clock should move next. The joins must have been drained.
//
// Most results are the same however far the clock jumps. But a jump dates a feed's rows, and so starts a chain's timers, at its end,
// and hides a row that comes and goes within it. So the clock should stop wherever such a join has something to do.
func (w *Worker) NextStop(ctx context.Context, limit time.Time) (time.Time, error) {
	if !w.isManual() {
		return limit, errors.New("the worker has no Clock")
	}
	joins, err := procedures.Load(ctx, w.config.Pool)
	if err != nil {
		return limit, err
	}
	for _, join := range joins {
		spec := join.Spec
		if !join.Paused && (spec.Feed || len(spec.Targets) > 0) {
			limit, err = w.nextDue(ctx, join, limit)
		}
		if err == nil && !join.Paused && spec.Clock != nil && spec.Clock.QuietAfter != nil {
			limit, err = w.nextQuietWrite(ctx, join, limit)
		}
		if err != nil {
			return limit, fmt.Errorf("look ahead in %s: %w", join.Name, err)
		}
	}
	return limit, nil
}

// nextDue goes by the partitions' forecasts.
func (w *Worker) nextDue(ctx context.Context, join *procedures.Join, limit time.Time) (time.Time, error) {
	saved, err := w.positions(ctx, join, 0)
	if err != nil {
		return limit, err
	}
	for partition, at := range saved {
		batch := &procedures.Batch{Partition: partition, From: at, To: at, Forecast: true}
		if _, err := join.Apply(ctx, batch); err != nil {
			return limit, err
		}
		if batch.DueIn > 0 {
			limit = earlier(limit, w.config.Clock().Add(batch.DueIn))
		}
	}
	return limit, nil
}

// nextQuietWrite finds by bisection the first millisecond at which a tick would write to the join's tables. Under `quiet_after`,
// stream time moves the clocks of event time, of which a forecast knows nothing.
func (w *Worker) nextQuietWrite(ctx context.Context, join *procedures.Join, limit time.Time) (time.Time, error) {
	writes, err := w.tickWouldWrite(ctx, join, limit)
	if !writes || err != nil {
		return limit, err
	}
	now := w.config.Clock()
	after := func(n int) time.Time { return now.Add(time.Duration(n+1) * time.Millisecond) }
	first := sort.Search(int(limit.Sub(now).Milliseconds()), func(n int) bool {
		if err == nil {
			writes, err = w.tickWouldWrite(ctx, join, after(n))
		}
		return writes
	})
	return earlier(limit, after(first)), err
}

// tickWouldWrite ticks every lane in a transaction that it rolls back.
func (w *Worker) tickWouldWrite(ctx context.Context, join *procedures.Join, at time.Time) (bool, error) {
	tx, err := w.config.Pool.BeginTx(ctx, conn.Writing)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback(ctx) }() // If it fails, the server rolls back.
	locked, err := join.Lock(ctx, tx)
	if err != nil {
		return false, err
	}
	// The counts may include earlier transactions of the session.
	const written = "SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0) FROM pg_stat_xact_all_tables WHERE schemaname = $1"
	var before, after int64
	if err := tx.QueryRow(ctx, written, join.Name).Scan(&before); err != nil {
		return false, err
	}
	for lane, saved := range locked.Positions {
		r, err := routerAt(ctx, join, lane, saved, at)
		if err != nil {
			return false, err
		}
		for partition, writer := range newWriters(join, lane, saved, locked.Apply) {
			if err := writer.write(ctx, r.staged[partition].unpack(nil, r.at), r.at); err != nil {
				return false, err
			}
		}
	}
	err = tx.QueryRow(ctx, written, join.Name).Scan(&after)
	return after > before, err
}
