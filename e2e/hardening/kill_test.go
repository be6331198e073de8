//go:build linux

package hardening

import (
	"fmt"
	"strings"
	"testing"
)

// addGatedMigration adds a file that changes a TTL, writes a row and then waits at the gate.
func (s *site) addGatedMigration() {
	s.project.Write("migrations/0100_gated.up.sql", `CREATE TABLE public.marks AS SELECT 1;
		SELECT pgjoin.set_ttl('paid', 'pending', '2 hours');
		SET LOCAL lock_timeout = 0;
		SELECT pg_advisory_xact_lock_shared(1);`)
	s.closeGate()
}

const changedTTLs = "SELECT count(*) FROM pgjoin.ttls WHERE pending = '2 hours'"

func TestKilledMigrateChangesNothingAndWorkersGoOn(t *testing.T) {
	s := installedSite(t)
	s.start("worker")
	s.publishOrders(100)
	s.awaitOrders()

	s.addGatedMigration()
	migrate := s.start("migrate", "up")
	s.awaitGate()
	s.publishOrders(100)
	_ = migrate.Kill()
	// The gate stays shut: Postgres has to notice that its client is gone, and free the locks.
	s.await(0, "SELECT count(*) "+atGate)
	s.awaitOrders()
	s.expect(0, changedTTLs)
	s.expect(0, "SELECT count(to_regclass('public.marks'))")

	s.openGate()
	s.run("migrate", "up")
	s.expect(1, changedTTLs)
	s.publishOrders(100)
	s.awaitOrders()
}

func TestTwoMigrateRunsApplyAFileOnceUnderWorkers(t *testing.T) {
	s := installedSite(t)
	s.start("worker")
	s.start("worker")
	s.publishOrders(100)
	s.awaitOrders()

	s.addGatedMigration()
	first := s.start("migrate", "up")
	s.awaitGate()
	second := s.start("migrate", "up")
	s.publishOrders(100)
	s.await(1, `SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event = 'advisory' AND query LIKE 'SET LOCAL lock_timeout%'`)
	s.openGate()
	if output := first.succeeds() + second.succeeds(); strings.Count(output, "applied 0100_gated") != 1 {
		t.Errorf("want the file applied once:\n%s", output)
	}
	s.expect(1, changedTTLs)
	s.publishOrders(100)
	s.awaitOrders()
}

func TestKilledSweepExpiresEachRowOnce(t *testing.T) {
	const clicks = 3000
	// A killed client's statement commits if its backend lives on.
	for name, ending := range map[string]string{"worker": "count(*)", "worker and backend": "count(pg_terminate_backend(pid))"} {
		t.Run(name, func(t *testing.T) {
			s := installedSite(t)
			s.Exec("CREATE TRIGGER gate AFTER INSERT ON pgjoin._dead_letters FOR EACH ROW EXECUTE FUNCTION gate()")
			s.closeGate()
			s.publish("click", clicks, func(i int) string { return fmt.Sprintf(`{"click_id":%d,"visit_id":%[1]d}`, i) })
			worker := s.start("worker", "--id", "same")
			s.awaitGate()
			s.expect(1, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%\"sweep\"(%' AND pid IN (SELECT pid "+atGate+")")
			_ = worker.Kill()
			s.expect(1, "SELECT "+ending+" "+atGate)
			s.openGate()

			s.start("worker", "--id", "same")
			s.await(clicks, "SELECT count(DISTINCT key) FROM clicks.dead_letters WHERE reason = 'expired'")
			s.expect(clicks, "SELECT count(*) FROM clicks.dead_letters")
			s.expect(0, "SELECT count(*) FROM clicks.pending")
		})
	}
}
