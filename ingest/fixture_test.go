package ingest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestMain(m *testing.M) {
	testenv.Patience = 45 * time.Second
	testenv.Suite{Quick: "AnInterruptedLog|BadMessages|TwoKeys|StreamTimeNeverFalls|AMalformedURL", Parallel: 6}.Main(m)
}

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
	testenv.DB
	name       string
	definition *definition.File
	js         jetstream.JetStream
	stream     jetstream.Stream
}

func newFixture(t *testing.T, yaml string) *fixture {
	t.Parallel()
	return newFixtureOn(t, yaml, testenv.NATS(t))
}

func newFixtureOn(t *testing.T, yaml, natsURL string) *fixture {
	f := &fixture{T: t, DB: testenv.Connect(t, testenv.Database(t)), name: testenv.Name(t), js: testenv.JetStream(t, natsURL)}
	f.definition = testjoin.Install(t, f.URL, strings.ReplaceAll(yaml, "NAME", f.name))
	f.createStream(jetstream.StreamConfig{})
	return f
}

// createStream replaces the stream.
func (f *fixture) createStream(config jetstream.StreamConfig) {
	if f.stream != nil {
		testenv.Must(f, f.js.DeleteStream(f.Context(), f.name))
	}
	config.Name = f.name
	f.stream = testenv.Stream(f, f.js, config)
}

func (f *fixture) publish(subject, body string) {
	f.Helper()
	_, err := f.js.Publish(f.Context(), f.name+"."+subject, []byte(body))
	testenv.Must(f, err)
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
	config.Pool, config.JetStream = f.Pool, cmp.Or(config.JetStream, f.js)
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
	ctx, cancel := context.WithTimeout(f.Context(), testenv.Patience)
	defer cancel()
	return w.Drain(ctx, DrainOptions{})
}

func (f *fixture) drain() {
	f.Helper()
	testenv.Must(f, f.tryDrain(f.worker(Config{})))
}

func (f *fixture) join() *procedures.Join {
	joins, err := procedures.Load(f.Context(), f.Pool)
	testenv.Must(f, err)
	return joins[0]
}

// records makes a query give its rows in Postgres's text for records, with spaces between them.
func records(sql string) string { return `SELECT string_agg(q::text, ' ') FROM (` + sql + `) q` }

func (f *fixture) expect(sql, want string) {
	f.Helper()
	f.Expect(records(sql), want)
}

func (f *fixture) await(sql, want string) {
	f.Helper()
	f.Await(records(sql), want)
}

const ledger = `SELECT read, applied, duplicate, rejected FROM pgjoin.ledger`
