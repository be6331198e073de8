package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const deadLettersQuery = "SELECT reason, event, key ->> 'order_id' FROM j.dead_letters ORDER BY 3"

func TestAPaymentWithoutAnOrderExpiresOnASilentStream(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopWith(t, "pending: 1h", "pending: 1s"))
	s.startWorker()
	s.publish(order("placed", "ann"), payment("p1", "placed", 5), payment("p2", "lost", 7))

	s.Await(deadLettersQuery, "expired|payment|lost")
	s.Expect("SELECT count(*) FROM j.pending", "0")
	s.Expect("SELECT read, applied, rejected FROM pgjoin.ledger", "3|3|0")

	s.publish(order("lost", "bob"))
	s.Await("SELECT order_id, paid FROM j.order_totals ORDER BY 1", "lost|\nplaced|5")
}

func TestAPaymentWhoseOrderIsInTheBacklogOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(payment("p1", "slow", 5), payment("p2", "lost", 7))
	s.drain()
	s.Expect("SELECT count(*) FROM j.pending", "2")

	// Other messages come first, so the order is not in the first batch after the outage.
	filler := make([]event, 3000)
	for i := range filler {
		filler[i] = payment("refund", "slow", -1)
	}
	s.publish(append(filler, order("slow", "ann"))...)

	// The TTL is fitted to the time that all this took: the order is just in time, on a machine of any speed.
	state := s.streamState()
	ttl := state.LastTime.Sub(state.FirstTime) + 200*time.Millisecond
	s.Exec(fmt.Sprintf("SELECT pgjoin.set_ttl('j', 'pending', '%d milliseconds')", ttl.Milliseconds()))
	time.Sleep(3 * time.Second)

	s.startWorker()
	s.Await(deadLettersQuery, "expired|payment|lost")
	s.Await("SELECT order_id, payment_id, paid FROM j.results", "slow|p1|5")
	s.Expect(deadLettersQuery, "expired|payment|lost")
}

func (s *system) streamState() jetstream.StreamState {
	s.t.Helper()
	stream, err := s.js.Stream(s.t.Context(), s.stream)
	testenv.Must(s.t, err)
	return stream.CachedInfo().State
}

func TestATTLMigrationChangesARunningSystemAndItsDownUndoesIt(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.startWorker()
	s.publish(payment("p1", "first", 5))
	s.Await("SELECT count(*) FROM j.pending", "1")

	s.deploy(shopWith(t, "pending: 1h", "pending: 1s"))
	s.Expect("SELECT pending FROM pgjoin.ttls", "00:00:01")
	s.Await(deadLettersQuery, "expired|payment|first")

	s.Run("migrate", "down", "--dir", "migrations")
	s.Expect("SELECT pending FROM pgjoin.ttls", "01:00:00")
	s.publish(payment("p2", "second", 7))
	time.Sleep(1500 * time.Millisecond)
	s.publish(order("first", "ann"), order("second", "ann"))

	s.Await("SELECT order_id, paid FROM j.order_totals ORDER BY 1", "first|\nsecond|7")
	s.Expect(deadLettersQuery, "expired|payment|first")
}
