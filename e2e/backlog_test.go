package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
)

// costlyYAML has an expression that fails on a payment of 0.
const costlyYAML = `
events:
  order: {id: order_id, fields: {order_id: text, customer: text}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j: {kind: one_to_many, how: left, left: order, right: payment, key: order_id, partitions: 1,
      select: {order_id: l.order_id, customer: l.customer, share: 1000 / r.amount}}
`

func corrections(count int) (events []event) {
	for i := range count {
		events = append(events, order("busy", fmt.Sprint("c", i)))
	}
	return events
}

func TestManyCorrectionsOfOneRowTakeOneBatchAndWriteFewVersions(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, costlyYAML)
	p.add(0, payment("p1", "busy", 10)).add(0, corrections(2000)...).add(0, payment("p2", "busy", 20)).add(0, corrections(2000)...)
	p.add(0, order("busy", "c1999")).play()
	p.Expect("SELECT customer, share FROM j.results ORDER BY 2", "c1999|50\nc1999|100")
	p.Expect("SELECT read, applied, duplicate FROM pgjoin.ledger", "4003|4002|1")
	p.Want("pg_relation_size('j._order_rows') <= 8192")
	if p.commits != 1 {
		t.Errorf("it took %d batches", p.commits)
	}
}

func TestManyCorrectionsOfAPriceTakeOneBatch(t *testing.T) {
	t.Parallel()
	for _, entries := range []string{"kind: asof, right: price", "kind: overlap, right: {event: price, lifetime: {until: next}}"} {
		p := newPlayer(t, `
events:
  sale: {time: at, fields: {at: bigint}}
  price: {id: id, time: at, fields: {id: bigint, at: bigint, amount: bigint}}
joins: {j: {left: sale, key: [], partitions: 1, select: {amount: r.amount}, `+entries+`}}`)
		p.add(0, event{"sale", `{"at":2}`})
		for i := range 500 {
			p.add(0, event{"price", fmt.Sprintf(`{"id":1,"at":1,"amount":%d}`, i)})
		}
		p.play()
		p.Expect("SELECT amount FROM j.results", "499")
		if p.commits != 1 {
			t.Errorf("with %s it took %d batches", entries, p.commits)
		}
	}
}

func TestCorrectionsThatCannotBeMergedAreSplitIntoBatches(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, strings.Replace(costlyYAML, "how: left", "how: left, match: length(l.customer) < r.amount", 1))
	p.add(0, payment("p1", "busy", 10)).add(0, corrections(500)...).play()
	p.Expect("SELECT customer, share FROM j.results", "c499|100")
	p.Expect("SELECT read, applied FROM pgjoin.ledger", "501|501")
	if p.commits != 4 {
		t.Errorf("it took %d batches, want 4 of at most 200 corrections", p.commits)
	}
}

func TestMergingKeepsTheVersionThatAPaymentMeets(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]string{"once": "10", "one_to_many": "2"} {
		p := newPlayer(t, `
events:
  order: {id: order_id, fields: {order_id: text, customer: bigint}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins: {j: {kind: `+kind+`, left: order, right: payment, key: order_id, partitions: 1, select: {share: r.amount / l.customer}}}`)
		p.add(0, order("a", "0"), order("a", "1"), payment("p", "a", 10), order("a", "2"), order("a", "5")).play()
		p.Expect("SELECT share, (SELECT count(*) FROM j.dead_letters) FROM j.results", want+"|0")
	}
}

// failingTraffic is orders with two payments each, of which one in so many is of 0. Every tenth order comes after its payments.
func failingTraffic(orders, oneIn int) (events []event) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range orders {
		id := fmt.Sprint("o", i)
		group := []event{order(id, "ann")}
		for k := range 2 {
			amount := 1 + random.IntN(100)
			if oneIn > 0 && random.IntN(oneIn) == 0 {
				amount = 0
			}
			group = append(group, payment(fmt.Sprint(id, "-", k), id, amount))
		}
		if i%10 == 0 {
			group = append(group[1:], group[0])
		}
		events = append(events, group...)
	}
	return events
}

