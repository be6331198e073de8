//go:build linux

package hardening

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const workerMegabytes, backendMegabytes = 150, 300

func (p *process) expectBoundedMemory() {
	p.t.Helper()
	peak := testenv.Megabytes(p.Cmd.Process.Pid, "VmHWM")
	p.t.Logf("the worker's peak memory was %d MB", peak)
	if peak == 0 || peak > workerMegabytes {
		p.t.Errorf("want it alive and under %d MB", workerMegabytes)
	}
}

// largestBackend gives the most private memory that a backend of the site's role holds now.
func (s *site) largestBackend() (largest int) {
	rows, _ := s.Pool.Query(s.t.Context(), "SELECT pid FROM pg_stat_activity WHERE usename = $1", s.name)
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	testenv.Must(s.t, err)
	for _, pid := range pids {
		largest = max(largest, testenv.Megabytes(pid, "RssAnon"))
	}
	return largest
}

func TestHotKeyCatchesUpInBoundedMemory(t *testing.T) {
	rows := 50_000
	if *long {
		rows = 1_000_000
	}
	s := installedSite(t)
	worker := s.start("worker")
	s.publish("payment", rows, func(i int) string { return fmt.Sprintf(`{"payment_id":%d,"order_id":7,"amount":%[1]d}`, i) })
	const applied = "SELECT applied FROM pgjoin.ledger WHERE join_name = 'paid'"
	s.await(rows, applied)

	began, backend := time.Now(), 0
	s.publish("order", 1, func(int) string { return `{"order_id":7}` })
	testenv.Await(t, "the order is applied", func() bool {
		backend = max(backend, s.largestBackend())
		return s.Number(applied) == rows+1
	})
	t.Logf("%d rows were joined in %s; a backend's private memory reached %d MB; %d calls timed out",
		rows, time.Since(began).Round(100*time.Millisecond), backend, strings.Count(worker.Output(), "no answer from Postgres"))
	if backend > backendMegabytes {
		t.Errorf("want a backend under %d MB", backendMegabytes)
	}
	worker.expectBoundedMemory()
	s.expect(rows, "SELECT count(*) FROM paid.results")
	s.expect(rows, "SELECT count(DISTINCT payment_id) FROM paid.results WHERE order_id = 7 AND amount = payment_id")
	s.expect(rows*(rows-1)/2, "SELECT amount::bigint FROM paid.totals")
	s.expect(0, "SELECT count(*) FROM paid.pending")
}

// A trigger holds the call, so that it is long on any machine.
func TestLongCallStopsNeitherLeasesNorOtherJoins(t *testing.T) {
	s := installedSite(t)
	s.Exec("CREATE TRIGGER gate AFTER INSERT ON paid._results FOR EACH ROW EXECUTE FUNCTION gate()")
	s.closeGate()
	s.start("worker", "--id", "only")
	s.publishOrders(3000)
	s.awaitGate()

	// By the time a lease taken before the call would have run out, a later one must stand.
	since := s.Number("SELECT extract(epoch FROM now())::bigint")
	s.publish("visit", 100, func(i int) string { return fmt.Sprintf(`{"visit_id":%d}`, i) })
	s.publish("click", 100, func(i int) string { return fmt.Sprintf(`{"click_id":%d,"visit_id":%[1]d}`, i) })
	s.await(100, "SELECT count(*) FROM clicks.results")
	s.await(3000, "SELECT applied FROM pgjoin.ledger WHERE join_name = 'owed'")
	s.await(0, fmt.Sprintf("SELECT count(*) FROM pgjoin.lanes WHERE owner IS NULL OR now() < to_timestamp(%d + 7)", since))
	s.expect(0, "SELECT count(*) FROM paid.results")

	if *long {
		// Whatever cuts calls short must give way in the end. This outlasts two timeouts, and an idle consumer's life.
		s.await(1, "SELECT least(count(*), 1) "+atGate+" AND waitstart < now() - interval '110 seconds'")
	}
	s.openGate()
	s.awaitOrders()
}

func TestFloodOfBadMessagesLeavesTheWorkerSmall(t *testing.T) {
	small, large := 10_000, 80
	if *long {
		small, large = 500_000, 1000
	}
	const size = 1_000_000
	smallBodies := []string{"", "not JSON", "\x00\xff", `{"order_id":"x"}`, `{"order_id":null}`}
	largeBodies := []string{
		strings.Repeat("[", size), strings.Repeat("\xff", size), `{"order_id":"` + strings.Repeat("9", size) + `"}`,
		`{` + strings.Repeat(`"a":0,`, size/6) + `"order_id":{}}`,
	}
	s := installedSite(t)
	s.publishOrders(100)
	s.publish("order", small, func(i int) string { return smallBodies[i%len(smallBodies)] })
	s.publish("order", large, func(i int) string { return largeBodies[i%len(largeBodies)] })
	s.publishOrders(100)

	worker := s.start("worker")
	s.await(3, fmt.Sprintf("SELECT count(*) FROM pgjoin.ledger WHERE read >= %d", small+large+4*s.orders))
	s.awaitOrders()
	s.expect(small+large, "SELECT count(DISTINCT seq) FROM paid.dead_letters")
	s.expect(small+large, "SELECT rejected FROM pgjoin.ledger WHERE join_name = 'paid'")
	worker.expectBoundedMemory()
}
