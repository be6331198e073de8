package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const sharesQuery = `SELECT string_agg(n::text, ' ') FROM (SELECT count(owner) AS n FROM pgjoin.lanes GROUP BY owner) shares`

// inLanes splits the source of a definition that reads all of $STREAM.
func inLanes(yaml string, count int) string {
	return strings.Replace(yaml, "[$STREAM.>]", fmt.Sprintf("[$STREAM.>], lanes: {count: %d, token: 3}", count), 1)
}

func (e event) under(key string) event { return event{e.name + "." + key, e.body} }

var remedy = regexp.MustCompile(`nats stream edit (\w+) (?:--no-transform|--transform-source '(\S+)' --transform-destination '(\S+)')`)

func (s *system) repairStream() {
	s.t.Helper()
	s.repairAfter("worker", "--drain")
}

// repairAfter expects a command to refuse the stream, and does what the refusal says.
func (s *system) repairAfter(args ...string) {
	s.t.Helper()
	output, err := s.Try(args...)
	command := remedy.FindStringSubmatch(output)
	if err == nil || command == nil {
		s.t.Fatalf("want a refusal with a remedy, got %v:\n%s", err, output)
	}
	s.transform(command[1], command[2], command[3])
}

func (s *system) transform(stream, from, to string) {
	s.t.Helper()
	config := jetstream.StreamConfig{Name: stream, Subjects: []string{stream + ".>"}}
	if from != "" {
		config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: from, Destination: to}
	}
	_, err := s.js.UpdateStream(s.t.Context(), config)
	testenv.Must(s.t, err)
}

// tally makes orders and payments and corrects them, and knows each payment's last amount. So a key whose events
// were read out of order shows in the results.
type tally struct {
	random *rand.Rand
	// paid has the amounts of each order's payments.
	paid map[string][]int
	sent int
}

func newTally() *tally { return &tally{random: rand.New(rand.NewPCG(3, 4)), paid: map[string][]int{}} }

// next has two payments or corrections for each of n orders, most of which are known already.
func (b *tally) next(n int) (events []event) {
	for range n {
		id := fmt.Sprint("o", b.random.IntN(20+b.sent/20))
		isNew := b.paid[id] == nil
		for range 2 {
			i := b.random.IntN(min(len(b.paid[id])+1, 4))
			if i == len(b.paid[id]) {
				b.paid[id] = append(b.paid[id], 0)
			}
			b.paid[id][i] += 1 + b.random.IntN(100)
			events = append(events, payment(fmt.Sprint("p", i), id, b.paid[id][i]).under(id))
		}
		if isNew {
			events = append(events, order(id, "c").under(id))
		}
	}
	b.sent += len(events)
	return events
}

func (s *system) expectTally(b *tally) {
	s.t.Helper()
	var results, totals []string
	var all int
	for _, id := range slices.Sorted(maps.Keys(b.paid)) {
		var sum int
		for i, amount := range b.paid[id] {
			results, sum = append(results, fmt.Sprintf("%s|p%d|%d", id, i, amount)), sum+amount
		}
		totals, all = append(totals, fmt.Sprintf("%s|%d|%d", id, sum, len(b.paid[id]))), all+sum
	}
	s.Expect(ledgerSQL, fmt.Sprintf("%d|%[1]d|0|0|0|0", b.sent))
	s.Expect(`SELECT order_id, payment_id, paid FROM j.results ORDER BY order_id COLLATE "C", 2`, strings.Join(results, "\n"))
	s.Expect(`SELECT order_id, paid, payments FROM j.order_totals ORDER BY order_id COLLATE "C"`, strings.Join(totals, "\n"))
	s.Expect("SELECT paid FROM j.customer_totals", fmt.Sprint(all))
	s.Expect("SELECT count(*) FROM j.pending", "0")
	s.Expect("SELECT sum(messages_lost) FROM pgjoin.lanes", "0")
}

func TestEightLanesAreSharedByOneFourAndTwoWorkers(t *testing.T) {
	t.Parallel()
	s, b := newSystem(t), newTally()
	s.deploy(inLanes(shopYAML, 8))
	s.repairStream()
	loadUntil := func(shares string) {
		t.Helper()
		for deadline := time.Now().Add(testenv.Patience); s.Query(sharesQuery) != shares; time.Sleep(50 * time.Millisecond) {
			if s.publish(b.next(50)...); time.Now().After(deadline) {
				s.Expect(sharesQuery, shares)
			}
		}
		// The next change comes while these workers are busy.
		s.publish(b.next(2000)...)
		s.awaitRead(b.sent - 2000)
		s.Expect(sharesQuery, shares)
	}

	killFirst := s.startWorker()
	loadUntil("8")
	killSecond := s.startWorker()
	s.startWorker()
	s.startWorker()
	loadUntil("2 2 2 2")
	killFirst()
	killSecond()
	loadUntil("4 4")

	s.awaitRead(b.sent)
	s.expectTally(b)
	s.Expect("SELECT count(*) FROM pgjoin.lanes WHERE position > 0", "8")
}

