package pgjointest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// Now is the stream time, in UTC. It dates each message, is a query's now(), and stands still between calls of Advance.
func (e *Env) Now() time.Time { return time.UnixMicro(e.now.Load()).UTC() }

// Advance lets stream time pass, without sleeping. It returns once every join shows what that much silence would have brought:
// timeouts have fired, through chains too, windows have moved, and what has outlived a TTL is gone.
func (e *Env) Advance(d time.Duration) {
	e.t.Helper()
	e.AdvanceTo(e.Now().Add(d))
}

// AdvanceTo is Advance up to a time.
func (e *Env) AdvanceTo(until time.Time) {
	e.t.Helper()
	if until = until.Truncate(time.Microsecond); until.Before(e.Now()) {
		e.must(fmt.Errorf("stream time is %s, and cannot go back to %s; WithStartTime sets where it starts",
			e.Now().Format(time.RFC3339Nano), until.UTC().Format(time.RFC3339Nano)))
	}
	for e.Sync(); e.Now().Before(until); {
		next, err := e.nextStop(until)
		e.must(err)
		e.now.Store(next.UnixMicro())
		e.Sync()
		e.sweep()
	}
}

// Finish tells the joins that the input has ended, as the end of `pgjoin run` does. The rows that `delay` holds are released,
// and those that wait under `emit` become results.
func (e *Env) Finish() {
	e.t.Helper()
	e.must(e.drain(true))
	e.must(e.checkRejections())
}

// Sync returns once the results of every join show all that has been published or committed. Only a write through Pool or
// JetStream needs it, and only before your own code reads: the other methods call it themselves.
func (e *Env) Sync() {
	e.t.Helper()
	e.must(e.drain(false))
	e.must(e.checkRejections())
}

func (e *Env) drain(final bool) error {
	ctx, cancel := e.context()
	defer cancel()
	e.streams.hasNews.Store(false)
	err := e.worker.Drain(ctx, ingest.DrainOptions{Final: final})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the joins have not caught up in %s: %w", e.options.timeout, err)
	}
	return err
}

// nextStop is the first time at which a feed or an `into` table may change. A jump past it would date a chain's rows at the end of the
// jump, and hide a row that comes and goes within it. The results of other joins are the same whatever the steps.
func (e *Env) nextStop(until time.Time) (time.Time, error) {
	err := e.eachJoin(func(ctx context.Context, join *procedures.Join) error {
		if !join.Spec.Feed && len(join.Spec.Targets) == 0 {
			return nil
		}
		due, err := join.NextDue(ctx)
		if due.After(e.Now()) && due.Before(until) {
			until = due
		}
		return err
	})
	return until, err
}

// sweep removes what has expired. The worker's own sweeper would do so at a moment that the test cannot know.
func (e *Env) sweep() {
	e.t.Helper()
	var swept int
	e.must(e.eachJoin(func(ctx context.Context, join *procedures.Join) error {
		count, err := ttl.Drain(ctx, join, ttl.DefaultLimit)
		swept += count
		return err
	}))
	if swept > 0 {
		e.Sync()
	}
}

// eachJoin loads the joins afresh, since the test may have migrated them. It leaves out those that are paused.
func (e *Env) eachJoin(do func(context.Context, *procedures.Join) error) error {
	ctx, cancel := e.context()
	defer cancel()
	joins, err := procedures.Load(ctx, e.workerPool)
	for i := 0; i < len(joins) && err == nil; i++ {
		if !joins[i].Paused {
			err = do(ctx, joins[i])
		}
	}
	return err
}
