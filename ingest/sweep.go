package ingest

import (
	"context"

	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

func (l *lane) newSweeper() *ttl.Sweeper {
	return ttl.NewSweeper(ttl.SweeperConfig{
		Partitions: l.join.Spec.Partitions, Interval: l.worker.config.SweepEvery, MaxLimit: l.worker.config.BatchSize,
		Sweep: func(ctx context.Context, partition, limit int) (count int, err error) {
			if turns := l.turns.Load(); turns != nil {
				select {
				case *turns <- struct{}{}:
					defer func() { <-*turns }()
				case <-ctx.Done():
				}
			}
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
	})
}

// informSweeper passes a committed batch's forecast on. After a backlog's batch, a sweep spares the next one from looking for
// expired rows key by key.
func (l *lane) informSweeper(batch *procedures.Batch) {
	switch {
	case l.sweeper == nil:
	case batch.DueIn < 0 && (len(batch.Events) > 0 || batch.DueIn < -2*l.worker.config.SweepEvery):
		l.sweeper.Hurry(batch.Partition)
	default:
		l.sweeper.SetClean(batch.Partition, batch.DueIn > 0)
	}
}
