package ingest

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const place = `SELECT epoch, position, messages_lost FROM pgjoin.lanes`

func TestStreamsThatCannotBeReadAreRefusedUntouched(t *testing.T) {
	f := newFixture(t, withSource(`subjects: [NAME.order, NAME.payment]`))
	refused := func(remedy string) {
		t.Helper()
		err := f.tryDrain(f.worker(Config{}))
		if err == nil || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), remedy) {
			t.Fatalf("Drain returned %v, want %q", err, remedy)
		}
	}
	f.createStream(jetstream.StreamConfig{Subjects: []string{f.name + ".order"}})
	refused("never holds a message on " + f.name + ".payment")
	f.createStream(jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	refused("interest retention")
	f.createStream(jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	f.orders(1, 3)
	refused("create a limits stream that sources from it")

	f.run(Config{})
	f.await(`SELECT last_error LIKE '%workqueue retention%' FROM pgjoin.lanes`, "(t)")
	info, err := f.stream.Info(t.Context())
	testenv.Must(f, err)
	if info.State.Msgs != 3 || info.State.Consumers != 0 {
		t.Errorf("the stream was touched: %+v", info.State)
	}
}

func TestAReCreatedStreamIsReadFromItsStart(t *testing.T) {
	f := newFixture(t, shop)
	f.orders(1, 5)
	f.drain()

	f.createStream(jetstream.StreamConfig{})
	f.orders(6, 13)
	f.drain()
	f.expect(ledger, "(13,13,0,0)")
	f.expect(place, "(1,8,0)")

	// Now under a running worker, and with fewer messages than the position.
	w, _ := f.run(Config{})
	f.orders(14, 14)
	testenv.Must(f, f.tryDrain(w))
	f.createStream(jetstream.StreamConfig{})
	f.orders(15, 16)
	testenv.Must(f, f.tryDrain(w))
	f.expect(ledger, "(16,16,0,0)")
	f.await(`SELECT epoch, position, last_loss LIKE '%re-created%' FROM pgjoin.lanes`, "(2,2,t)")
}

func TestAChangeOfEpochThatWasCutShortIsCompleted(t *testing.T) {
	f := newFixture(t, shop)
	f.orders(1, 5)
	f.drain()
	f.createStream(jetstream.StreamConfig{})
	f.orders(6, 20)
	f.Exec(`UPDATE pgjoin._positions SET epoch = 1, seq = 0 WHERE partition = 1`)
	f.drain()
	f.expect(ledger, "(20,20,0,0)")
	f.expect(place, "(1,15,0)")
}

func TestARewoundAndRefilledStreamIsResumedByStoredTime(t *testing.T) {
	t.Parallel()
	store, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	server, err := stack.StartNATS(stack.NATSOptions{Dir: store})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	f := newFixtureOn(t, shop, server.URL())
	address, err := url.Parse(server.URL())
	testenv.Must(f, err)
	port, err := strconv.Atoi(address.Port())
	testenv.Must(f, err)
	restart := func(dir string, meanwhile func() error) {
		before := f.js.Conn().Stats().Reconnects
		testenv.Must(f, server.Stop())
		testenv.Must(f, meanwhile())
		server, err = stack.StartNATS(stack.NATSOptions{Dir: dir, Port: port})
		testenv.Must(f, err)
		testenv.Await(t, "the test reconnects", func() bool { return f.js.Conn().Stats().Reconnects > before && f.js.Conn().IsConnected() })
	}

	w, stop := f.run(Config{})
	f.orders(1, 10)
	restart(store, func() error { return os.CopyFS(backup, os.DirFS(store)) })
	f.orders(11, 15)
	testenv.Must(f, f.tryDrain(w))
	f.expect(place, "(0,15,0)")
	stop()

	restart(backup, func() error { return nil })
	f.orders(16, 25)
	f.drain()
	f.expect(ledger, "(25,25,0,0)")
	f.expect(place, "(1,20,0)")
}

func TestDiscardedMessagesAreCountedOnce(t *testing.T) {
	for name, yaml := range map[string]string{"whole stream": shop, "filtered": withSource(`subjects: [NAME.order, NAME.payment]`)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, yaml)
			f.createStream(jetstream.StreamConfig{MaxMsgs: 10})
			f.orders(1, 12)
			f.drain()
			f.expect(place, "(0,12,0)") // What went before the join began is no loss.

			f.orders(13, 25)
			f.drain()
			f.expect(place, "(0,25,3)")

			f.orders(26, 29)
			testenv.Must(f, f.stream.Purge(t.Context()))
			f.drain()
			f.expect(place, "(0,25,7)")

			f.orders(30, 30)
			f.publish("payment", payment(30, 1))
			f.orders(31, 31)
			testenv.Must(f, f.stream.Purge(t.Context(), jetstream.WithPurgeSubject(f.name+".payment")))
			f.drain()
			f.expect(place, "(0,32,8)")
			f.expect(ledger, "(22,22,0,0)")
			f.expect(`SELECT last_loss LIKE '%discarded%' FROM pgjoin.lanes`, "(t)")
		})
	}
}

func TestMessagesOfOtherSubjectsAreNoLoss(t *testing.T) {
	f := newFixture(t, withSource(`subjects: [NAME.order]`))
	f.orders(1, 2)
	f.publish("other", "{}")
	_, stop := f.run(Config{})
	f.await(`SELECT count(*) FROM pgjoin._positions WHERE seq = 2 AND stream_time > stored_at`, "(3)")
	stop()
	testenv.Must(f, f.stream.Purge(t.Context()))
	f.orders(3, 3)
	f.drain()
	f.expect(place, "(0,4,0)")
}

func TestADeletedConsumerIsReplaced(t *testing.T) {
	f := newFixture(t, shop)
	w, _ := f.run(Config{})
	f.orders(1, 3)
	testenv.Must(f, f.tryDrain(w))
	testenv.Must(f, f.stream.DeleteConsumer(t.Context(), <-f.stream.ConsumerNames(t.Context()).Name()))
	f.orders(4, 6)
	testenv.Must(f, f.tryDrain(w))
	f.expect(ledger, "(6,6,0,0)")
}
