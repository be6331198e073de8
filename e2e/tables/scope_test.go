package tables

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const payments = `
events:
  orders:   {id: id, time: t, fields: {id: bigint, t: bigint}}
  payments: {id: id, time: t, SCOPE fields: {id: bigint, order_id: bigint, t: bigint, v: bigint}}
joins:
  j: {kind: equi, left: {event: orders, key: id}, right: {event: payments, key: order_id}, select: {o: l.id, p: r.id}, OPTIONS}
`

// deployPayments may be called again, with the same source.
func (r *rig) deployPayments(source, scope, options string) {
	r.Helper()
	r.deploy(source + strings.NewReplacer("SCOPE", scope, "OPTIONS", options).Replace(payments))
}

func (r *rig) joins(want string, payments ...string) {
	r.Helper()
	for _, body := range payments {
		r.publish("payments", body)
	}
	r.pgjoin("worker --drain")
	r.Expect("TABLE j.results ORDER BY 1, 2", want)
}

// newOrders deploys the join of payments, and publishes three orders.
func newOrders(t *testing.T, scope, options string) (r *rig, source string) {
	t.Helper()
	r = newRig(t, "")
	source = r.withStream()
	r.deployPayments(source, scope, options)
	r.publish("orders", `[{"id": 1, "t": 100}, {"id": 2, "t": 100}, {"id": 3, "t": 100}]`)
	return r, source
}

func TestTheScopeOfAnIdChangesInPlace(t *testing.T) {
	t.Parallel()
	r, source := newOrders(t, "", "partitions: 2")
	r.joins("1|7\n2|7", `{"id": 7, "order_id": 1}`, `{"id": 7, "order_id": 2}`)

	r.deployPayments(source, "id_scope: stream,", "partitions: 2")
	r.joins("3|7", `{"id": 7, "order_id": 3}`)
	r.joins("", `{"id": 7, "_op": "delete"}`, `{"id": 7, "_op": "delete"}`)
	r.Expect("SELECT read, applied, duplicate FROM pgjoin.ledger", "8|7|1")
}

func TestOfEqualVersionsADeleteWinsAndAMoveDoesNot(t *testing.T) {
	t.Parallel()
	r, _ := newOrders(t, "id_scope: stream, version: v,", "partitions: 2")
	at := func(order, version int) string {
		return fmt.Sprintf(`{"id": 7, "order_id": %d, "v": %d}`, order, version)
	}
	r.joins("2|7", at(1, 5), at(2, 5), at(3, -4))
	r.joins("1|7", at(1, 5))
	r.joins("", `{"id": 7, "_op": "delete"}`, at(2, 5))
	r.joins("", at(3, 5), `{"id": 8, "v": 2, "_op": "delete"}`)
	r.joins("3|7", at(3, 6), `{"id": 8, "order_id": 1, "v": 1}`)
}

func TestARowPastTheCutoffStaysAndItsMoveIsLate(t *testing.T) {
	t.Parallel()
	r, _ := newOrders(t, "id_scope: stream,", "partitions: 2, cutoff: 10")
	r.joins("1|7\n1|8", `{"id": 7, "order_id": 1, "t": 100}`, `{"id": 8, "order_id": 1, "t": 120}`)
	r.joins("1|7\n1|8", `{"id": 7, "order_id": 2, "t": 121}`, `{"id": 7, "_op": "delete"}`, `{"id": 8, "order_id": 2, "t": 90}`)
	r.Expect("SELECT reason, count(*) FROM j.dead_letters GROUP BY 1", "late|3")
}

func TestAReplayedLetterMovesItsRowUnlessThatHasMovedSince(t *testing.T) {
	t.Parallel()
	r, source := newOrders(t, "id_scope: stream,", "partitions: 2")
	r.joins("1|7\n1|9\n3|8", `[{"id": 7, "order_id": 1}, {"id": 8, "order_id": 1}, {"id": 9, "order_id": 1}]`,
		`{"id": 7, "order_id": 2, "v": "?"}`, `{"id": 8, "order_id": 2, "v": "?"}`, `{"id": 8, "order_id": 3}`, `{"id": 9, "v": "?", "_op": "delete"}`)
	r.deployPayments(source, `id_scope: stream, null_values: ["?"],`, "partitions: 2")
	testenv.Contains(t, r.pgjoin("dead-letters replay j"), "2 joined, 1 stale")
	r.joins("2|7\n3|8")
}

