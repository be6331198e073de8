package streams

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// replicated allows direct gets, as the nats tool does by default.
var replicated = jetstream.StreamConfig{Replicas: 3, AllowDirect: true}

func TestTheLossOfTheLeaderLosesAndRepeatsNothing(t *testing.T) {
	s := newShop(t, replicated)
	w := s.startWorker()
	checkTimes := s.watchStreamTime()
	stop := s.load()
	s.awaitProgress()
	leader, _ := s.roles()
	leader.stop()
	s.awaitProgress()
	leader.start()
	s.awaitProgress()
	stop()
	s.verify()
	w.reports(loss{})
	checkTimes()
	// Time passes again on the silent stream.
	s.await("SELECT count(DISTINCT join_name) FROM pgjoin._positions WHERE join_name <> 'chained' AND stream_time > stored_at", 3)
}

func TestStreamTimeWaitsForAMessageThatAwaitsItsQuorum(t *testing.T) {
	// The outage outlasts the worker's margin of 5 s, and ends before the leader gives up after 10 s.
	const outage, pendingTTL = 7500 * time.Millisecond, 2 * time.Second
	s := newShop(t, replicated)
	leader, followers := s.roles()
	s.project.Setenv("NATS_URL=" + leader.server.ClientURL())
	direct, err := nats.Connect(leader.server.ClientURL())
	testenv.Must(t, err)
	defer direct.Close()
	w := s.startWorker()
	checkTimes := s.watchStreamTime()
	s.sell(200)
	s.verify()
	s.moveAConsumerTo(leader)

	s.sales++
	payment, err := s.send("shop.payment", s.sales)
	testenv.Must(t, err)
	for _, n := range followers {
		n.stop()
	}
	// The leader dates the order now, but cannot store it until a follower is back.
	header := nats.Header{jetstream.MsgIDHeader: {messageID("shop.order", s.sales)}}
	testenv.Must(t, direct.PublishMsg(&nats.Msg{Subject: "shop.order", Header: header, Data: body(s.sales)}))
	time.Sleep(outage)
	for _, n := range followers {
		n.start()
	}
	order, err := s.send("shop.order", s.sales)
	testenv.Must(t, err)
	s.read, s.joined = s.read+2, append(s.joined, s.sales)
	waited := s.storedAt(order).Sub(s.storedAt(payment))
	t.Logf("the order is dated %s after its payment", waited)
	if waited > pendingTTL {
		// A new leader dropped the first attempt, so the payment did wait too long.
		s.expired = []int64{s.sales}
	}

	s.sell(200)
	s.verify()
	s.await("SELECT count(*) FROM paid.dead_letters", int64(len(s.expired)))
	w.reports(loss{})
	checkTimes()
}

func (s *shop) roles() (leader *node, followers []*node) {
	testenv.Eventually(s.t, func() error {
		i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.server.JetStreamIsStreamLeader("$G", "SHOP") })
		if i < 0 {
			return errors.New("the stream has no leader")
		}
		leader, followers = s.nodes[i], slices.Delete(slices.Clone(s.nodes), i, i+1)
		return nil
	})
	return leader, followers
}

// moveAConsumerTo deletes consumers until NATS has put one on a node. A lane whose consumer is on a
// stopped node only fails, and so cannot let time pass.
func (s *shop) moveAConsumerTo(n *node) {
	testenv.Eventually(s.t, func() error {
		placed := 0
		for info := range s.stream.ListConsumers(s.t.Context()).Info() {
			if info.Cluster != nil && info.Cluster.Leader == n.options.ServerName {
				placed++
			} else if info.NumWaiting > 0 {
				_ = s.stream.DeleteConsumer(s.t.Context(), info.Name)
			}
		}
		if placed == 0 {
			return errors.New("no consumer is on the node")
		}
		return nil
	})
}

func (s *shop) storedAt(seq uint64) (at time.Time) {
	testenv.Eventually(s.t, func() error {
		msg, err := s.stream.GetMsg(context.Background(), seq)
		if err == nil {
			at = msg.Time
		}
		return err
	})
	return at
}

// watchStreamTime samples the saved positions. check fails if one's time was past that of the next message.
func (s *shop) watchStreamTime() (check func()) {
	db, err := pgx.Connect(s.t.Context(), s.db.URL)
	testenv.Must(s.t, err)
	reached := map[uint64]time.Time{}
	ctx, cancel := context.WithCancel(s.t.Context())
	var sampler sync.WaitGroup
	sampler.Go(func() {
		defer func() { _ = db.Close(context.Background()) }()
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			var seq uint64
			var at time.Time
			rows, _ := db.Query(ctx, "SELECT seq, max(stream_time) FROM pgjoin._positions WHERE join_name <> 'chained' AND seq > 0 GROUP BY 1")
			_, err := pgx.ForEachRow(rows, []any{&seq, &at}, func() error {
				if at.After(reached[seq]) {
					reached[seq] = at
				}
				return nil
			})
			if err != nil && ctx.Err() == nil {
				s.t.Errorf("sample the positions: %v", err)
				return
			}
		}
	})
	s.t.Cleanup(sampler.Wait)
	return func() {
		cancel()
		sampler.Wait()
		delete(reached, s.info().State.LastSeq)
		if len(reached) == 0 {
			s.t.Error("no position was sampled")
		}
		for seq, at := range reached {
			if ahead := at.Sub(s.storedAt(seq + 1)); ahead > 0 {
				s.t.Errorf("stream time ran %s ahead of message %d", ahead, seq+1)
			}
		}
	}
}
