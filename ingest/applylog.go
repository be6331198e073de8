package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/locate"
	"github.com/pgjoin/pgjoin/procedures"
)

// LogOptions configures ApplyLog.
type LogOptions struct {
	// BatchSize has the default of a worker.
	BatchSize int
	// Until, if set, is the stream time of a last tick to every partition.
	Until time.Time
	// Final then tells every partition that the input has ended.
	Final bool
	// AfterBatch, if set, is called after each commit. Its error ends ApplyLog.
	AfterBatch func(partition int) error
}

// ApplyLog feeds a recorded log to a lane as a worker would, but in one goroutine, so the same log gives the same
// calls. A partition's batch goes when it has BatchSize messages and steps; at the end every partition gets the rest and stands
// at the last message. Sequences must rise from 1 or more, and what a partition already has is skipped.
func ApplyLog(ctx context.Context, join *procedures.Join, lane int, log []Stored, opts LogOptions) error {
	if err := checkLog(join, lane, log, opts); err != nil {
		return err
	}
	saved, err := join.Positions(ctx, lane)
	if err != nil {
		return err
	}
	r, err := newRouter(join, lane, saved)
	if err != nil {
		return err
	}
	writers := newWriters(join, lane, saved, func(ctx context.Context, batch *procedures.Batch) (bool, error) {
		more, err := join.Apply(ctx, batch)
		if err == nil && opts.AfterBatch != nil {
			if err := opts.AfterBatch(batch.Partition); err != nil {
				return false, afterBatchError{err}
			}
		}
		return more, err
	})
	writeStaged := func(atLeast int) error {
		for partition := range r.staged {
			if staged := &r.staged[partition]; staged.len() >= atLeast {
				if err := writers[partition].write(ctx, staged.unpack(nil, r.at), r.at); err != nil {
					return err
				}
				staged.reset()
			}
		}
		return nil
	}

	batchSize := cmp.Or(opts.BatchSize, defaultBatchSize)
	for rest := log; len(rest) > 0; {
		n, _ := slices.BinarySearchFunc(rest, r.locator.Horizon(), func(msg Stored, seq uint64) int { return cmp.Compare(msg.Seq, seq) })
		messages := rest[:min(n+batchSize, len(rest))]
		if rest = rest[len(messages):]; r.locator != nil {
			var committed locate.Progress
			for _, w := range writers {
				committed = append(committed, w.at.Reached())
			}
			messages = slices.Clone(messages)
			if err := r.load(ctx, messages, committed, join.Locate); err != nil {
				return err
			}
		}
		for _, msg := range messages {
			r.add(msg)
			if err := writeStaged(batchSize); err != nil {
				return err
			}
		}
	}
	if len(log) > 0 {
		if err := writeStaged(0); err != nil {
			return err
		}
	}
	if !opts.Until.IsZero() {
		if err := r.passSilence(ctx, join, lane, opts.Until); err != nil {
			return err
		}
		if err := writeStaged(0); err != nil {
			return err
		}
	}
	return finishAll(ctx, writers, opts.Final)
}

// afterBatchError answers errors.Is but not errors.As: its batch is committed, so a DataError must not halve it.
type afterBatchError struct{ error }

func (e afterBatchError) Is(target error) bool { return errors.Is(e.error, target) }

// finishAll settles a query's steps, and if the input has ended, tells every partition so.
func finishAll(ctx context.Context, writers []*writer, final bool) error {
	if err := writers[0].join.Settle(ctx, writers[0].apply); err != nil || !final {
		return err
	}
	for _, w := range writers {
		if err := w.finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

func checkLog(join *procedures.Join, lane int, log []Stored, opts LogOptions) error {
	if lane < 0 || lane >= len(join.Spec.Lanes) {
		return fmt.Errorf("%s has no lane %d", join.Name, lane)
	}
	if join.Spec.Lanes[lane].Mirror != "" {
		return fmt.Errorf("lane %d of %s reads a table, not messages", lane, join.Name)
	}
	if upstream := join.Spec.Lanes[lane].Upstream; upstream != "" {
		return fmt.Errorf("lane %d of %s reads the feed of %s, not messages", lane, join.Name, upstream)
	}
	if opts.BatchSize < 0 {
		return fmt.Errorf("the batch size cannot be %d", opts.BatchSize)
	}
	var last uint64
	for i, msg := range log {
		if msg.Seq <= last {
			return fmt.Errorf("message %d of the log has sequence %d, which is not above %d", i, msg.Seq, last)
		}
		if msg.StoredAt.IsZero() {
			return fmt.Errorf("message %d of the log has no stored time", i)
		}
		last = msg.Seq
	}
	return nil
}
