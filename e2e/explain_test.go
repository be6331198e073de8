package e2e

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestExplainNamesEachRowsFateAndItsNearestMiss(t *testing.T) {
	t.Parallel()
	// Long enough to be stored as a digest, which the SQL has to work out as the worker does.
	const key = "an order whose id is a long text"
	joins := []struct{ name, definition, want string }{
		{"windowed", "kind: interval, between: [0s, 1m]", `
			order|o1|waiting|payment p7 is 37 s too early for the window
			payment|p7|waiting|order o1 is 37 s too late for the window
			payment|p8|waiting|order o1 is 1 h 59 min too early for the window`},
		{"pairs", "kind: equi, match: r.amount > 5", `
			order|o1|joined|matched payment p8
			payment|p7|waiting|order o1 fails the match condition
			payment|p8|joined|matched order o1`},
		{"nearest", "kind: asof, tolerance: 30s", `
			order|o1|waiting|payment p7 is 7 s too early for the window
			payment|p7|stored|no listed order has picked it
			payment|p8|stored|no listed order has picked it`},
		{"spans", "kind: overlap, how: left", `
			order|o1|waiting|payment p7 ends 36.999999 s before it starts
			payment|p7|waiting|order o1 starts 36.999999 s after it ends
			payment|p8|waiting|order o1 ends 1 h 59 min 59.999999 s before it starts`},
		{"queues", "kind: once", `
			order|o1|joined|matched payment p7
			payment|p7|joined|matched order o1
			payment|p8|waiting|order o1 has been used by another row`},
		{"last", "kind: latest", `
			order|o1|unmatched|payment p8 came, or was last changed, after it
			payment|p7|stored|no listed order has picked it
			payment|p8|stored|no listed order has picked it`},
		{"held", "kind: one_to_many, delay: 1h", `
			order|o1|held|held until its side's clock reaches 2024-01-01 11:00:00+00
			payment|p7|waiting|order o1 is still held by the delay
			payment|p8|held|held until its side's clock reaches 2024-01-01 13:00:00+00`},
	}
	yaml := `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: [id], time: at, fields: {id: text, k: text, at: timestamptz}}
  payment: {id: [id], time: at, fields: {id: text, k: text, at: timestamptz, amount: bigint}}
joins:
`
	for _, j := range joins {
		yaml += fmt.Sprintf("  %s: {left: order, right: payment, key: [k], partitions: 2, %s}\n", j.name, j.definition)
	}
	s := newSystem(t)
	s.deploy(yaml)
	s.publish(
		event{"order", fmt.Sprintf(`{"id": "o1", "k": %q, "at": "2024-01-01T10:00:00Z"}`, key)},
		event{"payment", fmt.Sprintf(`{"id": "p7", "k": %q, "at": "2024-01-01T09:59:23Z", "amount": 1}`, key)},
		event{"payment", fmt.Sprintf(`{"id": "p8", "k": %q, "at": "2024-01-01T12:00:00Z", "amount": 9}`, key)},
		event{"payment", fmt.Sprintf(`{"id": "p9", "k": %q, "at": "2024-01-01T12:00:00Z", "amount": "nine"}`, key)},
		event{"order", `{"id": "o2", "k": "alone", "at": "2024-01-01T10:00:00Z"}`},
	)
	s.drain()

	for _, j := range joins {
		from := fmt.Sprintf(" FROM pgjoin.explain('%s', '%s')", j.name, key)
		s.Expect("SELECT event, id, status, detail"+from+" WHERE id IS NOT NULL ORDER BY id", strings.ReplaceAll(strings.TrimSpace(j.want), "\t", ""))
		s.Expect("SELECT event, status, detail LIKE 'amount: %nine%'"+from+" WHERE id IS NULL", "payment|invalid|t")
	}
	s.Expect("SELECT detail FROM pgjoin.explain('pairs', 'alone')", "no payment is stored for this key")
	s.Expect("SELECT count(*) FROM pgjoin.explain('pairs', 'never seen')", "0")
}

//go:embed testdata/unexplained.sql
var unexplainedQuery string

// checkExplain runs explain on what a random log left, and wants a reason for each row that is pending.
func (r *rig) checkExplain(t *testing.T, s setting) {
	t.Helper()
	name := r.joins[s.partitions].Name
	var unexplained []string
	testenv.Must(t, r.pool.QueryRow(r.ctx, strings.ReplaceAll(unexplainedQuery, "$JOIN", name)).Scan(&unexplained))
	if len(unexplained) > 0 {
		t.Fatalf("explain does not show these rows as waiting: %v", unexplained)
	}
}
