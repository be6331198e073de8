package e2e

import (
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var erasureEvents = flag.Int("erasure.events", 10_000_000, "how many events BenchmarkErasure stores")

// BenchmarkErasure erases customers who have 1,000 orders each, while a session for each partition keeps taking its lock.
func BenchmarkErasure(b *testing.B) {
	const ordersEach, partitions, chunk = 1000, 8, 50_000
	defer func(usual time.Duration) { testenv.Patience = usual }(testenv.Patience)
	testenv.Patience = time.Hour
	s := newSystem(b)
	s.deploy(shopYAML + "    changes: true\n    into: {table: public.paid, key: [order_id]}\n")
	orders := *erasureEvents / 2
	for first := 0; first < orders; first += chunk {
		var events []event
		for i := first; i < first+chunk; i++ {
			id := fmt.Sprintf("o%09d", i)
			events = append(events, order(id, fmt.Sprint("c", i%(orders/ordersEach))), payment(id, id, 1+i%1000))
		}
		s.publish(events...)
	}
	s.drain()
	s.Exec("VACUUM ANALYZE")

	var longest [partitions]atomic.Int64
	for partition := range partitions {
		session := testenv.Session(b, s.URL)
		defer s.keepDoing(func(int) error {
			start := time.Now()
			_, err := session.Pool.Exec(b.Context(), "SELECT pgjoin._lock_now('j', $1)", partition)
			longest[partition].Store(max(longest[partition].Load(), time.Since(start).Milliseconds()))
			return err
		})()
	}
	customer := 0
	for ; b.Loop(); customer++ {
		s.Run("erase", fmt.Sprint("customer=c", customer), "--yes", "--grace", "0")
	}
	s.Expect("SELECT count(*) FROM public.paid", fmt.Sprint(orders-customer*ordersEach))
	var wait int64
	for partition := range partitions {
		wait = max(wait, longest[partition].Load())
	}
	b.ReportMetric(float64(wait), "longest-wait-ms")
}
