package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/procedures"
)

const (
	// A page is shared by the partitions that have rows to publish.
	relayPageRows, relayPageBytes = 2000, 4 << 20
	minRelayRowsEach              = 16
)

var errUnpublishedGone = errors.New("it was deleted before it was published; " +
	"to go on without it, migrate to `changes: true` and then back to the subject")

// relay publishes a join's feed, for as long as the worker owns the join's lane 0.
type relay struct {
	*lane
	// fault is the last one logged. It is empty once the relay has worked since.
	fault string
}

// run starts over from the cursors after any failure. Message ids let NATS drop what is then sent again.
func (r *relay) run(ctx context.Context) {
	backoff := minBackoff
	for {
		err := r.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if r.fault == "" {
			backoff = minBackoff
		}
		if !errors.Is(err, procedures.ErrRefused) {
			r.show(ctx, err)
		}
		if !sleep(ctx, backoff) {
			return
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

func (r *relay) show(ctx context.Context, fault error) {
	if fault.Error() != r.fault {
		r.log.Error("the feed cannot be published; retrying", "error", fault)
	}
	r.fault = fault.Error()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := r.join.SetRelayError(ctx, r.fault); err != nil {
		r.log.Debug("the fault cannot be shown in pgjoin.feeds", "error", err)
	}
}

// session publishes until something fails.
func (r *relay) session(ctx context.Context) error {
	// The lanes wait for this, so it comes before anything that needs the feed's stream.
	if err := r.skipBacklog(ctx); err != nil {
		return err
	}
	state, err := relayState(ctx, r.join)
	if err != nil {
		return err
	}
	out, err := openOutlet(ctx, r.worker.config.JetStream, r.join, state.ID)
	if err != nil {
		return err
	}
	defer out.close()
	for {
		behind := countBehind(state.Cursors, state.Heads)
		if behind > 0 {
			if err := r.publishPage(ctx, out, state, max(relayPageRows/behind, minRelayRowsEach)); err != nil {
				return err
			}
		}
		if r.fault = ""; state.LastError != "" {
			if err := r.caller.call(ctx, func(ctx context.Context) error { return r.join.SetRelayError(ctx, "") }); err != nil {
				return err
			}
		}
		if behind == 0 {
			if err := r.awaitRows(ctx, state.Heads); err != nil {
				return err
			}
		}
		if state, err = relayState(ctx, r.join); err != nil {
			return err
		}
	}
}

// awaitRows returns once the feed ends elsewhere than at the given sequences.
func (r *relay) awaitRows(ctx context.Context, ends []uint64) error {
	watch := r.worker.watchOf(r.join.Name)
	for {
		heads, err := watch.next(ctx, r.join, nil)
		if err != nil || !slices.EqualFunc(heads, ends, func(head procedures.FeedHead, end uint64) bool { return head.Seq == end }) {
			return err
		}
	}
}

func (r *relay) publishPage(ctx context.Context, out *outlet, state procedures.Relay, each int) error {
	var page []procedures.Change
	err := r.caller.call(ctx, func(ctx context.Context) (err error) {
		page, err = r.join.Unpublished(ctx, state.ID, each, out.maxBytes, relayPageBytes)
		return err
	})
	if err != nil {
		return err
	}
	if len(page) == 0 {
		return r.explainEmptyPage(ctx, state)
	}
	places := make([]uint64, len(state.Cursors))
	for _, c := range page {
		if places[c.Partition]++; c.Place != places[c.Partition] {
			return r.lacks(c.Partition, c.Seq-c.Place+places[c.Partition])
		}
	}

	acked := make([]uint64, len(state.Cursors))
	sendErr := out.send(ctx, page, acked)
	// Also when stopping, so that the next owner has nothing to repeat.
	saveCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	return errors.Join(sendErr, r.join.Published(saveCtx, state.ID, acked))
}

// explainEmptyPage returns nil if another owner has published the rows that were expected.
func (r *relay) explainEmptyPage(ctx context.Context, before procedures.Relay) error {
	now, err := relayState(ctx, r.join)
	if err != nil {
		return err
	}
	for partition, cursor := range now.Cursors {
		if cursor < before.Heads[partition] {
			return r.lacks(partition, cursor+1)
		}
	}
	return nil
}

func (r *relay) lacks(partition int, seq uint64) error {
	return fmt.Errorf("partition %d of the feed of %s lacks row %d: %w", partition, r.join.Name, seq, errUnpublishedGone)
}

func relayState(ctx context.Context, join *procedures.Join) (procedures.Relay, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return join.Relay(ctx)
}

// countBehind counts the partitions whose cursor is short of its goal.
func countBehind(cursors, goals []uint64) (behind int) {
	for partition, cursor := range cursors {
		if cursor < goals[partition] {
			behind++
		}
	}
	return behind
}