func TestADeleteFindsItsRowWhateverDebeziumPutsInTheOtherColumns(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.deployPayments(r.withDebezium(), "version: v,", "partitions: 2, cutoff: 10")
	change := func(table, op, row string) string {
		return fmt.Sprintf(`{"op": %q, "source": {"table": %q}, %q: %s}`, op, table, map[string]string{"c": "after", "d": "before"}[op], row)
	}
	r.joins("1|7", change("orders", "c", `{"id": 1, "t": 100}`), change("payments", "c", `{"id": 7, "order_id": 1, "t": 100, "v": 4}`))
	r.joins("1|7", change("payments", "d", `{"id": 7, "order_id": 1, "t": 100, "v": 3}`))
	r.joins("", change("payments", "d", `{"id": 7, "order_id": 5, "t": 2, "v": 1, "status": "new"}`))
	r.Expect("SELECT read, applied, duplicate FROM pgjoin.ledger", "4|3|1")
}

func TestAWorkerLooksAgainForARowThatAReplayHasMoved(t *testing.T) {
	t.Parallel()
	r, source := newOrders(t, "id_scope: stream,", "partitions: 2")
	r.joins("1|7", `{"id": 7, "order_id": 1}`, `{"id": 7, "order_id": 2, "v": "?"}`)
	r.deployPayments(source, `id_scope: stream, null_values: ["?"],`, "partitions: 2")
	r.Start("worker")
	r.publish("payments", `{"id": 8, "order_id": 1}`)
	r.Await("SELECT count(*) FROM j.results", "2")

	commit := r.begin("SELECT FROM pgjoin._dead_letters FOR UPDATE")
	replay := r.Start("dead-letters", "replay", "j")
	r.Await("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%settle_letters%' AND datname = current_database()", "1")
	r.publish("payments", `{"id": 7, "order_id": 3}`)
	r.Await("SELECT count(*) > 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()", "t")
	commit()
	testenv.Must(t, replay.Wait())
	r.Await("TABLE j.results ORDER BY 1", "1|8\n3|7")
}

func TestReplayKeepsTheOrderOfElementsAndOfCopies(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	yaml := r.withDebezium() + `
events: {notes: {fields: {n: bigint}}, last: {id: id, fields: {id: bigint, n: bigint, bad: bigint}}}
joins: {j: {query: "select n from notes union all select n from last"}}`
	r.deploy(yaml)
	var changes []string
	for n := range 21 {
		changes = append(changes, fmt.Sprintf(`{"op": "u", "source": {"table": "last"}, "after": {"id": 1, "n": %d, "bad": "?"}}`, n))
	}
	r.publish("db", "["+strings.Join(changes, ",")+"]")
	for _, change := range []string{`"c", "after": {"n": 1}`, `"u", "before": {"n": 1}, "after": {"n": "?"}`,
		`"u", "before": {"n": "?"}, "after": {"n": 2}`, `"u", "before": {"n": 2}, "after": {"n": 3}`} {
		r.publish("db", `{"source": {"table": "notes"}, "op": `+change+"}")
	}
	r.pgjoin("worker --drain")
	r.deploy(strings.ReplaceAll(yaml, "fields:", `null_values: ["?"], fields:`))
	r.pgjoin("dead-letters replay j")
	r.Expect("TABLE j.results ORDER BY 1", "3\n20")
}

func TestAnExpiredVersionMakesNothingStale(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.deployPayments(r.withStream(), "id_scope: stream, version: v,", "partitions: 2, how: right, ttl: {state: 1s}")
	r.joins("|7", `{"id": 7, "order_id": 1, "v": 5}`)
	time.Sleep(1500 * time.Millisecond)
	r.publish("payments", `{"id": 7, "order_id": 2, "v": 1}`)
	r.pgjoin("worker --drain")
	r.Expect("SELECT applied FROM pgjoin.ledger", "2")
}
