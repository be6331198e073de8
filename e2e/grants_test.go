package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/api"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// grantedYAML adds a published feed, a chain and an `into` table to the shop.
var grantedYAML = shopYAML + `    changes: {subject: feed.orders}
  shares:
    kind: equi
    left: {join: j, aggregate: order_totals}
    right: order
    key: [order_id]
    select: {order_id: l.order_id, customer: r.customer, paid: l.paid}
    into: {table: public.paid_shares, key: [order_id]}
`

// withNewRole gives the system as a role with no privileges sees it. The role's name needs quoting.
func (s *system) withNewRole(kind string) (view *system, name string) {
	s.t.Helper()
	name, password := kind+` "x"; `+testenv.Name(s.t), testenv.Name(s.t)
	quoted := pgx.Identifier{name}.Sanitize()
	s.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", quoted, password))
	address, err := url.Parse(s.URL)
	testenv.Must(s.t, err)
	address.User = url.UserPassword(name, password)
	s.t.Cleanup(func() { s.Exec(fmt.Sprintf("DROP OWNED BY %s; DROP ROLE %[1]s", quoted)) })
	other := *s
	other.useDatabase(address.String())
	return &other, name
}

func (s *system) expectDenied(statements ...string) {
	s.t.Helper()
	for _, sql := range statements {
		_, err := s.Pool.Exec(s.t.Context(), sql)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "42501" {
			s.t.Errorf("%s, as %s: got %v, want a lack of privilege", sql, s.Query("SELECT current_user"), err)
		}
	}
}

func repositoryFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	testenv.Must(t, err)
	return string(text)
}

// useGuardedNATS moves the system to a server of its own with the stream SHOP. It returns the URL for a user with the
// permissions that the manual lists.
func (s *system) useGuardedNATS() string {
	s.t.Helper()
	permissions := regexp.MustCompile("(?s)\n(permissions: .*?)```").FindStringSubmatch(repositoryFile(s.t, "docs/production.md"))
	if permissions == nil {
		s.t.Fatal("docs/production.md lists no NATS permissions")
	}
	config := filepath.Join(s.t.TempDir(), "nats.conf")
	testenv.Must(s.t, os.WriteFile(config, fmt.Appendf(nil,
		"authorization { users: [{user: admin, password: a}, {user: worker, password: w, %s}] }", permissions[1]), 0o600))
	opts, err := server.ProcessConfigFile(config)
	testenv.Must(s.t, err)
	opts.Host, opts.Port, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	opts.JetStream, opts.StoreDir = true, s.t.TempDir()
	srv, err := server.NewServer(opts)
	testenv.Must(s.t, err)
	srv.Start()
	s.t.Cleanup(func() { srv.Shutdown(); srv.WaitForShutdown() })
	if !srv.ReadyForConnections(testenv.Patience) {
		s.t.Fatal("NATS did not start")
	}
	s.js, s.stream = testenv.JetStream(s.t, srv.ClientURL(), nats.UserInfo("admin", "a")), "SHOP"
	testenv.Stream(s.t, s.js, jetstream.StreamConfig{Name: s.stream})
	return "nats://worker:w@" + srv.Addr().String()
}

// startScrapedWorker returns the address of the worker's routes, and a function that stops it and gives its log.
func (s *system) startScrapedWorker(natsURL string, flags ...string) (base string, stop func() string) {
	s.t.Helper()
	address := testenv.FreeAddress(s.t)
	worker := s.Start(append([]string{"worker", "--nats-url", natsURL, "--listen", address}, flags...)...)
	stop = func() string {
		// Windows has no such signal.
		if worker.Cmd.Process.Signal(os.Interrupt) != nil {
			_ = worker.Kill()
		}
		_ = worker.Wait()
		return worker.Stderr.String()
	}
	s.t.Cleanup(func() {
		if log := stop(); s.t.Failed() {
			s.t.Logf("the worker printed:\n%s", log)
		}
	})
	return "http://" + address, stop
}

// awaitMetrics scrapes until one page has all the lines, and returns it.
func awaitMetrics(t *testing.T, base string, lines ...string) string {
	t.Helper()
	var page []byte
	testenv.Eventually(t, func() error {
		page = nil
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, base+"/metrics", nil)
		testenv.Must(t, err)
		if response, err := http.DefaultClient.Do(request); err == nil {
			page, err = io.ReadAll(response.Body)
			testenv.Must(t, errors.Join(err, response.Body.Close()))
		}
		var missing []string
		for _, line := range lines {
			if !bytes.Contains(page, []byte("\n"+line+"\n")) {
				missing = append(missing, line)
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("the metrics lack %q:\n%s", missing, page)
		}
		return nil
	})
	return string(page)
}

