//go:build released && unix

package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// rollout is the joins of package workload, deployed by the released program.
type rollout struct {
	*workload.Rig
	t                    *testing.T
	released, this       string
	databaseURL, natsURL string
}

func newRollout(t *testing.T) *rollout {
	natsURL := testenv.PrivateNATS(t, 0)
	r := &rollout{t: t, released: testenv.ReleasedBinary(t), this: testenv.Binary(t), databaseURL: testenv.Database(t), natsURL: natsURL}
	r.Rig = workload.New(t, workload.Options{Seed: 1, CustomSQL: "../../examples/custom/totals.sql"})
	r.Binary = r.released
	r.Deploy(r.databaseURL, r.natsURL)
	r.Binary = r.this
	return r
}

func (r *rollout) startWorker(id, binary string) *workload.Process {
	r.Binary = binary
	defer func() { r.Binary = r.this }()
	return r.StartWorker(id, r.databaseURL, r.natsURL)
}

func (r *rollout) awaitOwners(owners string) {
	r.t.Helper()
	r.Await("the owners to be "+owners, func() bool {
		return r.Holds("SELECT string_agg(DISTINCT coalesce(owner, 'none'), ' ') = $1 FROM pgjoin.lanes", owners)
	})
	r.AwaitProgress()
}

func (r *rollout) awaitLog(text string) {
	r.t.Helper()
	r.Await("a worker to log "+text, func() bool {
		log, err := os.ReadFile(filepath.Join(r.Dir, "workers.log"))
		return err == nil && strings.Contains(string(log), text)
	})
}

// killMigration kills `migrate up` when it has done all of a file but record it in this table.
func (r *rollout) killMigration(table string) {
	r.t.Helper()
	gate, err := r.Pool.Begin(r.t.Context())
	testenv.Must(r.t, err)
	defer func() { _ = gate.Rollback(r.t.Context()) }()
	_, err = gate.Exec(r.t.Context(), "LOCK "+table+" IN SHARE MODE")
	testenv.Must(r.t, err)
	migrate := r.Start(r.Command("migrate", "up"))
	const waiting = "SELECT count(*) = $2 FROM pg_locks WHERE relation = $1::text::regclass AND NOT granted"
	r.Await("the migration to wait", func() bool { return r.Holds(waiting, table, 1) })
	r.End(migrate, syscall.SIGKILL)
	r.Await("Postgres to end the migration", func() bool { return r.Holds(waiting, table, 0) })
}

func (r *rollout) expectStatus(schemaDue, joinsDue bool) {
	r.t.Helper()
	status := r.Run("status")
	if strings.Contains(status, "An upgrade of pgjoin's schema is due") != schemaDue || strings.Contains(status, "`pgjoin generate`") != joinsDue {
		r.t.Fatalf("want an upgrade of the schema due: %t, and of the joins: %t, but the status is\n%s", schemaDue, joinsDue, status)
	}
}

func TestARollingUpgradeAndItsWayBackLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	r := newRollout(t)
	old := r.startWorker("old", r.released)
	stopLoad := r.StartLoad(3000)
	r.awaitOwners("old")

	// Both releases run on the old schema.
	fresh := r.startWorker("new", r.this)
	r.awaitOwners("new old")
	r.killMigration("pgjoin._own_migrations")
	r.expectStatus(true, true)
	r.awaitOwners("new old")

	// The new schema stops the old worker, even when no other could take its lanes.
	r.End(fresh, syscall.SIGTERM)
	r.awaitOwners("old")
	r.Run("migrate", "up")
	const progress = "SELECT sum(read) FROM pgjoin.ledger"
	read, published := r.Number(progress), r.Published()
	r.awaitLog("newer than this worker's 13: upgrade pgjoin")
	r.Await("more events", func() bool { return r.Published() > published+1000 })
	if now := r.Number(progress); now != read {
		t.Fatalf("the old worker applied %d events under the new schema", now-read)
	}
	fresh = r.startWorker("new", r.this)
	r.awaitOwners("new")

	r.Run("generate")
	r.killMigration("pgjoin._user_migrations")
	r.expectStatus(false, true)
	r.AwaitProgress()
	start := time.Now()
	r.Run("migrate", "up")
	t.Logf("upgrading six joins under load took %s", time.Since(start).Round(time.Millisecond))
	r.expectStatus(false, false)
	r.awaitOwners("new")

	r.Run("migrate", "down")
	r.AwaitProgress()
	r.Run("migrate", "down", "--schema", "13")
	r.End(fresh, syscall.SIGTERM)
	r.awaitOwners("old")

	// Both migrations at once, under both workers.
	r.startWorker("new", r.this)
	r.awaitOwners("new old")
	r.Run("migrate", "up")
	r.awaitOwners("new")
	r.End(old, syscall.SIGTERM)
	stopLoad()
	r.AwaitEnd()
	r.Verify()
	t.Logf("%d events in all", r.Published())
}
