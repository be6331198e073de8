package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/status"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	poll = 50 * time.Millisecond
	// headStart is how long the workers have to bring a join up to date, before the command does that itself.
	headStart = 2 * time.Second
	// patience bounds the wait for what only a worker or stream time can bring.
	patience = 15 * time.Second
)

// catchUp has each join take in what the others and the user's tables have for it, and pass that through its steps.
func (e *erasure) catchUp(ctx context.Context) error {
	for _, join := range e.joins {
		e.state.Store(new("waiting for " + join.Name))
		if err := e.advance(ctx, join); err != nil {
			return fmt.Errorf("bring %s up to date: %w", join.Name, err)
		}
		if err := join.Settle(ctx, join.Apply); err != nil {
			return fmt.Errorf("bring %s up to date: %w", join.Name, err)
		}
	}
	return nil
}

func (e *erasure) advance(ctx context.Context, join *procedures.Join) error {
	if join.Paused {
		return nil
	}
	worked, err := e.isWorked(ctx, join)
	if err != nil {
		return err
	}
	ends := make([]uint64, len(join.Spec.Lanes))
	for i, lane := range join.Spec.Lanes {
		if ends[i], err = endOf(ctx, join, lane); err != nil {
			return err
		}
	}
	worker, deadline := ingest.New(ingest.Config{Pool: e.Pool}), time.Now().Add(headStart)
	for lane, end := range ends {
		_, err := await(ctx, deadline, func() (bool, error) {
			saved, err := join.Positions(ctx, lane)
			return !worked || !slices.ContainsFunc(saved, func(p catalog.Position) bool { return p.Seq < end }), err
		})
		if err == nil {
			err = worker.Advance(ctx, join, lane, end)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endOf is zero for a lane on a stream, which is the workers' to read.
func endOf(ctx context.Context, join *procedures.Join, lane catalog.Lane) (uint64, error) {
	if lane.Upstream != "" {
		heads, err := join.FeedHeads(ctx, lane.Upstream)
		if lane.Partition >= len(heads) {
			return 0, err
		}
		return heads[lane.Partition].Seq, err
	}
	for lane.Mirror != "" {
		// This also frees the versions that every join has passed.
		if head, err := join.MirrorOf(lane).Capture(ctx, true); head.Complete || err != nil {
			return head.Seq, err
		}
	}
	return 0, nil
}

func (e *erasure) isWorked(ctx context.Context, join *procedures.Join) (bool, error) {
	owned, err := conn.Value[bool](ctx, e.Pool, "SELECT count(owner) > 0 FROM pgjoin.lanes WHERE join_name = $1", join.Name)
	return owned && !join.Paused, err
}

// await asks until the answer is yes or the deadline has passed, and gives the last answer.
func await(ctx context.Context, deadline time.Time, ask func() (bool, error)) (bool, error) {
	for {
		if yes, err := ask(); yes || err != nil || time.Now().After(deadline) {
			return yes, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(poll):
		}
	}
}

func (e *erasure) flushTargets(ctx context.Context) error {
	for _, join := range e.joins {
		worked, err := e.isWorked(ctx, join)
		if err != nil {
			return err
		}
		for _, target := range join.Targets() {
			e.state.Store(new("writing to " + target.Table.String()))
			var reached time.Time
			done, err := await(ctx, time.Now().Add(patience), func() (bool, error) {
				return target.Flush(ctx, procedures.Haste{Retry: true, AtRest: !worked}, &reached)
			})
			if err != nil {
				return err
			}
			if !done {
				e.report.remains("%s may still have erased rows, which go once the workers of %s have caught up", target.Table, join.Name)
			}
		}
	}
	targets, err := status.Targets(ctx, e.Pool)
	for _, target := range targets {
		if target.Refused > 0 {
			e.report.remains("%s is out of date for %s, and may still have erased rows; see `pgjoin status --check`",
				target.Table, term.Count(target.Refused, "key"))
		}
	}
	return err
}

func (e *erasure) eraseTraces(ctx context.Context) error {
	for _, join := range e.joins {
		if err := join.EraseTraces(ctx, e.Erasure); err != nil {
			return fmt.Errorf("erase from %s: %w", join.Name, err)
		}
	}
	return nil
}

// blankHistory leaves to the workers what it cannot do soon.
func (e *erasure) blankHistory(ctx context.Context) error {
	e.state.Store(new("waiting for the readers of the feeds"))
	deadline := time.Now()
	if e.Grace <= patience {
		deadline = deadline.Add(e.Grace + patience)
	}
	var waiting []string
	_, err := await(ctx, deadline, func() (done bool, err error) {
		waiting, err = conn.Value[[]string](ctx, e.Pool, "SELECT ARRAY(SELECT pgjoin._blank_history())")
		return len(waiting) == 0, err
	})
	for _, name := range waiting {
		e.report.remains("the feed of %s keeps erased rows until the grace is over, and its chains and its subject have had them; "+
			"a worker then removes them", name)
	}
	return err
}

func (e *erasure) findLeftovers(ctx context.Context) error {
	for _, join := range e.joins {
		e.state.Store(new("checking " + join.Name))
		leftovers, err := join.FindElsewhere(ctx, e.Erasure)
		if err != nil {
			return fmt.Errorf("check %s: %w", join.Name, err)
		}
		for _, l := range leftovers {
			e.report.noteLeftover(join.Name, l)
		}
		if err := e.noteLag(ctx, join); err != nil {
			return err
		}
	}
	return nil
}

// noteLag warns of the events that a join has yet to read.
func (e *erasure) noteLag(ctx context.Context, join *procedures.Join) error {
	lags, err := conn.Value[bool](ctx, e.Pool,
		"SELECT bool_or(owner IS NULL OR lag_seconds > $2) IS TRUE FROM pgjoin.lanes WHERE join_name = $1 AND upstream IS NULL", join.Name, patience.Seconds())
	switch replaced, isSuccessor := strings.CutSuffix(join.Name, procedures.NextSuffix); {
	case isSuccessor:
		e.report.note("%s has a rebuild waiting, so run this again after `pgjoin rebuild %[1]s`", replaced)
	case join.Paused:
		e.report.note("%s is paused, so run this again once it has been resumed and has caught up", join.Name)
	case lags && e.JetStream == nil && len(join.Spec.Sources) > 0:
		e.report.note("the workers are behind or not running, and events that they have yet to read may bring the value back")
	}
	return err
}