func TestEachRoleWorksWithOnlyThePrintedGrantsAndTheDocumentedPermissions(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	natsURL := s.useGuardedNATS()
	s.deploy(grantedYAML)
	worker, workerName := s.withNewRole("Worker")
	reader, readerName := s.withNewRole("Reader")
	operator, operatorName := s.withNewRole("Operator")
	script, err := s.Command("grants", "--worker", workerName, "--reader", readerName, "--operator", operatorName).Output()
	testenv.Must(t, err)
	s.Exec(string(script))
	s.Exec(string(script))

	base, stop := worker.startScrapedWorker(natsURL)
	awaitMetrics(t, base, "pgjoin_ledger_up 1")
	s.publish(order("a", "ann"), payment("p1", "a", 5), payment("p2", "lost", 7), event{"order", "secret bytes"})
	awaitMetrics(t, base, `pgjoin_pending_rows{join="j"} 1`, `pgjoin_dead_letters_total{join="j",reason="invalid"} 1`)
	// Beyond the limit, the count comes from the tables and not the view.
	worker.Expect("SELECT pgjoin._count_pending('j', 0)", "1")
	reader.Await("SELECT * FROM shares.results", "a|ann|5")

	// No stream takes the feed yet.
	awaitMetrics(t, base, `pgjoin_feed_failing{join="j"} 1`)
	if output, err := operator.Try("status", "--check"); err == nil || !strings.Contains(output, "the feed of j has an error") {
		t.Errorf("status --check ended with %v, and printed:\n%s", err, output)
	}
	feed, err := s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FEED", Subjects: []string{"feed.>"}})
	testenv.Must(t, err)

	// Only Postgres knows of an expired row.
	operator.Exec("SELECT pgjoin.set_ttl('j', 'pending', interval '1 ms')")
	page := awaitMetrics(t, base, "pgjoin_ledger_up 1", `pgjoin_pending_rows{join="j"} 0`,
		`pgjoin_dead_letters_total{join="j",reason="expired"} 1`, `pgjoin_dead_letters_total{join="j",reason="invalid"} 1`,
		`pgjoin_feed_failing{join="j"} 0`, `pgjoin_feed_backlog{join="j"} 0`, `pgjoin_sweep_errors_total{join="j"} 0`)
	expectMetricsInStep(t, page)
	if info, err := feed.Info(t.Context()); err != nil || info.State.Msgs == 0 {
		t.Errorf("the feed's stream has %+v (%v)", info, err)
	}
	operator.Run("status", "--check")
	expectNoDenials := func(log string) {
		if regexp.MustCompile(`(?i)permissions? (denied|violation)`).MatchString(log) {
			t.Error("the worker was denied something")
		}
	}
	expectNoDenials(stop())
	// A second worker checks the stream against its position.
	s.publish(payment("p3", "a", 1))
	log, err := worker.Try("worker", "--drain", "--nats-url", natsURL)
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	expectNoDenials(log)

	reader.Expect("SELECT paid FROM j.order_totals", "6")
	reader.Expect("SELECT count(*) FROM j.pending", "0")
	reader.Expect("SELECT count(*) > 0 FROM j.changes", "t")
	reader.Expect("SELECT count(*) > 0 FROM pgjoin.ledger, pgjoin.lanes, pgjoin.ttls, pgjoin.feeds", "t")
	reader.Expect("SELECT reason FROM j.dead_letters ORDER BY 1", "expired\ninvalid")
	reader.Expect("SELECT status, split_part(detail, ';', 1) FROM pgjoin.explain('j', 'lost') ORDER BY 2",
		"expired|no order came for it\nexpired|rows of this key have expired")
	reader.Run("export", "j")
	const (
		apply  = "SELECT j.apply(0, NULL, NULL, NULL)"
		setTTL = "SELECT pgjoin.set_ttl('j', 'state', '1 s')"
		pause  = "SELECT pgjoin._set_paused('j', true)"
		bodies = "SELECT body FROM pgjoin._dead_letters"
	)
	reader.expectDenied(apply, setTTL, pause, bodies, "SELECT body FROM j.dead_letters", "SELECT headers FROM j.dead_letters",
		"SELECT j.sweep(0, 1, 1, 1)", "DELETE FROM j.results")
	replayer := s
	// On Citus readers are given the tables behind the views, and only the owner can replay.
	if !testenv.Citus() {
		reader.expectDenied("SELECT FROM j._results")
		replayer = operator
	}
	worker.expectDenied(setTTL, pause, bodies, "SELECT * FROM j.results", "SELECT pgjoin.explain('j', 'a')",
		"UPDATE pgjoin._positions SET seq = 0")
	operator.expectDenied("SELECT pgjoin._unregister('j')", "DELETE FROM pgjoin._dead_letters")
	s.Expect(`SELECT oid::regproc::text FROM pg_proc WHERE prosecdef AND pronamespace <> 'pg_catalog'::regnamespace
		AND (has_function_privilege('public', oid, 'EXECUTE')
		     OR NOT EXISTS (SELECT FROM unnest(proconfig) c WHERE c LIKE 'search_path=%, pg_temp')) ORDER BY 1`,
		"pgjoin._all_partitions\npgjoin._all_positions")

	operator.Expect("SELECT convert_from(body, 'UTF8') FROM j.dead_letters WHERE reason = 'invalid'", "secret bytes")
	operator.Exec("SELECT pgjoin.set_ttl('j', 'pending', '1 hour')")
	operator.Run("dead-letters", "ls")
	if output, err := replayer.Try("dead-letters", "replay", "j", "--nats-url", natsURL); !strings.Contains(output, "1 still rejected") {
		t.Errorf("the replay ended with %v, and printed:\n%s", err, output)
	}
	reader.Expect("SELECT fields ->> 'payment_id' FROM j.pending", "p2")
	operator.Run("pause", "j")
	operator.Run("resume", "j")
}

