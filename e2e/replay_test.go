package e2e

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/replay.yaml
var replayYAML string

const (
	// The producer changes from the first layout to the second.
	isoLayout, newLayout = time.RFC3339, "02|01|2006 15h04"
	ledgerSQL            = "SELECT read, applied, duplicate, filtered, ignored, rejected FROM pgjoin.ledger"
	paymentsSQL          = "SELECT string_agg(payment_id || '=' || paid, ' ' ORDER BY payment_id) FROM j.results"
)

func withNewFormat(yaml string) string {
	return strings.Replace(yaml, "paid_at: timestamptz", `paid_at: {type: timestamptz, format: ["%Y-%m-%dT%H:%M:%S%z", "%d|%m|%Y %Hh%M"]}`, 1)
}

func paymentAt(id, orderID string, amount int, layout string) event {
	at := time.Date(2024, 3, 1, 0, amount, 0, 0, time.UTC).Format(layout)
	return event{"payment", fmt.Sprintf(`{"payment_id":%q,"order_id":%q,"amount":%d,"paid_at":%q}`, id, orderID, amount, at)}
}

func (e event) with(member string) event {
	return event{e.name, "{" + member + "," + e.body[1:]}
}

func manyPayments(from, to int, layout string) (events []event) {
	for i := from; i < to; i++ {
		events = append(events, paymentAt(fmt.Sprint("p", i), fmt.Sprint("o", i%500), 1+i, layout))
	}
	return events
}

func manyOrders() (events []event) {
	for i := range 500 {
		events = append(events, order(fmt.Sprint("o", i), fmt.Sprint("c", i%20)))
	}
	return events
}

func (s *system) expectReplay(want deadletters.Report, flags ...string) {
	s.t.Helper()
	output, err := s.Try(append([]string{"dead-letters", "replay", "j", "--json"}, flags...)...)
	var got deadletters.Report
	if json.Unmarshal([]byte(output), &got) != nil || got != want || (err != nil) != (want.Rejected+want.Late > 0) {
		s.t.Fatalf("replay %v ended with %v\n got: %swant: %+v", flags, err, output, want)
	}
}

func TestReplayAfterAFormatFixEqualsACleanRun(t *testing.T) {
	t.Parallel()
	s, clean := newSystem(t), newSystem(t)
	clean.deploy(replayYAML)
	clean.startWorker()
	clean.publish(append(manyOrders(), manyPayments(0, 42_000, isoLayout)...)...)

	s.deploy(replayYAML)
	s.startWorker()
	s.publish(append(manyOrders(), manyPayments(0, 1000, isoLayout)...)...)
	s.publish(manyPayments(1000, 41_000, newLayout)...)
	s.Await(ledgerSQL, "41500|1500|0|0|0|40000")

	output, err := s.Try("dead-letters", "ls", "--json")
	testenv.Must(t, err)
	var list struct{ Causes []deadletters.Cause }
	testenv.Must(t, json.Unmarshal([]byte(output), &list))
	if c := list.Causes; len(c) != 1 || c[0].Count != 40_000 || c[0].Field != "paid_at" || c[0].Example.Seq != 41_500 {
		t.Fatalf("want one cause for all, got %.2000s", output)
	}

	s.deploy(withNewFormat(replayYAML))
	s.publish(manyPayments(41_000, 42_000, newLayout)...)
	s.expectReplay(deadletters.Report{Joined: 40_000})
	s.awaitRead(42_500)
	clean.awaitRead(42_500)
	for range 2 {
		for _, sql := range []string{ledgerSQL, "SELECT * FROM j.totals ORDER BY 1", "SELECT count(*) FROM j.dead_letters",
			"SELECT count(*), sum(hashtext(r::text)) FROM j.results r"} {
			s.Expect(sql, clean.Query(sql))
		}
		s.expectReplay(deadletters.Report{})
	}
}

