package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/locate"
	"github.com/pgjoin/pgjoin/procedures"
)

// applyFunc is Join.Apply, perhaps with something round it.
type applyFunc func(context.Context, *procedures.Batch) (more bool, err error)

// writer applies one lane's items to one partition.
type writer struct {
	join  *procedures.Join
	apply applyFunc
	// at is the position that the partition has committed.
	at catalog.Position
	// batch is reused, to keep its arrays.
	batch procedures.Batch
	// careful is how many more batches of events are to be Careful.
	careful int
	// failed, if set, is told whenever an event fails.
	failed func()
	// sent, if set, is told the partitions to which a call has sent rows.
	sent func(receivers []int)
	// forecasts asks for one with each tick and each large batch. dueAt is the last call's, or zero.
	forecasts bool
	dueAt     time.Time
}

// errNeedsMessages ends a session in which an event failed whose message was not kept.
var errNeedsMessages = errors.New("an event has failed, and its dead letter needs its message")

// carefulBatches is how many batches in a row must pass before a failure is no longer expected.
const carefulBatches = 8

func newWriters(join *procedures.Join, lane int, saved []catalog.Position, apply applyFunc) []*writer {
	writers := make([]*writer, len(saved))
	for partition, at := range saved {
		batch := procedures.Batch{Partition: partition, Lane: lane, Stream: streamOf(join, lane)}
		writers[partition] = &writer{join: join, apply: apply, at: at, batch: batch}
	}
	return writers
}

// write applies items and moves the partition to a position at or after the last. With no items it is a tick.
func (w *writer) write(ctx context.Context, items []item, to catalog.Position) error {
	if slices.ContainsFunc(items, item.truncates) {
		return w.writeTruncating(ctx, items, to)
	}
	if to.Epoch == w.at.Epoch && to.Reached().Compare(w.at.Reached()) < 0 {
		// The reader is still going over what this partition has had.
		streamTime := later(w.at.StreamTime, to.StreamTime)
		to = w.at
		to.StreamTime = streamTime
	}
	more, err := w.call(ctx, items, to)
	var refused *procedures.DataError
	if errors.As(err, &refused) && len(items) > 0 {
		if !refused.TooManyVersions() {
			w.expectFailures()
			if slices.ContainsFunc(items, item.lacksMessage) {
				return errNeedsMessages
			}
			if !w.batch.Careful && (len(items) > 1 || w.join.Spec.Query != nil) {
				return w.write(ctx, items, to)
			}
		}
		return w.isolate(ctx, items, to, refused)
	}
	for more && err == nil {
		more, err = w.call(ctx, nil, to)
	}
	return err
}

func (w *writer) expectFailures() {
	if w.careful = carefulBatches; w.failed != nil {
		w.failed()
	}
}

// isolate halves a batch whose data Postgres refused, until the event to blame becomes a dead letter.
func (w *writer) isolate(ctx context.Context, items []item, to catalog.Position, cause *procedures.DataError) error {
	// A lone event is tried without the time that passed after it, whose due rows are not its fault.
	if len(items) > 1 || comparePositions(items[0].after, to) != 0 {
		half := (len(items) + 1) / 2
		if err := w.write(ctx, items[:half], items[half-1].after); err != nil {
			return err
		}
		return w.write(ctx, items[half:], to)
	}
	it := items[0]
	if it.rejection != nil && len(it.vacated) > 0 {
		// The delete was refused even without its insert. The dead letter stands for both.
		it.vacated = nil
		return w.write(ctx, []item{it}, to)
	}
	if it.stepOnly || it.ignored || it.rejection != nil || it.verdict != 0 && len(it.vacated) == 0 {
		return fmt.Errorf("partition %d, at message %d: %w", w.batch.Partition, it.after.Seq, cause)
	}
	if w.join.Spec.Rounds() > 0 {
		// If the rows that other partitions have sent are to blame, this fails too.
		if err := w.write(ctx, nil, w.at); err != nil {
			return err
		}
	}
	input := w.join.Spec.Inputs[it.event.Input]
	it.rejection = &catalog.Rejection{
		Reason: cause.Reason(),
		Event:  input.Event.Name,
		Key:    eventKey(input, it.event),
		Detail: cause.Error(),
	}
	if (input.Upstream.Join != "" || input.Event.Lasts()) && !it.event.Delete && len(it.vacated) == 0 {
		// It may be an update, and the upstream or the table no longer has the row that it replaces.
		it.vacated = []procedures.Event{it.event}
		it.vacated[0].Delete, it.vacated[0].Copy = true, true
	}
	return w.write(ctx, []item{it}, to)
}

// finish tells the partition that the input has ended.
func (w *writer) finish(ctx context.Context) error {
	w.batch.Final = true
	defer func() { w.batch.Final = false }()
	return w.write(ctx, nil, w.at)
}

func (w *writer) call(ctx context.Context, items []item, to catalog.Position) (more bool, err error) {
	b := &w.batch
	b.From, b.To, b.Failed, b.DueIn = w.at, to, 0, 0
	b.Careful = w.careful > 0 && len(items) > 0 && !slices.ContainsFunc(items, item.lacksMessage)
	for i := range items {
		it := &items[i]
		if it.step {
			place := it.after.Reached()
			b.Steps = append(b.Steps, procedures.Step{Seq: place.Seq, Element: place.Element, At: it.after.StreamTime, Clocks: it.after.Clocks})
		}
		for n := range it.vacated {
			b.Events = append(b.Events, &it.vacated[n])
		}
		switch {
		case it.stepOnly:
		case it.sifted:
			b.Filtered++
		case it.ignored:
			b.Ignored++
		case it.rejection != nil:
			b.Rejects = append(b.Rejects, procedures.Reject{
				Rejection: *it.rejection, Seq: it.event.Seq, At: it.event.At, Message: it.event.Message,
			})
		case it.verdict == 0:
			b.Events = append(b.Events, &it.event)
		case it.event.Copy:
		case it.verdict == locate.Applied:
			b.Applied++
		default:
			b.Duplicate++
		}
	}
	b.Forecast = w.forecasts && (len(b.Events) == 0 || len(b.Events) >= backlogRows)
	more, err = w.apply(ctx, b)
	clear(b.Events)
	b.Events, b.Steps, b.Rejects, b.Ignored = b.Events[:0], b.Steps[:0], nil, 0
	b.Filtered, b.Applied, b.Duplicate = 0, 0, 0
	if err != nil {
		return false, fmt.Errorf("partition %d: %w", b.Partition, err)
	}
	if w.sent != nil && len(b.Receivers) > 0 {
		w.sent(b.Receivers)
	}
	if w.dueAt = (time.Time{}); b.DueIn > 0 {
		w.dueAt = to.StreamTime.Add(b.DueIn)
	}
	if w.at = to; b.Failed > 0 {
		w.expectFailures()
	} else if b.Careful {
		w.careful--
	}
	return more, nil
}
