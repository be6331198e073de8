package e2e

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

//go:embed testdata/shop.yaml
var shopYAML string

// shopWith edits the shop's definition. Each old text is followed by the new one.
func shopWith(t *testing.T, edits ...string) string {
	t.Helper()
	yaml := shopYAML
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(yaml, edits[i]) {
			t.Fatalf("the shop's definition has no %q", edits[i])
		}
		yaml = strings.Replace(yaml, edits[i], edits[i+1], 1)
	}
	return yaml
}

func order(id, customer string) event {
	return event{"order", fmt.Sprintf(`{"order_id":%q,"customer":%q}`, id, customer)}
}

func payment(id, orderID string, amount int) event {
	return event{"payment", fmt.Sprintf(`{"payment_id":%q,"order_id":%q,"amount":%d}`, id, orderID, amount)}
}

// traffic is shuffled orders and payments, and what they add up to.
type traffic struct {
	events                 []event
	orders, payments, paid int
}

func newTraffic(orders int) traffic {
	random := rand.New(rand.NewPCG(1, 2))
	tr := traffic{orders: orders}
	for i := range orders {
		id := fmt.Sprint("o", i)
		tr.events = append(tr.events, order(id, fmt.Sprint("c", i%50)))
		for range 1 + random.IntN(3) {
			amount := 1 + random.IntN(1000)
			tr.payments++
			tr.paid += amount
			tr.events = append(tr.events, payment(fmt.Sprint("p", tr.payments), id, amount))
		}
	}
	random.Shuffle(len(tr.events), func(a, b int) { tr.events[a], tr.events[b] = tr.events[b], tr.events[a] })
	return tr
}

// expectTotals checks every view. An event applied twice would be hidden by its id, but not from the ledger.
func (s *system) expectTotals(tr traffic) {
	s.t.Helper()
	all := fmt.Sprintf("%d|%d|%d", tr.orders, tr.payments, tr.paid)
	s.Expect("SELECT reason, event, detail FROM j.dead_letters LIMIT 5", "")
	s.Expect("SELECT read, applied, duplicate FROM pgjoin.ledger", fmt.Sprintf("%d|%[1]d|0", len(tr.events)))
	s.Expect("SELECT count(DISTINCT order_id), count(*), sum(paid) FROM j.results", all)
	s.Expect("SELECT count(*), sum(payments), sum(paid) FROM j.order_totals", all)
	s.Expect("SELECT sum(paid) FROM j.customer_totals", fmt.Sprint(tr.paid))
	s.Expect("SELECT count(*) FROM j.pending", "0")
}
