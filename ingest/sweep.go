package ingest

import (
	"context"

	"github.com/pgjoin/pgjoin/ttl"
)

// sweep frees the join's expired rows until ctx ends.
func (l *lane) sweep(ctx context.Context) {
	ttl.Sweeper{
		Partitions: l.join.Spec.Partitions, Interval: l.worker.config.SweepEvery, MaxLimit: l.worker.config.BatchSize,
		// The other half of the join's connections is left to its batches.
		AtOnce: cap(l.caller.joinSlots) / 2,
		Sweep: func(ctx context.Context, partition, limit int) (count int, err error) {
			err = l.caller.call(ctx, func(ctx context.Context) (err error) {
				count, err = l.join.Sweep(ctx, partition, limit)
				return err
			})
			l.metrics.sweeps.Inc()
			l.metrics.swept.Add(float64(count))
			return count, err
		},
		Failed: func(partition int, err error, repeated bool) {
			l.metrics.sweepErrors.Inc()
			if !repeated {
				l.log.Error("the sweep failed and will retry", "partition", partition, "error", err)
			}
		},
	}.Run(ctx)
}
