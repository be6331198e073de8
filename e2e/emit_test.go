package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	unpaidAfter = 2 * time.Second
	// Each order's feed rows, in their order.
	alertsQuery = `SELECT fields ->> 'order_id', string_agg(diff::text, ' ' ORDER BY seq) FROM j.changes
		WHERE relation = 'results' GROUP BY 1 ORDER BY 1`
)

// unpaidYAML defines the orders that have no payment. The entries are added to the join.
func unpaidYAML(entries ...string) string {
	return `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, time: t, fields: {order_id: text, customer: text, t: bigint}}
  payment:
    id: payment_id
    time: t
    fields: {payment_id: text, order_id: text, amount: bigint, t: bigint}
    where: amount > 0
joins:
  j:
    kind: equi
    how: anti
    left: order
    right: payment
    key: order_id
    changes: true
    ` + strings.Join(entries, "\n    ")
}

// With -v this prints the delays behind the bound in docs/time.md.
func TestAnUnpaidOrderAppearsOnASilentStreamAfterItsDeadline(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(unpaidYAML("emit: 2s"))
	s.startWorker()
	s.publish(payment("p1", "paid", 5), order("paid", "ann"))
	s.awaitRead(2)

	// The pauses spread the deadlines over the worker's ticks.
	const orders = 10
	deadlines := map[string]time.Time{}
	for i := range orders {
		id := fmt.Sprint("o", i)
		s.publish(order(id, "bob"))
		deadlines[id] = s.streamState().LastTime.Add(unpaidAfter)
		time.Sleep(80 * time.Millisecond)
	}
	var delays []time.Duration
	for start := time.Now(); len(deadlines) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > testenv.Patience {
			t.Fatalf("these orders never appeared: %v", deadlines)
		}
		for id := range strings.FieldsSeq(s.Query("SELECT order_id FROM j.results")) {
			if deadline, waiting := deadlines[id]; waiting {
				delays = append(delays, time.Since(deadline).Round(time.Millisecond))
				delete(deadlines, id)
			}
		}
	}
	slices.Sort(delays)
	t.Log("seen after their deadlines by", delays)
	if delays[0] < 0 {
		t.Errorf("an order appeared %v before its deadline", -delays[0])
	}

	s.publish(payment("p2", "o0", 5))
	want := "o0|1 -1"
	for i := 1; i < orders; i++ {
		want += fmt.Sprintf("\no%d|1", i)
	}
	s.Await(alertsQuery, want)
	s.Expect("SELECT count(*), min(order_id) FROM j.results", fmt.Sprintf("%d|o1", orders-1))
}

func TestAnOrderWhosePaymentIsInTheBacklogNeverAppears(t *testing.T) {
	t.Parallel()
	// A busy machine may take longer than the deadline to send the payment, which proves nothing.
	var s *system
	for start := time.Now(); s == nil; s = paidDuringAnOutage(t) {
		if time.Since(start) > testenv.Patience {
			t.Fatal("the payment could not be published before its order's deadline")
		}
	}
	time.Sleep(unpaidAfter + time.Second)
	s.Expect(alertsQuery, "")

	s.startWorker()
	s.awaitRead(int(s.streamState().Msgs))
	s.Await("SELECT bool_and(stream_time > (SELECT since + '3s' FROM j.pending)) FROM pgjoin.lanes", "t")
	s.Expect("SELECT order_id FROM j.results", "unpaid")
	s.Expect(alertsQuery, "unpaid|1")
}

// paidDuringAnOutage stores two orders, kills the worker and pays one of them. It returns nil if that took too long.
func paidDuringAnOutage(t *testing.T) *system {
	t.Helper()
	s := newSystem(t)
	s.deploy(unpaidYAML("emit: 2s"))
	kill := s.startWorker()
	s.Await("SELECT stream_time IS NOT NULL FROM pgjoin.lanes", "t")
	s.publish(order("paid", "ann"), order("unpaid", "bob"))
	s.Await("SELECT count(*) FROM j.pending", "2")
	kill()

	// The refunds fill the partition's first batches after the outage.
	s.publish(append(slices.Repeat([]event{payment("refund", "paid", -1)}, 2500), payment("p1", "paid", 5))...)
	if state := s.streamState(); state.LastTime.Sub(state.FirstTime) >= unpaidAfter {
		return nil
	}
	return s
}

const failuresQuery = `SELECT reason, event, key ->> 'order_id', fields ->> 'customer', detail LIKE '%"many"%' FROM j.dead_letters`

func TestARowThatFailsWhenItIsEmittedStopsNothing(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(unpaidYAML("emit: 500ms", "partitions: 1", "select: {order_id: l.order_id, customer: l.customer::int}"))
	s.startWorker()
	s.publish(order("a", "1"), order("bad", "many"), order("c", "3"))
	s.Await(failuresQuery, "failed|order|bad|many|t")

	s.publish(order("d", "4"))
	s.Await("SELECT order_id, customer FROM j.results ORDER BY 1", "a|1\nc|3\nd|4")
	s.Expect(failuresQuery, "failed|order|bad|many|t")
	s.Expect("SELECT read, applied, rejected FROM pgjoin.ledger", "4|3|1")
}

func TestARowThatFailsWhenItIsReleasedStopsNothing(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(unpaidYAML("delay: 10", "partitions: 1", "select: {order_id: l.order_id, customer: l.customer::int}"))
	s.startWorker()
	orderAt := func(id, customer string, at int) event {
		return event{"order", fmt.Sprintf(`{"order_id":%q,"customer":%q,"t":%d}`, id, customer, at)}
	}
	s.publish(orderAt("a", "1", 1), orderAt("bad", "many", 2), orderAt("c", "3", 3))
	s.awaitRead(3)
	s.Expect("SELECT (SELECT count(*) FROM j.results), (SELECT count(*) FROM j.dead_letters)", "0|0")

	// The order that releases the bad one is not to blame, and is released in its turn.
	s.publish(orderAt("d", "4", 20))
	s.Await(failuresQuery, "failed|order|bad|many|t")
	s.publish(orderAt("held", "5", 30))
	s.Await("SELECT order_id, customer FROM j.results ORDER BY 1", "a|1\nc|3\nd|4")
	s.Expect(failuresQuery, "failed|order|bad|many|t")
	s.Expect("SELECT read, applied, rejected FROM pgjoin.ledger", "5|4|1")
}

func TestTheChangesTTLDeletesFeedRowsButNoResults(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(unpaidYAML("partitions: 1"))
	s.startWorker()
	s.publish(order("a", "ann"), order("b", "bob"))
	s.Await(alertsQuery, "a|1\nb|1")

	s.deploy(unpaidYAML("partitions: 1", "ttl: {changes: 500ms}"))
	s.Await("SELECT count(*) FROM j._changes", "0")
	s.Expect("SELECT count(*) FROM j.results", "2")

	// The numbering goes on, so a reader can tell that it has missed rows.
	s.Exec("SELECT pgjoin.set_ttl('j', 'changes', 'forever')")
	s.publish(order("c", "cat"))
	s.Await("SELECT seq, fields ->> 'order_id' FROM j.changes", "3|c")
}