func TestReplayKeepsWhatIsNewer(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(replayYAML)
	s.publish(order("o", "c"),
		paymentAt("alone", "o", 1, newLayout),
		paymentAt("corrected", "o", 1, newLayout), paymentAt("corrected", "o", 2, isoLayout),
		paymentAt("deleted", "o", 1, newLayout), paymentAt("deleted", "o", 1, isoLayout).with(`"_op":"delete"`),
		paymentAt("filtered", "o", 1, newLayout), paymentAt("filtered", "o", 0, isoLayout),
		paymentAt("newest", "o", 1, isoLayout), paymentAt("newest", "o", 2, newLayout),
		paymentAt("spoilt", "o", 1, newLayout), paymentAt("spoilt", "o", 2, "never"),
		paymentAt("twice", "o", 1, newLayout), paymentAt("twice", "o", 2, newLayout),
		paymentAt("zero", "o", 0, newLayout))
	s.drain()
	s.expectReplay(deadletters.Report{Rejected: 10})
	s.deploy(withNewFormat(replayYAML))

	before := s.Query(ledgerSQL)
	s.expectReplay(deadletters.Report{}, "--event", "order")
	s.expectReplay(deadletters.Report{}, "--reason", "no_key")
	s.expectReplay(deadletters.Report{}, "--since", "2999-01-01")
	s.expectReplay(deadletters.Report{DryRun: true, Joined: 5, Stale: 3, Filtered: 1, Rejected: 1}, "--dry-run")
	s.Expect(ledgerSQL, before)

	s.expectReplay(deadletters.Report{Joined: 5, Stale: 3, Filtered: 1, Rejected: 1})
	s.expectReplay(deadletters.Report{Rejected: 1})
	s.Expect(paymentsSQL, "alone=1 corrected=2 newest=2 spoilt=1 twice=2")
	s.Expect(ledgerSQL, "15|8|4|2|0|1")
	s.Expect("SELECT seq FROM j.dead_letters", "12")
}

func TestReplayLetsVersionsDecide(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := strings.NewReplacer("amount: bigint", "amount: bigint, v: bigint", "where: amount > 0", "version: v").Replace(replayYAML)
	s.deploy(yaml)
	s.publish(order("o", "c"),
		paymentAt("higher", "o", 1, newLayout).with(`"v":2`), paymentAt("higher", "o", 2, isoLayout).with(`"v":1`),
		paymentAt("lower", "o", 1, newLayout).with(`"v":1`), paymentAt("lower", "o", 2, isoLayout).with(`"v":2`),
		paymentAt("same", "o", 1, newLayout).with(`"v":1`), paymentAt("same", "o", 2, isoLayout).with(`"v":1`))
	s.drain()
	s.deploy(withNewFormat(yaml))
	s.expectReplay(deadletters.Report{Joined: 1, Stale: 2})
	s.Expect(paymentsSQL, "higher=1 lower=2 same=2")
}

func TestReplayFallsBackOnStoredRowsWhenTheStreamIsPurged(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(replayYAML)
	s.publish(order("o", "c"), paymentAt("alone", "o", 1, newLayout),
		paymentAt("corrected", "o", 1, newLayout), paymentAt("corrected", "o", 2, isoLayout))
	s.drain()
	stream, err := s.js.Stream(t.Context(), s.stream)
	testenv.Must(t, err)
	testenv.Must(t, stream.Purge(t.Context()))
	s.deploy(withNewFormat(replayYAML))
	s.expectReplay(deadletters.Report{Joined: 1, Stale: 1, Unverified: 2})
	s.Expect(paymentsSQL, "alone=1 corrected=2")
}

