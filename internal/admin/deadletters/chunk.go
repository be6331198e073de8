package deadletters

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

// transaction replays one chunk. Its dead letters, their events and the ledger change together or not at all.
type transaction struct {
	*procedures.Locked
	tx      pgx.Tx
	join    *procedures.Join
	history *history
	report  Report
}

func (r *replay) chunk(ctx context.Context, h *history, places []place) error {
	tx, err := r.pool.BeginTx(ctx, conn.Writing)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	t := &transaction{tx: tx, join: r.join, history: h, report: r.report}
	if t.Locked, err = r.join.Lock(ctx, tx); err != nil {
		return err
	}
	if err := h.readTo(ctx, t.Positions); err != nil {
		return err
	}
	deadLetters, err := r.load(ctx, tx, places)
	if err != nil {
		return err
	}
	if err := t.screen(ctx, deadLetters); err != nil {
		return err
	}
	if err := t.addLedger(ctx, -1); err != nil {
		return err
	}
	if err := t.send(ctx, deadLetters); err != nil {
		return err
	}
	if err := t.addLedger(ctx, 1); err != nil {
		return err
	}
	if err := t.settle(ctx, deadLetters); err != nil {
		return err
	}
	if !r.options.DryRun {
		// Settling may have raised it.
		var generation int64
		err := tx.QueryRow(ctx, "SELECT generation FROM pgjoin._joins WHERE name = $1", r.join.Name).Scan(&generation)
		if err == nil {
			err = tx.Commit(ctx)
		}
		if err != nil {
			return err
		}
		r.join.Generation = generation
	}
	r.report = t.report
	return nil
}

// addLedger is called before and after the events are sent, since only apply knows what it made of them.
func (t *transaction) addLedger(ctx context.Context, sign int64) error {
	var applied, duplicate, filtered, failed int64
	err := t.tx.QueryRow(ctx, "SELECT applied, duplicate, filtered, rejected FROM pgjoin.ledger WHERE join_name = $1", t.join.Name).
		Scan(&applied, &duplicate, &filtered, &failed)
	t.report.Joined += sign * applied
	t.report.Stale += sign * duplicate
	t.report.Filtered += sign * filtered
	t.report.Rejected += sign * failed
	return err
}

// settlement is an item of the argument of pgjoin._settle_letters.
type settlement struct {
	Partition int             `json:"partition"`
	At        time.Time       `json:"at"`
	ID        int64           `json:"id"`
	Expired   bool            `json:"expired"`
	Outcome   outcome         `json:"outcome"`
	Event     string          `json:"event,omitempty"`
	Reason    catalog.Reason  `json:"reason,omitempty"`
	Field     string          `json:"field,omitempty"`
	Key       json.RawMessage `json:"key,omitempty"`
	Detail    string          `json:"detail"`
	Elements  []element       `json:"elements,omitempty"`
}

// element is what a dead letter of one keeps.
type element struct {
	Headers map[string][]string `json:"headers"`
	Body    []byte              `json:"body"`
}

func (t *transaction) settle(ctx context.Context, deadLetters []*deadLetter) error {
	counts := map[outcome]*int64{
		retried: &t.report.Joined, stale: &t.report.Stale, ignored: &t.report.Ignored, rejected: &t.report.Rejected,
		split: &t.report.Split, late: &t.report.Late, foreign: &t.report.Foreign, waiting: &t.report.Waiting,
	}
	settlements := []settlement{}
	for _, l := range deadLetters {
		if count := counts[l.outcome]; count != nil {
			*count++
		}
		if l.outcome == late || l.outcome == foreign || l.outcome == waiting {
			continue
		}
		s := settlement{Partition: l.partition, At: l.at, ID: l.id, Expired: l.reason == catalog.Expired, Outcome: l.outcome}
		if r := l.rejection; r != nil {
			s.Event, s.Reason, s.Field, s.Key, s.Detail = r.Event, r.Reason, r.Field, r.Key, r.Detail
		}
		for _, e := range l.elements {
			s.Elements = append(s.Elements, element{e.StoredHeader(), e.Body})
		}
		settlements = append(settlements, s)
	}
	text, err := json.Marshal(settlements)
	if err != nil {
		return err
	}
	_, err = t.tx.Exec(ctx, "SELECT pgjoin._settle_letters($1, $2)", t.join.Name, text)
	return err
}
