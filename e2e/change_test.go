package e2e

import (
	_ "embed"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/alterations.yaml
var alterationsYAML string

var alternative = regexp.MustCompile(`«(.*?)\|(.*?)»`)

// versions gives a definition before and after its changes.
func versions(yaml string) (before, after string) {
	return alternative.ReplaceAllString(yaml, "$1"), alternative.ReplaceAllString(yaml, "$2")
}

// sales has corrections, deletes and null keys, and no event is late by more than 60.
func sales(random *rand.Rand, from, to int, extra string) (events []event) {
	for at := from; at < to; at++ {
		id, paid := at/3-random.IntN(5), at-random.IntN(10)
		switch random.IntN(10) {
		case 4:
			events = append(events, event{"payment", fmt.Sprintf(`{"payment_id":"loose%d","order_id":null,"amount":1,"at":%[1]d}`, at)})
		case 0:
			events = append(events, event{"payment", fmt.Sprintf(`{"_op":"delete","payment_id":"p%d","order_id":"o%d"}`, paid, paid/3-paid%4)})
		case 1, 2, 3:
			events = append(events, event{"order", fmt.Sprintf(`{"order_id":"o%d","customer":"c%d","price":%d,"at":%d%s}`,
				id, random.IntN(7), random.IntN(100), at-random.IntN(20), extra)})
		default:
			events = append(events, event{"payment", fmt.Sprintf(`{"payment_id":"p%d","order_id":"o%d","amount":%d,"at":%d}`,
				paid, paid/3-paid%4, random.IntN(100), at-random.IntN(20))})
		}
	}
	return events
}

func (s *system) purge() {
	s.t.Helper()
	stream, err := s.js.Stream(s.t.Context(), s.stream)
	testenv.Must(s.t, err)
	testenv.Must(s.t, stream.Purge(s.t.Context()))
}

// expectViewsOf compares every view of results and aggregates, and the ledgers of the joins on the stream.
func (s *system) expectViewsOf(fresh *system) {
	s.t.Helper()
	s.expectSameAs(fresh, testenv.Column[string](fresh.DB, `SELECT format('%I.%I', schemaname, viewname) FROM pg_views
		WHERE schemaname IN (SELECT name FROM pgjoin._joins) AND viewname NOT IN ('changes', 'pending', 'dead_letters')`)...)
	s.expectSameAs(fresh, "(SELECT * FROM pgjoin.ledger WHERE join_name <> 'chained')",
		"(SELECT join_name, reason, count(*) FROM pgjoin._dead_letters WHERE join_name <> 'chained' GROUP BY 1, 2)")
}

func (s *system) expectSameAs(other *system, relations ...string) {
	s.t.Helper()
	for _, relation := range relations {
		query := "SELECT v::text FROM " + relation + " v"
		surplus := map[string]int{}
		for each, sign := range map[*system]int{s: 1, other: -1} {
			for _, row := range testenv.Column[string](each.DB, query) {
				surplus[row] += sign
			}
		}
		if maps.DeleteFunc(surplus, func(_ string, copies int) bool { return copies == 0 }); len(surplus) > 0 {
			s.t.Errorf("%s has so many copies too many of these rows: %.500s", relation, fmt.Sprint(surplus))
		}
	}
}

// expectFeedsAddUp checks that each feed of whole results comes to its view.
func (s *system) expectFeedsAddUp() {
	s.t.Helper()
	for _, join := range testenv.Column[string](s.DB, "SELECT name FROM pgjoin._joins WHERE spec ? 'feed'") {
		s.Expect(fmt.Sprintf(`SELECT fields, sum(diff) FROM (
			SELECT fields, diff FROM %[1]q.changes WHERE relation = 'results' UNION ALL SELECT to_jsonb(r), -1 FROM %[1]q.results r) every
			GROUP BY 1 HAVING sum(diff) <> 0 LIMIT 5`, join), "")
	}
}

func TestWithTheStreamPurgedEachChangeGivesWhatAFreshJoinDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	first, second := sales(random, 100, 700, ""), sales(random, 700, 1200, `,"note":"new"`)
	before, after := versions(alterationsYAML)
	s, fresh := newSystem(t), newSystem(t)
	fresh.deploy(after)
	s.deploy(before)
	for _, each := range []*system{s, fresh} {
		each.publish(first...)
		each.drain()
	}
	s.purge()

	s.deploy(after)
	s.startWorker()
	staged := testenv.Column[string](s.DB, "SELECT replace(name, '__next', '') FROM pgjoin._joins WHERE name LIKE '%next' ORDER BY name = 'chained__next', 1")
	testenv.Contains(t, "["+strings.Join(staged, " ")+"]", "[filter how match nearest span text window chained]")
	for _, join := range staged {
		s.Run("rebuild", join)
	}
	s.drain()
	s.expectViewsOf(fresh)

	for _, each := range []*system{s, fresh} {
		each.publish(second...)
		each.drain()
	}
	s.expectViewsOf(fresh)
	s.expectFeedsAddUp()
	s.Want(`count(note) > 0 FROM "column".results`)
	s.Run("verify", "text")
	s.Run("status", "--check")
	s.Expect("SELECT sum(messages_lost) FROM pgjoin.lanes", "0")
}