// expectMetricsInStep compares a page of metrics with the dashboard, the alert rules and the manual.
func expectMetricsInStep(t *testing.T, page string) {
	t.Helper()
	manual := repositoryFile(t, "docs/production.md")
	for _, path := range []string{"examples/monitoring/dashboard.json", "examples/monitoring/alerts.yaml", "docs/production.md"} {
		names := regexp.MustCompile(`\bpgjoin_\w+`).FindAllString(repositoryFile(t, path), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(page) {
				t.Errorf("%s names %s, which the worker does not export", path, name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (pgjoin_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/production.md does not list %s", match[1])
		}
	}
}

func TestACustomJoinRunsWithOnlyThePrintedGrants(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.Write("totals.sql", repositoryFile(t, "examples/custom/totals.sql"))
	s.deploy("sources:\n  shop: {stream: $STREAM, subjects: [$STREAM.>]}\n" +
		strings.ReplaceAll(repositoryFile(t, "examples/custom/joins.yaml"), "    fields:", "    source: shop\n    fields:"))
	worker, workerName := s.withNewRole("Worker")
	reader, readerName := s.withNewRole("Reader")
	script, err := s.Command("grants", "--worker", workerName, "--reader", readerName).Output()
	testenv.Must(t, err)
	s.Exec(string(script))

	s.publish(order("a", "ann"), payment("p1", "a", 5), payment("p2", "lost", 7))
	worker.drain()
	reader.Expect("SELECT order_id FROM totals.results", "a")
	worker.Expect("SELECT pgjoin._count_pending('totals', 10)", reader.Query("SELECT count(*) FROM totals.pending"))
	s.Expect(`SELECT 'search_path=totals, public, pg_temp' = ANY (proconfig) FROM pg_proc WHERE oid = 'totals.apply'::regproc`, "t")

	// The data routes need an operator's grants too.
	script, err = s.Command("grants", "--operator", workerName).Output()
	testenv.Must(t, err)
	s.Exec(string(script))
	base, _ := worker.startScrapedWorker(testenv.NATS(t), "--api")
	awaitMetrics(t, base, "pgjoin_lanes 1")
	for _, route := range []string{"", "/totals/results", "/totals/dead-letters", "/totals/explain?key=a"} {
		testenv.Must(t, api.Probe(t.Context(), base+"/v1/joins"+route))
	}
}

func TestGrantsRefusesWhatIsNotOneRole(t *testing.T) {
	t.Parallel()
	s := testenv.NewProject(t, "DATABASE_URL="+testenv.Database(t), "NATS_URL="+testenv.NATS(t))
	for want, args := range map[string][]string{
		"needs --worker":    nil,
		"every role":        {"--reader", "public"},
		"name is empty":     {"--worker", ""},
		"at most 63 bytes":  {"--worker", strings.Repeat("w", 64)},
		"not a role's name": {"--operator", "a\nb"},
	} {
		if output, err := s.Try(append([]string{"grants"}, args...)...); err == nil || !strings.Contains(output, want) {
			t.Errorf("grants %q ended with %v, and printed %s", args, err, output)
		}
	}
}
