package pgjointest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/conn"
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
		ctx, cancel := e.context()
		next, err := e.worker.NextStop(ctx, until)
		cancel()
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

// drain goes on until the tables that joins read are at rest, since the trigger of an `into` table may write to one.
func (e *Env) drain(final bool) error {
	const tablesSQL = "SELECT concat((SELECT sum(head) FROM pgjoin._mirrors), ' ', (SELECT count(*) FROM pgjoin._written_ids))"
	ctx, cancel := e.context()
	defer cancel()
	for {
		before := e.tables
		err := e.worker.Drain(ctx, ingest.DrainOptions{Final: final})
		if err == nil {
			e.tables, err = conn.Value[string](ctx, e.workerPool, tablesSQL)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the joins have not caught up in %s: %w", e.options.timeout, err)
		}
		if err != nil || e.tables == before {
			return err
		}
	}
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
