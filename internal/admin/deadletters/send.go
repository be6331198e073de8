package deadletters

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/locate"
	"github.com/pgjoin/pgjoin/procedures"
)

// send gives the dead letters' events to apply, and rejects those that it refuses.
func (t *transaction) send(ctx context.Context, deadLetters []*deadLetter) error {
	var run []*deadLetter
	due := map[[2]int]bool{}
	for _, l := range deadLetters {
		if l.outcome == retried {
			due[[2]int{l.lane, l.partition}] = true
		}
		if l.outcome != sent {
			continue
		}
		// A batch is of one lane, and dead letters keep their order across lanes.
		if len(run) > 0 && run[0].lane != l.lane {
			if err := t.sendRun(ctx, run); err != nil {
				return err
			}
			run = nil
		}
		run = append(run, l)
	}
	for at := range due {
		if err := t.Inject(ctx, at[0], at[1], nil); err != nil {
			return err
		}
	}
	return t.sendRun(ctx, run)
}

// sendRun halves dead letters whose data Postgres refuses, until the one to blame is alone.
func (t *transaction) sendRun(ctx context.Context, deadLetters []*deadLetter) error {
	if len(deadLetters) == 0 {
		return nil
	}
	batches, err := t.route(ctx, deadLetters)
	if err != nil {
		return err
	}
	if _, err := t.tx.Exec(ctx, "SAVEPOINT run"); err != nil {
		return err
	}
	for _, partition := range slices.Sorted(maps.Keys(batches)) {
		if err = t.InjectBatch(ctx, deadLetters[0].lane, partition, *batches[partition]); err != nil {
			break
		}
	}
	if err == nil {
		if _, err := t.tx.Exec(ctx, "RELEASE run"); err != nil {
			return err
		}
		return t.takeLate(ctx, deadLetters, batches)
	}
	refused, ok := errors.AsType[*procedures.DataError](err)
	if !ok {
		return err
	}
	if _, err := t.tx.Exec(ctx, "ROLLBACK TO run; RELEASE run"); err != nil {
		return err
	}
	if half := len(deadLetters) / 2; half > 0 {
		if err := t.sendRun(ctx, deadLetters[:half]); err != nil {
			return err
		}
		return t.sendRun(ctx, deadLetters[half:])
	}
	e := deadLetters[0].events[len(deadLetters[0].events)-1]
	input := t.join.Spec.Inputs[e.Input]
	deadLetters[0].reject(&catalog.Rejection{
		Reason: refused.Reason(), Event: input.Event.Name, Key: decode.EventKey(input, e), Detail: refused.Error(),
	})
	return nil
}

// route sorts events into partitions, and stamps them as if they came now.
func (t *transaction) route(ctx context.Context, deadLetters []*deadLetter) (map[int]*procedures.Batch, error) {
	partitioning, positions := decode.PartitioningOf(t.join.Spec), t.Positions[deadLetters[0].lane]
	results := make([]decode.Result, len(deadLetters))
	for i, l := range deadLetters {
		if results[i].Event = l.events[len(l.events)-1]; len(l.events) > 1 {
			results[i].Vacated = &l.events[0]
		}
	}
	// To the locator, these are the first messages of a lane.
	start, now := make(locate.Progress, len(positions)), furthest(positions)
	locator := locate.New(t.join.Spec, start)
	if err := locator.Load(ctx, results, now.StreamTime, start, t.Locate); err != nil {
		return nil, err
	}
	batches := map[int]*procedures.Batch{}
	batchOf := func(partition int) *procedures.Batch {
		batches[partition] = cmp.Or(batches[partition], new(procedures.Batch))
		return batches[partition]
	}
	for i, l := range deadLetters {
		outcome := locator.Resolve(&results[i], catalog.Place{Seq: uint64(i + 1)}, now.Clocks)
		add := func(part locate.Part, counts bool) {
			at, batch := positions[part.Partition], batchOf(part.Partition)
			batch.Events = append(batch.Events, &procedures.Event{
				Event: part.Event, Seq: l.seq, At: cmp.Or(at.StreamTime, l.at), Clocks: at.Clocks, Copy: !counts,
				// pgjoin._take_late reads this.
				Message: catalog.Message{Subject: strconv.FormatInt(l.id, 10)},
			})
		}
		for _, part := range append(outcome.Deletes, locate.Spread(partitioning, results[i].Vacated)...) {
			add(part, false)
		}
		switch {
		case outcome.Rejection != nil:
			l.reject(outcome.Rejection)
		case outcome.Verdict == locate.Applied:
			batchOf(outcome.Home).Applied++
		case outcome.Verdict == locate.Duplicate:
			batchOf(outcome.Home).Duplicate++
		default:
			for n, part := range locate.Spread(partitioning, &results[i].Event) {
				add(part, n == 0)
			}
		}
	}
	return batches, nil
}

// takeLate moves the cause of each new `late` dead letter to the dead letter that was replayed, which has the message.
func (t *transaction) takeLate(ctx context.Context, deadLetters []*deadLetter, batches map[int]*procedures.Batch) error {
	if t.join.Spec.Clock == nil {
		return nil
	}
	var times []time.Time
	for _, batch := range batches {
		for _, e := range batch.Events {
			times = append(times, e.At)
		}
	}
	rows, _ := t.tx.Query(ctx, "SELECT * FROM pgjoin._take_late($1, $2, $3)",
		t.join.Name, slices.Collect(maps.Keys(batches)), slices.Compact(times))
	var id int64
	cause := catalog.Rejection{Reason: catalog.Late}
	_, err := pgx.ForEachRow(rows, []any{&id, &cause.Event, &cause.Field, &cause.Key, &cause.Detail}, func() error {
		if i := slices.IndexFunc(deadLetters, func(l *deadLetter) bool { return l.id == id }); i >= 0 {
			deadLetters[i].reject(new(cause))
		}
		return nil
	})
	return err
}
