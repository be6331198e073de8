package streams

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

//go:embed testdata/joins.yaml
var joinsYAML string

// readers are the joins that read the stream. The chain reads two of them.
var readers = []string{"near", "paid", "taken"}

// shop is a stream of sales, each an order and its payment, and a database that joins them.
type shop struct {
	t       *testing.T
	nodes   []*node
	project testenv.Project
	db      testenv.DB
	js      jetstream.JetStream
	stream  jetstream.Stream
	// sales is the last sale's number.
	sales int64
	// read is how many messages each reader should have had, and joined the sales that should be results.
	read   int64
	joined []int64
	// expired are the joined sales whose payment waited too long in `paid`.
	expired []int64
}

func newShop(t *testing.T, config jetstream.StreamConfig) *shop {
	t.Parallel()
	s := &shop{t: t, db: testenv.Session(t, testenv.Database(t)), nodes: startNodes(t, max(config.Replicas, 1))}
	testjoin.Install(t, s.db.URL, joinsYAML)
	s.project = testenv.NewProject(t, "DATABASE_URL="+s.db.URL, "NATS_URL="+urlOf(s.nodes))
	var err error
	s.js, err = jetstream.New(testenv.JetStream(t, urlOf(s.nodes)).Conn(), jetstream.WithDefaultTimeout(2*time.Second))
	testenv.Must(t, err)
	s.create(config)
	return s
}

// create adds the joins' subjects to those of config.
func (s *shop) create(config jetstream.StreamConfig) {
	config.Name, config.Subjects = "SHOP", append(config.Subjects, "shop.>")
	testenv.Eventually(s.t, func() (err error) {
		s.stream, err = s.js.CreateStream(context.Background(), config)
		return err
	})
}

func (s *shop) recreate(config jetstream.StreamConfig) {
	testenv.Must(s.t, s.js.DeleteStream(s.t.Context(), "SHOP"))
	s.create(config)
}

func (s *shop) info() (info *jetstream.StreamInfo) {
	testenv.Eventually(s.t, func() (err error) {
		info, err = s.stream.Info(context.Background())
		return err
	})
	return info
}

func body(n int64) []byte { return fmt.Appendf(nil, `{"n":%d,"at":%d}`, n, n) }

func messageID(subject string, n int64) string { return fmt.Sprint(subject, n) }

// send stores a message once, however often it has to try.
func (s *shop) send(subject string, n int64) (seq uint64, err error) {
	err = testenv.Retry(func() error {
		ack, err := s.js.Publish(context.Background(), subject, body(n), jetstream.WithMsgID(messageID(subject, n)))
		if err != nil {
			return err
		}
		if seq = ack.Sequence; seq == 0 {
			// NATS 2.10 answers so for a duplicate of a message that awaits its quorum.
			return errors.New("the message has no sequence yet")
		}
		return nil
	})
	return seq, err
}

// publish stores sales without expecting them to be read.
func (s *shop) publish(count int) {
	for range count {
		s.sales++
		for _, subject := range []string{"shop.order", "shop.payment"} {
			if _, err := s.send(subject, s.sales); err != nil {
				s.t.Errorf("publish sale %d: %v", s.sales, err)
			}
		}
	}
}

// sell stores sales that must be joined.
func (s *shop) sell(count int) {
	for range count {
		s.publish(1)
		s.read, s.joined = s.read+2, append(s.joined, s.sales)
	}
}

// load sells until stop is called.
func (s *shop) load() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var seller sync.WaitGroup
	seller.Go(func() {
		for ctx.Err() == nil {
			s.sell(5)
			time.Sleep(50 * time.Millisecond)
		}
	})
	s.t.Cleanup(seller.Wait)
	return func() { cancel(); seller.Wait() }
}

func (s *shop) await(query string, want ...int64) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		if got := testenv.Column[int64](s.db, query); !slices.Equal(got, want) {
			return fmt.Errorf("%s\n got %v\nwant %v", query, got, want)
		}
		return nil
	})
}

// passed is the sequence that every reader has saved in every partition.
func (s *shop) passed() int64 {
	return testenv.Column[int64](s.db, "SELECT min(position) FROM pgjoin.lanes WHERE stream IS NOT NULL")[0]
}

// awaitProgress returns once the readers have passed a message that is not stored yet.
func (s *shop) awaitProgress() {
	s.t.Helper()
	last := s.info().State.LastSeq
	s.await(fmt.Sprintf("SELECT count(*) FROM pgjoin.lanes WHERE stream IS NOT NULL AND position > %d", last), 3)
}

// verify waits until every join has caught up with exactly the expected results. The last message must be theirs.
func (s *shop) verify() {
	s.t.Helper()
	s.await("SELECT DISTINCT read FROM pgjoin.ledger WHERE join_name <> 'chained'", s.read)
	s.await("SELECT DISTINCT position FROM pgjoin.lanes WHERE stream IS NOT NULL", int64(s.info().State.LastSeq))
	paid := slices.DeleteFunc(slices.Clone(s.joined), func(n int64) bool { return slices.Contains(s.expired, n) })
	for join, want := range map[string][]int64{"near": s.joined, "taken": s.joined, "paid": paid, "chained": paid} {
		s.await("SELECT n FROM "+join+".results ORDER BY n", want...)
	}
	s.await("SELECT count(*) FROM pgjoin.ledger WHERE read <> applied", 0)
	s.await("SELECT count(*) FROM pgjoin.lanes WHERE last_error IS NOT NULL", 0)
}