func TestFailingEventsAreSetAsideWithinTheirBatch(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, costlyYAML)
	p.add(0, failingTraffic(1000, 20)...).playWith(ingest.LogOptions{BatchSize: 500}, p.joins...)
	p.Expect("SELECT read = applied + rejected, rejected > 80, rejected = (SELECT count(*) FROM j.dead_letters) FROM pgjoin.ledger", "t|t|t")
	p.Expect("SELECT DISTINCT event, reason, detail, subject, key ->> 'order_id' = convert_from(body, 'UTF8')::jsonb ->> 'order_id' FROM j.dead_letters ORDER BY 1",
		"order|failed|division by zero|events.order|t\npayment|failed|division by zero|events.payment|t")
	// The last is the tick that ends the log.
	if p.commits != 7 {
		t.Errorf("it took %d batches, want 7", p.commits)
	}
}

// Each kind is there twice: once for whole batches, and once for an event at a time, whose failure is plainly its own.
func TestABatchBlamesTheSameEventsAsSingleEventsDo(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string]string{
		"equi":        "kind: equi, how: full",
		"one_to_many": "kind: one_to_many, how: left, filter: 1 / (l.x - 2) < 5",
		"match":       "kind: equi, how: anti, match: 1 / (l.x + r.x) < 1",
		"interval":    "kind: interval, between: [-20, 20]",
		"once":        "kind: once",
		"latest":      "kind: latest, how: left",
	} {
		t.Run(name, func(t *testing.T) {
			join := "{left: a, right: b, key: k, partitions: 1, select: {l: l.t, y: 'l.x / (l.x + coalesce(r.x, 1))'}, " + entries + "}"
			if name == "match" {
				join = strings.Replace(join, "l.x + coalesce(r.x, 1)", "1", 1)
			}
			p := newPlayer(t, `
events:
  a: {time: t, fields: {k: bigint, t: bigint, x: bigint}}
  b: {time: t, fields: {k: bigint, t: bigint, x: bigint}, where: 1 / (x - 3) < 9}
joins: {batched: `+join+`, single: `+join+`}`)
			random := rand.New(rand.NewPCG(3, 4))
			for i := range 150 {
				side, key := []string{"a", "b"}[random.IntN(2)], random.IntN(25)
				if name == "one_to_many" && side == "a" {
					key = i / 6 * 6 // Half of these are corrections.
				}
				p.add(0, event{side, fmt.Sprintf(`{"k":%d,"t":%d,"x":%d}`, key, i, random.IntN(7)-3)})
			}
			p.playWith(ingest.LogOptions{BatchSize: 50}, p.joins[0])
			p.playWith(ingest.LogOptions{BatchSize: 1}, p.joins[1])
			p.Want("(SELECT count(*) > 3 FROM single.dead_letters)")
			for _, query := range []string{
				"SELECT seq, event, key, detail, body FROM %s.dead_letters ORDER BY 1",
				"SELECT * FROM %s.results ORDER BY 1, 2",
				"SELECT event, fields FROM %s.pending ORDER BY 1, 2",
				"SELECT applied, duplicate, filtered, rejected FROM pgjoin.ledger WHERE join_name = '%s'",
			} {
				p.Expect(fmt.Sprintf(query, "batched"), p.Query(fmt.Sprintf(query, "single")))
			}
		})
	}
}

// BenchmarkBacklogs gives the time that backlogs of one length take, each as a multiple of a clean one in the same run.
func BenchmarkBacklogs(b *testing.B) {
	const orders = 40_000
	clean := failingTraffic(orders, 0)
	backlogs := []struct {
		name   string
		events []event
	}{
		{"clean", clean},
		{"corrections", append(append([]event{payment("p", "busy", 5)}, corrections(10_000)...), clean[10_001:]...)},
		// Two thirds of the events are payments.
		{"1%-failing", failingTraffic(orders, 67)},
		{"all-failing", failingTraffic(orders, 1)},
	}
	took := make([]time.Duration, len(backlogs))
	for b.Loop() {
		for i, backlog := range backlogs {
			p := newPlayer(b, strings.Replace(costlyYAML, "partitions: 1", "partitions: 8", 1)).add(0, backlog.events...)
			start := time.Now()
			p.playWith(ingest.LogOptions{BatchSize: 2000}, p.joins...)
			took[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(b.N*len(clean))/took[0].Seconds(), "clean-events/s")
	for i, backlog := range backlogs[1:] {
		b.ReportMetric(took[i+1].Seconds()/took[0].Seconds(), backlog.name+"/clean")
	}
}
