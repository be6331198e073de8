package ingest

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for ticks and leases, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	testenv.Main(m)
}

const patience = 45 * time.Second

// In a definition, NAME stands for the test's stream and its first subject token.
const shop = `
sources:
  shop: {stream: NAME, subjects: ["NAME.>"]}
events:
  order:
    id: [order_id]
    fields: {order_id: bigint}
  payment:
    id: [payment_id]
    fields: {payment_id: bigint, order_id: bigint, parts: bigint}
joins:
  paid:
    kind: one_to_many
    left: order
    right: payment
    key: [order_id]
    partitions: 3
    select: {payment_id: r.payment_id, share: 100 / r.parts}
`

func withSource(settings string) string {
	return strings.Replace(shop, `subjects: ["NAME.>"]`, settings, 1)
}

// fixture is a database with a definition, and a stream.
type fixture struct {
	*testing.T
	name, databaseURL string
	definition        *definition.File
	pool              *pgxpool.Pool
	js                jetstream.JetStream
	stream            jetstream.Stream
}

func newFixture(t *testing.T, yaml string) *fixture {
	t.Parallel()
	return newFixtureOn(t, yaml, testenv.NATS(t))
}

func newFixtureOn(t *testing.T, yaml, natsURL string) *fixture {
	f := &fixture{T: t, name: testenv.Name(t), databaseURL: testenv.Database(t)}
	f.definition = testjoin.Install(t, f.databaseURL, strings.ReplaceAll(yaml, "NAME", f.name))
	var err error
	f.pool, err = OpenPool(t.Context(), f.databaseURL)
	f.must(err)
	t.Cleanup(f.pool.Close)
	f.js = f.connect(natsURL)
	f.createStream(jetstream.StreamConfig{})
	t.Cleanup(func() {
		if f.js.Conn().IsConnected() {
			_ = f.js.DeleteStream(context.Background(), f.name)
		}
	})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) connect(url string) jetstream.JetStream {
	nc, err := conn.Connect(url)
	f.must(err)
	f.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	f.must(err)
	return js
}

// createStream replaces the stream.
func (f *fixture) createStream(config jetstream.StreamConfig) {
	if f.stream != nil {
		f.must(f.js.DeleteStream(f.Context(), f.name))
	}
	config.Name = f.name
	if config.Subjects == nil {
		config.Subjects = []string{f.name + ".>"}
	}
	var err error
	f.stream, err = f.js.CreateStream(f.Context(), config)
	f.must(err)
}

func (f *fixture) publish(subject, body string) {
	f.Helper()
	_, err := f.js.Publish(f.Context(), f.name+"."+subject, []byte(body))
	f.must(err)
}

func order(id int) string { return fmt.Sprintf(`{"order_id":%d}`, id) }

func payment(id, parts int) string {
	return fmt.Sprintf(`{"payment_id":%d,"order_id":%[1]d,"parts":%d}`, id, parts)
}

// orders publishes the orders first to last.
func (f *fixture) orders(first, last int) {
	f.Helper()
	for id := first; id <= last; id++ {
		f.publish("order", order(id))
	}
}

func (f *fixture) worker(config Config) *Worker {
	config.Pool, config.JetStream = f.pool, cmp.Or(config.JetStream, f.js)
	config.Log = slog.New(slog.NewTextHandler(f.Output(), nil))
	return New(config)
}

// run runs a worker until stop is called or the test ends.
func (f *fixture) run(config Config) (w *Worker, stop func()) {
	w = f.worker(config)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			f.Errorf("Run: %v", err)
		}
	})
	f.Cleanup(stop)
	return w, stop
}

func (f *fixture) tryDrain(w *Worker) error {
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	return w.Drain(ctx, DrainOptions{})
}

func (f *fixture) drain() {
	f.Helper()
	f.must(f.tryDrain(f.worker(Config{})))
}

func (f *fixture) join() *procedures.Join {
	joins, err := procedures.Load(f.Context(), f.pool)
	f.must(err)
	return joins[0]
}

func (f *fixture) exec(sql string) {
	f.Helper()
	_, err := f.pool.Exec(f.Context(), sql)
	f.must(err)
}

// query gives a query's rows in Postgres's text for records, with spaces between them.
func (f *fixture) query(sql string) (rows string) {
	f.Helper()
	f.must(f.pool.QueryRow(f.Context(), `SELECT coalesce(string_agg(q::text, ' '), '') FROM (`+sql+`) q`).Scan(&rows))
	return rows
}

func (f *fixture) expect(sql, want string) {
	f.Helper()
	if got := f.query(sql); got != want {
		f.Fatalf("%s\n got %s\nwant %s", sql, got, want)
	}
}

func (f *fixture) await(sql, want string) {
	f.Helper()
	eventually(func() bool { return f.query(sql) == want })
	f.expect(sql, want)
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(30 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

const ledger = `SELECT read, applied, duplicate, rejected FROM pgjoin.ledger`
