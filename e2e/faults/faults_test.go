//go:build unix

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// fault breaks something, and returns once the cause is gone. It never helps a worker to recover.
type fault struct {
	name   string
	inject func(*rig)
	// times is how often the long form injects it. The short form does so once.
	times int
}

var faults = []fault{
	{"worker killed", (*rig).killWorker, 16},
	{"worker killed in a sweep", (*rig).killSweeper, 6},
	{"worker paused past its lease", (*rig).pauseWorker, 10},
	{"rolling restart", (*rig).restartWorkers, 10},
	{"migration under old workers", (*rig).migrateUnderWorkers, 8},
	{"Postgres crashed", (*rig).crashPostgres, 5},
	{"Postgres restored from a backup", (*rig).restorePostgres, 2},
	{"Postgres read-only", (*rig).makeReadOnly, 5},
	{"database settings changed", (*rig).changeSettings, 10},
	{"partition locked", func(r *rig) { r.lockPartition(r.linger) }, 10},
	{"cut before a commit", (*rig).cutBeforeCommit, 30},
	{"cut after a commit", (*rig).cutAfterCommit, 30},
	{"call delivered after its retry", (*rig).deliverLate, 26},
	{"Postgres link stalled", func(r *rig) { r.stall(r.postgresLink) }, 8},
	{"Postgres link reset", func(r *rig) { r.reset(r.postgresLink) }, 8},
	{"NATS restarted", (*rig).restartNATS, 5},
	{"NATS crashed", (*rig).crashNATS, 5},
	{"stream edited between restarts", (*rig).editBetweenRestarts, 5},
	{"mirror lagging", (*rig).lagMirror, 5},
	{"NATS link cut", (*rig).cutNATS, 5},
	{"NATS link stalled", func(r *rig) { r.stall(r.natsLink) }, 8},
	{"NATS link reset", func(r *rig) { r.reset(r.natsLink) }, 8},
}

var longLock = fault{"partition locked for a minute", (*rig).lockForAMinute, 1}

// linger lets a fault last. In the long form, one in six outlasts the lease and the workers' shorter timeouts.
func (r *rig) linger() {
	span := time.Duration(100+r.random.IntN(300)) * time.Millisecond
	if *long && r.random.IntN(6) == 0 {
		span += 4 * time.Second
	}
	time.Sleep(span)
}

func (r *rig) killWorker() {
	i := r.busyWorker()
	r.End(r.workers[i].Process, syscall.SIGKILL)
	r.startWorker(i)
}

func (r *rig) killSweeper() {
	c := r.catch(isSweep)
	defer c.close()
	c.execute()
	i := slices.IndexFunc(r.workers[:], func(w worker) bool { return w.id == c.worker })
	r.End(r.workers[i].Process, syscall.SIGKILL)
	r.startWorker(i)
}

func (r *rig) pauseWorker() {
	w := r.workers[r.busyWorker()]
	r.Signal(w.Process, syscall.SIGSTOP)
	r.Await("a lease to run out", func() bool { return !r.owns(w) })
	r.AwaitProgress()
	r.Signal(w.Process, syscall.SIGCONT)
}

func (r *rig) restartWorkers() {
	for i, w := range r.workers {
		r.Await("a worker to get lanes", func() bool { return r.owns(w) })
		r.End(w.Process, syscall.SIGTERM)
		if state := w.Cmd.ProcessState; !state.Success() {
			r.t.Fatalf("%s answered SIGTERM with %s", w.id, state)
		}
		r.startWorker(i)
	}
}

// migrateUnderWorkers has one worker run through the migration, and the other wake after it with the old definition.
func (r *rig) migrateUnderWorkers() {
	newest := r.Number("SELECT max(generation) FROM pgjoin._joins")
	w := r.workers[r.busyWorker()]
	r.Signal(w.Process, syscall.SIGSTOP)
	r.Migrate()
	r.Signal(w.Process, syscall.SIGCONT)
	if r.Number("SELECT generation FROM pgjoin._joins WHERE name = 'paid'") <= newest {
		r.t.Fatal("the migration left the generation as it was")
	}
}