func TestReplayKeepsADeadLetterWithItsNewCause(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := strings.NewReplacer("paid: r.amount,", "paid: 1000 / (r.amount - 100),", "where: amount > 0", "time: paid_at",
		"customer: text}", "customer: text, at: timestamptz}\n    time: at",
		"kind: one_to_many", "kind: equi\n    cutoff: 1h").Replace(replayYAML)
	s.deploy(yaml)
	s.publish(order("o", "c").with(`"at":"2024-03-01T00:00:00Z"`), paymentAt("first", "o", 110, isoLayout),
		paymentAt("fails", "o", 100, newLayout), paymentAt("late", "o", 1, newLayout), paymentAt("good", "o", 120, newLayout))
	s.drain()
	s.deploy(withNewFormat(yaml))
	s.expectReplay(deadletters.Report{Joined: 1, Rejected: 2})
	s.expectReplay(deadletters.Report{Rejected: 1, Late: 1})
	s.Expect("SELECT seq, reason, length(body) > 0 FROM j.dead_letters ORDER BY seq", "3|failed|t\n4|late|t")
	s.Expect(ledgerSQL, "5|3|0|0|0|2")
	s.Expect(paymentsSQL, "first=100 good=50")
}

func TestReplayJoinsExpiredRowsFromTheirFields(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(replayYAML + "    ttl: {pending: 200ms}\n")
	s.startWorker()
	s.publish(paymentAt("waited", "o", 1, isoLayout), paymentAt("deleted", "o", 1, isoLayout))
	s.Await("SELECT count(*) FROM j.dead_letters WHERE reason = 'expired'", "2")
	s.publish(order("o", "c"), paymentAt("deleted", "o", 1, isoLayout).with(`"_op":"delete"`))
	s.awaitRead(4)
	s.expectReplay(deadletters.Report{Joined: 1, Stale: 1})
	s.Expect(paymentsSQL, "waited=1")
	s.Expect(ledgerSQL, "5|4|1|0|0|0")
}

func TestReplayRetriesARowThatFailedWhenDue(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(strings.Replace(replayYAML, "kind: one_to_many", "kind: one_to_many\n    how: left\n    emit: 100ms", 1))
	s.Exec("ALTER TABLE j._results ADD CONSTRAINT refuses CHECK (false)")
	s.startWorker()
	s.publish(order("o", "c"))
	s.Await(ledgerSQL, "1|0|0|0|0|1")
	s.expectReplay(deadletters.Report{Rejected: 1})
	s.Expect("SELECT reason FROM j.dead_letters", "failed")
	s.Exec("ALTER TABLE j._results DROP CONSTRAINT refuses")
	s.expectReplay(deadletters.Report{Joined: 1})
	s.Expect("SELECT count(*) FROM j.results", "1")
	s.Expect(ledgerSQL, "1|1|0|0|0|0")
}

func TestAKilledReplayLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	// Without an id, a payment that was applied twice would be two rows.
	yaml := strings.Replace(replayYAML, "    id: [payment_id]\n", "", 1)
	s.deploy(yaml)
	s.publish(append(manyPayments(0, 2500, newLayout), manyOrders()...)...)
	s.drain()
	s.deploy(withNewFormat(yaml))

	// This holds the replay inside its second transaction, after the events were applied.
	gate, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = gate.Rollback(t.Context()) }()
	partition := s.Query("SELECT partition FROM pgjoin._dead_letters WHERE seq = 1500")
	_, err = gate.Exec(t.Context(), "SELECT 1 FROM pgjoin._dead_letters WHERE seq = 1500 AND partition = "+partition+" FOR UPDATE")
	testenv.Must(t, err)
	replay := s.Start("dead-letters", "replay", "j")
	s.Await(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
		AND query LIKE 'SELECT pgjoin._settle_letters%' AND (SELECT rejected FROM pgjoin.ledger) = 1500`, "1")
	testenv.Must(t, replay.Kill())
	if replay.Wait() == nil {
		t.Fatal("the replay ended before it was killed")
	}
	testenv.Must(t, gate.Rollback(t.Context()))
	s.Expect(ledgerSQL, "3000|1500|0|0|0|1500")

	s.expectReplay(deadletters.Report{Joined: 1500})
	s.Expect(ledgerSQL, "3000|3000|0|0|0|0")
	s.Expect("SELECT count(*), count(DISTINCT payment_id) FROM j.results", "2500|2500")
}
