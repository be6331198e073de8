package deadletters

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/locate"
)

// screen holds back the dead letters and events that must not be sent.
func (t *transaction) screen(ctx context.Context, deadLetters []*deadLetter) error {
	var doubtful []*deadLetter
	// A stored row is older than any message of it that still is to be sent, however late the row expired.
	corrected := map[mark]bool{}
	for _, l := range deadLetters {
		if l.outcome == sent {
			t.checkTime(l)
		}
		if l.outcome == sent && l.fields != nil && l.reason == catalog.Failed {
			if err := t.retryDue(ctx, l); err != nil {
				return err
			}
		}
		if l.outcome != sent {
			continue
		}
		l.drop(func(e catalog.Event) bool {
			leaves, yieldsTo := marks(t.join.Spec.Inputs[e.Input], e)
			if t.history.supersedes(l, e) {
				return true
			}
			if l.fields != nil {
				return slices.ContainsFunc(yieldsTo, func(m mark) bool { return corrected[m] })
			}
			for _, m := range leaves {
				corrected[m] = true
			}
			return false
		})
		covered := t.history.covers(l)
		if !covered {
			t.report.Unverified++
		}
		if !covered || l.fields != nil {
			doubtful = append(doubtful, l)
		}
	}
	for i, input := range t.join.Spec.Inputs {
		if input.Event.Version == "" {
			if err := t.askStoredRows(ctx, i, doubtful); err != nil {
				return err
			}
		}
	}
	return nil
}

// drop takes superseded events from a dead letter, which is stale once none is left.
func (l *deadLetter) drop(superseded func(catalog.Event) bool) {
	if l.events = slices.DeleteFunc(l.events, superseded); len(l.events) == 0 {
		l.outcome = stale
	}
}

// checkTime does what a lane's reader does for an event that comes now.
func (t *transaction) checkTime(l *deadLetter) {
	for _, e := range l.events {
		own := decode.PartitioningOf(t.join.Spec).Append(nil, &e)
		for partition, at := range t.Positions[l.lane] {
			if t.join.Spec.Inputs[e.Input].Locate == nil && !slices.Contains(own, partition) {
				continue
			}
			// The partition may still be given an older message of the same row.
			if l.fields == nil && (at.Epoch < l.epoch || at.Epoch == l.epoch && at.Reached().Compare(l.inStream()) < 0) {
				l.outcome = waiting
				return
			}
			if rejection := decode.Future(t.join.Spec.Clock, t.join.Spec.Inputs, e, at.StreamTime); rejection != nil {
				l.reject(rejection)
				return
			}
		}
	}
}

func (t *transaction) retryDue(ctx context.Context, l *deadLetter) error {
	var keys [][]byte
	for _, key := range l.events[0].Keys {
		keys = append(keys, t.join.StoredKey(key))
	}
	return t.tx.QueryRow(ctx, "SELECT coalesce(pgjoin._retry_due($1, $2, $3, $4), 'sent')", t.join.Name, l.event, keys, l.fields).
		Scan(&l.outcome)
}

// askStoredRows drops the events of one input whose row was written since their dead letter.
func (t *transaction) askStoredRows(ctx context.Context, index int, deadLetters []*deadLetter) error {
	input := t.join.Spec.Inputs[index]
	type question struct {
		deadLetter *deadLetter
		event      catalog.Event
	}
	var questions []question
	var keys, ids [][]byte
	var times []time.Time
	for _, l := range deadLetters {
		for _, e := range l.events {
			if e.Input != index {
				continue
			}
			rows, err := t.rowsNamedBy(ctx, e)
			if err != nil {
				return err
			}
			for _, row := range rows {
				questions, times = append(questions, question{l, e}), append(times, l.at)
				keys, ids = append(keys, append([]byte{byte(row.Partition)}, row.Key...)), append(ids, row.ID)
			}
		}
	}
	if len(questions) == 0 {
		return nil
	}
	rows, _ := t.tx.Query(ctx, "SELECT pgjoin._written_since($1, $2, $3, $4, $5)", t.join.Name, input.Event.Name, keys, ids, times)
	newer, err := pgx.CollectRows(rows, pgx.RowTo[int])
	for _, n := range newer {
		q := questions[n-1]
		q.deadLetter.drop(func(e catalog.Event) bool { return e.Delete == q.event.Delete })
	}
	return err
}

// rowsNamedBy says where an event's row is, or would be if it were stored.
func (t *transaction) rowsNamedBy(ctx context.Context, e catalog.Event) (rows []locate.Row, err error) {
	input := t.join.Spec.Inputs[e.Input]
	if input.Moves() && e.ID != nil {
		rows, err = t.Locate(ctx, e.Input, []locate.Question{{Event: e}}, time.Time{})
	}
	if _, named := decode.RowID(input, e); named {
		rows = append(rows, locate.RowsOf(decode.PartitioningOf(t.join.Spec), input, e)...)
	}
	return rows, err
}
