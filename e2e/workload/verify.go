package workload

import (
	_ "embed"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/e2e/reference"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed feed_gaps.sql
var feedGaps string

var (
	resultColumns = []string{"order_id", "left_id", "price", "right_id", "amount"}
	totalColumns  = []string{"order_id", "total", "payments"}
	priceColumns  = []string{"price", "total", "payments", "largest"}
	customColumns = []string{"order_id", "paid", "payments", "largest"}
	shareColumns  = []string{"order_id", "right_id", "amount", "total"}
)

// Verify compares every view, ledger and feed with the model. Call it after AwaitEnd.
func (r *Rig) Verify() {
	if lost := r.Number("SELECT sum(messages_lost) FROM pgjoin.lanes"); lost > 0 {
		r.t.Errorf("the lanes report %d lost messages", lost)
	}
	if resets := r.Number("SELECT sum(epoch) FROM pgjoin.lanes"); resets > 0 {
		r.t.Errorf("the lanes found a stream re-created or rewound %d times", resets)
	}
	for _, p := range r.publishers {
		length, err := streamLength(r.t.Context(), p.js, p.name)
		testenv.Must(r.t, err)
		if int(length) != len(p.log) {
			r.t.Errorf("stream %s has %d messages of the %d published", p.name, length, len(p.log))
		}
		m := runModel(p.kind, p.how, p.log)
		r.verifyLedger(p.name, m.ledger)
		r.verifyFeedNumbers(p.name)
		if p.stream == customStream {
			expectRows(r.t, "totals.results", r.rows("1", "%s", customColumns, "totals.results"), m.summaries(orderColumn))
			continue
		}
		if p.name == "billed" {
			r.verifyChain(m)
			continue
		}
		r.verifyRelation(p.name, "results", resultColumns, m.results)
		if p.name == "paid" {
			r.verifyRelation(p.name, "totals", totalColumns, m.totals())
			expectRows(r.t, "paid.prices", r.rows("1", "%s", priceColumns, "paid.prices"), m.summaries(priceColumn))
			r.verifyTarget("paid_totals", totalColumns, m.totals())
			r.verifyTarget("paid_prices", priceColumns, m.summaries(priceColumn))
			r.verifyQuery(p.log)
		}
	}
}

// verifyChain checks the upstream's feed through the chain, since it has only the columns that the chain uses.
func (r *Rig) verifyChain(upstream *model) {
	expectRows(r.t, "billed.results", r.rows("1", "%s", resultColumns, "billed.results"), upstream.results)
	expectRows(r.t, "billed.totals", r.rows("1", "%s", totalColumns, "billed.totals"), upstream.totals())
	r.verifyFeedNumbers("shares")
	r.verifyRelation("shares", "results", shareColumns, upstream.shares())
	fed := r.Number("SELECT count(*) FROM billed.changes")
	// These are the first halves of updates, and updates of other columns, whose number depends on the upstream's batches.
	ignored := r.Number("SELECT ignored FROM pgjoin.ledger WHERE join_name = 'shares'")
	unchanged := min(r.Number("SELECT duplicate FROM pgjoin.ledger WHERE join_name = 'shares'"), ignored)
	r.verifyLedger("shares", reference.Ledger{Read: fed, Applied: fed - ignored - unchanged, Duplicate: unchanged, Ignored: ignored})
}

func (r *Rig) verifyLedger(join string, want reference.Ledger) {
	rows, _ := r.Pool.Query(r.t.Context(),
		"SELECT read, applied, duplicate, filtered, ignored, rejected FROM pgjoin.ledger WHERE join_name = $1", join)
	got, err := pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[reference.Ledger])
	testenv.Must(r.t, err)
	if got != want {
		r.t.Errorf("the ledger of %s\n got: %+v\nwant: %+v", join, got, want)
	}
	deadLetters := r.Number("SELECT count(*) FROM " + join + ".dead_letters")
	if swept := join == "prompt"; swept && deadLetters >= want.Rejected || !swept && deadLetters != want.Rejected {
		r.t.Errorf("%s has %d dead letters for %d rejected messages", join, deadLetters, want.Rejected)
	}
}

func (r *Rig) verifyFeedNumbers(join string) {
	if broken := r.Number(fmt.Sprintf(feedGaps, join)); broken > 0 {
		r.t.Errorf("%d partitions of the feed of %s have a gap or a repeat", broken, join)
	}
}

// verifyRelation checks a view, and what its feed adds up to.
func (r *Rig) verifyRelation(join, relation string, columns []string, want bag) {
	name := join + "." + relation
	expectRows(r.t, name, r.rows("1", "%s", columns, name), want)
	feed := fmt.Sprintf("%s.changes WHERE relation = '%s'", join, relation)
	expectRows(r.t, "the feed of "+name, r.rows("diff", "fields ->> '%s'", columns, feed), want)
}

// rows adds up the weight of each distinct row. access gives a column's value from its name.
func (r *Rig) rows(weight, access string, columns []string, from string) bag {
	var (
		current row
		times   int
	)
	values, targets := []string{weight}, []any{&times}
	for i, column := range columns {
		values = append(values, fmt.Sprintf("coalesce((%s)::integer, %d)", fmt.Sprintf(access, column), null))
		targets = append(targets, &current[i])
	}
	all := bag{}
	rows, _ := r.Pool.Query(r.t.Context(), "SELECT "+strings.Join(values, ", ")+" FROM "+from)
	_, err := pgx.ForEachRow(rows, targets, func() error {
		if all[current] += times; all[current] == 0 {
			delete(all, current)
		}
		return nil
	})
	testenv.Must(r.t, err)
	return all
}

func expectRows(t *testing.T, name string, got, want bag) {
	t.Helper()
	if len(want) == 0 {
		t.Errorf("%s is expected to be empty, which proves nothing", name)
	}
	if maps.Equal(got, want) {
		return
	}
	var wrong []string
	either := maps.Clone(got)
	maps.Copy(either, want)
	for r := range either {
		if got[r] != want[r] {
			wrong = append(wrong, fmt.Sprintf("%v is there %d times, not %d", r, got[r], want[r]))
		}
	}
	t.Errorf("%s has %d wrong rows, among them:\n%s", name, len(wrong), strings.Join(wrong[:min(len(wrong), 3)], "\n"))
}
