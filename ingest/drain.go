package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const minDrainPoll, maxDrainPoll = 5 * time.Millisecond, 100 * time.Millisecond

// DrainOptions configures Drain.
type DrainOptions struct {
	// Final says that the input has ended: held rows are released, and unmatched outer rows emitted.
	Final bool
}

// goal is a lane that Drain waits for.
type goal struct {
	id   laneID
	join *procedures.Join
	// status holds the report of whoever owns the lane.
	status *status
	end    End
	began  time.Time
}

// draining is a join that Drain has yet to finish.
type draining struct {
	join  *procedures.Join
	goals []*goal
	// twice asks for the goals again once all are reached, since one lane's events can move the clocks of another.
	twice bool
	// ended says that a query's steps are level, and that Final has been applied.
	ended bool
	// feedEnds are the rows up to which the feed has to be published.
	feedEnds []uint64
	// written counts the `into` tables that are finished, and deadline is the next one's.
	written  int
	deadline time.Time
}

// Drain returns once every lane of every unpaused join, whoever owns it, has reached what its stream held at the start.
// It also waits until the feeds that go to NATS are published that far, and the `into` tables written.
// A chain starts when the joins that it reads are finished, so it gets all that they made of their input.
// Drain takes its share of the lanes meanwhile, with or without Run. It waits out faults that may pass, and fails on
// one that an operator has to fix.
func (w *Worker) Drain(ctx context.Context, opts DrainOptions) error {
	if err := w.check(ctx); err != nil {
		return err
	}
	defer w.start(ctx)()
	var left []*draining
	load := true
	poll := minDrainPoll
	for {
		var err error
		if load {
			left, err = w.toDrain(ctx)
			load = err != nil
		}
		if err == nil {
			before := len(left)
			if left, err = w.unfinished(ctx, left, opts); len(left) == 0 {
				return nil
			}
			if len(left) < before {
				poll = minDrainPoll
			}
		}
		if _, permanent := errors.AsType[permanentError](err); permanent || errors.Is(err, migrations.ErrSchemaVersion) || errors.Is(err, procedures.ErrTooNew) {
			return err
		}
		load = load || errors.Is(err, procedures.ErrRefused)
		if !sleep(ctx, poll) {
			return errors.Join(ctx.Err(), err, waitingFor(left))
		}
		poll = min(poll+poll/2, maxDrainPoll)
	}
}

func (w *Worker) toDrain(ctx context.Context) ([]*draining, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	joins, err := procedures.Load(ctx, w.config.Pool)
	var all []*draining
	for _, join := range joins {
		if join.Paused {
			w.config.Log.Warn("the join is paused, so it is not drained", "join", join.Name)
			continue
		}
		all = append(all, &draining{join: join, goals: goalsOf(join), twice: w.isManual() && needsOtherLanes(join.Spec)})
	}
	return all, err
}

func goalsOf(join *procedures.Join) (goals []*goal) {
	for lane := range join.Spec.Lanes {
		goals = append(goals, &goal{id: laneID{join.Name, join.Generation, lane}, join: join, status: &status{}, began: time.Now()})
	}
	return goals
}

// readsAny reports whether the join is a chain on one of the others.
func (d *draining) readsAny(others []*draining) bool {
	return slices.ContainsFunc(others, func(other *draining) bool {
		return slices.ContainsFunc(d.join.Spec.Lanes, func(lane catalog.Lane) bool { return lane.Upstream == other.join.Name })
	})
}

// unfinished finishes the joins that have caught up, and returns the others and the gravest error met.
func (w *Worker) unfinished(ctx context.Context, joins []*draining, opts DrainOptions) (left []*draining, gravest error) {
	for _, d := range joins {
		var err error
		if !d.readsAny(joins) {
			d.goals, err = w.unreached(ctx, d.goals)
		}
		if len(d.goals) == 0 && d.twice {
			d.goals, d.twice = goalsOf(d.join), false
		}
		if err == nil && len(d.goals) == 0 && (opts.Final || d.join.Spec.Rounds() > 0) && !d.ended {
			err = w.finish(ctx, d.join, opts)
			d.ended = err == nil
		}
		var done bool
		if err == nil && len(d.goals) == 0 {
			done, err = w.published(ctx, d, opts)
		}
		if done {
			done, err = w.written(ctx, d)
		}
		if !done {
			left = append(left, d)
		}
		gravest = graver(gravest, err)
	}
	return left, gravest
}