func TestAChangeInPlaceIsShortAndCanBeUndone(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := shopWith(t, "ttl: {pending: 1h}", "changes: true\n    emit: 1ms")
	s.deploy(yaml)
	tr := newTraffic(50)
	s.publish(tr.events...)
	s.drain()
	s.Exec("CREATE VIEW public.mine AS SELECT paid FROM j.results; CREATE INDEX mine ON j._results (paid)")

	for i, edit := range [][2]string{{"customer: text", "customer: text, note: text"}, {"payment_id: r.", "customer: l.customer, payment_id: r."}, {"1ms", "1s"}} {
		yaml = strings.Replace(yaml, edit[0], edit[1], 1)
		s.deploy(yaml)
		files, err := filepath.Glob(filepath.Join(s.Dir, "migrations", fmt.Sprintf("%04d_*", i+2)))
		testenv.Must(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			testenv.Must(t, err)
			if lines := strings.Count(string(text), "\n"); lines > 300 {
				t.Errorf("%s has %d lines", filepath.Base(file), lines)
			}
		}
	}
	s.Expect("SELECT count(*), count(customer) FROM j.results", fmt.Sprint(tr.payments, "|", tr.payments))
	s.expectFeedsAddUp()

	s.Run("migrate", "down", "--steps", "3")
	s.expectTotals(tr)
	s.expectFeedsAddUp()
	s.publish(order("new", "ann"), payment("new", "new", 7))
	s.drain()
	s.Expect("SELECT * FROM j.results WHERE order_id = 'new'", "new|new|7")
	s.Want("count(*) > 0 AND to_regclass('j.mine') IS NOT NULL FROM public.mine")
}

func TestARebuildFromStoredRowsKeepsFrozenResultsOrAsksFirst(t *testing.T) {
	t.Parallel()
	before, after := versions(strings.Replace(shopWith(t, "how: left", "how: «left|full»"), "pending: 1h", "state: 1h", 1) +
		`  q: {ttl: {state: 1h}, query: "select order_id, «sum|max»(amount) as paid from payment group by 1"}`)
	s := newSystem(t)
	s.deploy(before)
	s.Exec("SELECT pgjoin.set_ttl(name, 'state', '1 ms') FROM pgjoin._joins")
	s.publish(order("old", "ann"), payment("p", "old", 5))
	kill := s.startWorker()
	s.Await("SELECT count(*) FROM j.results WHERE NOT EXISTS (SELECT FROM j._payment_rows) AND EXISTS (SELECT FROM q._forgotten)", "1")
	kill()
	s.Exec("DELETE FROM pgjoin._workers; SELECT pgjoin.set_ttl(name, 'state', '1 hour') FROM pgjoin._joins")
	s.publish(payment("q", "unknown", 3), payment("r", "unknown", 4))
	s.drain()
	s.purge()

	s.deploy(after)
	s.expectOutput(false, "starts at message", "rebuild", "j", "--from-stream")
	s.expectOutput(true, "1 result whose rows have expired", "rebuild", "j")
	s.Expect("SELECT * FROM j.results ORDER BY paid", "|q|3\n|r|4\nold|p|5")
	s.Expect("SELECT paid, largest FROM j.customer_totals WHERE customer = 'ann'", "5|5")
	s.expectOutput(false, "some of its rows have expired", "rebuild", "q")
	s.Run("rebuild", "q", "--force")
	s.Expect("SELECT * FROM q.results", "unknown|4")
}

