package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// alertYAML passes each order's total through so many links, and then alerts on those without a shipment.
func alertYAML(links int, emit string) string {
	yaml := `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {fields: {order_id: text, customer: text, extra: jsonb}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
  shipment: {fields: {order_id: text}}
joins:
  link0:
    {kind: one_to_many, how: left, left: order, right: payment, key: order_id, partitions: 2, changes: true,
     select: {order_id: l.order_id, note: l.extra -> 'note', paid: r.amount}}
`
	for i := 1; i < links; i++ {
		yaml += fmt.Sprintf(`  link%d: {kind: equi, how: left, left: {join: link%d}, right: shipment, key: order_id, partitions: 2, changes: true,
     select: {order_id: l.order_id, note: l.note, paid: l.paid}}
`, i, i-1)
	}
	return yaml + fmt.Sprintf(`  j: {kind: one_to_many, how: anti, left: {join: link%d}, right: shipment, key: order_id, partitions: 2,
     emit: %s, changes: true, select: {order_id: l.order_id, note: l.note}}
`, links-1, emit)
}

func TestAnUpstreamUpdateNeitherRetractsAnAlertNorRestartsItsTimer(t *testing.T) {
	t.Parallel()
	// One upstream batch then changes more rows than a page of the feed holds.
	const orders = 2000
	var placed, paid, corrected []event
	for i := range orders {
		id := fmt.Sprint(i)
		placed, paid, corrected = append(placed, order(id, "ann")), append(paid, payment("p", id, 1)), append(corrected, payment("p", id, 5))
	}
	for _, c := range []struct {
		name          string
		links         int
		before, after []event
		total         int
	}{
		{"another result for the key", 1, placed, paid, orders},
		{"a correction two joins away", 2, slices.Concat(paid, placed), corrected, 5 * orders},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSystem(t)
			s.deploy(alertYAML(c.links, "1s"))
			s.publish(c.before...)
			kill := s.startWorker()
			s.Await("SELECT count(*) FROM j.results", fmt.Sprint(orders))
			kill()
			s.Exec("DELETE FROM pgjoin._workers") // spares the wait for the leases to run out

			s.publish(c.after...)
			s.drain()
			s.Expect(fmt.Sprintf("SELECT sum((_fields).paid) FROM j._link%d_rows", c.links-1), fmt.Sprint(c.total))
			s.Expect("SELECT diff, count(*) FROM j.changes GROUP BY 1", fmt.Sprint("1|", orders))
		})
	}
}

func TestAChainKeepsAJSONNullAndDatesItsFeedByTheCause(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(alertYAML(2, "early"))
	s.publish(event{"order", `{"order_id":"json","extra":{"note":null}}`}, event{"order", `{"order_id":"sql"}`})
	s.drain()
	s.Expect("SELECT order_id, note, note IS NULL FROM j.results ORDER BY 1", "json|null|f\nsql||t")
	s.Expect("SELECT fields FROM j.changes ORDER BY 1", `{"note": null, "order_id": "json"}`+"\n"+`{"note": null, "order_id": "sql"}`)
	s.Expect("SELECT bool_and(effect.at >= cause.at) FROM link0.changes cause JOIN j.changes effect ON cause.fields @> effect.fields", "t")
}

func TestAChainSetsAsideARowTooLargeForAWorker(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(alertYAML(1, "early"))
	s.publish(order("a", "ann"))
	s.drain()
	s.Run("pause", "j")
	s.publish(payment("p", "a", 1))
	kill := s.startWorker()
	s.Await("SELECT paid FROM link0.results", "1")
	// An expression could make the row as large, but would take much longer.
	s.Exec("UPDATE link0._changes SET fields = fields || jsonb_build_object('note', repeat('x', 32 << 20)) WHERE fields ->> 'paid' = '1'")
	kill()
	s.Exec("DELETE FROM pgjoin._workers")
	s.Run("resume", "j")
	s.drain()
	s.Expect("SELECT count(*) FROM j.results", "0")
	s.Expect("SELECT reason, detail FROM j.dead_letters", "invalid|the row takes more than 32 MB, which is too much for a chain")
}

func TestADrainFiresTheTimersThatRanOutOnASilentStream(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(alertYAML(2, "3s"))
	s.publish(order("a", "ann"))
	s.drain()
	s.Await("SELECT bool_and(stream_time < now() - interval '4 s') FROM pgjoin._positions", "t")
	s.drain()
	s.Expect("SELECT order_id FROM j.results", "a")
}

func TestEveryLinkBeforeATimerPassesStreamTimeOn(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := alertYAML(2, "1s")
	s.deploy(yaml[:strings.Index(yaml, "  j:")])
	s.startWorker()
	s.publish(order("a", "ann"))
	s.Await("SELECT count(*) FROM link1.results", "1")
	s.deploy(yaml)
	s.Await("SELECT order_id FROM j.results", "a")

	// By stream time, so that a slow machine does not matter: the link takes several steps for each second that passes.
	const streamTime = "SELECT min(stream_time) FROM pgjoin._partitions WHERE join_name = 'link1'"
	var last time.Time
	testenv.Await(t, "the link takes a step of under half a second", func() bool {
		before := last
		testenv.Must(t, s.Pool.QueryRow(t.Context(), streamTime).Scan(&last))
		return last.After(before) && last.Sub(before) < 500*time.Millisecond
	})
}

// BenchmarkChainedTimeouts gives the median time from an alert's deadline to its appearance, behind one link and behind four.
func BenchmarkChainedTimeouts(b *testing.B) {
	const orders, emit = 40, 2 * time.Second
	medians := map[int]time.Duration{}
	for b.Loop() {
		for _, links := range []int{1, 4} {
			s := newSystem(b)
			s.deploy(strings.ReplaceAll(alertYAML(links, "2s"), "partitions: 2", "partitions: 8"))
			kill := s.startWorker()
			s.publish(order("first", "ann"))
			s.Await("SELECT count(*) FROM j.results", "1")
			deadlines := map[string]time.Time{}
			var delays []time.Duration
			for next := time.Now(); len(delays) < orders; time.Sleep(10 * time.Millisecond) {
				if n := len(deadlines) + len(delays); n < orders && time.Now().After(next) {
					s.publish(order(fmt.Sprint(n), "ann"))
					deadlines[fmt.Sprint(n)], next = s.streamState().LastTime.Add(emit), time.Now().Add(330*time.Millisecond)
				}
				for id := range strings.FieldsSeq(s.Query("SELECT order_id FROM j.results")) {
					if deadline, waiting := deadlines[id]; waiting {
						delays = append(delays, time.Since(deadline))
						delete(deadlines, id)
					}
				}
			}
			kill()
			slices.Sort(delays)
			medians[links] = delays[orders/2]
		}
	}
	b.ReportMetric(float64(medians[1].Milliseconds()), "ms-behind-1")
	b.ReportMetric(float64(medians[4].Milliseconds()), "ms-behind-4")
	b.ReportMetric(float64((medians[4]-medians[1]).Milliseconds())/3, "ms/link")
}
