package ttl

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pgjoin/pgjoin/procedures"
)

// callsPerStep is how many full sweeps of a partition in a row raise the limit by DefaultLimit.
const callsPerStep = 8

// Sweeper frees a join's expired rows as time passes.
type Sweeper struct {
	Partitions int
	// Interval is how long a partition that has nothing due rests.
	Interval time.Duration
	// AtOnce bounds the sweeps under way.
	AtOnce int
	// MaxLimit is how large a sweep may grow while it stays behind. At the size of a batch, an overloaded join lags and
	// its tables do not grow.
	MaxLimit int
	// Sweep is Join.Sweep, perhaps with something round it.
	Sweep func(ctx context.Context, partition, limit int) (int, error)
	// Failed is told of each failure, and whether the partition's last sweep failed in the same way.
	Failed func(partition int, err error, repeated bool)
}

// Run sweeps until ctx ends. Each partition has its own timer, so none waits for another.
func (s Sweeper) Run(ctx context.Context) {
	slots := semaphore.NewWeighted(int64(s.AtOnce))
	var partitions sync.WaitGroup
	defer partitions.Wait()
	for partition := range s.Partitions {
		var last string
		pass := func() {
			err := s.catchUp(ctx, partition, slots)
			if err == nil || ctx.Err() != nil || errors.Is(err, procedures.ErrRefused) {
				last = ""
				return
			}
			s.Failed(partition, err, err.Error() == last)
			last = err.Error()
		}
		partitions.Go(func() { Every(ctx, s.Interval, pass) })
		// Spread out, the sweeps of a quiet join share one connection.
		select {
		case <-ctx.Done():
		case <-time.After(s.Interval / time.Duration(s.Partitions)):
		}
	}
}

// catchUp works until a partition has nothing due. Its sweeps alternate with the partition's batches.
func (s Sweeper) catchUp(ctx context.Context, partition int, slots *semaphore.Weighted) error {
	for calls := 0; ; calls++ {
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		limit := min(DefaultLimit*(1+calls/callsPerStep), max(s.MaxLimit, DefaultLimit))
		count, err := s.Sweep(ctx, partition, limit)
		slots.Release(1)
		if err != nil || count < limit {
			return err
		}
	}
}
