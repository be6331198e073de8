//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// rig is the servers, the workers and their load. Workers reach Postgres through the trapper and then a link, and
// NATS through a link. The test itself connects directly.
type rig struct {
	*workload.Rig
	t      *testing.T
	random *rand.Rand

	postgresPort, natsPort int
	postgres               *stack.Postgres
	nats                   *workload.Process
	natsStarted            time.Time
	postgresLink, natsLink testenv.Link
	// hubLink carries what the mirror copies.
	hubLink testenv.Link
	trapper *trapper

	workerFlags []string
	workers     [2]worker
	// started counts workers.
	started int
}

type worker struct {
	*workload.Process
	id string
}

func newRig(t *testing.T, workerFlags ...string) *rig {
	r := &rig{
		Rig: workload.New(t, workload.Options{Seed: *seed, Query: true, Into: true}), t: t, random: rand.New(rand.NewPCG(*seed, 0)),
		postgresPort: testenv.FreePort(t), natsPort: testenv.FreePort(t), workerFlags: workerFlags,
	}
	r.startPostgres()
	r.OriginURL = r.startHub()
	r.startNATS()
	r.postgresLink, r.natsLink = testenv.StartLink(t, address(r.postgresPort)), testenv.StartLink(t, address(r.natsPort))
	r.trapper = r.startTrapper(r.postgresLink.Listen)
	r.Deploy(r.postgres.URL(), address(r.natsPort))
	r.ignoreSettings()
	for i := range r.workers {
		r.startWorker(i)
	}
	return r
}

func (r *rig) startWorker(i int) {
	r.started++
	id := fmt.Sprint("worker-", r.started)
	database, err := url.Parse(r.postgres.URL())
	testenv.Must(r.t, err)
	database.Host = r.trapper.Addr().String()
	database.RawQuery += "&application_name=" + id
	r.workers[i] = worker{r.StartWorker(id, database.String(), "nats://"+r.natsLink.Listen, r.workerFlags...), id}
}

func (r *rig) verify() {
	for _, w := range r.workers {
		if w.Ended() {
			r.t.Errorf("%s has ended of its own accord", w.id)
		}
	}
	r.Verify()
}

func (r *rig) owns(w worker) bool {
	return r.Holds("SELECT count(*) > 0 FROM pgjoin.lanes WHERE owner = $1", w.id)
}

// busyWorker picks a worker, and waits until it has lanes.
func (r *rig) busyWorker() int {
	i := r.random.IntN(len(r.workers))
	r.Await("a worker to get lanes", func() bool { return r.owns(r.workers[i]) })
	return i
}

// awaitStatus waits until `pgjoin status --check` fails and names a cause.
func (r *rig) awaitStatus(cause string) {
	r.t.Helper()
	r.Await("the status to say "+cause, func() bool {
		output, err := r.Report("status", "--check")
		return err != nil && strings.Contains(output, cause)
	})
}