func TestARebuildStopsAtStoredRowsThatFailAndTriesRejectedEventsAgain(t *testing.T) {
	t.Parallel()
	filtered := func(filter string) string { return shopWith(t, "how: left", "filter: "+filter) }
	s := newSystem(t)
	s.deploy(filtered("10 / (r.amount - 1) > 0"))
	s.publish(order("a", "ann"), payment("p", "a", 1), payment("q", "a", 2))
	s.drain()
	s.purge()

	s.deploy(filtered("10 / (r.amount - 2) < 0"))
	for range 2 {
		s.expectOutput(false, "fails on 1 stored row, for example with: division by zero", "rebuild", "j")
	}
	s.deploy(filtered("r.amount < 9"))
	s.Run("rebuild", "j")
	s.Expect("SELECT payment_id FROM j.results ORDER BY 1", "p\nq")
	s.Expect("TABLE j.dead_letters", "")
}

func TestAQueryIsRebuiltFromPartitionsThatStandAtDifferentPlaces(t *testing.T) {
	t.Parallel()
	before, after := versions(shopYAML[:strings.Index(shopYAML, "joins:")] + `joins:
  q: {partitions: 4, query: 'select «order_id|amount % 7» as name, count(*) as n from payment group by 1'}`)
	s := newSystem(t)
	s.deploy(before)
	tr := newTraffic(200)
	s.publish(tr.events[:100]...)
	s.drain()
	gate, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = gate.Rollback(t.Context()) }()
	_, err = gate.Exec(t.Context(), "SELECT pgjoin._lock_now('q', 2)")
	testenv.Must(t, err)
	s.publish(tr.events[100:]...)
	kill := s.startWorker()
	s.Await("SELECT max(seq) FROM pgjoin._positions", fmt.Sprint(len(tr.events)))
	kill()
	s.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
	testenv.Must(t, gate.Rollback(t.Context()))
	s.Exec("DELETE FROM pgjoin._workers")
	s.Expect("SELECT min(seq) FROM pgjoin._positions", "100")

	s.deploy(after)
	s.Run("rebuild", "q")
	s.Expect("SELECT count(*), sum(n), (SELECT read FROM pgjoin.ledger) FROM q.results", fmt.Sprint("7|", tr.payments, "|", len(tr.events)))
	s.Run("verify", "q")
}

func TestAChainsFeedHasTheColumnsThatItUsesAndGainsOthers(t *testing.T) {
	t.Parallel()
	before, after := versions(shopYAML + "  c: {query: 'select order_id«|, paid» from j.results'}")
	s := newSystem(t)
	s.deploy(before)
	s.publish(order("a", "ann"), payment("p", "a", 5))
	s.drain()
	s.Expect("SELECT DISTINCT relation, fields FROM j.changes", `results|{"order_id": "a"}`)

	s.deploy(after)
	s.Run("rebuild", "c")
	s.drain()
	s.Expect("TABLE c.results", "a|5")
}

func TestARowThatComesAgainForANewColumnDoesNotDoubleAFrozenResult(t *testing.T) {
	t.Parallel()
	const chain = "  k: {kind: equi, how: left, left: {join: j}, right: order, key: order_id, partitions: 2, select: {paid: l.paid}}\n"
	s := newSystem(t)
	s.deploy(shopYAML + chain)
	s.Exec("SELECT pgjoin.set_ttl('k', 'state', '1 ms')")
	s.publish(payment("p", "a", 100), order("a", "ann"))
	s.startWorker()
	s.Await("SELECT sum(paid) FROM k.results WHERE NOT EXISTS (SELECT FROM k._j_rows)", "100")

	s.deploy(shopYAML + chain + "  d: {query: 'select payment_id from j.results'}")
	s.drain()
	s.Expect("SELECT sum(paid), (TABLE d.results) FROM k.results", "100|p")
}

func TestWhatTheStoredRowsLackIsReadAgain(t *testing.T) {
	t.Parallel()
	chained := func(value string, edits ...string) string {
		return shopWith(t, append(edits, "ttl: {pending: 1h}", "changes: true")...) + "  c: {query: 'select " + value + " as n from j.results'}"
	}
	wider := []string{"paid: r.amount}", "paid: r.amount, twice: 2 * r.amount}"}
	s := newSystem(t)
	s.deploy(chained("count(*)"))
	s.publish(payment("p", "a", 5), order("a", "ann"))
	s.drain()
	for _, value := range []string{"count(*)", "count(payment_id)", "sum(twice)"} {
		s.deploy(chained(value, wider...))
		s.drain()
		s.Run("rebuild", "c")
	}
	s.Expect("TABLE c.results", "10")

	s.deploy(chained("sum(twice)", append(wider, "customer: text", "client: {type: text, from: customer}", "l.customer", "l.client")...))
	s.Run("rebuild", "j")
	s.Expect("SELECT customer FROM j.customer_totals", "ann")
}
