package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const (
	minBackoff, maxBackoff = 50 * time.Millisecond, 3 * time.Second
	// stuckAfter lets a migration under way explain a few refusals.
	stuckAfter = 5
	// failureMemory is how long after an event has failed the lane keeps its messages, in case another does.
	failureMemory = time.Minute
)

// lane reads one Log into one join, for as long as the worker owns it.
type lane struct {
	worker  *Worker
	id      laneID
	join    *procedures.Join
	caller  *caller
	log     *slog.Logger
	metrics *laneMetrics
	status  *status
	// sweeper is nil unless this lane sweeps its join.
	sweeper *ttl.Sweeper
	// turns is the last session's bound on the calls under way, which its sweeps keep to as well.
	turns atomic.Pointer[chan struct{}]
	// restShare shortens the rest by a random part, so that lanes that started together do not tick together.
	restShare float64
	// failedAt is when an event last failed, in Unix nanoseconds.
	failedAt atomic.Int64
	// until is the last message to read, or zero.
	until uint64

	stop    context.CancelFunc
	stopped chan struct{}
}

// run starts over from the saved positions after any failure. That is the only way to learn what became of a call
// whose answer was lost, and it serves as well for a second owner or a restored database.
func (l *lane) run(ctx context.Context) {
	var chores sync.WaitGroup
	defer chores.Wait()
	if l.id.Lane == 0 && l.worker.config.SweepEvery > 0 {
		l.sweeper = l.newSweeper()
		chores.Go(func() { l.sweeper.Run(ctx) })
	}
	if l.id.Lane == 0 && l.join.Publishes() && l.worker.config.JetStream != nil {
		chores.Go(func() { (&relay{lane: l}).run(ctx) })
	}
	for _, target := range l.join.Targets() {
		if l.id.Lane == 0 {
			chores.Go(func() { l.keepTarget(ctx, target) })
		}
	}

	backoff, faults := minBackoff, 0
	for {
		healthy, err := l.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if healthy {
			backoff, faults = minBackoff, 0
		}
		switch {
		case err == nil, errors.Is(err, errNeedsMessages):
		case errors.Is(err, procedures.ErrRefused):
			l.metrics.refusals.Inc()
			l.log.Info("loading the positions again", "cause", err)
		default:
			if faults++; !needsOperator(err) {
				faults = 0
			}
			l.status.fail(err, faults >= stuckAfter)
		}
		if !sleep(ctx, backoff/2+rand.N(backoff/2)) {
			return
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// session reads from the saved positions until something fails. It was healthy if every partition committed.
func (l *lane) session(ctx context.Context) (healthy bool, err error) {
	log := l.worker.logOf(l.join, l.id.Lane, l.status)
	if l.until > 0 {
		log = boundedLog{log, l}
	}
	saved, err := l.worker.positions(ctx, l.join, l.id.Lane)
	if err != nil {
		return false, err
	}
	router, err := newRouter(l.join, l.id.Lane, saved)
	if err != nil {
		return false, err
	}
	slots, err := callsAtOnce(ctx, l.worker.config.Pool, len(saved))
	if err != nil {
		return false, err
	}
	budget := func() int {
		bytes := l.worker.budgetOf(l.join.Spec.Lanes[l.id.Lane])
		if slots == len(saved) {
			// All that is queued may be in calls at once, and a call holds its events twice more.
			bytes -= bytes / 4
		}
		return bytes
	}
	queues := newQueues(router, queueLimits{
		batchSize: l.worker.config.BatchSize, calls: slots, budget: budget, rest: l.rest, expectsFailures: l.expectsFailures,
		isManual: l.worker.isManual(),
	})
	l.turns.Store(&queues.slots)
	defer l.status.watch(queues)()
	writers := newWriters(l.join, l.id.Lane, saved, func(session context.Context, batch *procedures.Batch) (bool, error) {
		return l.apply(session, ctx, batch)
	})
	for _, w := range writers {
		w.forecasts, w.failed = true, func() { l.failedAt.Store(time.Now().UnixNano()) }
		w.sent = queues.nudge
		if l.expectsFailures() {
			w.careful = carefulBatches
		}
	}

	var committed atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	// The cause is shown at once, since calls under way may take long to end.
	show := func(err error) error {
		_, moved := errors.AsType[*MovedError](err)
		if !moved && groupCtx.Err() == nil && !errors.Is(err, procedures.ErrRefused) && !errors.Is(err, errNeedsMessages) {
			l.status.show(err)
		}
		return err
	}
	for _, w := range writers {
		wrote := sync.OnceFunc(func() {
			if committed.Add(1) == int64(len(writers)) && groupCtx.Err() == nil {
				l.status.recover()
			}
		})
		group.Go(func() error { return show(queues.serve(groupCtx, w, wrote)) })
	}
	if needsOtherLanes(l.join.Spec) {
		group.Go(func() error { return show(l.followOtherLanes(groupCtx, router)) })
	}
	group.Go(func() error { return show(l.readLocating(groupCtx, log, saved, queues)) })
	err = group.Wait()
	if moved, ok := errors.AsType[*MovedError](err); ok {
		return false, enterEpoch(ctx, writers, moved.Positions)
	}
	return committed.Load() == int64(len(writers)), err
}

func (l *lane) expectsFailures() bool {
	return time.Since(time.Unix(0, l.failedAt.Load())) < failureMemory
}

// rest is zero where something waits for the lane's stream time that its forecasts know nothing of: a timer that another
// lane or another step set, one in a chain, an `into` table, or the swap of a rebuild.
func (l *lane) rest() time.Duration {
	spec := l.join.Spec
	if spec.Timers && (len(spec.Lanes) > 1 || spec.Rounds() > 0) || l.join.PassesTime || spec.TargetsNeedTime() ||
		strings.HasSuffix(l.join.Name, procedures.NextSuffix) {
		return 0
	}
	return time.Duration(float64(l.worker.rest()) * l.restShare)
}

func (l *lane) followOtherLanes(ctx context.Context, r *router) error {
	for {
		if err := r.consultOtherLanes(ctx, l.join, l.id.Lane); err != nil {
			return err
		}
		if !sleep(ctx, tickOf(l.join.Spec)) {
			return ctx.Err()
		}
	}
}

func enterEpoch(ctx context.Context, writers []*writer, positions []catalog.Position) error {
	for partition, to := range positions {
		if err := writers[partition].write(ctx, nil, to); err != nil {
			return fmt.Errorf("enter epoch %d: %w", to.Epoch, err)
		}
	}
	return nil
}

// apply lets a call outlive its session. A long call holds the reader up until NATS drops the idle consumer, so one
// that ended with the session would never get through.
func (l *lane) apply(session, stop context.Context, batch *procedures.Batch) (more bool, err error) {
	err = l.caller.callUntil(session, stop, func(ctx context.Context) error {
		start := time.Now()
		if more, err = l.join.Apply(ctx, batch); err == nil {
			l.metrics.committed(batch, time.Since(start))
			l.informSweeper(batch)
		}
		return err
	})
	return more, err
}

// needsOperator reports whether Postgres refused a call for a fault of the join's functions or of their privileges,
// a feed lacks rows, the join is too new, or NATS is too old.
func needsOperator(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return errors.Is(err, errFeedGap) || errors.Is(err, procedures.ErrTooNew) || errors.Is(err, conn.ErrUnsafeServer)
	}
	_, data := errors.AsType[*procedures.DataError](err)
	return data || cause.ConstraintName != "" || strings.HasPrefix(cause.Code, "42") || cause.Code == "3F000"
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