func TestAKeyStaysInOrderThroughChangesOfTheLaneCount(t *testing.T) {
	t.Parallel()
	s, b := newSystem(t), newTally()
	s.deploy(shopYAML)
	s.publish(b.next(300)...)
	s.drain()
	rebuild := func() {
		t.Helper()
		s.publish(b.next(300)...)
		s.Run("rebuild", "j")
		s.drain()
		s.expectTally(b)
	}
	s.deploy(inLanes(shopYAML, 5))
	s.repairAfter("rebuild", "j")
	rebuild()
	s.deploy(inLanes(shopYAML, 2))
	rebuild()
	s.deploy(shopYAML)
	s.Write("in.jsonl", order("keyless", "c").body)
	s.repairAfter("publish", "--definition", "joins.yaml", "order=in.jsonl")
	rebuild()
}

func TestARunningWorkerStopsWhenTheTransformChanges(t *testing.T) {
	t.Parallel()
	s, b := newSystem(t), newTally()
	s.deploy(inLanes(shopYAML, 2))
	s.repairStream()
	s.startWorker()
	s.publish(b.next(50)...)
	s.awaitRead(b.sent)

	s.transform(s.stream, "", "")
	s.publish(b.next(50)...)
	s.Await("SELECT count(*) FROM pgjoin.lanes WHERE last_error ~ 'nats stream edit'", "2")
	s.repairStream()
	s.publish(b.next(50)...)
	s.awaitRead(b.sent)
	s.expectTally(b)
}

func TestSubjectsThatTheMappingMissesAreReadOnce(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(inLanes(shopYAML, 4))
	s.repairStream()
	s.publish(order("o", "c"), payment("long", "o", 1).under("o"), payment("long", "o", 2).under("o.and.more"), payment("short", "o", 3))
	s.drain()
	s.Expect(ledgerSQL, "4|4|0|0|0|0")
	s.Expect(paymentsSQL, "long=2 short=3")
}

func TestNoDeleteOvertakesARowStoredWithoutItsKeyToken(t *testing.T) {
	t.Parallel()
	s, key := newSystem(t), keyIn(1, 0)
	s.deploy(inLanes(shopYAML, 2))
	s.publish(append(newTraffic(3000).events, order(key, "c"), payment("kept", key, 1), payment("gone", key, 2))...)
	s.repairStream()
	s.publish(payment("gone", key, 2).with(`"_op":"delete"`).under(key))
	s.drain()
	s.Expect(paymentsSQL+" WHERE order_id = '"+key+"'", "kept=1")
}

func TestReplayFindsNewerMessagesInASplitSource(t *testing.T) {
	t.Parallel()
	s, yaml := newSystem(t), inLanes(replayYAML, 4)
	s.deploy(yaml)
	s.publish(order("o", "c").under("o"), paymentAt("early", "o", 1, newLayout).under("o"))
	s.repairStream()
	for _, e := range []event{
		paymentAt("alone", "o", 1, newLayout),
		paymentAt("early", "o", 1, isoLayout).with(`"_op":"delete"`),
		paymentAt("gone", "o", 1, newLayout), paymentAt("gone", "o", 1, isoLayout).with(`"_op":"delete"`),
	} {
		s.publish(e.under("o"))
	}
	s.drain()
	s.Expect("SELECT count(*) FROM j.dead_letters WHERE subject LIKE '"+s.stream+".payment.%'", "3")
	s.deploy(withNewFormat(yaml))
	s.expectReplay(deadletters.Report{Joined: 1, Stale: 2})
	s.Expect(paymentsSQL, "alone=1")
}

func TestRunAndCheckNeedNoSetUpForLanes(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	var lines []string
	for _, key := range []string{"plain", "a.b", "a b", "*", ">", "line\n", "payment", strings.Repeat("k", 900)} {
		for _, e := range []event{payment("p", key, 1), order(key, "c"), payment("p", key, 10)} {
			lines = append(lines, e.with(`"type":"`+e.name+`"`).body)
		}
	}
	// The fixture's streams exist already, and this command is to create its own.
	testenv.Must(t, s.js.DeleteStream(t.Context(), s.stream))
	yaml := strings.ReplaceAll(inLanes(shopYAML, 8), "$STREAM", s.stream)
	s.Write("joins.yaml", yaml)
	s.Write("in.jsonl", strings.Join(lines, "\n"))

	s.Run("check", "joins.yaml", "in.jsonl")
	s.Run("run", "joins.yaml", "in.jsonl", "--database-url", s.URL, "--nats-url", s.js.Conn().ConnectedUrl())
	s.Expect("SELECT count(*), sum(paid) FROM j.results", "8|80")
	s.Expect(ledgerSQL, "24|24|0|0|0|0")
	s.Expect("SELECT count(DISTINCT position) > 3 FROM pgjoin.lanes", "t")
}

func TestAStreamWhoseSubjectsOrLimitsDoNotSuitLanesIsRefused(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(inLanes(shopYAML, 2))
	s.repairStream()
	stream, err := s.js.Stream(t.Context(), s.stream)
	testenv.Must(t, err)
	short, limited := stream.CachedInfo().Config, stream.CachedInfo().Config
	short.Subjects, limited.MaxMsgsPerSubject = []string{s.stream + ".*"}, 10
	for flag, config := range map[string]jetstream.StreamConfig{"--subjects '" + s.stream + ".>'": short, "--max-msgs-per-subject=-1": limited} {
		_, err = s.js.UpdateStream(t.Context(), config)
		testenv.Must(t, err)
		want := "nats stream edit " + s.stream + " " + flag
		if output, err := s.Try("worker", "--drain"); err == nil || !strings.Contains(output, want) {
			t.Errorf("want a refusal with %s, got %v:\n%s", want, err, output)
		}
	}
}