// graver prefers an error that ends the drain, then one that has it load the joins again.
func graver(a, b error) error {
	rank := func(err error) int {
		switch _, permanent := errors.AsType[permanentError](err); {
		case permanent:
			return 3
		case errors.Is(err, procedures.ErrRefused):
			return 2
		case err != nil:
			return 1
		}
		return 0
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}

// unreached returns the goals still to be waited for, and the gravest error met.
func (w *Worker) unreached(ctx context.Context, goals []*goal) ([]*goal, error) {
	var gravest error
	goals = slices.DeleteFunc(goals, func(g *goal) bool {
		reached, err := w.reached(ctx, g)
		if err != nil {
			gravest = graver(gravest, fmt.Errorf("lane %d of %s: %w", g.id.Lane, g.id.Join, err))
		}
		return reached
	})
	return goals, gravest
}

func (w *Worker) reached(ctx context.Context, g *goal) (bool, error) {
	last, err := w.ownersReport(ctx, g)
	if err != nil {
		return false, err
	}
	g.status.update(func(r *report) { *r = last })
	saved, err := w.positions(ctx, g.join, g.id.Lane)
	if err != nil {
		return false, err
	}
	if g.end == nil {
		if _, err := newRouter(g.join, g.id.Lane, saved); err != nil {
			return false, err
		}
		end, err := w.logOf(g.join, g.id.Lane, g.status).End(ctx)
		if err != nil {
			return false, err
		}
		g.end = end
	}
	reached, err := g.end.Reached(ctx, saved)
	// A table's end finds the faults of the table by itself. The report of one that has been mended lasts until the lane's next try.
	mayBeMended := g.join.Spec.Lanes[g.id.Lane].Mirror != "" && time.Since(g.began) < w.config.Lease+2*maxBackoff
	if !reached && last.Stuck && !mayBeMended {
		return false, permanentError{errors.New(last.LastError)}
	}
	w.supervisor.Load().level(g.id)
	return reached, err
}

// ownersReport fails with ErrRefused once the lane's join has been changed or dropped.
func (w *Worker) ownersReport(ctx context.Context, g *goal) (report, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := g.join.CheckCurrent(ctx); err != nil {
		return report{}, err
	}
	return loadReport(ctx, w.config.Pool, g.id)
}

// finish settles a query's steps, and may apply a Final batch to every partition. It moves no position, so the lane's owner is
// not disturbed.
func (w *Worker) finish(ctx context.Context, join *procedures.Join, opts DrainOptions) error {
	caller := newCaller(w.config.Pool, w.slots)
	apply := func(ctx context.Context, batch *procedures.Batch) (more bool, err error) {
		err = caller.call(ctx, func(ctx context.Context) error {
			more, err = join.Apply(ctx, batch)
			return err
		})
		return more, err
	}
	saved, err := w.positions(ctx, join, 0)
	if err == nil {
		err = finishAll(ctx, newWriters(join, 0, saved, apply), opts.Final)
	}
	if needsOperator(err) {
		err = permanentError{err}
	}
	if err != nil {
		return fmt.Errorf("end the input of %s: %w", join.Name, err)
	}
	return nil
}

// waitingFor leaves out the chains that have not started.
func waitingFor(joins []*draining) error {
	var all []error
	for _, d := range joins {
		if d.readsAny(joins) {
			continue
		}
		for _, g := range d.goals {
			cause := cmp.Or(g.status.current().LastError, "it has not caught up")
			all = append(all, fmt.Errorf("lane %d of %s: %s", g.id.Lane, g.id.Join, cause))
		}
	}
	return errors.Join(all...)
}
