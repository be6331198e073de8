package ttl

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgjoin/pgjoin/procedures"
)

// callsPerStep is how many full sweeps of a partition in a row raise the limit by DefaultLimit.
const callsPerStep = 8

// SweeperConfig configures a Sweeper.
type SweeperConfig struct {
	Partitions int
	// Interval is how long a partition that has nothing due rests.
	Interval time.Duration
	// MaxLimit is how large a sweep may grow while it stays behind. At the size of a batch, an overloaded join lags and
	// its tables do not grow.
	MaxLimit int
	// Sweep is Join.Sweep, perhaps with something round it. Each partition calls it by itself.
	Sweep func(ctx context.Context, partition, limit int) (int, error)
	// Failed is told of each failure, and whether the partition's last sweep failed in the same way.
	Failed func(partition int, err error, repeated bool)
}

// Sweeper frees a join's expired rows as time passes.
type Sweeper struct {
	config SweeperConfig
	clean  []atomic.Bool
	hurry  []chan struct{}
}

// NewSweeper prepares a sweeper. It does nothing until Run.
func NewSweeper(config SweeperConfig) *Sweeper {
	s := &Sweeper{config: config, clean: make([]atomic.Bool, config.Partitions)}
	for range config.Partitions {
		s.hurry = append(s.hurry, make(chan struct{}, 1))
	}
	return s
}

// SetClean says whether a partition is known to have nothing due. Such a one is not swept.
func (s *Sweeper) SetClean(partition int, clean bool) { s.clean[partition].Store(clean) }

// Hurry has a partition swept now, in large steps.
func (s *Sweeper) Hurry(partition int) {
	s.SetClean(partition, false)
	select {
	case s.hurry[partition] <- struct{}{}:
	default:
	}
}

// Run sweeps until ctx ends. Each partition has its own timer, so none waits for another.
func (s *Sweeper) Run(ctx context.Context) {
	var partitions sync.WaitGroup
	defer partitions.Wait()
	for partition := range s.config.Partitions {
		partitions.Go(func() { s.serve(ctx, partition) })
	}
}

func (s *Sweeper) serve(ctx context.Context, partition int) {
	c := s.config
	// Spread out, the sweeps of a quiet join share one connection.
	timer := time.NewTimer(c.Interval + c.Interval*time.Duration(partition)/time.Duration(c.Partitions))
	defer timer.Stop()
	var failure string
	for hurry := s.hurry[partition]; ; timer.Reset(c.Interval) {
		limit, hurried := DefaultLimit, false
		select {
		case <-ctx.Done():
			return
		case <-hurry:
			limit, hurried = c.MaxLimit, true
		case <-timer.C:
			if s.clean[partition].Load() {
				hurry = s.hurry[partition]
				continue
			}
		}
		freed, err := s.catchUp(ctx, partition, limit)
		// What is overdue may be beyond a sweep, such as a feed that a chain has yet to read. The timer then sets the pace.
		if hurry = s.hurry[partition]; freed == 0 && hurried || err != nil {
			hurry = nil
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, procedures.ErrRefused) {
			failure = ""
			continue
		}
		c.Failed(partition, err, err.Error() == failure)
		failure = err.Error()
	}
}

// catchUp works until a partition has nothing due. Its sweeps alternate with the partition's batches.
func (s *Sweeper) catchUp(ctx context.Context, partition, firstLimit int) (total int, err error) {
	for calls := 0; ; calls++ {
		limit := max(min(firstLimit+DefaultLimit*(calls/callsPerStep), s.config.MaxLimit), DefaultLimit)
		count, err := s.config.Sweep(ctx, partition, limit)
		if total += count; err != nil || count < limit {
			return total, err
		}
	}
}
