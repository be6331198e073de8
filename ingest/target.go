package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/procedures"
)

const (
	targetPollEvery = 100 * time.Millisecond
	// lacksPrerequisite is the answer of a published table that has no replica identity.
	lacksPrerequisite = "55000"
)

// keepTarget writes to an `into` table, for as long as the worker owns the join's lane 0.
func (l *lane) keepTarget(ctx context.Context, target procedures.Target) {
	// The lane's own caller would have the table wait its turn behind the batches.
	caller := newCaller(l.worker.config.Pool, l.worker.slots)
	var logged string
	for pause, backoff := time.Duration(0), minBackoff; sleep(ctx, pause); {
		var progress procedures.TargetProgress
		err := caller.call(ctx, func(ctx context.Context) (err error) {
			progress, err = target.Write(ctx, procedures.Haste{})
			return err
		})
		switch {
		case err != nil:
			if err.Error() != logged && ctx.Err() == nil {
				l.log.Error("a table cannot be kept equal to its results; retrying", "error", err)
			}
			logged, pause, backoff = err.Error(), backoff, min(2*backoff, maxBackoff)
		case progress.More:
			logged, pause, backoff = "", 0, minBackoff
		default:
			logged, pause, backoff = "", targetPollEvery, minBackoff
		}
	}
}

// written reports whether a join that has caught up has also brought its `into` tables that far.
func (w *Worker) written(ctx context.Context, d *draining) (bool, error) {
	for targets := d.join.Targets(); d.written < len(targets); d.written, d.deadline = d.written+1, (time.Time{}) {
		// Rows wait for stream time to pass, which manual time would not.
		done, err := targets[d.written].Flush(ctx, procedures.Haste{Retry: true, AtRest: w.isManual()}, &d.deadline)
		if cause, ok := errors.AsType[*pgconn.PgError](err); needsOperator(err) || ok && cause.Code == lacksPrerequisite {
			err = permanentError{err}
		}
		if !done {
			for lane := range d.join.Spec.Lanes {
				w.supervisor.Load().level(laneID{d.join.Name, d.join.Generation, lane})
			}
			return false, err
		}
	}
	return true, nil
}
