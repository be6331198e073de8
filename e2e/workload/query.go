package workload

import (
	"maps"

	"github.com/pgjoin/pgjoin/e2e/reference"
)

// verifyQuery waits for the rows that are between two steps, which the workers must pass on by themselves.
func (r *Rig) verifyQuery(log []event) {
	if !r.options.Query {
		return
	}
	live, ledger := liveRows(log)
	want := spending(live)
	r.Await("the query's steps to settle", func() bool { return maps.Equal(r.rows("1", "%s", priceColumns, "spending.results"), want) })
	r.verifyLedger("spending", ledger)
	r.verifyFeedNumbers("spending")
	r.verifyRelation("spending", "results", priceColumns, want)
	r.verifyTarget("spending", priceColumns, want)
	if output, err := r.Report("verify", "spending"); err != nil {
		r.t.Fatalf("verify: %v\n%s", err, output)
	}
}

// liveRows takes each id as a primary key, as a query does.
func liveRows(log []event) (live map[int32]event, ledger reference.Ledger) {
	live = map[int32]event{}
	for _, e := range log {
		if e.at = 0; e.form == keyless {
			e.form, e.key = upsert, null
		}
		stored, exists := live[e.id]
		switch ledger.Read++; {
		case e.form == garbled:
			ledger.Rejected++
		case e.form == deletion && !exists, e == stored:
			ledger.Duplicate++
		case e.form == deletion:
			ledger.Applied++
			delete(live, e.id)
		case e.side == reference.Right && e.amount == 0:
			ledger.Filtered++
			delete(live, e.id)
		default:
			ledger.Applied++
			live[e.id] = e
		}
	}
	return live, ledger
}

func spending(live map[int32]event) bag {
	prices := map[int32]int32{}
	for _, e := range live {
		if e.side == reference.Left && e.key != null {
			prices[e.key] = max(prices[e.key], e.amount)
		}
	}
	groups := map[int32]row{}
	for _, e := range live {
		if price, ordered := prices[e.key]; ordered && e.side == reference.Right {
			g := groups[price]
			groups[price] = row{price, g[1] + e.amount, g[2] + 1, max(g[3], e.amount)}
		}
	}
	all := bag{}
	for _, g := range groups {
		all[g]++
	}
	return all
}
