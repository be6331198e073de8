package ingest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// The joins read the same events under different keys, and one takes no orders.
const threeJoins = shop + `
  by_parts: {kind: equi, left: {event: payment, key: [parts]}, right: {event: order, key: [order_id]}, partitions: 2}
  twice: {kind: equi, left: payment, right: payment, key: [order_id], partitions: 1}
`

const allLedgers = `SELECT join_name, read, applied, ignored FROM pgjoin.ledger ORDER BY 1`

func (f *fixture) awaitConsumers(want int) {
	f.Helper()
	testenv.Await(f, "the lanes settle on their consumers", func() bool {
		info, err := f.stream.Info(f.Context())
		testenv.Must(f, err)
		return info.State.Consumers == want
	})
}

// paidOrders publishes the orders first to last, each with a payment in as many parts as its number.
func (f *fixture) paidOrders(first, last int) {
	f.Helper()
	for id := first; id <= last; id++ {
		for subject, body := range map[string]string{"order": order(id), "payment": payment(id, id)} {
			testenv.Must(f, f.js.Conn().PublishMsg(&nats.Msg{Subject: f.name + "." + subject, Data: []byte(body)}))
		}
	}
	testenv.Must(f, f.js.Conn().Flush())
}

func TestJoinsAtOnePlaceShareAConsumer(t *testing.T) {
	f := newFixture(t, threeJoins)
	f.paidOrders(1, 100)
	_, stop := f.run(Config{})
	f.await(allLedgers, "(by_parts,200,200,0) (paid,200,200,0) (twice,200,100,100)")
	f.awaitConsumers(1)

	f.paidOrders(101, 200)
	f.await(allLedgers, "(by_parts,400,400,0) (paid,400,400,0) (twice,400,200,200)")
	f.expect(`SELECT (SELECT count(*) FROM paid.results), (SELECT count(*) FROM by_parts.results)`, "(200,200)")
	f.awaitConsumers(1)
	stop()
	f.awaitConsumers(0)
}

func TestABlockedJoinIsLeftBehindAndComesBack(t *testing.T) {
	f := newFixture(t, strings.Replace(threeJoins, "partitions: 3", "partitions: 1", 1))
	f.run(Config{BatchSize: 100})
	f.paidOrders(1, 1)
	f.await(`SELECT min(read) FROM pgjoin.ledger`, "(2)")
	f.awaitConsumers(1)

	blocker, err := f.Pool.Begin(f.Context())
	testenv.Must(t, err)
	defer func() { _ = blocker.Rollback(f.Context()) }()
	_, err = blocker.Exec(f.Context(), `SELECT pgjoin._lock_join('paid')`)
	testenv.Must(t, err)
	// That is more than its queue and the window hold.
	f.paidOrders(2, 2000)
	f.await(allLedgers, "(by_parts,4000,4000,0) (paid,2,2,0) (twice,4000,2000,2000)")
	f.awaitConsumers(2)

	testenv.Must(t, blocker.Rollback(f.Context()))
	f.await(allLedgers, "(by_parts,4000,4000,0) (paid,4000,4000,0) (twice,4000,2000,2000)")
	f.awaitConsumers(1)
	f.expect(`SELECT count(*) FROM pgjoin.lanes WHERE last_error IS NOT NULL OR messages_lost > 0`, "(0)")
}

func TestALaneThatKeepsMovingButStarvesAnotherIsLeftBehind(t *testing.T) {
	f := newFixture(t, shop)
	f.paidOrders(1, 20_000)
	var all taps
	slow, err := all.start(f.Context(), f.js, f.stream, nil, 0, func() bool { return true })
	testenv.Must(t, err)
	defer all.leave(f.Context(), slow)
	slow.mu.Lock()
	fast := slow.attach(slow.at, func() bool { return false })
	slow.mu.Unlock()
	defer all.leave(f.Context(), fast)

	for last := uint64(0); last < 40_000; {
		time.Sleep(holdUpStep * 3 / 4)
		for messages, _ := fast.take(); len(messages) > 0; messages, _ = fast.take() {
			last = messages[len(messages)-1].Seq
		}
		if _, err := slow.take(); errors.Is(err, errLeftBehind) {
			return
		}
	}
	t.Error("the slow lane set the pace to the end")
}
