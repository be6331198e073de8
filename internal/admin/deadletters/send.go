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
	batches := t.route(deadLetters)
	if _, err := t.tx.Exec(ctx, "SAVEPOINT run"); err != nil {
		return err
	}
	var err error
	for _, partition := range slices.Sorted(maps.Keys(batches)) {
		if err = t.Inject(ctx, deadLetters[0].lane, partition, batches[partition]); err != nil {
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
func (t *transaction) route(deadLetters []*deadLetter) map[int][]*procedures.Event {
	batches := map[int][]*procedures.Event{}
	for _, l := range deadLetters {
		for i, e := range l.events {
			for n, partition := range decode.PartitioningOf(t.join.Spec).Append(nil, &e) {
				at, share := t.Positions[l.lane][partition], e
				decode.PartitioningOf(t.join.Spec).Narrow(&share, partition)
				batches[partition] = append(batches[partition], &procedures.Event{
					Event: share, Seq: l.seq, At: cmp.Or(at.StreamTime, l.at), Clocks: at.Clocks,
					// The ledger counts a dead letter once, by its last event.
					Copy: n > 0 || i < len(l.events)-1,
					// pgjoin._take_late reads this.
					Message: catalog.Message{Subject: strconv.FormatInt(l.id, 10)},
				})
			}
		}
	}
	return batches
}

// takeLate moves the cause of each new `late` dead letter to the dead letter that was replayed, which has the message.
func (t *transaction) takeLate(ctx context.Context, deadLetters []*deadLetter, batches map[int][]*procedures.Event) error {
	if t.join.Spec.Clock == nil {
		return nil
	}
	var times []time.Time
	for _, events := range batches {
		for _, e := range events {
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
