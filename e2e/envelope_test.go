package e2e

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

// changesYAML takes the join's own keys. Its select fails for an amount of 0.
const changesYAML = `
sources:
  db: {stream: $STREAM, subjects: [$STREAM.>], envelope: debezium}
events:
  orders: {id: order_id, fields: {order_id: bigint}}
  payments:
    id: id
    version: lsn
    fields: {id: bigint, order_id: bigint, amount: bigint, lsn: {type: bigint, from: $.source.lsn}}
joins:
  j: {%s}
`

const paidOrders = `kind: one_to_many, left: orders, right: payments, key: order_id,
    select: {id: r.id, order_id: l.order_id, share: 100 / r.amount}`

// changeLog is a table's history as Debezium would send it.
type changeLog []ingest.Stored

func (l *changeLog) add(op, table, before, after string) {
	seq := len(*l) + 1
	body := fmt.Sprintf(`{"op":%q,"source":{"table":%q,"lsn":%d},"before":%s,"after":%s}`, op, table, seq, before, after)
	*l = append(*l, ingest.Stored{Message: catalog.Message{Subject: "db", Body: []byte(body)}, Seq: uint64(seq), StoredAt: logStart})
}

func paymentRow(id, order, amount int) string {
	return fmt.Sprintf(`{"id":%d,"order_id":%d,"amount":%d}`, id, order, amount)
}

// applyWithRestarts starts the reader afresh after every commit.
func (s *system) applyWithRestarts(log changeLog, batchSize int) {
	s.t.Helper()
	joins, err := procedures.Load(s.t.Context(), s.Pool)
	testenv.Must(s.t, err)
	crash := errors.New("crash")
	var last string
	options := ingest.LogOptions{BatchSize: batchSize, AfterBatch: func(int) error {
		if now := s.Query("SELECT sum(seq) FROM pgjoin._positions"); now != last {
			last = now
			return crash
		}
		return nil
	}}
	for err = crash; errors.Is(err, crash); {
		err = ingest.ApplyLog(s.t.Context(), joins[0], 0, log, options)
	}
	testenv.Must(s.t, err)
}

func TestAnUpdateOfTheKeyMovesItsRowAndCountsOnce(t *testing.T) {
	t.Parallel()
	var log changeLog
	for order := range 8 {
		log.add("r", "orders", "null", fmt.Sprintf(`{"order_id":%d}`, order))
	}
	for id := 1; id <= 2; id++ {
		log.add("c", "payments", "null", paymentRow(id, 0, 5))
		for order := range 7 {
			log.add("u", "payments", paymentRow(id, order, 5), paymentRow(id, order+1, 5))
		}
	}
	log.add("u", "payments", paymentRow(1, 7, 5), paymentRow(3, 7, 10))
	log.add("u", "payments", paymentRow(2, 7, 5), paymentRow(2, 6, 0))
	log.add("u", "payments", paymentRow(4, 1, 5), paymentRow(4, 2, 50))

	for _, c := range []struct{ partitions, batchSize int }{{1, 1}, {1, 1000}, {3, 2}, {3, 1000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s := newSystem(t)
			s.deploy(fmt.Sprintf(changesYAML, fmt.Sprintf("%s, partitions: %d", paidOrders, c.partitions)))
			s.applyWithRestarts(log, c.batchSize)
			s.Expect("SELECT id, order_id, share FROM j.results ORDER BY id", "3|7|10\n4|2|2")
			s.Expect("SELECT reason FROM j.dead_letters", "failed")
			s.Expect("SELECT read, applied, duplicate, rejected FROM pgjoin.ledger", fmt.Sprintf("%d|%d|0|1", len(log), len(log)-1))
		})
	}
}

func TestAMoveOnOneSideOfASelfJoinLeavesTheOther(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(fmt.Sprintf(changesYAML, `kind: equi, left: {event: payments, key: order_id}, right: {event: payments, key: amount},
    select: {a: l.id, b: r.id}`))
	var log changeLog
	log.add("c", "payments", "null", paymentRow(1, 10, 20))
	log.add("c", "payments", "null", paymentRow(2, 20, 10))
	log.add("c", "payments", "null", paymentRow(3, 40, 30))
	log.add("u", "payments", paymentRow(1, 10, 20), paymentRow(1, 30, 20))
	s.applyWithRestarts(log, 1)
	s.Expect("SELECT a, b FROM j.results ORDER BY a", "1|3\n2|1")
	s.Expect("SELECT read, applied, duplicate FROM pgjoin.ledger", "4|4|0")
}

func TestAWorkerJoinsCloudEventsWithDebeziumChanges(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(`
sources:
  db: {stream: $STREAM, subjects: [$STREAM.>], envelope: debezium}
  shop: {stream: $OTHER, subjects: [$OTHER.>], envelope: cloudevents}
events:
  order:
    source: shop
    fields: {order_id: {type: bigint, from: order.number}, at: {type: timestamptz, from: $.time}}
  payments: {source: db, id: id, fields: {id: bigint, order_id: bigint}}
joins:
  j: {kind: one_to_many, left: order, right: payments, key: order_id, select: {id: r.id, at: l.at}}
`)
	s.publishTo(s.otherStream, []event{
		{"x", `{"specversion":"1.0","type":"com.shop.order","time":"2024-01-01T00:00:00Z","data":{"order":{"number":1}}}`},
	})
	_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: s.otherStream + ".x", Data: []byte(`{"order":{"number":2}}`),
		Header: nats.Header{"ce-specversion": {"1.0"}, "ce-type": {"com.shop.order"}, "ce-time": {"2024-01-02T00:00:00Z"}}})
	testenv.Must(t, err)
	var log changeLog
	for id := 1; id <= 3; id++ {
		log.add("c", "payments", "null", paymentRow(id, 1, 5))
	}
	log.add("u", "payments", paymentRow(2, 1, 5), paymentRow(2, 2, 5))
	log.add("d", "payments", paymentRow(3, 1, 5), "null")
	log.add("d", "payments", paymentRow(1, 0, 0), "null")
	for _, change := range log {
		s.publish(event{"x", string(change.Body)})
	}
	s.publish(event{"x", ""})
	s.drain()
	s.Expect("SELECT id, (at AT TIME ZONE 'UTC')::date FROM j.results ORDER BY id", "2|2024-01-02")
	s.Expect("SELECT read, applied, ignored, rejected FROM pgjoin.ledger", "9|8|1|0")
}
