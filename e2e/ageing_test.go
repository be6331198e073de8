package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const totalsYAML = `
events:
  order: {fields: {order_id: text, amount: numeric}}
  payment: {id: [payment_id], fields: {payment_id: text, order_id: text, amount: numeric}}
joins:
  j:
    kind: one_to_many
    how: left
    left: order
    right: payment
    key: [order_id]
    partitions: 1
    aggregates:
      totals: {group_by: {order_id: l.order_id}, values: {paid: {sum: r.amount}}}
`

// timedPlayer sends one batch at a time, and keeps how long each took.
type timedPlayer struct {
	*player
	sent int
	took []time.Duration
}

func (p *timedPlayer) send(events ...event) {
	p.log = nil
	p.add(time.Duration(len(p.took))*25*time.Millisecond, events...)
	for i := range p.log {
		p.sent++
		p.log[i].Seq = uint64(p.sent)
	}
	var start time.Time
	// ApplyLog first reads the positions, as a worker does only when it starts. So the second of two calls is timed.
	options := ingest.LogOptions{BatchSize: (len(events) + 1) / 2, AfterBatch: func(int) error {
		if start.IsZero() {
			start = time.Now()
		} else if p.took[len(p.took)-1] == 0 {
			p.took[len(p.took)-1] = time.Since(start)
		}
		return nil
	}}
	p.took = append(p.took, 0)
	testenv.Must(p.t, ingest.ApplyLog(p.t.Context(), p.joins[0], 0, p.log, options))
}

// lately is the median time of the last calls, in microseconds.
func (p *timedPlayer) lately() float64 {
	last := slices.Sorted(slices.Values(p.took[max(len(p.took)-200, 0):]))
	return float64(last[len(last)/2].Microseconds())
}

func anOrder(id string) event { return event{"order", fmt.Sprintf(`{"order_id":%q,"amount":1}`, id)} }

// BenchmarkHeldSnapshot gives two databases the same 40 calls a second, and holds a snapshot in one for all of -benchtime.
func BenchmarkHeldSnapshot(b *testing.B) {
	free, held := &timedPlayer{player: newPlayer(b, totalsYAML)}, &timedPlayer{player: newPlayer(b, totalsYAML)}
	reader, err := testenv.Session(b, held.URL).Pool.BeginTx(b.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	testenv.Must(b, err)
	defer func() { _ = reader.Rollback(b.Context()) }()
	_, err = reader.Exec(b.Context(), "SELECT FROM j.results")
	testenv.Must(b, err)
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	for n := 0; b.Loop(); n++ {
		<-pace.C
		id := fmt.Sprint(n)
		free.send(anOrder(id), payment(id, id, 1))
		held.send(anOrder(id), payment(id, id, 1))
	}
	b.ReportMetric(free.lately(), "µs/call")
	b.ReportMetric(held.lately()/free.lately(), "held/free")
}

// BenchmarkHotKey compares a payment to an order that has 100,000 with one to an order that has 1,000.
func BenchmarkHotKey(b *testing.B) {
	payments := func(p *timedPlayer, count int) {
		events := make([]event, count)
		for i := range events {
			events[i] = payment(fmt.Sprint(p.sent+i), "hot", 1)
		}
		p.send(events...)
	}
	for b.Loop() {
		small, large := &timedPlayer{player: newPlayer(b, totalsYAML)}, &timedPlayer{player: newPlayer(b, totalsYAML)}
		for p, rows := range map[*timedPlayer]int{small: 1000, large: 100_000} {
			p.send(anOrder("hot"))
			for range rows / 1000 {
				payments(p, 1000)
			}
		}
		for range 200 {
			payments(small, 2)
			payments(large, 2)
		}
		b.ReportMetric(large.lately()/small.lately(), "large/small")
	}
}
