package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/migrations"
)

func TestBadMessagesBecomeDeadLettersAndSpareTheirNeighbours(t *testing.T) {
	f := newFixture(t, shop)
	f.orders(1, 20)
	for id := 1; id <= 20; id++ {
		f.publish("payment", payment(id, id%13))
	}
	f.publish("order", "not json")
	f.publish("order", "")

	registry := prometheus.NewRegistry()
	w := f.worker(Config{Metrics: registry})
	testenv.Must(f, w.Drain(t.Context(), DrainOptions{Final: true}))
	f.expect(ledger, "(42,39,0,3)")
	f.expect(`SELECT count(*) FROM paid.results`, "(19)")
	f.expect(`SELECT seq, event, detail, convert_from(body, 'UTF8') = '`+payment(13, 0)+`'
		FROM pgjoin._dead_letters WHERE reason = 'failed'`, `(33,payment,"division by zero",t)`)
	f.expect(`SELECT seq, partition FROM pgjoin._dead_letters WHERE reason = 'invalid' ORDER BY 1`, "(41,2) (42,0)")
	f.expect(`SELECT owner, position, lag_events, last_error FROM pgjoin.lanes`, "(,42,0,)")
	testenv.Must(f, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP pgjoin_messages_read_total Messages read and committed.
# TYPE pgjoin_messages_read_total counter
pgjoin_messages_read_total{join="paid",lane="0"} 42
# HELP pgjoin_rejects_total Messages that the worker made dead letters.
# TYPE pgjoin_rejects_total counter
pgjoin_rejects_total{join="paid",lane="0",reason="failed"} 1
pgjoin_rejects_total{join="paid",lane="0",reason="invalid"} 2
`), "pgjoin_messages_read_total", "pgjoin_rejects_total"))
}

func TestLargeMessagesAndManySmallOnesAllArrive(t *testing.T) {
	f := newFixture(t, shop)
	padding := strings.Repeat("x", 900_000)
	for id := 1; id <= 5000; id++ {
		body := order(id)
		if id <= 12 {
			body = fmt.Sprintf(`{"order_id":%d,"note":"%s"}`, id, padding)
		}
		_, err := f.js.PublishAsync(f.name+".order", []byte(body), jetstream.WithStallWait(testenv.Patience))
		testenv.Must(f, err)
	}
	<-f.js.PublishAsyncComplete()
	f.drain()
	f.expect(ledger, "(5000,5000,0,0)")
}

func TestAnIdleLaneAdvancesStreamTimeAndIsSwept(t *testing.T) {
	f := newFixture(t, shop+"    ttl: {pending: 200ms}\n")
	f.publish("payment", payment(1, 1))
	f.run(Config{SweepEvery: 100 * time.Millisecond})
	f.await(`SELECT reason FROM paid.dead_letters`, "(expired)")
	f.await(`SELECT count(*) FROM pgjoin._positions WHERE seq = 1 AND stream_time > stored_at`, "(3)")
	f.await(`SELECT lag_events, lag_seconds FROM pgjoin.lanes`, "(0,0)")
}

func TestABlockedLaneShowsItsLagAndKeepsItsLease(t *testing.T) {
	f := newFixture(t, shop)
	lock, err := f.Pool.Begin(t.Context())
	testenv.Must(f, err)
	defer func() { _ = lock.Rollback(context.Background()) }()
	_, err = lock.Exec(t.Context(), `SELECT pgjoin._lock_join('paid')`)
	testenv.Must(f, err)

	w, _ := f.run(Config{ID: "a", BatchSize: 50})
	for id := 1; id <= 1500; id++ {
		_, err := f.js.PublishAsync(f.name+".order", []byte(order(id)))
		testenv.Must(f, err)
	}
	f.await(`SELECT owner, position, lag_events FROM pgjoin.lanes`, "(a,0,1500)")
	testenv.Must(f, w.Ready(t.Context()))

	testenv.Must(f, lock.Rollback(t.Context()))
	testenv.Must(f, f.tryDrain(w))
	f.expect(ledger, "(1500,1500,0,0)")
}

func TestAWorkerOutlivesItsConnections(t *testing.T) {
	f := newFixture(t, shop)
	w, _ := f.run(Config{})
	f.orders(1, 10)
	testenv.Must(f, f.tryDrain(w))
	// The statement ends its own connection too.
	_, _ = f.Pool.Exec(t.Context(), `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() ORDER BY pid = pg_backend_pid()`)
	f.orders(11, 20)
	testenv.Eventually(t, func() error { return f.tryDrain(w) })
	f.expect(ledger, "(20,20,0,0)")
}

func TestPositionsThatWentBackAreReadAgain(t *testing.T) {
	f := newFixture(t, shop)
	w, _ := f.run(Config{})
	f.orders(1, 10)
	testenv.Must(f, f.tryDrain(w))
	f.Exec(`UPDATE pgjoin._positions SET seq = 0, stored_at = NULL`)
	f.await(ledger, "(20,10,10,0)")
}

func TestAFaultOfTheJoinIsShownEndsDrainAndLosesNothing(t *testing.T) {
	f := newFixture(t, shop)
	f.Exec(`ALTER FUNCTION paid.apply RENAME TO hidden`)
	f.orders(1, 5)
	if err := f.tryDrain(f.worker(Config{})); err == nil || errors.Is(err, context.DeadlineExceeded) ||
		!strings.Contains(err.Error(), "paid.apply") {
		t.Fatalf("Drain returned %v", err)
	}
	f.expect(`SELECT position, lag_events, last_error LIKE '%does not exist%' FROM pgjoin.lanes`, "(0,5,t)")

	f.Exec(`ALTER FUNCTION paid.hidden RENAME TO apply`)
	f.drain()
	f.expect(ledger, "(5,5,0,0)")
	f.expect(`SELECT last_error FROM pgjoin.lanes`, "()")
}

func TestRunRefusesADatabaseWithoutTheSchema(t *testing.T) {
	t.Parallel()
	pool, err := OpenPool(t.Context(), testenv.Database(t))
	testenv.Must(t, err)
	defer pool.Close()
	if err := New(Config{Pool: pool}).Run(t.Context()); !errors.Is(err, migrations.ErrSchemaVersion) {
		t.Fatalf("Run returned %v", err)
	}
}

func TestAMalformedURLKeepsItsPasswordOutOfTheError(t *testing.T) {
	_, err := OpenPool(t.Context(), "postgres://user:secret%zz@127.0.0.1:port/db")
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Fatalf("OpenPool returned %v", err)
	}
}
