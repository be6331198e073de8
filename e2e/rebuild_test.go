package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const advertsYAML = `
sources:
  ads: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  click: {source: ads, id: id, time: at, fields: {id: bigint, visitor: bigint, campaign: text, at: bigint}}
  sale: {source: ads, id: id, time: at, fields: {id: bigint, visitor: bigint, amount: bigint, at: bigint}}
joins:
`

// advertsJoin has gaps for its name, its window's end, more columns and more aggregates.
const advertsJoin = `  %s:
    kind: interval
    how: left
    left: click
    right: sale
    key: visitor
    between: [0, %d]
    partitions: 2
    changes: true
    select: {visitor: l.visitor, click: l.id, sale: r.id%s}
    aggregates:
      campaigns: {group_by: {campaign: l.campaign}, values: {revenue: {sum: r.amount}}}
%s`

const advertsChain = "  chained: {kind: equi, left: {join: j}, right: sale, key: visitor, partitions: 1, select: {click: l.click, sale: r.id}}\n"

// keepDoing repeats a step until stop is called, which fails the test if a step did.
func (s *system) keepDoing(step func(n int) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var group errgroup.Group
	group.Go(func() error {
		for n := 0; ctx.Err() == nil; n++ {
			if err := step(n); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	stop = sync.OnceFunc(func() {
		cancel()
		if err := group.Wait(); err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(stop)
	return stop
}

func (s *system) expectEqualQueries(a, b string) {
	s.t.Helper()
	s.Expect(fmt.Sprintf("SELECT count(*) > 0 FROM (%s) a", a), "t")
	s.Expect(fmt.Sprintf("(((%s) EXCEPT ALL (%s)) UNION ALL ((%[2]s) EXCEPT ALL (%[1]s))) LIMIT 5", a, b), "")
}

func (s *system) expectOutput(succeeds bool, want string, args ...string) {
	s.t.Helper()
	if output, err := s.Try(args...); (err == nil) != succeeds || !strings.Contains(output, want) {
		s.t.Fatalf("pgjoin %s ended with %v, and should have printed %q:\n%s", strings.Join(args, " "), err, want, output)
	}
}

func TestALiveJoinGainsAColumnAnAggregateAndAWiderWindow(t *testing.T) {
	t.Parallel()
	const column = ", amount: r.amount"
	const aggregate = "      visitors: {group_by: {visitor: l.visitor}, values: {largest: {max: r.amount}}}\n"
	adverts := func(window int, column, aggregate string) string {
		return advertsYAML + fmt.Sprintf(advertsJoin, "j", window, column, aggregate) + advertsChain
	}
	s := newSystem(t)
	s.deploy(adverts(3, "", ""))
	s.Exec("GRANT USAGE ON SCHEMA j TO PUBLIC; GRANT SELECT ON j.results TO PUBLIC")
	s.Exec("CREATE VIEW public.clicks AS SELECT click, sale FROM j.results")
	kill := s.startWorker()

	stopLoad := s.keepDoing(func(n int) error {
		click := fmt.Appendf(nil, `{"id":%d,"visitor":%d,"campaign":"c%d","at":%d}`, n+1, n/3, n%4, n)
		sale := fmt.Appendf(nil, `{"id":%d,"visitor":%d,"amount":%d,"at":%d}`, n+1, n/3, n%97, n+n%8)
		_, err := s.js.Publish(context.Background(), s.stream+".click", click)
		if err == nil {
			_, err = s.js.Publish(context.Background(), s.stream+".sale", sale)
		}
		return err
	})
	// No click ever leaves a left join, so a view that was half built, or behind the old one, would have fewer.
	var seen int
	stopReading := s.keepDoing(func(n int) error {
		var clicks int
		view := []string{"j.results", "public.clicks"}[n%2]
		err := s.Pool.QueryRow(context.Background(), "SELECT count(DISTINCT click) FROM "+view, pgx.QueryExecModeSimpleProtocol).Scan(&clicks)
		if err == nil && clicks < seen {
			err = fmt.Errorf("%s went from %d clicks to %d", view, seen, clicks)
		}
		seen = clicks
		return err
	})
	awaitMore := func() {
		const read = "SELECT read%s FROM pgjoin.ledger WHERE join_name = 'j'"
		s.Await(fmt.Sprintf(read, " > 40 + "+s.Query(fmt.Sprintf(read, ""))), "t")
	}
	const names = "SELECT string_agg(name, ' ' ORDER BY name) FROM pgjoin._joins"

	awaitMore()
	s.deploy(adverts(3, column, ""))
	s.Expect("SELECT count(amount) = count(sale) AND count(sale) > 0 FROM j.results", "t")
	awaitMore()
	s.deploy(adverts(3, column, aggregate))
	s.Expect("SELECT v.max = r.max FROM (SELECT max(largest) FROM j.visitors) v, (SELECT max(amount) FROM j.results) r", "t")
	s.Expect(names, "chained j")
	awaitMore()
	s.deploy(adverts(6, column, aggregate))
	s.Expect(names, "chained j j__next")
	s.expectOutput(true, "rebuilt j", "rebuild", "j")
	s.Expect(names, "chained j")
	awaitMore()
	stopLoad()
	stopReading()

	s.deploy(adverts(6, column, aggregate) + fmt.Sprintf(advertsJoin, "fresh", 6, column, aggregate) +
		strings.NewReplacer("chained", "fresh_chained", "join: j", "join: fresh").Replace(advertsChain))
	s.drain()
	kill()
	for _, view := range []string{".results", ".campaigns", ".visitors", "_chained.results"} {
		s.expectEqualQueries("TABLE "+strings.TrimPrefix("j"+view, "j_"), "TABLE fresh"+view)
	}
	s.expectEqualQueries("TABLE public.clicks", "SELECT click, sale FROM fresh.results")
	for _, relation := range []string{"results", "visitors"} {
		s.expectEqualQueries(fmt.Sprintf(feedSumSQL, "j", relation), asJSON("j."+relation))
	}
	s.Expect("SELECT DISTINCT min(seq) = 1 AND max(seq) = count(*) FROM j.changes GROUP BY partition", "t")
	s.Expect("SELECT count(DISTINCT (read, applied)) FROM pgjoin.ledger WHERE join_name IN ('j', 'fresh')", "1")
	s.Expect("SELECT has_schema_privilege('public', 'j', 'USAGE'), has_table_privilege('public', 'j.results', 'SELECT'), "+
		"has_table_privilege('public', 'j.dead_letters', 'SELECT')", "t|t|f")
}

func TestRebuildRefusesAStreamThatHasLostItsStartUnlessForced(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(order("a", "ann"), order("b", "bob"), payment("p1", "b", 5), payment("p2", "b", 7))
	s.drain()
	stream, err := s.js.Stream(t.Context(), s.stream)
	testenv.Must(t, err)
	testenv.Must(t, stream.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	s.deploy(shopWith(t, "amount > 0", "amount > 5"))

	const results = "SELECT order_id, paid FROM j.results ORDER BY 1, 2"
	s.expectOutput(false, "starts at message 2", "rebuild", "j")
	s.Expect(results, "a|\nb|5\nb|7")
	s.expectOutput(true, "no worker is running", "rebuild", "j", "--force")
	s.Expect(results, "b|7")
	s.expectOutput(true, "no rebuild waiting", "rebuild", "j")
}

func TestRebuildRefusesAStreamThatWasReplacedUnlessForced(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(order("a", "ann"), order("b", "bob"))
	s.drain()
	s.deploy(shopWith(t, "amount > 0", "amount > 5"))
	stream, err := s.js.Stream(t.Context(), s.stream)
	testenv.Must(t, err)

	testenv.Must(t, s.js.DeleteStream(t.Context(), s.stream))
	s.expectOutput(false, "no longer exists", "rebuild", "j")
	_, err = s.js.CreateStream(t.Context(), stream.CachedInfo().Config)
	testenv.Must(t, err)
	s.expectOutput(false, "re-created or rewound", "rebuild", "j")
	s.publish(order("c", "cy"), order("d", "di"))
	s.expectOutput(false, "re-created or rewound", "rebuild", "j")

	const orders = "SELECT order_id FROM j.results ORDER BY 1"
	s.Expect(orders, "a\nb")
	s.Run("rebuild", "j", "--force")
	s.Expect(orders, "c\nd")
}

func TestPoliciesTriggersAndDefaultsStopASwapOnlyFromOutsideTheJoin(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(order("a", "ann"))
	s.drain()
	s.Exec(`CREATE FUNCTION j.one() RETURNS integer LANGUAGE sql RETURN 1;
		CREATE FUNCTION j.pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`)
	for _, schema := range []string{"j", "public"} {
		s.Exec(fmt.Sprintf(`CREATE TABLE %s.notes (id text, n integer DEFAULT j.one());
			CREATE POLICY known ON %[1]s.notes USING (id IN (SELECT order_id FROM j.results));
			CREATE TRIGGER passing BEFORE INSERT ON %[1]s.notes FOR EACH ROW EXECUTE FUNCTION j.pass()`, schema))
	}
	s.generate(shopWith(t, "amount > 0", "amount > 5"))
	s.expectOutput(false, "trigger passing on j.notes", "migrate", "up")
	s.Exec("DROP TRIGGER passing ON j.notes")
	s.Run("migrate", "up")

	s.expectOutput(false, "with it: default value for public.notes.n, policy known on public.notes, trigger passing on public.notes\n",
		"rebuild", "j")
	s.Exec("DROP TABLE public.notes")
	s.expectOutput(true, "rebuilt j", "rebuild", "j")
}

func TestAFeedCannotBeTurnedOffWhileChangesWaitToBePublished(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML + "    changes: {subject: nowhere.$OTHER}\n")
	s.publish(order("a", "ann"))
	kill := s.startWorker()
	const waiting = "SELECT backlog > 0 FROM pgjoin.feeds"
	s.Await(waiting, "t")
	kill()

	s.generate(shopYAML)
	s.expectOutput(false, "still to be published", "migrate", "up")
	s.Expect(waiting, "t")
	s.Exec("SELECT pgjoin._published('j', id, heads) FROM pgjoin._relay_states")
	s.Run("migrate", "up")
	s.Expect("SELECT to_regclass('j.changes') IS NULL", "t")
}

func TestRebuildingAPausedJoinReadsWhatWaitedAndKeepsThePause(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(order("a", "ann"))
	s.drain()
	s.Run("pause", "j")
	s.publish(order("b", "bob"))
	s.deploy(shopWith(t, "amount > 0", "amount > 5"))

	s.expectOutput(true, "j stays paused", "rebuild", "j")
	s.Expect("SELECT order_id FROM j.results ORDER BY 1", "a\nb")
	s.Expect("SELECT paused FROM pgjoin._joins", "t")
}

func TestAViewThatDoesNotFitStopsTheSwapAndLeavesTheJoinRunning(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.Exec("CREATE VIEW public.amounts AS SELECT paid FROM j.results")
	s.publish(order("a", "ann"))
	s.drain()
	s.deploy(shopWith(t, "amount > 0", "amount > 5", "paid: r.amount}", "amount: r.amount}"))

	s.expectOutput(false, "public.amounts does not fit", "rebuild", "j")
	s.Expect("SELECT paused OR held_until > now() FROM pgjoin._joins WHERE name = 'j'", "f")
	s.Exec("DROP VIEW public.amounts")
	s.Run("rebuild", "j")
	s.Expect("SELECT order_id, amount FROM j.results", "a|")
}

func TestWorkersLeaveAPausedJoinAloneUntilItIsResumed(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML + "  other: {kind: equi, left: order, right: payment, key: order_id, partitions: 1}\n")
	const read = "SELECT read FROM pgjoin.ledger ORDER BY join_name"
	kill := s.startWorker()
	s.publish(order("a", "ann"))
	s.Await(read, "1\n1")

	s.Run("pause", "j")
	s.publish(payment("p1", "a", 5))
	s.expectOutput(true, "paused, so it is not drained", "worker", "--drain")
	s.Expect(read, "1\n2")
	s.expectOutput(false, "the joins are j, other", "pause", "k")

	s.Run("resume", "j")
	s.Await("SELECT paid FROM j.results", "5")

	kill()
	s.Exec("DELETE FROM pgjoin._workers")
	s.expectOutput(false, "no owner", "status", "--check")
	s.Run("pause", "j")
	s.Run("pause", "other")
	s.expectOutput(true, "pgjoin resume j", "status", "--check")
}