func (r *rig) crashPostgres() {
	testenv.Must(r.t, r.postgres.Crash())
	r.startPostgres()
}

func (r *rig) restorePostgres() {
	data, backup := filepath.Join(r.Dir, "postgres"), filepath.Join(r.Dir, "backup")
	testenv.Must(r.t, r.postgres.Stop())
	if output, err := exec.Command("cp", "-Rp", data, backup).CombinedOutput(); err != nil {
		r.t.Fatalf("copy the data: %v\n%s", err, output)
	}
	r.startPostgres()
	r.AwaitProgress()
	r.linger()

	testenv.Must(r.t, r.postgres.Crash())
	testenv.Must(r.t, os.RemoveAll(data))
	testenv.Must(r.t, os.Rename(backup, data))
	r.startPostgres()
}

func (r *rig) makeReadOnly() {
	set := func(value string) {
		r.Exec("ALTER SYSTEM SET default_transaction_read_only = " + value)
		r.Exec("SELECT pg_reload_conf()")
		r.Await("the setting to change", func() bool {
			return r.Holds("SELECT current_setting('transaction_read_only') = $1", value)
		})
	}
	set("on")
	r.linger()
	set("off")
}

func (r *rig) lockPartition(hold func()) {
	tx, err := r.Pool.Begin(r.t.Context())
	testenv.Must(r.t, err)
	defer func() { testenv.Must(r.t, tx.Rollback(r.t.Context())) }()
	joins := r.Joins()
	_, err = tx.Exec(r.t.Context(), "SELECT FROM pgjoin._partitions WHERE join_name = $1 AND partition = $2 FOR UPDATE",
		joins[r.random.IntN(len(joins))], r.random.IntN(2))
	testenv.Must(r.t, err)
	hold()
}

func (r *rig) lockForAMinute() {
	r.lockPartition(func() {
		end := time.Now().Add(time.Minute)
		time.Sleep(30 * time.Second)
		r.awaitStatus("is a lock held")
		time.Sleep(time.Until(end))
	})
}

// cut catches batches until Postgres accepts one, since it refuses those of a lane's former owner.
func (r *rig) cut(run func(*caught) bool) {
	r.Await("a batch that Postgres accepts", func() bool {
		c := r.catch(isBatch)
		defer c.close()
		return run(c)
	})
}

func (r *rig) cutBeforeCommit() { r.cut((*caught).execute) }

func (r *rig) cutAfterCommit() { r.cut((*caught).commit) }

// deliverLate lets a batch reach Postgres after its worker has given it up and gone on.
func (r *rig) deliverLate() {
	c := r.catch(isBatch)
	defer c.close()
	c.client.Close()
	r.AwaitProgress()
	r.AwaitProgress()
	c.commit()
}

// stall delays one direction, and loses nothing.
func (r *rig) stall(link testenv.Link) {
	direction := [...]string{"upstream", "downstream"}[r.random.IntN(2)]
	defer link.Poison(fmt.Sprintf(`"type": "latency", "stream": %q, "attributes": {"latency": 4000}`, direction))()
	r.linger()
}

func (r *rig) reset(link testenv.Link) {
	cure := link.Poison(`"type": "reset_peer"`)
	r.linger()
	cure()
}

func (r *rig) restartNATS() {
	r.End(r.nats, syscall.SIGTERM)
	r.startNATS()
}

// crashNATS has the server sync every message only before the crash, as that is too slow for millions of them.
func (r *rig) crashNATS() {
	r.End(r.nats, syscall.SIGTERM)
	r.startNATS(syncAlways)
	before := r.Published()
	r.Await("NATS to store more", func() bool { return r.Published() > before })
	r.AwaitProgress()
	r.End(r.nats, syscall.SIGKILL)
	r.startNATS()
}

func (r *rig) cutNATS() {
	r.busyWorker()
	r.natsLink.Stop()
	r.awaitStatus("the connection to NATS is down")
	testenv.Must(r.t, r.natsLink.Start())
}
